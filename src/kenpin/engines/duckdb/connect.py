"""Opens a DuckDB file. A dbt target's database is opened by dbt-duckdb, and lent to kenpin."""

import re

from kenpin.engines.address import parse_table
from kenpin.engines.base import Relation, Warehouse
from kenpin.errors import KenpinError
from kenpin.language import tr

_TABLE = re.compile(r"(.+?\.(?:duckdb|ddb|db))(?::(.*))?", re.IGNORECASE | re.DOTALL)


def open_file(address: str, read_only: bool) -> tuple[Warehouse, Relation] | None:
    """Open `FILE.duckdb:TABLE`. Return None for any other address."""
    match = _TABLE.fullmatch(address)
    if not match:
        return None
    from kenpin.engines.duckdb.warehouse import DuckDBWarehouse

    path, table = match.groups()
    if "://" in address:
        raise KenpinError(
            tr("a DuckDB database must be a local file."),
            file=address,
            fix=tr("Copy it here first."),
        )
    if not table:
        raise KenpinError(
            tr("this names no table."), file=address, fix=tr("Write {path}:TABLE.", path=path)
        )
    relation = parse_table(table)
    return DuckDBWarehouse.open(path, read_only), relation
