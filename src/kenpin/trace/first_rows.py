"""Name the files and lines behind a run's findings and failing tests."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from sqlglot import exp

from kenpin.checks.protocol import AuditedRun
from kenpin.load.provenance import LINE
from kenpin.project import Node, Project
from kenpin.project.nodes import ancestors
from kenpin.results import Outcome
from kenpin.results.audit import Finding
from kenpin.results.trace import SourceRow
from kenpin.sql.parse import parse_query
from kenpin.sql.tree import aliased
from kenpin.trace.command import graph_of, held_candidates
from kenpin.trace.graph import Graph
from kenpin.trace.incremental import missed_rows
from kenpin.trace.operators import Operator
from kenpin.trace.origins import SourceRows
from kenpin.trace.queries import Condition, column_named
from kenpin.trace.trail import Trail

# Each costs a query or more for every model on its way.
_MOST_TRACED = 20
_ROWS_FOLLOWED = 1000
_LINES_A_SOURCE = 5

Start = Callable[[Graph], tuple[Operator, Condition] | None]


def add_origins(outcome: Outcome, project: Project, run: AuditedRun) -> None:
    """Fill in `origins`. With no finding and no failing test, it does nothing."""
    by_label = {node.label: node for node in project.nodes.values() if node.kind != "test"}
    by_name = {node.name: node for node in project.nodes.values() if node.kind == "test"}
    wanted: list[tuple[bool, list[SourceRow], Node, Start]] = []
    for finding in outcome.findings or ():
        node = by_label.get(finding.model)
        if node and (start := _start_of(finding, node)):
            wanted.append((finding.failed, finding.origins, node, start))
    for test in outcome.tests or ():
        if (
            test.failures
            and (node := by_name.get(test.name))
            and (sql := run.compiled.get(node.id))
        ):
            wanted.append((test.failed, test.origins, node, _query(sql)))
    if not wanted or project.engine.module("hashing") is None:
        return
    wanted.sort(key=lambda item: not item[0])
    # The verdict stands without its lines, whatever sqlglot or the engine raises.
    with suppress(Exception), project.warehouse(read_only=True) as warehouse:
        nodes = dict(project.nodes)
        starts = [node for _, _, node, _ in wanted]
        for node in [*starts, *ancestors(nodes, starts).values()]:
            if node.kind in ("model", "snapshot"):
                nodes[node.id] = replace(node, compiled_sql=run.compiled_sql(node))
        held = held_candidates(nodes, outcome, warehouse)
        for _, origins, node, start in wanted[:_MOST_TRACED]:
            # A model that was stopped before its build was audited against its published table.
            candidates = {id: rows for id, rows in held.items() if rows or id != node.id}
            with suppress(Exception):
                origins += _first_lines(
                    graph_of(project, nodes, warehouse, candidates), node, start
                )


def _first_lines(graph: Graph, node: Node, start: Start) -> list[SourceRow]:
    sources = (one for one in ancestors(graph.nodes, [node]).values() if one.kind == "source")
    columns = (column for one in sources for column in graph.queries.columns(graph.operator(one)))
    if LINE not in columns or (found := start(graph)) is None:
        return []
    trail = Trail(graph, *found, follows_subqueries=False)
    readers = [SourceRows(source, reached, graph) for source, reached in trail.sources.items()]
    return [
        row
        for reader in readers
        if reader.has_lines
        for row in reader.rows(_LINES_A_SOURCE, with_values=False)
    ]


def _start_of(finding: Finding, node: Node) -> Start | None:
    if finding.rows_sql:
        # Once a model is published, its incremental filter no longer lets these rows through.
        return _query(finding.rows_sql, None if finding.failed else node)
    if finding.kind == "missed":
        return lambda graph: missed_rows(graph.nodes[node.id], graph)
    if finding.kind == "null_onset" and finding.column and finding.since_column:
        return _newest_nulls(node, finding.column, finding.since_column)
    return None


def _query(sql: str, unfiltered: Node | None = None) -> Start:
    def start(graph: Graph) -> tuple[Operator, Condition]:
        query = parse_query(sql, graph.queries.dialect)
        if unfiltered:
            graph.drop_incremental_filter(query, unfiltered)
        first = exp.select("*").from_(aliased(query, "t"), copy=False).limit(_ROWS_FOLLOWED)
        return graph.plan_query(first), ()

    return start


def _newest_nulls(node: Node, column: str, dated_by: str) -> Start:
    def start(graph: Graph) -> tuple[Operator, Condition]:
        rows, day = graph.operator(node), graph.queries.sql(column_named(dated_by))
        newest = exp.Var(this=f"(select max({day}) from {rows.ref} as t)")
        return rows, (column_named(column).is_(exp.null()), column_named(dated_by).eq(newest))

    return start
