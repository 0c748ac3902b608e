"""Delivers the events of running answers to any number of subscribers."""
