"""Why an incremental model's table differs from what a full refresh would give."""

from collections.abc import Iterator

from kenpin.language import tr, translatable
from kenpin.project.nodes import Node
from kenpin.results.trace import Cause, CauseKind
from kenpin.sql.lineage import Lineage
from kenpin.sql.parse import parse_query
from kenpin.sql.tree import spans_rows
from kenpin.trace.amounts import Total, as_number
from kenpin.trace.graph import Graph
from kenpin.trace.operators import Model, Operator
from kenpin.trace.planner import conformed
from kenpin.trace.queries import Condition, column_named
from kenpin.trace.stability import Stabilities
from kenpin.trace.stored_rows import Recomputed

# By a test on a key's rows in a full refresh (f), the table (s) and the next run (x).
_FATES: list[tuple[str, CauseKind, str]] = [
    (
        "f = 0",
        "kept",
        translatable("The table keeps rows of earlier runs that its parents no longer give."),
    ),
    (
        "s > f",
        "repeated",
        translatable("The table holds more copies of some rows than its parents give."),
    ),
    ("x > 0", "pending", translatable("The table lacks rows that its next run will take.")),
    (
        "true",
        "missed",
        translatable("These rows are behind the incremental filter, so no run will take them."),
    ),
]


def incremental_causes(
    model: Model, next_run: Node, name: str, condition: Condition, graph: Graph
) -> Iterator[Cause]:
    queries, stabilities = graph.queries, Stabilities(graph)
    whole = Recomputed(model, graph, stabilities)
    columns = queries.columns(whole.rows)
    batch = _next_batch(next_run, whole, graph)
    key = queries.sql(stabilities.hash(whole.rows, _key(model.node, whole.exact - {name}, graph)))
    amount = queries.sql(as_number(column_named(columns[name].name), columns[name]))
    sides = [(whole.rows, "1 as f, 0 as s, 0 as x"), (model, "0, 1, 0"), (batch, "0, 0, 1")]
    rows = " union all ".join(
        f"select {key} as h, {amount} as a, {flags} from {queries.source(side, condition)}"
        for side, flags in sides
    )
    fate = " ".join(f"when {test} then {place}" for place, (test, _, _) in enumerate(_FATES))
    found = queries.rows(
        f"select fate, sum(n) as n, sum(a) as a from (select case {fate} end as fate, s - f as n, a"
        " from (select sum(f) as f, sum(s) as s, sum(x) as x, sum((s - f) * a) as a"
        f" from ({rows}) as t group by h) as t) as t group by fate order by fate"
    )
    for place, count, change in found:
        _, kind, text = _FATES[place]
        yield Total.of(count, change).because(kind, tr(text))


def missed_rows(next_run: Node, graph: Graph) -> tuple[Operator, Condition] | None:
    """Return the rows that neither the table nor its next run has.

    None for a model of totals, where the late rows cannot be told from the rest of their group.
    """
    queries, stabilities, model = graph.queries, Stabilities(graph), graph.operator(next_run)
    assert isinstance(model, Model)
    whole = Recomputed(model, graph, stabilities)
    if _merged(next_run, set(queries.columns(whole.rows)), graph):
        return None
    key = stabilities.hash(whole.rows, _key(next_run, whole.exact, graph))
    sides = [(whole.rows, 0), (model, 1), (_next_batch(next_run, whole, graph), 1)]
    rows = " union all ".join(
        f"select {queries.sql(key)} as h, {taken} as taken from {side.ref} as t"
        for side, taken in sides
    )
    test = queries.among(key, f"select h from ({rows}) as t group by h having max(taken) = 0")
    return None if test is None else (whole.rows, (test,))


def _next_batch(next_run: Node, whole: Recomputed, graph: Graph) -> Operator:
    batch = Operator(next_run, graph.queries.name(graph.redirected(next_run)))
    columns = list(graph.queries.columns(whole.rows).values())
    return conformed(graph.queries, batch, columns, next_run, by_name=True)


def _key(node: Node, exact: set[str], graph: Graph) -> set[str]:
    """Return the columns by which a stored row is the earlier state of a new one."""
    given = node.config.get("unique_key") or []
    keys = {graph.queries.fold(key) for key in ([given] if isinstance(given, str) else given)}
    return keys if keys and keys <= exact else exact - _merged(node, exact, graph)


def _merged(node: Node, names: set[str], graph: Graph) -> set[str]:
    """Return those of the columns that are computed from several rows."""
    query = parse_query(node.compiled_sql or "", graph.queries.dialect)
    lineage = Lineage()
    return {name for name in names if any(map(spans_rows, lineage.of_output(query, name).steps))}
