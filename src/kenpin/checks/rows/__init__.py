"""Rows that a join, a merge, a mapping or a union drops, doubles or garbles."""
