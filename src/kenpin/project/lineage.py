"""The models and what they read, as the report draws them."""

from collections.abc import Mapping

from kenpin.project.nodes import BUILT, Node
from kenpin.results.lineage import LineageNode


def lineage_of(nodes: Mapping[str, Node]) -> list[LineageNode]:
    drawn = [node for node in nodes.values() if node.kind in (*BUILT, "source")]
    places = {node.id: place for place, node in enumerate(drawn)}
    return [
        LineageNode(
            node.label,
            node.kind,
            [places[parent] for parent in node.depends_on if parent in places],
            node.path,
            node.raw_sql,
        )
        for node in drawn
    ]
