"""From a model's rows, or a column's total, back to the lines of the files."""
