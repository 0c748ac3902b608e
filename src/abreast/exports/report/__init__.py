"""Builds and renders the self-contained HTML report of an experiment's comparison."""
