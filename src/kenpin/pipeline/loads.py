"""Loads several sources so that none is swapped in until all have been read and checked."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

from kenpin.engines import Relation, Warehouse
from kenpin.errors import KenpinError
from kenpin.load.destinations import TableDestination
from kenpin.load.run import PendingLoad, prepare_load
from kenpin.pipeline.sources import Source
from kenpin.project import Project
from kenpin.results import Outcome
from kenpin.results.load import LoadResult

_STOPPED = "The table is unchanged, because the run stopped before the swap."


class Loads:
    """Whatever is still staged at the end of its `with` block is dropped."""

    def __init__(self, project: Project, sources: Sequence[Source]) -> None:
        self.sources = {source.node.id: source for source in sources}
        self._project = project
        self._pending: dict[str, PendingLoad] = {}
        self._results: dict[str, LoadResult] = {}
        self._errors: list[KenpinError] = []

    @property
    def staged(self) -> dict[str, Relation]:
        """The tables that hold the new rows, by source id."""
        return {id: load.staged for id, load in self._pending.items() if load.staged}

    def outcome(self) -> Outcome:
        results = list(self._results.values())
        findings = [finding for result in results for finding in result.findings]
        return Outcome("load", loads=results, findings=findings or None, errors=self._errors)

    def stage(self, accept_schema_change: bool) -> bool:
        """Read every source, so that one run reports every fault. Return whether all are good."""
        if not self.sources:
            return True
        with self._project.warehouse() as warehouse:
            for id, source in self.sources.items():
                job = replace(source.job, accept_schema_change=accept_schema_change)
                try:
                    load = prepare_load(job, self._table(warehouse, id), self._project.progress)
                    self._pending[id], self._results[id] = load, load.result
                except KenpinError as error:
                    self._results[id] = LoadResult(job.name, "failed", str(source.relation))
                    self._errors.append(error)
        return not self._errors

    def hold(self, notes: Mapping[str, str]) -> None:
        """Drop the new rows of these sources, by id, each with a note that says why."""
        if staged := [id for id in self.staged if id in notes]:
            with self._project.warehouse() as warehouse:
                for id in staged:
                    load = self._pending.pop(id)
                    load.discard(self._table(warehouse, id))
                    load.result.notes.append(notes[id])

    def commit(self) -> bool:
        """Swap every source in, unless one's table would refuse its rows. Return whether it did."""
        # A load that was skipped may have to record that its files have moved.
        working = [id for id, load in self._pending.items() if load.has_work]
        if not working:
            return True
        with self._project.warehouse() as warehouse:
            # The first one's own swap changes nothing if it fails.
            for id in list(self.staged)[1:]:
                try:
                    self._pending[id].rehearse(self._table(warehouse, id))
                except KenpinError as error:
                    self._fail(warehouse, id, error)
            for id in sorted(working, key=lambda id: id not in self.staged):
                if self._errors:
                    break
                try:
                    self._pending[id].commit(self._table(warehouse, id))
                    del self._pending[id]
                except KenpinError as error:
                    self._fail(warehouse, id, error)
        return not self._errors

    def _fail(self, warehouse: Warehouse, id: str, error: KenpinError) -> None:
        self._errors.append(error)
        with suppress(KenpinError):
            self._pending.pop(id).discard(self._table(warehouse, id))
        self._results[id].status = "failed"

    def _table(self, warehouse: Warehouse, id: str) -> TableDestination:
        return TableDestination(warehouse, self.sources[id].relation)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # The next load of the same source clears a staged table that could not be dropped.
        with suppress(KenpinError):
            self.hold(dict.fromkeys(self.sources, _STOPPED))
