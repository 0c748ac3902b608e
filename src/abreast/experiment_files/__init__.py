"""Experiment files: their YAML format, its JSON Schema, and the reader of promptfoo's format."""
