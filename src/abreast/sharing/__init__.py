"""Share links: read-only snapshots of sessions and reports."""
