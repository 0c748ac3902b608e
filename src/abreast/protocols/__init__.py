"""Adapters that expose the turn engine through third-party wire protocols."""
