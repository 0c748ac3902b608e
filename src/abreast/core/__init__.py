"""Configuration, errors, limits, logging and text handling, shared by every package."""
