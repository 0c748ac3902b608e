"""Pure functions that extract and compare answers, in the server or in the check worker."""
