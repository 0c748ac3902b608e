"""Calls the user's Python functions on the client's side. It imports little, to start quickly."""
