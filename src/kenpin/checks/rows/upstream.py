"""Where a join's keys come from, before any filter: through CTEs, and through parent models."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

from sqlglot import exp

from kenpin.checks.protocol import AuditedRun
from kenpin.checks.rows.query import ResolvedQuery, TableName, is_named
from kenpin.engines import ConnectionLostError, Warehouse
from kenpin.project.nodes import Node, ancestors
from kenpin.sql.parse import parse_query
from kenpin.sql.tree import (
    aliased,
    bare,
    branches,
    is_aggregate,
    outputs_named,
    query_behind,
    sources_read,
    spans_rows,
)

_PARENT = "kenpin_parent"
_MOST_STEPS = 500


@dataclass
class StoredKeys:
    """A join's keys as expressions over one stored table."""

    query: ResolvedQuery
    table: exp.Expr
    keys: list[exp.Expr]

    @cached_property
    def sql(self) -> str:
        outputs = {f"k{index}": key for index, key in enumerate(self.keys)}
        return self.query.rows_sql([self.table], [], outputs)

    @property
    def columns(self) -> list[str]:
        """Those that are keys as they stand."""
        return [key.name.lower() for key in map(bare, self.keys) if isinstance(key, exp.Column)]


@dataclass
class KeyTrace:
    stored: list[StoredKeys] = field(default_factory=list)
    # Some step groups the rows, so the keys may be unique here and not in the stored table.
    is_summary: bool = False
    # Some step joins or unions them, so they may be unique there and not here.
    may_repeat: bool = False
    # They are the results of an aggregate or a window, or a list that the SQL spells out.
    is_chosen: bool = False
    # In a parent model only an aggregate counts: a window or a list may make its real keys.
    is_aggregated: bool = False


def trace_keys(keys: list[exp.Expr], query: ResolvedQuery) -> KeyTrace:
    trace, waiting, is_listed = KeyTrace(), [keys], False
    for step, current in enumerate(waiting):
        read = {id(source): source for key in current for source in sources_read(key)}
        trace.is_chosen |= any(map(spans_rows, current))
        trace.is_aggregated |= any(is_aggregate(node) for key in current for node in key.walk())
        if trace.is_chosen or len(read) != 1 or step > _MOST_STEPS:
            trace.may_repeat, is_listed = True, is_listed or not read
            continue
        (source,) = read.values()
        if source.name in query.resolved.inputs:
            trace.stored.append(StoredKeys(query, source, current))
        elif behind := query_behind(source):
            for select in branches(behind):
                trace.is_summary |= any(map(select.args.get, ("group", "distinct")))
                trace.may_repeat |= select is not behind or bool(select.args.get("joins"))
                if inner := _written_over(current, behind, select):
                    waiting.append(inner)
        else:
            trace.may_repeat, is_listed = True, is_listed or not sources_read(source)
    trace.is_chosen |= is_listed and not trace.stored
    return trace


def _written_over(keys: list[exp.Expr], query: exp.Expr, select: exp.Expr) -> list[exp.Expr]:
    """Return a reader's keys as expressions of the SELECT that it reads; none if they are not."""
    written: list[exp.Expr] = []
    for key in keys:
        copy = exp.paren(key)
        for column in list(copy.find_all(exp.Column)):
            outputs = (out for branch, out in outputs_named(query, column.name) if branch is select)
            if (output := next(outputs, None)) is None or output.find(exp.Star, exp.Explode):
                return []
            column.replace(exp.paren(output.unalias()))
        copy.parent = select
        written.append(copy)
    return written


class Upstream:
    """The project's side of things: which node a table is, its SQL and its tests."""

    def __init__(self, run: AuditedRun) -> None:
        self._run = run
        self._parents: dict[str, ResolvedQuery | None] = {}

    def node_named(self, name: TableName | None) -> Node | None:
        found = self._by_name.get(name[1], []) if name else []
        return next((n for n in found if name and n.relation and is_named(name, n.relation)), None)

    def levels(self, trace: KeyTrace, warehouse: Warehouse) -> Iterator[tuple[StoredKeys, bool]]:
        """Yield the keys in each table on the way to the sources, and whether it is the last."""
        waiting = list(trace.stored)
        for step, stored in enumerate(waiting):
            further = self._further(stored, warehouse) if step < _MOST_STEPS else None
            if further:
                trace.is_summary |= further.is_summary
                trace.is_chosen |= further.is_aggregated
                waiting += further.stored
            yield stored, not (further and further.stored)

    def is_tested_unique(self, name: TableName | None, columns: list[str]) -> bool:
        node = self.node_named(name)
        return any(
            (tested := _unique_columns(test)) and {*tested} <= {*columns}
            for test in (self._tests.get(node.id, []) if node else [])
        )

    def reference(self, own: list[StoredKeys], other: list[StoredKeys]) -> Node | None:
        """Return the `relationships` test by which one side's key refers to the other side."""
        targets = [node for one in other if (node := self.node_of(one))]
        for stored in own:
            node = self.node_of(stored)
            for test in self._tests.get(node.id, []) if node else []:
                if _test_name(test) != "relationships" or _column(test) not in stored.columns:
                    continue
                ids = [id for id in test.depends_on if node and id != node.id] or test.depends_on
                named = [self._run.nodes[id] for id in ids if id in self._run.nodes]
                related = {*ids, *ancestors(self._run.nodes, named)}
                if any(target.id in related for target in targets):
                    return test
        return None

    def node_of(self, stored: StoredKeys) -> Node | None:
        return self.node_named(stored.query.table_name(stored.table))

    def _further(self, stored: StoredKeys, warehouse: Warehouse) -> KeyTrace | None:
        original, node = (
            stored.query.resolved.inputs[stored.table.name].original,
            self.node_of(stored),
        )
        if isinstance(original, exp.Subquery) and original.this.meta_get("given"):
            parent = _resolved(original.this.copy(), warehouse)
        elif node and node.kind == "model" and node.language == "sql":
            if node.id not in self._parents:
                self._parents[node.id] = _resolved(self._run.compiled_sql(node), warehouse)
            parent = self._parents[node.id]
        else:
            return None
        if parent is None:
            return None
        keys: list[exp.Expr] = [exp.paren(key) for key in stored.keys]
        alias = parent.root.args["from_"].this.alias
        for key in keys:
            key.parent = parent.root
            for column in key.find_all(exp.Column):
                column.set("table", exp.to_identifier(alias))
        return trace_keys(keys, parent)

    @cached_property
    def _by_name(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for node in self._run.nodes.values():
            if node.relation and node.kind != "test":
                found.setdefault(node.relation.name.lower(), []).append(node)
        return found

    @cached_property
    def _tests(self) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for test in self._run.nodes.values():
            if test.kind == "test" and test.depends_on and not test.config.get("where"):
                found.setdefault(test.entry.get("attached_node") or test.depends_on[-1], []).append(
                    test
                )
        return found


def _resolved(query: exp.Expr | str | None, warehouse: Warehouse) -> ResolvedQuery | None:
    """A parent whose SQL cannot be followed is taken for where its keys start."""
    if query is None:
        return None
    try:
        parsed = parse_query(query, warehouse.dialect) if isinstance(query, str) else query
        parsed.meta.pop("given", None)
        return ResolvedQuery(exp.select("*").from_(aliased(parsed, _PARENT), copy=False), warehouse)
    except ConnectionLostError:
        raise
    except Exception:
        return None


def _test_name(test: Node) -> str:
    return str((test.entry.get("test_metadata") or {}).get("name"))


def _column(test: Node) -> str:
    return (
        str(test.entry.get("column_name") or _arguments(test).get("column_name"))
        .strip('"`')
        .lower()
    )


def _arguments(test: Node) -> dict[str, object]:
    return (test.entry.get("test_metadata") or {}).get("kwargs") or {}


def _unique_columns(test: Node) -> list[str]:
    if _test_name(test) == "unique":
        return [_column(test)]
    columns = _arguments(test).get("combination_of_columns")
    is_combination = _test_name(test) == "unique_combination_of_columns"
    return (
        [str(one).strip('"`').lower() for one in columns]
        if is_combination and isinstance(columns, list)
        else []
    )
