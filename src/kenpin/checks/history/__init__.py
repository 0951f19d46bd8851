"""What only a series of runs can tell."""
