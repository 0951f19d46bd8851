"""Rows as SQL: a mock's values, its missing columns, and a stub for a mock that is missing."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import Any

from sqlglot import exp

from kenpin.errors import KenpinError
from kenpin.project import Node
from kenpin.unit.cases import Records
from kenpin.unit.engine import Engine, enclosed
from kenpin.unit.types import Column, SqlType
from kenpin.unit.values import as_text, fit, shown

_SHORT_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,8})(\.[0-9]{1,9})?")
# What a CSV cell has to look like to be taken for more than text. `01` stays text.
_CSV_TYPES = (
    (int, re.compile(r"0|-?[1-9][0-9]{0,17}")),
    (float, _SHORT_DECIMAL),
    (bool, re.compile(r"true|false", re.IGNORECASE)),
    (date, re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")),
    (datetime, re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[ T][0-9:.]{5,15}")),
)
_TYPES = {
    bool: exp.DType.BOOLEAN,
    int: exp.DType.BIGINT,
    float: exp.DType.DOUBLE,
    str: exp.DType.TEXT,
    date: exp.DType.DATE,
    datetime: exp.DType.TIMESTAMPNTZ,
}


def rows_sql(engine: Engine, columns: Sequence[Column], rows: Sequence[Sequence[Any]]) -> str:
    """Return a query that gives these rows, whose values fit their columns."""
    if not columns:
        columns, rows = [Column("kenpin_unknown", None)], [[None]] * len(rows)
    names = [engine.quote(column.name) for column in columns]
    cells = [
        [_cell(engine, value, column.type) for value, column in zip(row, columns, strict=True)]
        for row in rows or [[None] * len(columns)]
    ]
    if len(cells) > 1 and engine.dialect != "bigquery":
        values = ",\n".join(f"({', '.join(row)})" for row in cells)
        return f"select * from (values {values}) as kenpin_rows({', '.join(names)})"
    selects = ("select " + ", ".join(map("{} as {}".format, row, names)) for row in cells)
    return "\nunion all ".join(selects) + ("" if rows else " limit 0")


def records_sql(engine: Engine, records: Records, known: Sequence[Column]) -> tuple[str, list[str]]:
    """Return a query for a mock's rows, and the columns whose types only their values told."""
    given = {name.lower(): name for name in records.names}
    unknown = given.keys() - {column.name.lower() for column in known}
    columns, values, guessed = [], [], []
    for column in (*known, *(Column(name, None) for key, name in given.items() if key in unknown)):
        cells: list[Any] = [None] * len(records.rows)
        if name := given.get(column.name.lower()):
            cells = records.column(name)
            if not _is_settled(engine, column, cells):
                column = Column(column.name, _guess(engine, cells, records.from_csv))
                guessed.append(column.name)
        columns.append(column)
        values.append(list(_fitted(engine, column, cells)))
    rows = list(zip(*values, strict=True)) if values else [()] * len(records.rows)
    return rows_sql(engine, columns, rows), guessed


def padded_sql(engine: Engine, sql: str, known: Sequence[Column]) -> str:
    """Return a mock's query with the columns that it leaves out, as typed NULLs."""
    given = {column.name.lower(): column for column in engine.describe(sql)}
    cells = []
    for column in known:
        own = given.pop(column.name.lower(), None)
        if own and own.type:
            cells.append(engine.quote(own.name))
        else:
            cells.append(f"{_cell(engine, None, column.type)} as {engine.quote(column.name)}")
    cells += [engine.quote(column.name) for column in given.values()]
    return f"select {', '.join(cells)} from {enclosed(sql)} as kenpin_mock"


def call_for(node: Node) -> str:
    """Return the ref() or source() call that names a node."""
    if node.kind == "source":
        return f"source({node.entry['source_name']!r}, {node.name!r})"
    version = node.entry.get("version")
    return f"ref({node.name!r}{'' if version is None else f', v={version!r}'})"


def stub(node: Node | None, columns: Sequence[Column], native: bool) -> str:
    """Return a mock to paste into a test. With no node, it is one for `this`."""
    names = [column.name for column in columns] or ["some_column"]
    call = call_for(node) if node else "this"
    if native:
        keys = (name if re.fullmatch(r"\w+", name) else repr(name) for name in names)
        return f"- input: {call}\n  rows:\n    - {{{', '.join(f'{key}: null' for key in keys)}}}"
    cells = ", ".join(f"null as {name}" for name in names if re.fullmatch(r"\w+", name))
    return f"{{% call dbt_unit_testing.mock_{call} %}}\n  select {cells}\n{{% endcall %}}"


def _is_settled(engine: Engine, column: Column, cells: list[Any]) -> bool:
    if all(cell is None for cell in cells) or (column.type and column.certain):
        return True
    if column.type:
        with suppress(KenpinError):
            return bool(list(_fitted(engine, column, cells)))
    return False


def _fitted(engine: Engine, column: Column, cells: list[Any]) -> Iterable[Any]:
    for number, cell in enumerate(cells, 1):
        try:
            yield fit(cell, column.type, engine.zone) if column.type else cell
        except ValueError as error:
            raise KenpinError(f"row {number}, column {column.name}: {error}.") from None


def _guess(engine: Engine, cells: list[Any], from_csv: bool) -> SqlType | None:
    values = [cell for cell in cells if cell is not None]
    kind = _type_of(values, from_csv)
    is_short = all(_SHORT_DECIMAL.fullmatch(str(value)) for value in values)
    # All but BigQuery take 1.5 for a decimal.
    if kind.is_type("double") and is_short and engine.project_dialect != "bigquery":
        places = max(len(str(value).partition(".")[2]) for value in values)
        kind = exp.DataType.build(f"decimal(18, {places})")
    return engine.stored_type(kind.sql(engine.project_dialect))


def _type_of(values: list[Any], from_csv: bool = False) -> exp.DataType:
    values = [value for value in values if value is not None]
    kinds = set(map(type, values))
    if from_csv:
        fitting = (kind for kind, look in _CSV_TYPES if all(map(look.fullmatch, values)))
        kinds = {next(fitting, str)}
    if kinds == {list}:
        element = _type_of([item for value in values for item in value])
        return exp.DataType(this=exp.DType.ARRAY, expressions=[element], nested=True)
    if kinds == {dict}:
        fields = [
            exp.ColumnDef(
                this=exp.to_identifier(name, quoted=True),
                kind=_type_of([value.get(name) for value in values]),
            )
            for name in dict.fromkeys(name for value in values for name in value)
        ]
        return exp.DataType(this=exp.DType.STRUCT, expressions=fields, nested=True)
    if any(getattr(value, "tzinfo", None) for value in values):
        return exp.DataType(this=exp.DType.TIMESTAMPTZ)
    widest = float if kinds == {int, float} else kinds.pop() if len(kinds) == 1 else str
    return exp.DataType(this=_TYPES.get(widest, exp.DType.TEXT))


def _cell(engine: Engine, value: Any, to: SqlType | None) -> str:
    if to is None or to.kind == "untranslated":
        if value is not None:
            raise KenpinError(
                f"{shown(value)} is of a type that kenpin has no exact offline translation of"
                + (f": {to.sql}." if to else "."),
                fix="Leave the column out, or run this test with --on-warehouse.",
            )
        return "null"
    if value is None:
        return f"cast(null as {to.sql})"
    if to.kind == "json" and engine.dialect == "bigquery":
        return f"parse_json({engine.literal(value)})"
    return f"cast({_uncast(engine, value, to)} as {to.sql})"


def _uncast(engine: Engine, value: Any, to: SqlType) -> str:
    if to.kind == "array":
        items = ", ".join(_cell(engine, item, to.parts[0][1]) for item in value)
        if engine.dialect == "bigquery":
            return f"{to.sql}[{items}]"
        return f"array({items})" if engine.dialect == "spark" else f"array[{items}]"
    if to.kind == "struct":
        types = (part for _, part in to.parts)
        fields = ", ".join(_cell(engine, *pair) for pair in zip(value.values(), types, strict=True))
        return f"struct({fields})" if engine.dialect in ("bigquery", "spark") else f"row({fields})"
    if to.kind == "map":
        (_, of_key), (_, of_item) = to.parts
        pairs = (
            f"{_cell(engine, k, of_key)}: {_cell(engine, v, of_item)}" for k, v in value.items()
        )
        return f"map {{{', '.join(pairs)}}}"
    return engine.literal(as_text(value))
