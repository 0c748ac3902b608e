"""Pools the votes and labels of an experiment's owner and reviewers."""
