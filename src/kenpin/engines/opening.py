"""From what a user writes, a dbt target or a table's address, to a connection."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from kenpin.engines.address import parse_table, parse_url
from kenpin.engines.base import Relation, Warehouse
from kenpin.errors import KenpinError, MissingExtraError, suggest
from kenpin.redact import remember_secrets_in


@dataclass(frozen=True)
class _Engine:
    """A module with `open_target` and `open_url`. Its key is its name, dbt type and extra."""

    title: str
    schemes: tuple[str, ...]
    example: str


_ENGINES = {
    "postgres": _Engine(
        "PostgreSQL",
        ("postgresql", "postgres"),
        "postgresql://USER@HOST:PORT/DATABASE?table=SCHEMA.NAME",
    ),
    "mysql": _Engine("MySQL", ("mysql", "mariadb"), "mysql://USER@HOST:PORT/DATABASE?table=NAME"),
    "bigquery": _Engine("BigQuery", ("bigquery",), "bigquery://PROJECT?table=DATASET.NAME"),
    "spark": _Engine("Spark", ("spark", "sc"), "spark://HOST:PORT?table=SCHEMA.NAME"),
}
_DUCKDB_TABLE = re.compile(r"(.+?\.(?:duckdb|ddb|db))(?::(.*))?", re.IGNORECASE | re.DOTALL)


def can_open_profile(target: Mapping[str, Any]) -> bool:
    """Whether `open_profile` serves a target. Any other is reached through dbt's connection."""
    kind = target.get("type")
    return kind in _ENGINES and (kind != "spark" or target.get("method") == "session")


def open_profile(
    target: Mapping[str, Any], project_dir: Path, read_only: bool = False
) -> Warehouse:
    """Connect to the warehouse of a rendered dbt target."""
    remember_secrets_in(target)
    if not can_open_profile(target):
        raise KenpinError(f"kenpin has no connection of its own to this `{target['type']}` target.")
    warehouse: Warehouse = _import(target["type"]).open_target(target, project_dir, read_only)
    return warehouse


def open_table(address: str, read_only: bool = False) -> tuple[Warehouse, Relation] | None:
    """Connect to `FILE.duckdb:TABLE` or a database URL. Return None for any other address."""
    scheme, is_url, _ = address.partition("://")
    for kind, engine in _ENGINES.items():
        if is_url and scheme.lower() in engine.schemes:
            url = parse_url(address, engine.example)
            opened: tuple[Warehouse, Relation] = _import(kind).open_url(url, read_only)
            return opened
    if is_url and not scheme.startswith("http") and re.search(r"[?&]table=", address):
        schemes = [name for engine in _ENGINES.values() for name in engine.schemes]
        raise KenpinError(f"kenpin knows no {scheme}:// database.", fix=suggest(scheme, schemes))
    match = _DUCKDB_TABLE.fullmatch(address)
    if not match:
        return None
    from kenpin.engines.duckdb import DuckDBWarehouse

    path, table = match.groups()
    if is_url:
        raise KenpinError(
            "a DuckDB database must be a local file.", file=address, fix="Copy it here first."
        )
    if not table:
        raise KenpinError("this names no table.", file=address, fix=f"Write {path}:TABLE.")
    relation = parse_table(table)
    return DuckDBWarehouse.open(path, read_only), relation


def _import(kind: str) -> ModuleType:
    try:
        return import_module(f"kenpin.engines.{kind}")
    except ImportError as error:
        raise MissingExtraError(_ENGINES[kind].title, kind) from error
