"""Fits staged rows to a table: what differs, whether each value survives, and the SQL."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from kenpin.engines.base import Column, Relation, Warehouse
from kenpin.engines.errors import ConnectionLostError, QueryError, RefusedValueError
from kenpin.errors import DataError, KenpinError, suggest
from kenpin.language import tr, translatable
from kenpin.samples import quotation

WIDEN = translatable(
    "Nothing was written. Correct the value, or give the column a type that holds it."
)
# Taken out of JSON text, this leaves one colon for each key.
ALL_BUT_KEY_COLONS = r'"(?:\\.|[^"\\])*"|[^:"]+'
_TEXTS = (pa.string(), pa.json_())
_CONSTRAINT = re.compile(
    r"\s+(?:not\s+null|null|primary|default|unique|check|references|constraint|collate|comment|auto_increment)\b",
    re.IGNORECASE,
)


def changed_value(column: str, value: pa.Scalar, keeper: str) -> DataError:
    """Return the error for a value that `keeper`, a type or an engine, would not keep."""
    # Python's own times stop at microseconds and at the year 9999.
    is_time = pa.types.is_temporal(value.type)
    text = str((value.cast(pa.string()) if is_time else value).as_py())
    problem = tr(
        "{place} would not keep {text} as it is.",
        place=keeper,
        text=quotation(repr(text[:200])[1:-1]),
    )
    return DataError(problem, column=column, value=text, fix=tr(WIDEN))


@contextmanager
def refusals_as_data_errors(relation: Relation) -> Iterator[None]:
    try:
        yield
    except RefusedValueError as error:
        problem = tr(
            "the rows do not fit {relation}. {problem}", relation=relation, problem=error.problem
        )
        raise DataError(problem, fix=error.fix or tr(WIDEN)) from error


def without_constraints(definition: str) -> str:
    """
    >>> without_constraints("numeric(9, 2) NOT NULL")
    'numeric(9, 2)'
    """
    return _CONSTRAINT.split(definition, maxsplit=1)[0]


def declared_types(relation: Relation, names: Sequence[str]) -> dict[str, str]:
    """Return the layout's column types, less their constraints, for rows with these columns."""
    for name in relation.layout.column_types:
        if name not in names:
            problem = tr(
                "a type is set for `{name}`, but the rows for {relation} lack that column.",
                name=name,
                relation=relation,
            )
            raise KenpinError(problem, fix=suggest(name, names))
    types = relation.layout.column_types
    return {name: without_constraints(text) for name, text in types.items()}


def create_statement(warehouse: Warehouse, relation: Relation, columns: Sequence[Column]) -> str:
    """Return SQL that makes a table as its layout asks."""
    layout = relation.layout
    parts = [
        f"{warehouse.quote(column.name)} {layout.column_types.get(column.name, column.sql_type)}"
        for column in columns
    ]
    inside = ", ".join(filter(None, [*parts, layout.create_constraint]))
    return f"create table {warehouse.render(relation)} ({inside}) {layout.create_option or ''}"


def is_shaped(relation: Relation) -> bool:
    """Whether the layout asks for another table than the staged one."""
    layout = relation.layout
    return bool(layout.column_types or layout.create_constraint or layout.create_option)


def cast_rows(
    warehouse: Warehouse, rows: str, columns: Sequence[Column], types: Mapping[str, str]
) -> str:
    """Return `rows` for a FROM clause, with the named columns cast."""
    if not types:
        return rows
    values = []
    for column in columns:
        name, sql_type = warehouse.quote(column.name), types.get(column.name)
        values.append(f"cast({name} as {sql_type}) as {name}" if sql_type else name)
    return f"(select {', '.join(values)} from {rows})"


@dataclass(frozen=True)
class Changes:
    """How a table differs from the rows staged for it."""

    added: list[Column]
    # The table's column, and the staged one whose type it takes.
    retyped: list[tuple[Column, Column]]
    # The same, where the table keeps its own spelling of the type, such as varchar(10) for text.
    converted: list[tuple[Column, Column]]
    # The table's columns that the rows lack.
    others: list[Column]


def plan_changes(
    warehouse: Warehouse, relation: Relation, table: Sequence[Column], staged: Sequence[Column]
) -> Changes:
    def is_kept(old: Column, new: Column) -> bool:
        return (
            old.arrow_type == new.arrow_type
            or (old.arrow_type in _TEXTS and new.arrow_type in _TEXTS)
            or (old.unsized and new.sql_type.startswith(("numeric", "bigint")))
            or new.name in relation.layout.column_types
            or relation.layout.keep_table
        )

    old = {warehouse.fold(column.name): column for column in table}
    new = {warehouse.fold(column.name): column for column in staged}
    differing = [
        (old[name], column)
        for name, column in new.items()
        if name in old and old[name].sql_type != column.sql_type
    ]
    return Changes(
        added=[column for name, column in new.items() if name not in old],
        retyped=[pair for pair in differing if not is_kept(*pair)],
        converted=[pair for pair in differing if is_kept(*pair)],
        others=[column for name, column in old.items() if name not in new],
    )


def refuse_changed_values(
    warehouse: Warehouse, rows: str, column: Column, sql_type: str, changed: str | None = None
) -> None:
    """Raise unless each value of a column of `rows` comes back the same from `sql_type`.

    `changed` is the engine's own condition for a value that does not, if the usual one won't do.
    """
    name = warehouse.quote(column.name)
    there_and_back = f"cast(cast({name} as {sql_type}) as {column.sql_type})"
    changed = changed or f"{there_and_back} is distinct from {name}"
    try:
        found = warehouse.query(
            f"select {name} from {rows} as kenpin__rows where {changed} limit 1"
        )
    except ConnectionLostError:
        raise
    except QueryError as error:
        problem = tr(
            "the values do not fit {sql_type}: {problem}", sql_type=sql_type, problem=error.problem
        )
        raise DataError(problem, column=column.name, fix=tr(WIDEN)) from error
    if found.num_rows:
        raise changed_value(column.name, found[0][0], sql_type)


def delete_statement(
    warehouse: Warehouse, relation: Relation, removed: Relation, casts: Mapping[str, str] = {}
) -> str:
    """Return SQL that deletes the rows which equal one of `removed`. It calls them kenpin__old."""
    columns = warehouse.columns(removed) or []
    rows = cast_rows(warehouse, warehouse.render(removed), columns, casts)
    names = [warehouse.quote(column.name) for column in columns]
    same = " and ".join(f"kenpin__old.{name} = kenpin__gone.{name}" for name in names)
    return (
        f"delete from {warehouse.render(relation)} as kenpin__old "
        f"where exists (select 1 from {rows} as kenpin__gone where {same})"
    )


def insert_statements(
    warehouse: Warehouse,
    table: str,
    rows: str,
    columns: Sequence[Column],
    key: Sequence[str],
    rule: Sequence[str] = (),
) -> list[str]:
    """Return SQL that adds `rows` to `table`; with a key, rows that it has are updated instead."""
    names = [warehouse.quote(column.name) for column in columns]
    insert = (
        f"insert into {table} ({', '.join(names)}) "
        f"select {', '.join(f's.{name}' for name in names)} from {rows} as s"
    )
    if not key:
        return [insert]
    keys = [warehouse.quote(name) for name in key]
    same_key = " and ".join(f"t.{name} = s.{name}" for name in keys)
    insert += f" where not exists (select 1 from {table} as t where {same_key})"
    if rule:
        # A rule calls the table by its own name.
        same_key = " and ".join(f"{table}.{name} = s.{name}" for name in keys)
        return [f"update {table} set {', '.join(rule)} from {rows} as s where {same_key}", insert]
    # An update, unlike a delete and an insert, keeps the row's other columns.
    values = ", ".join(f"{name} = s.{name}" for name in names if name not in keys)
    update = f"update {table} as t set {values} from {rows} as s where {same_key}"
    return [update, insert] if values else [insert]
