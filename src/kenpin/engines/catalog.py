"""Finds the engines: each folder here is one, and its `__init__.py` holds its `ENGINE`."""

import pkgutil
from dataclasses import replace
from functools import cache
from importlib import import_module
from pathlib import Path

from kenpin.engines.description import Engine
from kenpin.engines.unknown import unknown_engine


@cache
def all_engines() -> tuple[Engine, ...]:
    """Return each folder's description. No driver is imported."""
    folders = (each for each in pkgutil.iter_modules([str(Path(__file__).parent)]) if each.ispkg)
    return tuple(import_module(f"{__package__}.{folder.name}").ENGINE for folder in folders)


@cache
def engine_for(name: str | None) -> Engine:
    """Return the description for a dbt adapter's type, or for a dialect of sqlglot's.

    >>> [engine_for(name).casts.insert_converts for name in ("postgres", "alloydb", "snowflake")]
    [True, True, None]
    """
    for engine in all_engines():
        if name == engine.name:
            return engine
        if name in engine.compatible:
            # Its SQL is known, but neither how to reach it nor how its adapter works.
            other = unknown_engine(name)
            return replace(
                engine,
                title=other.title,
                dialect=other.dialect or engine.dialect,
                driver=None,
                dbt_package=other.dbt_package,
                dbt_sends_through=None,
            )
    return unknown_engine(name or "")
