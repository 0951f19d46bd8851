"""A few rows of each input from the built warehouse, chosen so that their keys meet."""

from collections.abc import Sequence
from typing import Any

from kenpin.engines import Warehouse
from kenpin.project import Node
from kenpin.sql.literals import literal_sql
from kenpin.unit.new_tests.made_up import Row, Rows, Values, yaml_value

_ROWS_READ = 1000
_ROWS_KEPT = 12


def sample_rows(warehouse: Warehouse, inputs: Sequence[Node], values: Sequence[Values]) -> Rows:
    """Send one query an input. An input that is not built is left out."""
    rows: Rows = {}
    # By field: the values of the rows chosen so far, as the warehouse gave them.
    chosen: dict[int, list[Any]] = {}
    for node in inputs:
        stored = node.relation and warehouse.columns(node.relation)
        names = {column.name.lower(): column.name for column in stored or ()}
        own = [v for v in values if v.field.node is node]
        # Arrays and structs are made up, as their text could not be replaced.
        read = [v for v in own if v.field.name.lower() in names and not _is_nested(v)]
        if not node.relation or not read:
            continue
        quoted = [warehouse.quote(names[v.field.name.lower()]) for v in read]
        select = f"select {', '.join(quoted)} from {warehouse.scan(node.relation)}"
        table = warehouse.query(
            f"{select}{_matching(warehouse, read, quoted, chosen)} limit {_ROWS_READ}"
        )
        found = _choose(list(zip(*(c.to_pylist() for c in table.columns), strict=True)), read)
        for place, v in enumerate(read):
            chosen[id(v.field)] = [row[place] for row in found if row[place] is not None]
        rows[node] = [_as_row(row, read, own, n) for n, row in enumerate(found, 1)]
    return rows


def _matching(
    warehouse: Warehouse, read: list[Values], quoted: list[str], chosen: dict[int, list[Any]]
) -> str:
    for values, name in zip(read, quoted, strict=True):
        field = values.field
        partners = (one for one in field.linked if one.type == field.type)
        keys = dict.fromkeys(key for one in partners for key in chosen.get(id(one), ()))
        if keys and all(isinstance(key, int | str) for key in keys):
            return (
                f" where {name} in ({', '.join(literal_sql(k, warehouse.dialect) for k in keys)})"
            )
    return ""


def _choose(rows: list[tuple[Any, ...]], read: list[Values]) -> list[tuple[Any, ...]]:
    """Return the first rows, one with each value that the SQL turns on, and two of a key."""
    places = dict.fromkeys(range(min(_ROWS_KEPT, len(rows))))
    for column, values in enumerate(read):
        first: dict[Any, int] = {}
        pair: list[int] = []
        for place, row in enumerate(rows):
            value = yaml_value(row[column])
            if isinstance(value, int | float | str | None):
                pair = pair or ([first[value], place] if value in first else [])
                first.setdefault(value, place)
        places |= dict.fromkeys(first[v] for v in (*values.special, None) if v in first)
        places |= dict.fromkeys(pair if values.field.is_key else ())
    return [rows[place] for place in sorted(places)]


def _as_row(row: tuple[Any, ...], read: list[Values], own: list[Values], n: int) -> Row:
    found = {v: yaml_value(value) for v, value in zip(read, row, strict=True)}
    usable = {v: value for v, value in found.items() if isinstance(value, int | float | str | None)}
    return {v.field.name: usable[v] if v in usable else v.nth(n) for v in own}


def _is_nested(values: Values) -> bool:
    kind = values.field.type
    return bool(kind and (kind.parts or kind.kind == "untranslated"))
