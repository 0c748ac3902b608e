"""Runs a prompt set against several set-ups. Each grid row is a session with a chat per column."""
