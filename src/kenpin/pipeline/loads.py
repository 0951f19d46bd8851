"""Loads several sources so that none is swapped in until all have been read and checked."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

from kenpin.engines import Relation
from kenpin.errors import KenpinError
from kenpin.load.destinations import TableDestination
from kenpin.load.run import PendingLoad, prepare_load
from kenpin.pipeline.sources import Source
from kenpin.project import Project
from kenpin.results import Outcome
from kenpin.results.load import LoadResult


class Loads:
    """Whatever is still staged at the end of its `with` block is dropped.

    Each step connects anew, so that the user's own dbt can open a DuckDB file between them.
    """

    def __init__(self, project: Project, sources: Sequence[Source], outcome: Outcome) -> None:
        self.sources = {source.node.id: source for source in sources}
        self._project = project
        self._outcome = outcome
        self._pending: dict[str, PendingLoad] = {}

    @property
    def staged(self) -> dict[str, Relation]:
        """The tables that hold the new rows, by source id."""
        return {id: load.staged for id, load in self._pending.items() if load.staged}

    def stage(self, accept_schema_change: bool) -> bool:
        """Read every source, so that one run reports every fault. Return whether all are good."""
        results = self._outcome.loads = []
        if not self.sources:
            return True
        with self._project.warehouse() as warehouse:
            for id, source in self.sources.items():
                job = replace(source.job, accept_schema_change=accept_schema_change)
                destination = TableDestination(warehouse, source.relation)
                try:
                    self._pending[id] = prepare_load(job, destination, self._project.progress)
                    results.append(self._pending[id].result)
                except KenpinError as error:
                    results.append(LoadResult(job.name, "failed", str(source.relation)))
                    self._outcome.errors.append(error)
        return len(self._pending) == len(self.sources)

    def hold(self, ids: Collection[str], reason: str) -> None:
        if staged := [id for id in self.staged if id in ids]:
            with self._project.warehouse() as warehouse:
                for id in staged:
                    load = self._pending.pop(id)
                    load.discard(TableDestination(warehouse, self.sources[id].relation))
                    load.result.status = "held"
                    load.result.notes.append(f"The table is unchanged, because {reason}.")

    def commit(self) -> None:
        if staged := self.staged:
            with self._project.warehouse() as warehouse:
                for id in staged:
                    self._pending[id].commit(TableDestination(warehouse, self.sources[id].relation))
                    del self._pending[id]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        # The next load of the same source clears a staged table that could not be dropped.
        with suppress(KenpinError):
            self.hold(self.sources, "the run stopped before the swap")
