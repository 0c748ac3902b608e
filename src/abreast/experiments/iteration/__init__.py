"""Lists experiments with their results and changes, and derives new prompt sets."""
