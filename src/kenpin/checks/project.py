"""Audit a project's selected models as the warehouse stands, and change nothing."""

from contextlib import ExitStack

from kenpin.checks.casts.audit import audit_model, has_casts, needs_audit
from kenpin.checks.model import AuditedModel, audited_model, is_audited
from kenpin.checks.onsets import find_null_onsets, undated_note
from kenpin.checks.stand_ins import StandIns
from kenpin.engines.base import Warehouse
from kenpin.project.nodes import Node, ancestors
from kenpin.project.project import Project
from kenpin.results import Outcome
from kenpin.results.audit import Finding
from kenpin.sql.parse import SqlError


def audit_project(project: Project, warn_error: bool = False) -> Outcome:
    nodes, unbuilt = _compiled(project)
    stand_ins = StandIns(project, unbuilt)
    findings: list[Finding] = []
    partly_read, undated = [], []
    with (
        project.warehouse(read_only=True, missing_ok=True) as warehouse,
        project.progress.task("Auditing", len(nodes), "models") as advance,
    ):
        for node in nodes:
            is_whole = project.options.full_refresh or node.id in unbuilt
            model = audited_model(node, is_whole)
            if node.compile_error and node.language == "sql":
                findings.append(model.unchecked(f"dbt could not compile it: {node.compile_error}"))
            elif needs_audit(model, project.dialect):
                findings += _audit(model, node, stand_ins, warehouse)
                is_partial = node.materialized == "incremental" and not is_whole
                if is_partial and has_casts(model, project.dialect):
                    partly_read.append(node.label)
            if (onsets := find_null_onsets(model, warehouse)) is None:
                undated.append(node.label)
            findings += onsets or []
            advance(1)
    notes = [] if nodes else ["No model was selected."]
    if partly_read:
        notes.append(
            f"Only the rows that the next run would add were audited in {', '.join(partly_read)}. "
            "Add --full-refresh to audit them all; nothing is rebuilt."
        )
    if undated:
        notes.append(undated_note(undated))
    labels = [node.label for node in nodes]
    return Outcome(
        "audit", findings=findings, audited_models=labels, notes=notes, warn_error=warn_error
    )


def _audit(
    model: AuditedModel, node: Node, stand_ins: StandIns, warehouse: Warehouse
) -> list[Finding]:
    try:
        swaps = stand_ins.for_parents_of(node)
    except SqlError as error:
        return [model.unchecked(error.problem, "Build the models that it reads first.")]
    return audit_model(model, warehouse, swaps)


def _compiled(project: Project) -> tuple[list[Node], dict[str, Node]]:
    """Compile the selected models; and, by id, those of them and their parents not yet built."""
    with ExitStack() as read_only:
        warehouse = read_only.enter_context(project.warehouse(read_only=True, missing_ok=True))
        nodes = [
            node
            for node in filter(is_audited, project.selected)
            if not audited_model(node).is_ignored
        ]
        unbuilt = _unbuilt(project, nodes, warehouse)
        if project.options.dbt:
            # The user's own dbt is another process, which an open DuckDB file would lock out.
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
