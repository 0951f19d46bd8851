"""Which nodes a scratch build makes, and which it reads from a build that exists."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

from kenpin.diff.models.graph import Graph, is_built
from kenpin.engines import QueryError, Relation, Warehouse
from kenpin.project import Node, Project


def tables_for_hooks(real: Project, projects: Sequence[Project]) -> set[str]:
    """Return what `on-run-start` and `on-run-end` hooks `ref()`, and the target lacks."""
    named = {
        id: project.nodes[id].relation
        for project in projects
        for hook in project.nodes.values()
        if hook.kind == "operation"
        for id in hook.depends_on
        if id in project.nodes and is_built(project.nodes[id])
    }
    if not named:
        return set()
    with real.warehouse(read_only=True, missing_ok=True) as warehouse:
        return {id for id, place in named.items() if place and warehouse.columns(place) is None}


def find_deferred(
    real: Project,
    graph: Graph,
    wanted: Collection[str],
    unchanged: Mapping[str, Node],
    state: Mapping[str, Node] | None,
) -> dict[str, Relation]:
    """Return where the nearest unchanged ancestors of `wanted` are, if they are built already.

    They are looked for where the `state` manifest has them, or else in the target.
    """
    candidates = dict(_built_from_this_code(unchanged, state, graph))
    deferred: dict[str, Relation] = {}
    with real.warehouse(read_only=True, missing_ok=True) as warehouse:
        while untried := graph.upstream(wanted, candidates) & candidates.keys() - deferred.keys():
            for id in untried:
                if _has_rows(warehouse, candidates[id]):
                    deferred[id] = candidates[id]
                else:
                    del candidates[id]
    return deferred


def _built_from_this_code(
    unchanged: Mapping[str, Node], state: Mapping[str, Node] | None, graph: Graph
) -> Iterator[tuple[str, Relation]]:
    built = unchanged if state is None else state
    outdated = graph.downstream(
        id
        for id, node in unchanged.items()
        if id not in built or built[id].entry.get("checksum") != node.entry.get("checksum")
    )
    for id in unchanged.keys() - outdated:
        if place := built[id].relation:
            yield id, place


def _has_rows(warehouse: Warehouse, relation: Relation) -> bool:
    """Over an empty table, as `dbt build --empty` leaves, any two versions are the same."""
    with suppress(QueryError):
        if warehouse.columns(relation) is None:
            return False
        if warehouse.engine.bills_by_scan:
            return not (known := warehouse.metadata(relation)) or known.rows != 0
        return bool(warehouse.query(f"select 1 as n from {warehouse.scan(relation)} as t limit 1"))
    return False
