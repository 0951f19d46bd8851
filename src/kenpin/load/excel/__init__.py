"""Workbooks, read as text columns so that a sheet is inferred as a CSV file is."""
