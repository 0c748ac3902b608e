"""Converts a promptfoo configuration to an experiment file, or rejects it by name."""
