"""Rows as SQL: a mock's values, its missing columns, and a stub for a mock that is missing."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import yaml
from sqlglot import exp

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project import Node
from kenpin.sql.exact_values import as_text, fit, shown, spelled_out
from kenpin.sql.sized_types import SqlType
from kenpin.unit.cases import Records
from kenpin.unit.runner import Runner, TypedColumn, enclosed

Looks = tuple[tuple[exp.DType, re.Pattern[str]], ...]

_SHORT_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,8})(\.[0-9]{1,9})?")
# What a CSV cell has to look like to be taken for more than text. `01` stays text.
_CSV_LOOKS: Looks = (
    (exp.DType.BIGINT, re.compile(r"0|-?[1-9][0-9]{0,17}")),
    (exp.DType.DOUBLE, _SHORT_DECIMAL),
    (exp.DType.BOOLEAN, re.compile(r"true|false", re.IGNORECASE)),
)
_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
# In YAML too, as dbt hands its dates on as text.
_DATE_LOOKS: Looks = (
    (exp.DType.DATE, re.compile(_DAY)),
    (exp.DType.TIMESTAMPNTZ, re.compile(rf"{_DAY}([ T][0-9:.]{{5,15}})?")),
    (exp.DType.TIMESTAMPTZ, re.compile(rf"{_DAY}[ T][0-9:.]{{5,15}}(Z| UTC|[+-][0-9:]{{2,5}})")),
)
_TYPES = {
    bool: exp.DType.BOOLEAN,
    int: exp.DType.BIGINT,
    float: exp.DType.DOUBLE,
    Decimal: exp.DType.DOUBLE,
    str: exp.DType.TEXT,
}


def rows_sql(runner: Runner, columns: Sequence[TypedColumn], rows: Sequence[Sequence[Any]]) -> str:
    """Return a query that gives these rows, whose values fit their columns."""
    if not columns:
        columns, rows = [TypedColumn("kenpin_unknown", None)], [[None]] * len(rows)
    names = [runner.quote(column.name) for column in columns]
    cells = [
        [_cell(runner, value, column.type) for value, column in zip(row, columns, strict=True)]
        for row in rows or [[None] * len(columns)]
    ]
    if len(cells) > 1 and runner.engine.syntax.has_values_table:
        values = ",\n".join(f"({', '.join(row)})" for row in cells)
        return f"select * from (values {values}) as kenpin_rows({', '.join(names)})"
    selects = ("select " + ", ".join(map("{} as {}".format, row, names)) for row in cells)
    return "\nunion all ".join(selects) + ("" if rows else " limit 0")


def typed_columns(
    runner: Runner, records: Records, known: Sequence[TypedColumn], dates: bool
) -> tuple[list[TypedColumn], list[TypedColumn]]:
    """Return a mock's columns, and those among them whose types only their values told.

    With `dates`, text that looks like a date is taken for one.
    """
    looks = _CSV_LOOKS * records.from_csv + _DATE_LOOKS * dates
    given = {name.lower(): name for name in records.names}
    unknown = given.keys() - {column.name.lower() for column in known}
    columns, guessed = [], []
    for column in (
        *known,
        *(TypedColumn(name, None) for key, name in given.items() if key in unknown),
    ):
        if not column.is_known and (name := given.get(column.name.lower())):
            cells = [cell for cell in records.column(name) if cell is not None]
            if cells and not _holds(runner, column, cells):
                column = TypedColumn(column.name, _guess(runner, cells, looks), certain=False)
                guessed.append(column)
        columns.append(column)
    return columns, guessed


def records_sql(runner: Runner, records: Records, columns: Sequence[TypedColumn]) -> str:
    """Return a query for a mock's rows, with NULL in the columns that it leaves out."""
    given, nulls = set(map(str.lower, records.names)), [None] * len(records.rows)
    values = [
        list(_fitted(runner, column, records.column(column.name)))
        if column.name.lower() in given
        else nulls
        for column in columns
    ]
    rows = list(zip(*values, strict=True)) if values else [()] * len(records.rows)
    return rows_sql(runner, columns, rows)


def padded_sql(
    runner: Runner, sql: str, own: Sequence[TypedColumn], known: Sequence[TypedColumn]
) -> str:
    """Return a mock's query, whose columns are `own`, with the others as typed NULLs."""
    given = {column.name.lower(): column for column in own}
    cells = []
    for column in known:
        mine = given.pop(column.name.lower(), None)
        if mine and mine.type:
            cells.append(runner.quote(mine.name))
        else:
            cells.append(f"{_cell(runner, None, column.type)} as {runner.quote(column.name)}")
    cells += [runner.quote(column.name) for column in given.values()]
    return f"select {', '.join(cells)} from {enclosed(sql)} as kenpin_mock"


def call_for(node: Node) -> str:
    """Return the ref() or source() call that names a node."""
    if node.kind == "source":
        return f"source({node.entry['source_name']!r}, {node.name!r})"
    version = node.entry.get("version")
    return f"ref({node.name!r}{'' if version is None else f', v={version!r}'})"


def stub(node: Node | None, columns: Sequence[TypedColumn], native: bool) -> str:
    """Return a mock to paste into a test. With no node, it is one for `this`."""
    names = [column.name for column in columns] or ["some_column"]
    call = call_for(node) if node else "this"
    if native:
        keys = (name if re.fullmatch(r"\w+", name) else repr(name) for name in names)
        return f"- input: {call}\n  rows:\n    - {{{', '.join(f'{key}: null' for key in keys)}}}"
    cells = ", ".join(f"null as {name}" for name in names if re.fullmatch(r"\w+", name))
    return f"{{% call dbt_unit_testing.mock_{call} %}}\n  select {cells}\n{{% endcall %}}"


def declaration(node: Node, columns: Sequence[TypedColumn]) -> str:
    """Return the YAML that gives a node's columns these types."""
    entries = [
        {"name": column.name, "data_type": (column.type.declared or column.type.sql).lower()}
        for column in columns
        if column.type
    ]
    table = {"name": node.name, "columns": entries}
    whole: dict[str, Any] = {f"{node.kind}s": [table]}
    if node.kind == "source":
        whole = {"sources": [{"name": node.entry["source_name"], "tables": [table]}]}
    return yaml.safe_dump(whole, allow_unicode=True, default_flow_style=None, sort_keys=False)


def _holds(runner: Runner, column: TypedColumn, cells: list[Any]) -> bool:
    # Only JSON takes a JSON operator, so a value that is not JSON is the mock's fault.
    if column.type and column.type.kind == "json":
        return True
    if column.type:
        with suppress(KenpinError):
            return bool(list(_fitted(runner, column, cells)))
    return False


def _fitted(runner: Runner, column: TypedColumn, cells: list[Any]) -> Iterable[Any]:
    for number, cell in enumerate(cells, 1):
        try:
            yield fit(cell, column.type, runner.zone) if column.type else cell
        except ValueError as error:
            raise KenpinError(
                tr(
                    "row {number}, column {name}: {error}.",
                    number=number,
                    name=column.name,
                    error=error,
                )
            ) from None


def _guess(runner: Runner, values: list[Any], looks: Looks) -> SqlType | None:
    kind = _type_of(spelled_out(values), looks)
    is_short = all(_SHORT_DECIMAL.fullmatch(str(value)) for value in values)
    if kind.is_type("double") and is_short and runner.project_engine.syntax.fraction_is_decimal:
        places = max(len(str(value).partition(".")[2]) for value in values)
        kind = exp.DataType.build(f"decimal(18, {places})")
    return runner.stored_type(kind.sql(runner.project_dialect))


def _type_of(values: list[Any], looks: Looks = ()) -> exp.DataType:
    values = [value for value in values if value is not None]
    kinds = set(map(type, values))
    for kind, look in looks if kinds == {str} else ():
        if all(map(look.fullmatch, values)):
            return exp.DataType(this=kind)
    # Inside an array or a struct, text is not a CSV cell.
    looks = tuple(look for look in looks if look in _DATE_LOOKS)
    if kinds == {list}:
        element = _type_of([item for value in values for item in value], looks)
        return exp.DataType(this=exp.DType.ARRAY, expressions=[element], nested=True)
    if kinds == {dict}:
        fields = [
            exp.ColumnDef(
                this=exp.to_identifier(name, quoted=True),
                kind=_type_of([value.get(name) for value in values], looks),
            )
            for name in dict.fromkeys(name for value in values for name in value)
        ]
        return exp.DataType(this=exp.DType.STRUCT, expressions=fields, nested=True)
    if kinds & {list, dict}:
        return exp.DataType(this=exp.DType.JSON)
    widest = (
        float
        if kinds in ({int, float}, {int, Decimal})
        else kinds.pop()
        if len(kinds) == 1
        else str
    )
    return exp.DataType(this=_TYPES.get(widest, exp.DType.TEXT))


def _cell(runner: Runner, value: Any, to: SqlType | None) -> str:
    if to is None or to.kind == "untranslated":
        if value is not None:
            raise KenpinError(
                tr(
                    "{value} is of a type that kenpin has no exact offline translation of{type}.",
                    value=shown(value),
                    type=f": {to.sql}" if to else "",
                ),
                fix=tr("Leave the column out, or run this test with --on-warehouse."),
            )
        return "null"
    if value is None:
        return f"cast(null as {to.sql})"
    if to.kind == "padded" and len(str(value).rstrip(" ")) != to.limit:
        raise KenpinError(
            tr(
                "{value} is shorter than {declared}, and kenpin does not pad it offline.",
                value=shown(value),
                declared=to.declared,
            ),
            fix=tr("Give a value of the full length, or run this test with --on-warehouse."),
        )
    if to.kind == "json":
        return runner.json_literal(value, to)
    return f"cast({_uncast(runner, value, to)} as {to.sql})"


def _uncast(runner: Runner, value: Any, to: SqlType) -> str:
    if to.kind == "array":
        items = ", ".join(_cell(runner, item, to.parts[0][1]) for item in value)
        return runner.engine.syntax.array_literal.format(items=items, type=to.sql)
    if to.kind == "struct":
        types = (part for _, part in to.parts)
        fields = ", ".join(_cell(runner, *pair) for pair in zip(value.values(), types, strict=True))
        return runner.engine.syntax.struct_literal.format(items=fields, type=to.sql)
    if to.kind == "map":
        (_, of_key), (_, of_item) = to.parts
        pairs = (
            f"{_cell(runner, k, of_key)}: {_cell(runner, v, of_item)}" for k, v in value.items()
        )
        return f"map {{{', '.join(pairs)}}}"
    return runner.literal(as_text(value))
