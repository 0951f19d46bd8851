"""Checks each node as dbt builds it, and stops one that would lose values."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from kenpin.checks import Auditor, Stage
from kenpin.engines import ConnectionLostError, Warehouse
from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.pipeline.publishing.route import Route
from kenpin.project import Node, Project
from kenpin.project.pre_hooks import PreHooks
from kenpin.project.supervise import NodeRun, Supervisor
from kenpin.results import Outcome
from kenpin.results.audit import Finding

Connect = Callable[[], AbstractContextManager[Warehouse]]

_NO_HOOKS_RUN = translatable(
    "Its audit waited for its pre-hooks, which its materialization never ran."
)


class Gate(Supervisor):
    def __init__(
        self, project: Project, auditor: Auditor, route_of: Callable[[str], Route], warn_error: bool
    ) -> None:
        # The ids of the nodes that it stopped before they were built, and afterwards.
        self.held: set[str] = set()
        self.stopped_after: set[str] = set()
        # The microbatch models whose first batch has replaced their table.
        self.refilled: set[str] = set()
        self._project = project
        self._auditor = auditor
        self._route_of = route_of
        self._warn_error = warn_error
        self._findings: list[Finding] = []
        # Each id and SQL whose rows have been audited already.
        self._passed: set[tuple[str, str | None]] = set()
        self._awaiting_hooks: set[str] = set()
        self._is_cancelled = False
        self._connections = ExitStack()
        self._shared: Warehouse | None = None
        self._lock = threading.Lock()

    def outcome(self) -> Outcome:
        return Outcome("build", findings=self._findings)

    def before_model(self, run: NodeRun) -> None:
        node = run.node
        # Once the first batch has replaced the table, holding a later one would lose its days.
        later = run.batches_at_risk()
        pending = [each for each in (node, *later) if self._auditor.applies("before_build", each)]
        hooks = PreHooks(run, self._project.engine)

        def audit(connect: Connect | None = None) -> None:
            self._judge(run, self._audit(pending, connect))
            if later:
                self.refilled.add(node.id)
            if later and "this" not in node.raw_sql:
                self._passed.update((batch.id, batch.compiled_sql) for batch in later)

        def audit_after_hooks() -> None:
            self._awaiting_hooks.discard(node.id)
            audit(hooks.transaction if hooks.in_transaction else None)

        # Hooks may change which rows the model reads, so an audit before them proves nothing.
        if hooks.exist and pending:
            if hooks.may_lose_rows:
                self._judge(run, [found for found in self._audit(pending) if found.failed])
            self._awaiting_hooks.add(node.id)
            run.after_pre_hooks(audit_after_hooks)
        elif (node.id, node.compiled_sql) not in self._passed:
            audit()

    def after_model(self, run: NodeRun) -> None:
        node = run.node
        is_missed = node.id in self._awaiting_hooks
        findings = self._auditor.unchecked(node, tr(_NO_HOOKS_RUN)) if is_missed else []
        findings += self._inspect("after_build", node)
        if stopping := self._report(findings):
            self.stopped_after.add(node.id)
            run.stop(
                tr("Built, but kenpin's audit stops here: {findings}", findings=_describe(stopping))
            )

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._project.duckdb:
            self._project.duckdb.interrupt()

    def end(self) -> None:
        self._shared = None
        self._connections.close()

    def _audit(self, nodes: list[Node], connect: Connect | None = None) -> list[Finding]:
        return [found for node in nodes for found in self._inspect("before_build", node, connect)]

    def _judge(self, run: NodeRun, findings: list[Finding]) -> None:
        # The audit may have been cut short, and dbt's signal to stop has passed.
        if self._is_cancelled:
            run.stop(tr("Not built, because the build was stopping."))
        if stopping := self._report(findings):
            self.held.add(run.id)
            run.stop(
                tr("kenpin's audit held this model back: {findings}", findings=_describe(stopping))
            )

    def _report(self, findings: list[Finding]) -> list[Finding]:
        """Keep these findings, and return those that stop the model."""
        with self._lock:
            self._findings.extend(found for found in findings if found not in self._findings)
        return [found for found in findings if found.failed or self._warn_error]

    def _inspect(self, stage: Stage, node: Node, connect: Connect | None = None) -> list[Finding]:
        if not self._auditor.applies(stage, node):
            return []
        # Outside the `try`: if hooks cannot be put back after the audit, the model must fail.
        with ExitStack() as stack:
            try:
                warehouse = stack.enter_context((connect or self._warehouse)())
                return self._auditor.inspect(
                    stage, node, self._route_of(node.id).seen_from(warehouse)
                )
            # Going on would publish a table that was never audited, by mere bad luck.
            except ConnectionLostError:
                with self._lock:
                    self._shared = None
                raise
            except KenpinError as error:
                return self._auditor.unchecked(node, self._auditor.model(node).reason_for(error))

    @contextmanager
    def _warehouse(self) -> Iterator[Warehouse]:
        if session := self._project.duckdb:
            # A new connection sees the staged exports, and does not wait for other threads.
            with session.opened(), session.interruptible() as warehouse:
                yield warehouse
            return
        with self._lock:
            if self._shared is None:
                self._shared = self._connect()
            shared = self._shared
        yield shared

    def _connect(self) -> Warehouse:
        try:
            return self._connections.enter_context(self._project.warehouse(read_only=True))
        # dbt may be able to connect where kenpin cannot, as at a limit on connections.
        except KenpinError:
            return self._connections.enter_context(self._project.dbt_connection())


def _describe(findings: Iterable[Finding]) -> str:
    """With no values, since dbt copies this to its log and artifacts."""
    return "; ".join(
        dict.fromkeys(f"{one.column} ({one.kind})" if one.column else one.kind for one in findings)
    )
