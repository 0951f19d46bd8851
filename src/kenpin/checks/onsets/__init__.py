"""Columns that used to be filled, and have been empty since some day."""
