"""Which columns come out the same each time that a query runs, and so can tell rows apart."""

import re
from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum

import pyarrow as pa
from sqlglot import exp

from kenpin.engines import Column
from kenpin.project.nodes import reads_through
from kenpin.sql.kinds import FLOATS
from kenpin.sql.tree import spans_rows
from kenpin.trace.graph import Graph
from kenpin.trace.operators import Distinct, Limit, Model, Operator, Select, SetOperation, Windows
from kenpin.trace.queries import column_named
from kenpin.trace.selects import outputs_of

_CHANGING = (
    *(exp.CurrentDate, exp.CurrentDatetime, exp.CurrentTime, exp.CurrentTimestamp, exp.CurrentUser),
    *(exp.Localtime, exp.Localtimestamp, exp.Rand, exp.Randn, exp.Uuid),
    *(exp.AnyValue, exp.First, exp.Last, exp.ApproxDistinct, exp.ApproxQuantile),
)
_CHANGING_FUNCTIONS = re.compile(r"now|today|getdate|nextval|\w+_timestamp|get_current_\w+|uuidv\d")
_IN_ANY_ORDER = (exp.ArrayAgg, exp.ArrayUniqueAgg, exp.GroupConcat, exp.List, exp.JSONArrayAgg)
# As `run_started_at` and `invocation_id` compile.
_OF_ONE_RUN = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d.*|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")


class Stability(IntEnum):
    EXACT = 0
    # A sum of floats, whose last digits depend on the order of the rows.
    APPROXIMATE = 1
    CHANGING = 2


class Stabilities:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._queries = graph, graph.queries
        self._known: dict[tuple[Operator, str], Stability] = {}

    def of(self, rows: Operator, name: str) -> Stability:
        found, column = self._traced(rows, name), self._queries.columns(rows).get(name)
        is_float = column is not None and column.kind in FLOATS
        return Stability.EXACT if found == Stability.APPROXIMATE and not is_float else found

    def steady(self, rows: Operator) -> list[str]:
        return [n for n in self._queries.columns(rows) if self.of(rows, n) < Stability.CHANGING]

    def hash(self, rows: Operator, names: Iterable[str], alias: str | None = None) -> exp.Expr:
        columns = self._queries.columns(rows)
        named = {name: column_named(columns[name].name, alias) for name in sorted(names)}
        return self.hash_as(rows, dict[str, exp.Expr](named))

    def hash_as(self, rows: Operator, values: dict[str, exp.Expr]) -> exp.Expr:
        """Hash values that are those of some columns."""
        hashed, types = list[exp.Expr](), list[Column]()
        for name, value in values.items():
            column = self._queries.columns(rows)[name]
            if column.kind in FLOATS and self.of(rows, name) == Stability.APPROXIMATE:
                value = exp.cast(value, exp.DType.FLOAT)
                column = replace(column, arrow_type=pa.float32())
            hashed.append(value)
            types.append(column)
        return self._queries.hash(hashed, types)

    def _traced(self, rows: Operator, name: str) -> Stability:
        if (rows, name) not in self._known:
            self._known[rows, name] = max(self._parts(rows, name), default=Stability.EXACT)
        return self._known[rows, name]

    def _parts(self, rows: Operator, name: str) -> Iterable[Stability]:
        match rows:
            case Model() if reads_through(rows.node) or not rows.is_stored:
                yield self._traced(self._graph.plan(rows.node), name)
            case Select():
                if value := outputs_of(rows, self._queries.fold).get(name):
                    yield from self._of_value(value, rows.inputs)
            case Windows() if name in rows.windows:
                yield from self._of_value(rows.windows[name], {"": rows.input})
            case Windows() | Distinct() | Limit():
                yield self._traced(rows.input, name)
            case SetOperation():
                yield from (self._traced(branch, name) for branch in rows.branches)

    def _of_value(self, value: exp.Expr, inputs: dict[str, Operator]) -> Iterable[Stability]:
        is_constant = not value.find(exp.Column)
        for node in value.walk():
            if _changes(node) or (
                is_constant and node.is_string and _OF_ONE_RUN.fullmatch(node.name)
            ):
                yield Stability.CHANGING
            elif isinstance(node, exp.Column) and node.table in inputs:
                yield self._traced(inputs[node.table], self._queries.fold(node.name))
        if spans_rows(value) or value.find(exp.Query):
            yield Stability.APPROXIMATE


def _changes(node: exp.Expr) -> bool:
    if isinstance(node, exp.Anonymous):
        return not node.expressions and bool(_CHANGING_FUNCTIONS.fullmatch(node.name.lower()))
    if isinstance(node, exp.Window) and isinstance(node.this, exp.RowNumber):
        return not node.args.get("order")
    if isinstance(node, _IN_ANY_ORDER):
        return not node.find(exp.Order)
    return isinstance(node, _CHANGING)
