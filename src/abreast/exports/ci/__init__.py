"""Exports an experiment for continuous integration: JUnit XML, and a Markdown comment."""
