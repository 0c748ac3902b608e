"""Execution of chat turns. Only `routes` and `streams` depend on HTTP."""
