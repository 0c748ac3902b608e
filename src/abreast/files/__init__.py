"""Parses tables and documents. This package imports no database, HTTP or provider code."""
