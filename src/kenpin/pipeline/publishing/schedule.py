"""When a candidate that has passed can be published: not while a running node reads it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from kenpin.pipeline.publishing.candidate import Candidate
from kenpin.pipeline.publishing.rules import Objection, Rules


class Schedule:
    """dbt's threads share it."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        # By id, the candidates that are built and not published.
        self.waiting: dict[str, Candidate] = {}
        # What each running node reads.
        self._reading: dict[str, list[str]] = {}
        self._publishing: set[str] = set()
        # Published before all their checks had run.
        self._hurried: set[str] = set()
        self._changed = threading.Condition()

    def add(self, candidate: Candidate) -> None:
        with self._changed:
            self.waiting[candidate.node.id] = candidate

    def start(self, id: str, is_audited: bool) -> list[Candidate]:
        """Return the candidates that a node must read. They stay as they are until it finishes.

        An audit also reads those that they were built from.
        """

        def read() -> list[str]:
            found = [parent for parent in self.rules.parents(id) if parent in self.waiting]
            seen = set(found)
            for each in found if is_audited else ():
                further = (self.waiting.keys() & self.rules.parents(each)) - seen
                found += further
                seen |= further
            return found

        def are_at_rest() -> bool:
            near = map(self.rules.together_with, {*self.rules.parents(id), *read()})
            return all(map(self._publishing.isdisjoint, near))

        with self._changed:
            self._changed.wait_for(are_at_rest)
            self._reading[id] = read()
            return [self.waiting[each] for each in self._reading[id]]

    def reads_candidates(self, id: str) -> bool:
        return bool(self._reading.get(id))

    def waiting_parents(self, id: str) -> list[Candidate]:
        with self._changed:
            return [self.waiting[each] for each in self.rules.parents(id) if each in self.waiting]

    def has_ready(self) -> bool:
        with self._changed:
            return bool(self._ready_ids())

    def finish(self, id: str, status: str) -> None:
        with self._changed:
            self._reading.pop(id, None)
            self.rules.record(id, status)
            self.rules.decide()
            self._changed.notify_all()

    def close(self) -> None:
        """No more results will come."""
        with self._changed:
            self._reading.clear()
            self.rules.decide(is_final=True)
            self._changed.notify_all()

    def hurry(self, id: str) -> list[Candidate]:
        """For a node that can only read what is published. Return what will not wait for it."""
        with self._changed:
            undecided = self.rules.behind(id) - set(self.rules.verdicts)
            self._hurried |= undecided
            self.rules.stop_waiting(undecided)
            passed = (each for each in sorted(undecided) if self._has_passed(each))
            return [self.waiting[each] for each in passed]

    def held_parent(self, id: str) -> Objection | None:
        with self._changed:
            return self.rules.held_parent(id)

    def wait_for_parents(self, id: str) -> bool:
        """Wait a moment. Return whether none of a node's parents is still to be published."""
        with self._changed:
            parents = self.rules.parents(id)
            return self._changed.wait_for(lambda: not any(map(self._has_passed, parents)), 0.5)

    @contextmanager
    def ready(self) -> Iterator[list[Candidate]]:
        """Yield what can be published now, parents first. No node starts to read it meanwhile."""
        with self._changed:
            ids = self._ready_ids()
            self._publishing |= ids
            ready = [self.waiting[id] for id in self.rules.order if id in ids] if ids else []
        try:
            yield ready
        finally:
            with self._changed:
                self._publishing -= ids
                self._changed.notify_all()

    def beside(self, ready: list[Candidate]) -> list[Candidate]:
        """Return the unpublished candidates that views tie to these, parents first."""
        with self._changed:
            tied = set().union(*(self.rules.together_with(each.node.id) for each in ready))
            tied &= self.waiting.keys()
            return [self.waiting[id] for id in self.rules.order if id in tied]

    def passes(self, candidate: Candidate) -> bool:
        with self._changed:
            return self._has_passed(candidate.node.id)

    def published(self, candidate: Candidate) -> None:
        with self._changed:
            del self.waiting[candidate.node.id]

    def refused(self, candidate: Candidate) -> None:
        with self._changed:
            self.rules.overrule(candidate.node.id, self.waiting)

    def _has_passed(self, id: str) -> bool:
        return id in self.waiting and id in self.rules.verdicts and not self.rules.verdicts[id]

    def _ready_ids(self) -> set[str]:
        rules = self.rules
        passed = set(filter(self._has_passed, self.waiting)) - self._publishing
        busy = self._publishing.union(*self._reading.values())
        groups = {id(group): group for group in map(rules.together_with, passed)}.values()
        free = [
            group & passed
            for group in groups
            if group.isdisjoint(busy)
            and all(each in rules.verdicts or each in self._hurried for each in group)
        ]
        while True:
            ready = set().union(*free)
            unready = self.waiting.keys() - ready
            kept = [
                group
                for group in free
                if all(unready.isdisjoint(rules.parents(each)) for each in group)
            ]
            if len(kept) == len(free):
                return ready
            free = kept
