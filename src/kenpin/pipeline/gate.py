"""Audits each model just before dbt builds it, and stops one that would lose values."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass

from kenpin.checks import (
    AuditedModel,
    Swaps,
    audit_model,
    audited_model,
    find_null_onsets,
    has_casts,
    is_audited,
    needs_audit,
    undated_note,
)
from kenpin.engines import ConnectionLostError, Warehouse
from kenpin.errors import KenpinError
from kenpin.project import Node, Project
from kenpin.project.pre_hooks import PreHooks
from kenpin.project.supervise import ModelRun, StopModel, Supervisor
from kenpin.results import Outcome
from kenpin.results.audit import Finding

Connect = Callable[[], AbstractContextManager[Warehouse]]

_NO_HOOKS_RUN = "Its audit waited for its pre-hooks, which its materialization never ran."


@dataclass(frozen=True)
class _Verdict:
    sql: str | None
    findings: list[Finding]


class Gate(Supervisor):
    def __init__(self, project: Project, outcome: Outcome) -> None:
        """Checks each model's `meta.kenpin`, so that a mistake there stops the run at its start."""
        # By id, whether each held model keeps its earlier rows.
        self.held: dict[str, bool] = {}
        self._project = project
        self._outcome = outcome
        self._findings = outcome.findings = []
        for node in filter(is_audited, project.selected):
            self._model(node)
        self._undated: set[str] = set()
        self._earlier: dict[str, _Verdict] = {}
        self._kept: dict[str, str] = {}
        self._awaiting_hooks: set[str] = set()
        self._is_cancelled = False
        self._connections = ExitStack()
        self._shared: Warehouse | None = None
        self._lock = threading.Lock()

    def blocks(self, findings: Iterable[Finding]) -> bool:
        return any(finding.failed or self._outcome.warn_error for finding in findings)

    def has_casts(self, node: Node) -> bool:
        return has_casts(self._model(node), self._project.dialect)

    def unchecked(self, node: Node, reason: str) -> Finding:
        return self._model(node).unchecked(reason)

    def audit(
        self, node: Node, swaps: Swaps | None = None, connect: Connect | None = None
    ) -> list[Finding]:
        """Return what a compiled model's SQL would lose."""
        model = self._model(node)
        if not needs_audit(model, self._project.dialect):
            return []
        return self._check(model, lambda warehouse: audit_model(model, warehouse, swaps), connect)

    def remember(self, node: Node, findings: list[Finding]) -> None:
        """Keep a view's verdict on the staged loads, for when dbt reaches the view."""
        self._earlier[node.id] = _Verdict(node.compiled_sql, findings)
        if self.blocks(findings):
            self.held[node.id] = True

    def keep(self, node: Node, reason: str) -> None:
        """Do not let dbt rebuild a node that has no finding of its own."""
        self._kept[node.id] = reason
        self.held[node.id] = True

    def report(self, findings: Iterable[Finding]) -> None:
        with self._lock:
            self._findings.extend(found for found in findings if found not in self._findings)

    def before_model(self, run: ModelRun) -> None:
        node = run.node
        if node.id in self._kept:
            raise StopModel(f"kenpin held this back: {self._kept[node.id]}")
        if not is_audited(node):
            return
        earlier = self._earlier.get(node.id)
        hooks = PreHooks(run, self._project.dialect)
        if earlier and self.blocks(earlier.findings):
            self._judge(node, earlier.findings)
        elif hooks.exist and needs_audit(self._model(node), self._project.dialect):
            self._audit_after(hooks, node)
        elif not earlier or earlier.sql != node.compiled_sql:
            self._judge(node, self.audit(node))

    def _audit_after(self, hooks: PreHooks, node: Node) -> None:
        """Hooks may change which rows the model reads, so an audit before them proves nothing."""
        if hooks.may_lose_rows:
            self._judge(node, [found for found in self.audit(node) if found.failed])

        def audit() -> None:
            self._awaiting_hooks.discard(node.id)
            connect = hooks.transaction if hooks.in_transaction else None
            self._judge(node, self.audit(node, connect=connect))

        self._awaiting_hooks.add(node.id)
        hooks.then(audit)

    def _judge(self, node: Node, findings: list[Finding]) -> None:
        # The audit may have been cut short, and dbt's signal to stop has passed.
        if self._is_cancelled:
            raise StopModel("Not built, because the build was stopping.")
        self.report(findings)
        if self.blocks(findings):
            self.held.setdefault(node.id, node.materialized != "view")
            raise StopModel(f"kenpin's audit held this model back: {self._describe(findings)}")

    def after_model(self, id: str) -> None:
        node = self._project.nodes[id]
        missed = [self.unchecked(node, _NO_HOOKS_RUN)] if id in self._awaiting_hooks else []
        self.report(missed)
        findings = [*missed, *self.inspect(node)]
        if self.blocks(findings):
            raise StopModel(f"Built, but kenpin's audit stops here: {self._describe(findings)}")

    def inspect(self, node: Node) -> list[Finding]:
        """Report the columns of a built model that have gone empty."""
        if not is_audited(node) or self._project.dialect is None:
            return []
        model = self._model(node)

        def check(warehouse: Warehouse) -> list[Finding]:
            if (found := find_null_onsets(model, warehouse)) is None:
                self._undated.add(model.name)
            return found or []

        findings = self._check(model, check)
        self.report(findings)
        return findings

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._project.duckdb:
            self._project.duckdb.interrupt()

    def end(self) -> None:
        if self._undated:
            self._outcome.notes.append(undated_note(self._undated))
            self._undated.clear()
        self._shared = None
        self._connections.close()

    def _model(self, node: Node) -> AuditedModel:
        return audited_model(node, self._project.options.full_refresh)

    def _check(
        self,
        model: AuditedModel,
        check: Callable[[Warehouse], list[Finding]],
        connect: Connect | None = None,
    ) -> list[Finding]:
        # Outside the `try`: if hooks cannot be put back after the audit, the model must fail.
        with ExitStack() as stack:
            try:
                return check(stack.enter_context((connect or self._warehouse)()))
            # Going on would publish a table that was never audited, by mere bad luck.
            except ConnectionLostError:
                with self._lock:
                    self._shared = None
                raise
            except KenpinError as error:
                return [model.unchecked(str(error))]
            # A fault in the audit is no reason to fail a model that dbt would build.
            except Exception as error:
                return [model.unchecked(KenpinError.unexpected(error).problem)]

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

    def _describe(self, findings: list[Finding]) -> str:
        """With no values, since dbt copies this to its log and artifacts."""
        return "; ".join(
            f"{found.column} ({found.kind})" if found.column else found.kind
            for found in findings
            if self.blocks([found])
        )
