"""Run another engine's SQL on DuckDB, with that engine's values or not at all.

Only what this package lists is translated. Anything else is an error that names it.

Each engine has a folder. There `syntax` rewrites a query for DuckDB, and the other modules hold
the engine's functions in Python, which DuckDB calls through a `Library`.
"""

from kenpin.unit.translate.engine import Session, TranslatingEngine

__all__ = ["Session", "TranslatingEngine"]
