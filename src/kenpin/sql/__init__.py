"""SQL as a tree: parse it, swap its relations, tell types, write literals. Knows no engine."""
