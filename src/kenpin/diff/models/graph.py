"""The lineage of both versions of a project, as one graph of node ids."""

from collections.abc import Container, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project import Node, Project
from kenpin.project.nodes import BUILT


def is_built(node: Node) -> bool:
    """Whether dbt makes a table or view for a node."""
    return node.kind in BUILT and node.relation is not None


def selected_tables(*projects: Project) -> set[str]:
    """Return the ids of the tables and views that any of these selects."""
    ids = {
        node.id
        for project in projects
        for node in (
            project.selected if project.options.selection_flags() else project.nodes.values()
        )
        if is_built(node)
    }
    if not ids:
        raise KenpinError(
            tr("There is no model, seed or snapshot to compare."), fix=tr("Check --select.")
        )
    return ids


def is_stateful(node: Node | None) -> bool:
    return bool(node and (node.kind == "snapshot" or node.materialized == "incremental"))


def seeds_behind_sources(nodes: Mapping[str, Node]) -> dict[str, str]:
    """Return the sources that name a seed's table. dbt does not know that they are one."""
    seeds = {str(node.relation).lower(): id for id, node in nodes.items() if node.kind == "seed"}
    sources = {id: str(n.relation).lower() for id, n in nodes.items() if n.kind == "source"}
    return {id: seeds[name] for id, name in sources.items() if name in seeds}


class Graph:
    def __init__(self, *versions: Mapping[str, Node]) -> None:
        self.parents: dict[str, set[str]] = {}
        self.children: dict[str, set[str]] = {}
        for nodes in versions:
            seeds = seeds_behind_sources(nodes)
            for id, node in nodes.items():
                if node.kind in (*BUILT, "source"):
                    parents = {*node.depends_on, *([seeds[id]] if id in seeds else [])}
                    self.parents.setdefault(id, set()).update(parents)
                    for parent in parents:
                        self.children.setdefault(parent, set()).add(id)

    def upstream(self, ids: Iterable[str], stop_at: Container[str] = ()) -> set[str]:
        """Return these and all that they read, looking no further up than `stop_at`."""
        return _reach(ids, self.parents, stop_at)

    def inputs(self, id: str, among: Container[str]) -> set[str]:
        """Return the nearest of these nodes that a node reads."""
        above = self.upstream(self.parents[id], stop_at=among)
        return {parent for parent in above if parent in among}

    def downstream(self, ids: Iterable[str]) -> set[str]:
        """Return these and all that read them."""
        return _reach(ids, self.children)

    def in_order(self, ids: Iterable[str]) -> list[str]:
        """Put parents first."""
        wanted = set(ids)
        edges = {id: sorted(self.parents[id]) for id in sorted(self.parents)}
        try:
            return [id for id in TopologicalSorter(edges).static_order() if id in wanted]
        # Two versions together may have a cycle that neither has.
        except CycleError:
            return sorted(wanted, key=lambda id: (len(self.upstream([id])), id))


def _reach(
    ids: Iterable[str], edges: Mapping[str, set[str]], stop_at: Container[str] = ()
) -> set[str]:
    found = set(ids)
    waiting = list(found)
    while waiting:
        id = waiting.pop()
        new = set() if id in stop_at else edges.get(id, set()) - found
        found |= new
        waiting += new
    return found
