"""Write another engine's SQL for DuckDB, with that engine's values or not at all.

Only what is listed is translated. Anything else is an error that names it.

This package holds what the engines share. Each engine's own part is the `translation` package in
its folder: `syntax` rewrites a query, and the other modules hold the engine's functions in Python,
which DuckDB calls through a `Library`.
"""
