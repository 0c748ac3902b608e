"""Exports sessions and experiments as files, and imports the JSON archive format."""
