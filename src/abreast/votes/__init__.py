"""Ballots, users' votes, and the ranking that is computed from votes."""
