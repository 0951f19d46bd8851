"""What the two builds will scan, on an engine that bills for it. Dry runs are free."""

from collections.abc import Mapping
from dataclasses import replace

from kenpin.diff.models.graph import Graph
from kenpin.diff.scratch.dbt_process import GuardedDbt, Plan
from kenpin.diff.scratch.guard import Guard
from kenpin.diff.scratch.version import Task
from kenpin.engines import QueryError, Warehouse, size_text
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project import Node, Project
from kenpin.project.nodes import nodes_in, reads_through

_SIDES = 2


def check_price(real: Project, head: Project, task: Task) -> str:
    """Return the estimate as a sentence. Raise if it is more than the run's scan budget."""
    nodes = (node for id, node in head.nodes.items() if id in task.ids)
    queries = [node for node in nodes if node.kind in ("model", "snapshot")]
    compiled = _compiled(head, queries, task)
    with real.warehouse(read_only=True) as warehouse:
        prices = _prices(warehouse, compiled, head.nodes)
        limit = warehouse.budget.limit
    total = _SIDES * sum(prices.values())
    unknown = [node.label for node in queries if not reads_through(node) and node.id not in prices]
    sentence = tr("The two builds will scan about {total}.", total=size_text(total))
    if unknown:
        sentence = tr(
            "The two builds will scan about {total}, and more for these models, which could not "
            "be estimated: {unknown}.",
            total=size_text(total),
            unknown=", ".join(unknown),
        )
    if total > limit:
        raise KenpinError(
            tr(
                "{sentence} That is more than the scan budget of {limit}, so nothing was built.",
                sentence=sentence,
                limit=size_text(limit),
            ),
            fix=tr(
                "Read unchanged ancestors from an existing build with --defer, narrow the diff "
                "with --select, or raise --scan-budget."
            ),
        )
    return sentence


def _compiled(head: Project, nodes: list[Node], task: Task) -> dict[str, Node]:
    """Compile for the real tables, since the scratch ones are not there yet."""
    project = Project(replace(head.options, full_refresh=True), head.progress)
    guard = Guard(str(head.dialect), head.root, None, ())
    plan = Plan({node.id: () for node in nodes}, task.deferred, skip_hooks=True)
    try:
        manifest = GuardedDbt(project, guard, "estimate").carry_out("compile", plan)[1]
    # A macro may need a table that only the build makes.
    except KenpinError:
        return {}
    return {id: node for id, node in nodes_in(manifest).items() if id in plan.build}


def _prices(
    warehouse: Warehouse, compiled: Mapping[str, Node], nodes: Mapping[str, Node]
) -> dict[str, int]:
    graph, prices = Graph(nodes), {}
    views: dict[str, str] = {}
    for node in (compiled[id] for id in graph.in_order(compiled)):
        if node.language != "sql" or not (sql := node.compiled_sql):
            continue
        # A view costs nothing until it is read, and the real one may be missing or outdated.
        for name, query in views.items():
            sql = sql.replace(name, f"(\n{query}\n)")
        if not reads_through(node):
            try:
                prices[node.id] = warehouse.estimate(sql) or 0
            except QueryError:
                continue
        elif node.relation_name:
            views[node.relation_name] = sql
    return prices
