"""Which candidates may be published, from the graph and the results so far.

A candidate waits for its own build, for the selected tests that read it, for the checks of the
views that show it, and for the candidates that it was built from.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from graphlib import TopologicalSorter
from typing import Literal, NamedTuple

from kenpin.project import Node
from kenpin.project.nodes import ancestors, reads_through

_GOOD = ("success", "pass", "warn", "no-op")


class Objection(NamedTuple):
    # `failed` and `skipped` are about a test, a view or the node itself; `held` is about a parent.
    why: Literal["failed", "skipped", "held", "unfinished"]
    culprit: str


class Rules:
    """It does no work on the warehouse, and callers hold one lock round it."""

    def __init__(
        self,
        nodes: Mapping[str, Node],
        selected: Collection[str],
        candidates: Collection[str],
        audited: Collection[str] = (),
    ) -> None:
        """`audited` are the views that have something to check even where they have no test."""
        self._nodes, self._selected, self._audited = nodes, selected, audited
        self._candidates = set(candidates)
        self._parents: dict[str, list[str]] = {}
        self._tests: dict[str, list[str]] = defaultdict(list)
        self._views: dict[str, list[str]] = defaultdict(list)
        for id in sorted({*selected, *candidates} & set(nodes)):
            for parent in self.parents(id):
                if nodes[id].kind == "test":
                    self._tests[parent].append(id)
                elif id in candidates and reads_through(nodes[id]):
                    self._views[parent].append(id)
        self.order = list(
            TopologicalSorter({id: self.parents(id) for id in sorted(candidates)}).static_order()
        )
        self._together = _components(self.order, self._views)
        self._statuses: dict[str, str] = {}
        # None is "may be published". A candidate that still waits has no entry.
        self.verdicts: dict[str, Objection | None] = {}
        self._view_verdicts: dict[str, Objection | None] = {}

    def parents(self, id: str) -> list[str]:
        """Return the candidates that a node reads."""
        if id not in self._parents:
            self._parents[id] = [each for each in self.inputs(id) if each in self._candidates]
        return self._parents[id]

    def inputs(self, id: str) -> dict[str, Node]:
        """Return what a node reads directly, or through what this run does not build."""
        node = self._nodes[id]
        if node.kind == "unit_test":
            node = self._nodes[node.depends_on[0]]
        return ancestors(self._nodes, [node], self.is_looked_through)

    def is_looked_through(self, node: Node) -> bool:
        is_built = node.id in self._selected and node.materialized != "ephemeral"
        return reads_through(node) and not is_built

    def has_checks(self, id: str) -> bool:
        return bool(self._tests[id] or self._views[id])

    def together_with(self, id: str) -> set[str]:
        """Return the candidates that views tie to this one. A view's candidate names theirs."""
        return self._together[id]

    def behind(self, id: str) -> set[str]:
        """Return the candidates that must be settled before a node's parents can be published."""
        found: set[str] = set()
        waiting = list(self.parents(id))
        while waiting:
            if (each := waiting.pop()) not in found:
                new = self._together[each] - found
                found |= new
                waiting += [parent for member in new for parent in self.parents(member)]
        return found

    def tests_of(self, ids: Iterable[str]) -> set[str]:
        return {test for id in ids for test in self._tests[id]}

    def record(self, id: str, status: str) -> None:
        self._statuses[id] = status

    def overrule(self, id: str, unpublished: Collection[str]) -> None:
        """Hold a candidate that could not be published, with what it shows and what it fed."""
        shown = ancestors(self._nodes, [self._nodes[id]], reads_through)
        for each in (*(shown if reads_through(self._nodes[id]) else ()), id):
            if each in unpublished:
                self.verdicts[each] = Objection("failed", id)
        for each in self.order:
            if each in unpublished and each in self.verdicts:
                self.verdicts[each] = self.verdicts[each] or self.held_parent(each)

    def stop_waiting(self, ids: Collection[str]) -> None:
        """Judge these by the results so far, because a node that cannot wait must read them."""
        for id in self.order:
            if id in ids and id in self._statuses and id not in self.verdicts:
                done = (each for each in (id, *self._tests[id]) if each in self._statuses)
                found = [
                    *map(self._result_of, done),
                    *map(self._view_verdicts.get, self._views[id]),
                ]
                self.verdicts[id] = next(filter(None, found), None) or self.held_parent(id)

    def decide(self, is_final: bool = False) -> None:
        """Give a verdict on each candidate that no longer waits. At the end, none does."""
        for id in reversed(self.order):
            if id not in self._view_verdicts:
                self._judge_checks(id, is_final)
        for id in self.order:
            if id in self._view_verdicts and id not in self.verdicts:
                own = self._result_of(id) or self._view_verdicts[id]
                if own or all(parent in self.verdicts for parent in self.parents(id)):
                    self.verdicts[id] = own or self.held_parent(id)

    def _judge_checks(self, id: str, is_final: bool) -> None:
        """What this candidate's own checks, and those of the views over it, say of its rows."""
        tests, views = self._tests[id], self._views[id]
        is_known = all(each in self._statuses for each in (id, *tests))
        if not (is_final or (is_known and all(view in self._view_verdicts for view in views))):
            return
        own = self._result_of(id)
        if own and own.why == "skipped" and not tests and id not in self._audited:
            own = None
        found = [own, *map(self._result_of, tests), *(self._view_verdicts[view] for view in views)]
        objections = [objection for objection in found if objection]
        first = min(objections, key=lambda each: each.why != "failed", default=None)
        self._view_verdicts[id] = first

    def _result_of(self, id: str) -> Objection | None:
        status = self._statuses.get(id)
        if status in _GOOD:
            return None
        if status is None:
            return Objection("unfinished", id)
        return Objection("skipped" if status == "skipped" else "failed", id)

    def held_parent(self, id: str) -> Objection | None:
        held = (parent for parent in self.parents(id) if self.verdicts.get(parent))
        return next((Objection("held", parent) for parent in held), None)


def _components(ids: Iterable[str], links: Mapping[str, list[str]]) -> dict[str, set[str]]:
    groups = {id: {id} for id in ids}
    for id in list(groups):
        for other in links[id]:
            larger, smaller = sorted((groups[id], groups[other]), key=len, reverse=True)
            if larger is not smaller:
                larger |= smaller
                groups.update(dict.fromkeys(smaller, larger))
    return groups
