"""Runs models on this machine, each in its own subprocess."""
