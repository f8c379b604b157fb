"""Scene graphs of users' own photos."""
