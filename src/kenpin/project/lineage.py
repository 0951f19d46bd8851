"""The models, what they read and what uses them, as the report draws them."""

from collections.abc import Iterable, Mapping
from typing import Any

from kenpin.project.nodes import BUILT, Node
from kenpin.results.lineage import LineageNode


def lineage_of(
    nodes: Mapping[str, Node], exposures: Iterable[Mapping[str, Any]] = ()
) -> list[LineageNode]:
    """`exposures` are entries of manifest.json."""
    drawn = [node for node in nodes.values() if node.kind in (*BUILT, "source")]
    places = {node.id: place for place, node in enumerate(drawn)}

    def places_of(ids: Iterable[str]) -> list[int]:
        return [places[id] for id in dict.fromkeys(ids) if id in places]

    return [
        LineageNode(
            node.label,
            node.kind,
            places_of(node.depends_on),
            node.path,
            node.raw_sql,
            node.materialized,
        )
        for node in drawn
    ] + [
        LineageNode(
            entry.get("label") or entry["name"],
            "exposure",
            places_of(entry["depends_on"]["nodes"]),
            entry["original_file_path"],
            owner=_owner(entry["owner"]),
        )
        for entry in exposures
    ]


def _owner(owner: Mapping[str, Any]) -> str:
    known = owner.get("name") or owner.get("email") or ""
    return known if isinstance(known, str) else ", ".join(known)
