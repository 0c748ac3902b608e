"""Scores an answer against a case. Each kind of check has its own module."""
