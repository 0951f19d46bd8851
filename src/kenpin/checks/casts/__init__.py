"""Casts and parsers that lose or change values."""
