"""Leases on running work, and the queue of background jobs."""
