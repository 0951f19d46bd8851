"""New tests as dbt's `unit_tests:`, one row a line."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import yaml
from sqlglot import exp

from kenpin.language import tr, translatable
from kenpin.project import Node
from kenpin.sql.literals import literal
from kenpin.sql.parse import to_sql
from kenpin.storage import explain_storage_errors
from kenpin.unit.inputs import Tools
from kenpin.unit.mock_sql import call_for
from kenpin.unit.new_tests.made_up import Row, Rows

_HEADER = translatable(
    "# Written by `kenpin test --new`. Each `expect` is what the model gave at the time:\n"
    "# check that it is what you want.\n"
)


@dataclass(frozen=True)
class NewTest:
    given: Rows
    expected: list[Row]
    # None for a model that never asks.
    is_incremental: bool | None


class _OneLine(dict[str, Any]):
    pass


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow)

    def ignore_aliases(self, data: object) -> bool:
        return True


_Dumper.add_representer(
    _OneLine, lambda dumper, row: dumper.represent_mapping("tag:yaml.org,2002:map", row, True)
)


def write_file(tools: Tools, model: Node, tests: Sequence[NewTest]) -> Path:
    """Write beside the model, under a name that is free."""
    taken = {test.name for test in tools.project.logic_tests}
    stem = model.label.replace(".", "_")
    entries = [
        _entry(tools, model, test, name)
        for test, name in zip(tests, _free(f"{stem}_case", taken), strict=False)
    ]
    text = yaml.dump(
        {"unit_tests": entries}, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=10**6
    )
    folder = tools.project.file_of(model).parent
    names = (f"{stem}_unit_tests{f'_{n}' * (n > 1)}.yml" for n in count(1))
    file = next(folder / name for name in names if not (folder / name).exists())
    with explain_storage_errors(tr("write the file"), str(file)), file.open("xb") as opened:
        opened.write((tr(_HEADER) + text).encode())
    return file


def _free(stem: str, taken: Collection[str]) -> Iterator[str]:
    return (name for n in count(1) if (name := f"{stem}_{n}") not in taken)


def _entry(tools: Tools, model: Node, test: NewTest, name: str) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": name, "model": model.name}
    if (version := model.entry.get("version")) is not None:
        entry["versions"] = _OneLine(include=[version])
    if test.is_incremental is not None:
        entry["overrides"] = {"macros": _OneLine(is_incremental=test.is_incremental)}
    entry["given"] = [
        {"input": "this" if node is model else call_for(node), **_rows(tools, node, rows)}
        for node, rows in test.given.items()
    ]
    return entry | {"expect": {"rows": list(map(_OneLine, test.expected))}}


def _rows(tools: Tools, node: Node, rows: list[Row]) -> dict[str, Any]:
    engine, dialect = tools.project.engine, tools.project.dialect
    if node.materialized == "ephemeral":
        return {"format": "sql", "rows": _as_sql(tools, node, rows)}

    def cell(value: Any) -> Any:
        """Where a struct is written `struct(...)`, dbt takes it as that text."""
        if isinstance(value, dict) and engine.syntax.struct_literal.startswith("struct"):
            return to_sql(_expression(value), dialect)
        return list(map(cell, value)) if isinstance(value, list) else value

    return {"rows": [_OneLine({name: cell(value) for name, value in row.items()}) for row in rows]}


def _as_sql(tools: Tools, node: Node, rows: list[Row]) -> str:
    """dbt takes an ephemeral model's rows in no other way, and adds no column to them."""
    dialect, table = tools.project.dialect, tools.columns.of(node).columns
    types = {c.name: tools.runner.declared_type(c.type) for c in table if c.type}

    def cell(name: str, value: Any) -> str:
        sql, alias = to_sql(_expression(value), dialect), exp.to_identifier(name).sql(dialect)
        return f"cast({sql} as {types[name]}) as {alias}" if name in types else f"{sql} as {alias}"

    listed = rows or [dict.fromkeys(column.name for column in table)]
    selects = ("select " + ", ".join(cell(*pair) for pair in row.items()) for row in listed)
    return " union all ".join(selects) + ("" if rows else " limit 0")


def _expression(value: Any) -> exp.Expr:
    if isinstance(value, dict):
        parts = (
            exp.PropertyEQ(this=exp.to_identifier(name), expression=_expression(item))
            for name, item in value.items()
        )
        return exp.Struct(expressions=list(parts))
    if isinstance(value, list):
        return exp.Array(expressions=list(map(_expression, value)))
    return literal(value)
