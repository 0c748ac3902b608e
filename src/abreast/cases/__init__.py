"""Converts table rows into cases, without importing any database, HTTP or provider code."""
