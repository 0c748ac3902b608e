"""Confidence intervals, ratings and agreement, computed without a database, HTTP or provider."""
