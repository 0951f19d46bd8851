"""Audit a project's selected models as the warehouse stands, and change nothing."""

from contextlib import ExitStack

from kenpin.checks.auditor import Auditor
from kenpin.checks.casts.audit import has_casts
from kenpin.checks.model import is_audited
from kenpin.checks.stand_ins import StandIns
from kenpin.engines import Warehouse
from kenpin.language import tr
from kenpin.project.nodes import Node, ancestors
from kenpin.project.project import Project
from kenpin.results import Outcome
from kenpin.results.audit import Finding
from kenpin.sql.parse import SqlError


def audit_project(
    project: Project, warn_error: bool = False, auditor: Auditor | None = None
) -> Outcome:
    auditor = auditor or Auditor.of(project)
    nodes, unbuilt = _compiled(project, auditor)
    stand_ins = StandIns(project, unbuilt)
    findings: list[Finding] = []
    partly_read = []
    with (
        project.warehouse(read_only=True, missing_ok=True) as warehouse,
        project.progress.task(tr("Auditing"), len(nodes), tr("models")) as advance,
    ):
        for seed in (node for node in project.selected if node.kind == "seed"):
            findings += auditor.inspect("after_build", seed, warehouse, is_fresh=False)
        for node in nodes:
            findings += _before_build(node, stand_ins, auditor, warehouse)
            findings += auditor.inspect("after_build", node, warehouse, is_fresh=False)
            is_whole = project.options.full_refresh or node.id in unbuilt
            is_partial = node.materialized == "incremental" and not is_whole
            if is_partial and node.compiled_sql and has_casts(auditor.model(node), project.dialect):
                partly_read.append(node.label)
            advance(1)
    notes = [] if nodes else [tr("No model was selected.")]
    if partly_read:
        notes.append(
            tr(
                "Only the rows that the next run would add were audited in {models}. Add "
                "--full-refresh to audit them all; nothing is rebuilt.",
                models=", ".join(partly_read),
            )
        )
    return Outcome(
        "audit",
        findings=findings,
        audited_models=[node.label for node in nodes],
        notes=[*notes, *auditor.take_notes()],
        warn_error=warn_error,
    )


def _before_build(
    node: Node, stand_ins: StandIns, auditor: Auditor, warehouse: Warehouse
) -> list[Finding]:
    if node.compile_error and node.language == "sql":
        return auditor.unchecked(
            node, tr("dbt could not compile it: {compile_error}", compile_error=node.compile_error)
        )
    if not auditor.applies("before_build", node):
        return []
    try:
        swaps = stand_ins.for_parents_of(node)
    except SqlError as error:
        return auditor.unchecked(node, error.problem, tr("Build the models that it reads first."))
    return auditor.inspect("before_build", node, warehouse, swaps)


def _compiled(project: Project, auditor: Auditor) -> tuple[list[Node], dict[str, Node]]:
    """Compile the selected models; and, by id, those of them and their parents not yet built."""
    with ExitStack() as read_only:
        warehouse = read_only.enter_context(project.warehouse(read_only=True, missing_ok=True))
        nodes = [
            node
            for node in filter(is_audited, project.selected)
            if not auditor.model(node).is_ignored
        ]
        unbuilt = _unbuilt(project, nodes, warehouse)
        if not project.shares_database:
            # This dbt runs in another process, which an open DuckDB file would lock out.
            read_only.close()
        wanted = {node.id: node for node in [*nodes, *unbuilt]}
        by_id = {node.id: node for node in project.compile(wanted.values())}
    return [by_id[node.id] for node in nodes], {node.id: by_id[node.id] for node in unbuilt}


def _unbuilt(project: Project, nodes: list[Node], warehouse: Warehouse) -> list[Node]:
    known: dict[str, bool] = {}

    def is_unbuilt(node: Node) -> bool:
        if node.id not in known:
            known[node.id] = node.kind == "model" and (
                node.relation is None or warehouse.columns(node.relation) is None
            )
        return known[node.id]

    parents = ancestors(project.nodes, nodes, through=is_unbuilt).values()
    return [node for node in [*nodes, *parents] if node.relation and is_unbuilt(node)]
