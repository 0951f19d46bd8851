"""What a fault holds back, and which exposures lie downstream of it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from kenpin.results import Outcome
from kenpin.results.lineage import LineageNode


@dataclass
class Reach:
    # Nearest first.
    held: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    exposures: list[LineageNode] = field(default_factory=list)


class Impact:
    def __init__(self, outcome: Outcome) -> None:
        self._nodes = outcome.lineage or []
        self._places = {
            node.name: place for place, node in enumerate(self._nodes) if node.kind != "exposure"
        }
        self._children: dict[int, list[int]] = defaultdict(list)
        for place, node in enumerate(self._nodes):
            for parent in node.parents:
                self._children[parent].append(place)
        models, loads = outcome.models or [], outcome.loads or []
        self._held = {model.model for model in models if model.status == "held"}
        self._held |= {load.name for load in loads if load.status == "held"}
        self._stopped = self._held | {model.model for model in models if model.status == "skipped"}
        self._live = {model.model for model in models if model.shows_current_rows}
        self._files = [file for file in outcome.files or [] if not file.published]

    def of(self, names: list[str], is_fault: bool) -> Reach:
        start = [self._places[name] for name in names if name in self._places]
        stopped = self._stopped_by(start) if is_fault else start
        reached = [self._nodes[place].name for place in stopped] if is_fault else []
        downstream = (self._nodes[place] for place in self._downstream(stopped))
        return Reach(
            [name for name in reached if name in self._stopped and name not in self._live],
            [file.location for file in self._files if file.model in reached],
            [node for node in downstream if node.kind == "exposure"],
        )

    def _stopped_by(self, start: list[int]) -> list[int]:
        """A fault stops what is built from it. One in a view also holds back the rows beneath."""
        found, seen = list(start), set(start)
        for place in found:
            node = self._nodes[place]
            beneath = node.parents if node.materialized in ("view", "ephemeral") else []
            for other in (
                *self._among(self._children[place], self._stopped),
                *self._among(beneath, self._held),
            ):
                if other not in seen:
                    seen.add(other)
                    found.append(other)
        return found

    def _among(self, places: Iterable[int], names: set[str]) -> Iterable[int]:
        """An ephemeral model has no result, and is looked through."""
        for place in places:
            node = self._nodes[place]
            if node.kind != "exposure" and (node.name in names or node.materialized == "ephemeral"):
                yield place

    def _downstream(self, start: list[int]) -> list[int]:
        found, seen = list(start), set(start)
        for place in found:
            new = [child for child in self._children[place] if child not in seen]
            seen.update(new)
            found += new
        return found
