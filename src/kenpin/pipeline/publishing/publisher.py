"""Has dbt build candidates, and publishes each one as soon as all its checks have passed."""

import re
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from kenpin.engines.candidates import candidates_on
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.pipeline.external_model import Export
from kenpin.pipeline.publishing import choice
from kenpin.pipeline.publishing.candidate import Candidate
from kenpin.pipeline.publishing.exports import ExportCandidate
from kenpin.pipeline.publishing.leftovers import drop_leftovers
from kenpin.pipeline.publishing.merges import MergeCandidate
from kenpin.pipeline.publishing.models import ModelCandidate
from kenpin.pipeline.publishing.plan import Plan
from kenpin.pipeline.publishing.reasons import reason_for
from kenpin.pipeline.publishing.route import Route, route_for
from kenpin.pipeline.publishing.rules import Rules
from kenpin.pipeline.publishing.schedule import Schedule
from kenpin.pipeline.publishing.transactions import DbtSession, Refused, Transactions
from kenpin.project import Node, NodeResult, Project
from kenpin.project.agent import AgentError
from kenpin.project.nodes import BUILT
from kenpin.project.supervise import Build, NodeRun, StopModel, Supervisor
from kenpin.results.build import FileResult
from kenpin.samples import engine_message, hiding_values

_NAMES_A_PARENT = re.compile(r"\b(ref|source)\s*\(")


@dataclass
class Publication:
    """What became of the candidates. Each key is a node's id."""

    # Why each was held, and the relation that can be inspected.
    held: dict[str, str] = field(default_factory=dict)
    inspectable: dict[str, str] = field(default_factory=dict)
    # Those among them that dbt built without a fault.
    built: set[str] = field(default_factory=set)
    # Why a node that reads only what is published was not built.
    skipped: dict[str, str] = field(default_factory=dict)
    # Why a node that the user did not ask it of was published before its tests.
    unguarded: dict[str, str] = field(default_factory=dict)
    # The type of each unpublished node's real relation; None if there is none.
    existing: dict[str, str | None] = field(default_factory=dict)
    # The sources that failed to load.
    unloaded: set[str] = field(default_factory=set)
    files: list[FileResult] = field(default_factory=list)
    errors: list[KenpinError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Publisher(Supervisor):
    def __init__(self, project: Project, plan: Plan, folder: Path) -> None:
        """`folder` is for the staged files of exports."""
        self.publication = Publication(unloaded=plan.failed_loads)
        self._project, self._plan, self._folder = project, plan, folder
        self._router: Any = None
        self._routes: dict[str, Route] = {}
        self._models: dict[str, ModelCandidate] = {}
        self._exports: list[Export] = []
        self._statuses: dict[str, str] = {}
        # Published from a candidate, whatever failed afterwards.
        self._changed: set[str] = set()
        self._is_tidy = self._is_cancelled = False
        self._lock = threading.Lock()
        # In this process threads only take turns, and one that publishes for all commits less.
        self._publishers = threading.Semaphore(1 if project.engine.in_process else sys.maxsize)

    def route_of(self, id: str) -> Route:
        return self._routes.get(id) or Route(self._project.dialect, {})

    def route_now(self, node: Node) -> Route:
        """Return the route to what is still unpublished of a node's parents."""
        return self._route(node, self._schedule.waiting_parents(node.id))

    def start(self, build: Build) -> None:
        project, nodes = self._project, self._project.nodes
        self._build = build
        self._router = project.agent.module("routing").Router(
            build.inside, project.engine.transactional_ddl
        )
        self._engine = candidates_on(project.engine, DbtSession(self._router))
        self._transactions = Transactions(self._router, self._engine)
        built = [nodes[id] for id in sorted(build.ids) if id in nodes and _is_stored(nodes[id])]
        self._guarded = {node.id for node in built if self._can_hold(node)}
        candidates = self._guarded | set(self._plan.loads)
        rules = Rules(nodes, build.ids, candidates, self._plan.audited_views)
        self._schedule = Schedule(rules)
        for node in built:
            if node.id not in self._guarded or _hooks_name_a_parent(node):
                behind = rules.behind(node.id)
                build.order([*behind, *rules.tests_of(behind)], node.id)
        for id, load in self._plan.loads.items():
            self._schedule.add(load)
            self._schedule.finish(id, "error" if id in self._plan.spoiled else "success")
        for id in build.ids & nodes.keys():
            if failed := self._plan.failed_loads.intersection(rules.inputs(id)):
                self.publication.skipped[id] = tr(
                    "the source {label} did not load", label=nodes[min(failed)].label
                )
                build.skip(id)

    def before_node(self, run: NodeRun) -> None:
        node = self._project.nodes.get(run.id)
        if node is None:
            return
        with self._lock:
            if not self._is_tidy:
                self._is_tidy = True
                self._drop_leftovers()
        if _is_stored(node) and node.id not in self._guarded:
            self._publish_parents_of(node)
        read = self._schedule.start(node.id, is_audited=node.kind in BUILT)
        parents = self._schedule.rules.parents(node.id)
        route = self._route(node, [each for each in read if each.node.id in parents])
        route.ancestors = route_for(self._project.dialect, read, ()).targets
        self._routes[node.id] = route
        if route.targets:
            self._router.set_route(node.id, route)

    def before_model(self, run: NodeRun) -> None:
        if run.id not in self._guarded:
            return
        if choice.is_export(self._project, run.node):
            self._stage_export(run)
        else:
            run.replace_materialization(partial(self._materialize, run))

    def finished(self, result: NodeResult) -> None:
        status = self._statuses[result.id] = result.status
        if reason := self.publication.skipped.get(result.id):
            self._build.set_result(
                result.id, status := "skipped", tr("Not built, because {reason}.", reason=reason)
            )
        self._router.set_route(result.id, None)
        self._schedule.finish(result.id, status)
        if self._schedule.has_ready() and self._publishers.acquire(blocking=False):
            try:
                self._router.connected(self._publish_what_is_ready)
            finally:
                self._publishers.release()

    def cancel(self) -> None:
        self._is_cancelled = True

    def end(self) -> None:
        if self._router is None:
            # dbt had nothing to build, or never started.
            for id, reason in self._plan.spoiled.items():
                self._plan.loads[id].hold(reason)
            return
        router = self._router
        try:
            self._schedule.close()
            # dbt's process may be gone.
            with suppress(AgentError):
                router.connected(self._settle_the_rest)
        finally:
            self._router = None
            for id, candidate in self._schedule.waiting.items():
                candidate.hold(self.publication.held.setdefault(id, self._reason(id)))
            self._report_exports()
            with suppress(AgentError):
                router.close()

    def _can_hold(self, node: Node) -> bool:
        # An export has always waited for its tests, and dbt has no order of its own for that.
        if not (
            choice.waits_for_tests(self._project, node) or choice.is_export(self._project, node)
        ):
            return False
        if reason := choice.obstacle(self._project, node, self._router, self._engine):
            self.publication.unguarded[node.id] = reason
        return reason is None

    def _drop_leftovers(self) -> None:
        ids = {*self._build.ids, *self._plan.settled_sources} & self._project.nodes.keys()
        nodes = [self._project.nodes[id] for id in ids]
        stored = [node for node in nodes if _is_stored(node) or node.kind == "source"]
        self._router.committed(lambda: drop_leftovers(self._router, stored))

    def _route(self, node: Node, parents: Sequence[Candidate]) -> Route:
        between = self._schedule.rules.inputs(node.id) if parents else {}
        views = [view for id, view in self._plan.unselected_views.items() if id in between]
        return route_for(self._project.dialect, parents, views)

    def _publish_parents_of(self, node: Node) -> None:
        """dbt publishes this node at once, so it must not be built from a candidate."""
        for candidate in self._schedule.hurry(node.id):
            self.publication.unguarded[candidate.node.id] = tr(
                "{label}, which cannot be held back, is built between it and its checks",
                label=node.label,
            )
        while not self._is_cancelled:
            self._router.routed(False, self._publish_what_is_ready)
            if self._schedule.wait_for_parents(node.id):
                break
        if objection := self._schedule.held_parent(node.id):
            reason = reason_for(node.id, objection, self._project.nodes)
            self.publication.skipped[node.id] = reason
            raise StopModel(tr("Not built, because {reason}.", reason=reason))
        if self._is_cancelled:
            raise StopModel(tr("Not built, because the build was stopping."))

    def _stage_export(self, run: NodeRun) -> None:
        nodes = self._project.nodes.values()
        tests = [test for test in nodes if test.kind == "test" and run.id in test.depends_on]
        if left_out := [test.name for test in tests if test.id not in self._build.ids]:
            self.publication.notes.append(
                tr(
                    "The selection left out these tests of {label}: {left_out}.",
                    label=run.node.label,
                    left_out=", ".join(left_out),
                )
            )
        selected = [test for test in tests if test.id in self._build.ids]
        self._exports.append(export := Export(self._project, run, selected, self._folder))
        self._schedule.add(ExportCandidate(export))

    def _materialize(self, run: NodeRun, macro: Callable[[], Any]) -> Any:
        node, route = run.node, self._routes[run.id]
        materialization = self._project.agent.module("materialization").Materialization(
            run.inside, macro
        )
        kind = choice.kind_of_candidate(node, materialization, run.batch is not None)
        if not (run.batch or route.targets or self._needs_candidate(node, kind)):
            return macro()
        with self._lock:
            if run.id not in self._models:
                self._models[run.id] = kind(node, self._router, self._engine, route)
        self._router.set_route(run.id, route)
        self._models[run.id].build(node, materialization)
        self._schedule.add(self._models[run.id])
        self._build.inside.postpone_follow_ups(run.id)
        return {"relations": []}

    def _needs_candidate(self, node: Node, kind: type[ModelCandidate]) -> bool:
        """With nothing that could hold it back, dbt's own way costs less."""
        keeps_columns = node.config.get("on_schema_change") in (None, "ignore", "fail")
        drops_views = self._project.engine.views_bind_to_tables and not (
            kind is MergeCandidate and keeps_columns
        )
        is_checked = self._schedule.rules.has_checks(node.id) or node.id in self._plan.checked_after
        return drops_views or is_checked or self._schedule.reads_candidates(node.id)

    def _publish_what_is_ready(self) -> None:
        while not self._is_cancelled:
            with self._schedule.ready() as ready:
                if not ready:
                    return
                tied = self._schedule.beside(ready)
                for candidate in reversed(tied):
                    candidate.drop_views()
                while ready := [each for each in ready if self._schedule.passes(each)]:
                    self._publish(self._transactions.next_group(ready, self._schedule.rules))
                self._restore(self._schedule.beside(tied))

    def _publish(self, group: Sequence[Candidate]) -> None:
        try:
            self._transactions.publish(group)
        except Refused as refusal:
            self._schedule.refused(refusal.candidate)
            self._fail(refusal.candidate, refusal.error)
            return
        for candidate in group:
            self._schedule.published(candidate)
            self._changed.add(candidate.node.id)
        for candidate in group:
            try:
                self._router.routed(False, candidate.finish)
                self._router.committed(
                    partial(self._build.inside.run_follow_ups, candidate.node.id)
                )
            except AgentError as error:
                self._set_error(
                    candidate.node.id, tr("It was published, and then a hook failed."), error
                )

    def _fail(self, candidate: Candidate, error: KenpinError) -> None:
        id = candidate.node.id
        self.publication.held[id] = tr("it could not be written")
        if isinstance(candidate, ModelCandidate):
            self._set_error(id, tr("It could not be published."), error)
        else:
            self.publication.errors.append(error)
        for reader in self._build.ids & self._project.nodes.keys() - self._statuses.keys():
            if id in self._schedule.rules.parents(reader):
                self._build.skip(reader)

    def _set_error(self, id: str, what: str, error: Exception) -> None:
        self._statuses[id] = "error"
        with hiding_values(id in self._project.hiding_values):
            self._build.set_result(id, "error", f"{what} {engine_message(str(error))}")

    def _restore(self, candidates: Sequence[Candidate]) -> None:
        """What stays a candidate now reads the real relations of those that were published."""
        for candidate in candidates:
            # The nodes that read it will say what is wrong.
            with suppress(AgentError, KenpinError):
                candidate.restore(self.route_now(candidate.node))

    def _settle_the_rest(self) -> None:
        self._publish_what_is_ready()
        waiting, publication = self._schedule.waiting, self.publication
        for id, model in self._models.items():
            if id not in waiting:
                model.discard()
        for id, candidate in waiting.items():
            reason = publication.held.setdefault(id, self._reason(id))
            if candidate.target:
                publication.inspectable[id] = candidate.target.sql
            if self._statuses.get(id) == "success":
                publication.built.add(id)
            if self._statuses.get(id) in ("success", "partial success"):
                self._build.set_result(
                    id, "error", tr("kenpin held this back, because {reason}.", reason=reason)
                )
        self._note_what_exists(
            id
            for id in self._build.ids - self._changed
            if id in waiting or self._statuses.get(id) != "success"
        )

    def _note_what_exists(self, ids: Iterable[str]) -> None:
        by_schema: dict[Any, list[Node]] = defaultdict(list)
        for node in filter(None, map(self._project.nodes.get, ids)):
            if _is_stored(node) and node.relation:
                by_schema[node.relation.database, node.relation.schema].append(node)
        for place, nodes in by_schema.items():
            found = {name.lower(): type for name, type in self._router.relations_in(*place).items()}
            for node in nodes:
                assert node.relation
                self.publication.existing[node.id] = found.get(node.relation.name.lower())

    def _reason(self, id: str) -> str:
        if reason := self._plan.spoiled.get(id):
            return reason
        objection = self._schedule.rules.verdicts.get(id)
        if objection is None:
            return tr("the build stopped before it was published")
        return reason_for(id, objection, self._project.nodes)

    def _report_exports(self) -> None:
        for export in self._exports:
            if result := export.result:
                self.publication.files.append(result)
                self.publication.notes += export.notes if result.published else []
            if result and not export.is_staged and result.published:
                self.publication.notes.append(
                    tr(
                        "{location} was written before its tests ran: kenpin holds back local "
                        "files, S3 (with the `s3` extra) and GCS (under `filesystems`).",
                        location=result.location,
                    )
                )


def _is_stored(node: Node) -> bool:
    return node.kind in BUILT and node.materialized != "ephemeral"


def _hooks_name_a_parent(node: Node) -> bool:
    """Such a hook may index or change the parent, which a candidate may not allow."""
    hooks: Collection[Mapping[str, Any]] = [
        *(node.config.get("pre-hook") or ()),
        *(node.config.get("post-hook") or ()),
    ]
    return any(_NAMES_A_PARENT.search(hook["sql"]) for hook in hooks)
