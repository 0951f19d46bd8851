"""Compare two tables. Start at `compare`."""
