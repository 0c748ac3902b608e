"""The HTTP server and the dependency wiring."""
