"""The nodes whose tables the history follows."""

from kenpin.project import Node, Project
from kenpin.project.nodes import ancestors, reads_through
from kenpin.results import Outcome


def watched_nodes(project: Project, outcome: Outcome) -> list[Node]:
    """Return the sources that the selection reads, and the tables that this run made or audited.

    A view stores nothing, and counting it would run its query again.
    """
    built = {model.model for model in outcome.models or [] if model.status == "success"}
    not_loaded = {load.name for load in outcome.loads or [] if load.status in ("failed", "held")}
    read = ancestors(project.nodes, project.selected, reads_through)
    sources = {
        node.id: node for node in [*read.values(), *project.selected] if node.kind == "source"
    }
    tables = [
        node
        for node in project.selected
        if node.kind in ("model", "snapshot")
        and not reads_through(node)
        and (node.label in built or node.label in (outcome.audited_models or []))
    ]
    return [node for node in sources.values() if node.label not in not_loaded] + tables
