"""A project's declared sources: all are read and checked before any is swapped in."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from typing import Self

from kenpin.engines import Relation, Warehouse
from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.load.destinations import TableDestination
from kenpin.load.run import PendingLoad, prepare_load
from kenpin.pipeline.publishing.candidate import candidate_name
from kenpin.pipeline.sources import Source
from kenpin.project import Project
from kenpin.results import Outcome
from kenpin.results.load import LoadResult
from kenpin.samples import hiding_values

_STOPPED = translatable("The table is unchanged, because the run stopped before the swap.")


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

    @property
    def failed(self) -> set[str]:
        return {id for id, result in self._results.items() if result.status == "failed"}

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
                    with self._discreetly(id):
                        load = prepare_load(job, self._table(warehouse, id), self._project.progress)
                    self._pending[id], self._results[id] = load, load.result
                except KenpinError as error:
                    self._results[id] = LoadResult(job.name, "failed", str(source.relation))
                    error.source = job.name
                    self._errors.append(error)
        return not self._errors

    def keep_files(self) -> None:
        """Tomorrow's files may overwrite today's before these rows are published."""
        for load in self._pending.values():
            load.keep_files()

    def preview(self, id: str, warehouse: Warehouse) -> str:
        """Return a query for what a source's table will hold."""
        return self._pending[id].preview_sql(self._table(warehouse, id))

    def keep(self, id: str, reason: str) -> None:
        """Leave a source's new rows staged, for inspection."""
        if load := self._pending.pop(id, None):
            load.result.notes.append(tr("The table is unchanged, because {reason}.", reason=reason))
            load.result.candidate = candidate_name("new", self.sources[id].relation)
            load.hold()

    def commit_one(self, id: str) -> None:
        with self._project.warehouse() as warehouse, self._discreetly(id):
            try:
                self._pending.pop(id).commit(self._table(warehouse, id))
            except KenpinError as error:
                self._results[id].status, error.source = "failed", self._results[id].name
                raise

    def commit_all_but(self, waiting: Collection[str]) -> None:
        """Swap each source in by itself."""
        for id in [id for id, load in self._pending.items() if load.has_work]:
            try:
                if id not in waiting:
                    self.commit_one(id)
            except KenpinError as error:
                self._errors.append(error)

    def rehearse(self, ids: Iterable[str]) -> bool:
        """Return whether every table would take its rows. Nothing is changed."""
        for id in ids:
            with self._project.warehouse() as warehouse, self._discreetly(id):
                try:
                    self._pending[id].rehearse(self._table(warehouse, id))
                except KenpinError as error:
                    self._fail(warehouse, id, error)
        return not self._errors

    def commit(self) -> bool:
        """Swap every source in, unless one's table would refuse its rows. Return whether it did."""
        # The first one's own swap changes nothing if it fails.
        self.rehearse(list(self.staged)[1:])
        # A load that was skipped may have to record that its files have moved.
        working = [id for id, load in self._pending.items() if load.has_work]
        for id in sorted(working, key=lambda id: id not in self.staged):
            try:
                if not self._errors:
                    self.commit_one(id)
            except KenpinError as error:
                self._errors.append(error)
        return not self._errors

    def _discreetly(self, id: str) -> AbstractContextManager[None]:
        return hiding_values(id in self._project.hiding_values)

    def _fail(self, warehouse: Warehouse, id: str, error: KenpinError) -> None:
        error.source = self._results[id].name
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
            for id in self.staged:
                load = self._pending.pop(id)
                load.result.notes.append(tr(_STOPPED))
                with self._project.warehouse() as warehouse:
                    load.discard(self._table(warehouse, id))
