"""Renders Markdown, CSV and HTML documents in a subprocess, without importing server code."""
