"""Publishes candidates, with a table and the views over it in one transaction where that exists."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

from kenpin.engines import QueryError
from kenpin.engines.candidates import Candidates, KeptViews, StoredView
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.pipeline.publishing.candidate import Candidate
from kenpin.pipeline.publishing.models import ModelCandidate
from kenpin.pipeline.publishing.rules import Rules
from kenpin.project.agent import AgentError

_LOCK_PATIENCE_VARIABLE = "KENPIN_LOCK_TIMEOUT"
_LOCK_PATIENCE_SECONDS = 120
_PAUSE_SECONDS = 0.5


class Refused(Exception):
    def __init__(self, candidate: Candidate, error: KenpinError) -> None:
        self.candidate, self.error = candidate, error


class DbtSession:
    """The connection that dbt has for this thread."""

    def __init__(self, router: Any) -> None:
        self._router = router

    def execute(self, sql: str) -> None:
        with as_query_errors():
            self._router.execute(sql)

    def rows(self, sql: str) -> Sequence[tuple[Any, ...]]:
        with as_query_errors():
            return list(self._router.rows(sql))


class Transactions:
    def __init__(self, router: Any, engine: Candidates) -> None:
        self._router, self._engine = router, engine
        # Two groups may have a view above both.
        self._one_at_a_time = threading.Lock()
        self._patience = _lock_patience()

    def next_group(self, ready: Sequence[Candidate], rules: Rules) -> list[Candidate]:
        """Return the first candidates to publish together. `ready` has parents first.

        Loads, exports and merges go alone and first, so that no lock is held while they work.
        """
        unpublished: set[str] = set()
        for candidate in ready:
            parents = rules.parents(candidate.node.id)
            if not self._shares(candidate) and unpublished.isdisjoint(parents):
                return [candidate]
            unpublished.add(candidate.node.id)
        group: list[Candidate] = []
        for candidate in ready:
            if self._database(candidate) != self._database(ready[0]):
                break
            group.append(candidate)
        return group if self._database(ready[0]) is not None else group[:1]

    def publish(self, group: Sequence[Candidate]) -> None:
        """Raises `Refused`, with nothing changed where the engine has transactions."""
        models = [each for each in group if isinstance(each, ModelCandidate)]
        if not models or self._database(group[0]) is None:
            with _blaming(group[0]):
                publish = group[0].publish
                self._router.committed(publish) if models else publish()
            return None
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return self._attempt(models)
            except Refused as refusal:
                if not self._engine.is_lock_conflict(refusal.error.problem):
                    raise
                if time.monotonic() > deadline:
                    raise Refused(refusal.candidate, self._locked()) from refusal
                time.sleep(_PAUSE_SECONDS)

    def _attempt(self, models: Sequence[ModelCandidate]) -> None:
        replaced = [each for each in models if each.replaces_relation]
        gone: list[StoredView] = []
        refusals: list[Refused] = []
        remember = partial(self._router.remember, models[0].relation.database)

        def step() -> None:
            # An error crosses dbt's process as text, so its culprit is kept here.
            try:
                with _blaming(models[0]), self._engine.transaction():
                    self._publish_all(models, replaced, gone)
            except Refused as refusal:
                refusals.append(refusal)
                raise

        with self._one_at_a_time if replaced else nullcontext():
            try:
                self._router.transaction(step)
            except AgentError as error:
                for model in models:
                    model.rolled_back()
                for view in gone:
                    remember(*view)
                raise next(iter(refusals), Refused(models[0], QueryError(str(error)))) from error
            own = {(model.relation.schema, model.relation.name) for model in replaced}
            for view in gone:
                if view[:2] not in own:
                    remember(*view)

    def _publish_all(
        self,
        models: Sequence[ModelCandidate],
        replaced: Sequence[ModelCandidate],
        gone: list[StoredView],
    ) -> None:
        names = [model.quoted_name for model in replaced]
        keeping_grants = [
            model.quoted_name
            for model in replaced
            if model.type == "view" and not model.node.config.get("grants")
        ]
        views = self._engine.views_over(names, keeping_grants) if replaced else KeptViews()
        gone += views.dropped
        for view in gone:
            self._router.remember(models[0].relation.database, view.schema, view.name, None)
        for model in models:
            with _blaming(model):
                model.publish()
                views.replaced(model.quoted_name)

    def _shares(self, candidate: Candidate) -> bool:
        return candidate.replaces_relation and self._database(candidate) is not None

    def _database(self, candidate: Candidate) -> str | None:
        """Return the database whose transaction can hold it, if there is one."""
        if isinstance(candidate, ModelCandidate) and self._engine.is_atomic(candidate.relation):
            return candidate.relation.database or ""
        return None

    def _locked(self) -> KenpinError:
        return KenpinError(
            tr(
                "another session kept a lock on it, or on a view over it, for {seconds:g} s.",
                seconds=self._patience,
            ),
            fix=tr(
                "End that session and run `kenpin retry`, or raise {variable}.",
                variable=_LOCK_PATIENCE_VARIABLE,
            ),
        )


def _lock_patience() -> float:
    given = os.environ.get(_LOCK_PATIENCE_VARIABLE) or _LOCK_PATIENCE_SECONDS
    try:
        return float(given)
    except ValueError:
        raise KenpinError(
            tr(
                "{variable} is not a number of seconds.",
                variable=_LOCK_PATIENCE_VARIABLE,
            )
        ) from None


@contextmanager
def as_query_errors() -> Iterator[None]:
    try:
        yield
    except AgentError as error:
        raise QueryError(str(error)) from error


@contextmanager
def _blaming(candidate: Candidate) -> Iterator[None]:
    try:
        yield
    except KenpinError as error:
        raise Refused(candidate, error) from error
    except Refused:
        raise
    # dbt's macros raise errors of their own, and of the driver's.
    except Exception as error:
        raise Refused(candidate, QueryError(str(error).strip())) from error
