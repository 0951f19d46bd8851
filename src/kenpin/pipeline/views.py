"""Audits the views over a staged load. A view shows new rows at once, so the load must wait."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import product

from kenpin.checks import Auditor, StandIns
from kenpin.engines import QueryError, Warehouse
from kenpin.pipeline.loads import Loads
from kenpin.project import Node, Project
from kenpin.project.dbt import DbtError
from kenpin.project.nodes import ancestors, reads_through
from kenpin.results.audit import Finding
from kenpin.sql.parse import SqlError


@dataclass
class ViewAudit:
    # All that is to be reported.
    findings: list[Finding] = field(default_factory=list)
    # By id: the findings of each view that the new rows would spoil.
    spoiled: dict[str, list[Finding]] = field(default_factory=dict)
    # The compiled views that need no second audit.
    clean: list[Node] = field(default_factory=list)
    # By id, with the reason: the loads to hold back, and the models that dbt must not rebuild.
    held_loads: dict[str, str] = field(default_factory=dict)
    kept: dict[str, str] = field(default_factory=dict)


def audit_views(project: Project, loads: Loads, auditor: Auditor, warn_error: bool) -> ViewAudit:
    """Covers each view that exists, selected or not. The gate meets a new one in its turn."""
    audit = ViewAudit()
    if not loads.staged or project.dialect is None:
        return audit
    views = list(_views_over(project, loads.staged))
    with project.warehouse() as warehouse:
        staged = {id: warehouse.render(relation) for id, relation in loads.staged.items()}
        watched = [view for view in views if _exists(view, warehouse)]
    if not watched:
        return audit
    between = ancestors(project.nodes, watched, reads_through)
    try:
        wanted = [view for view in views if view in watched or view.id in between]
        compiled = {view.id: view for view in project.compile(wanted)}
    except DbtError as error:
        reason = f"It was not audited before the load went in: {error}"
        return ViewAudit([found for view in watched for found in auditor.unchecked(view, reason)])
    new_rows = StandIns(project, {**compiled, **staged})
    with project.warehouse(read_only=True) as warehouse:
        for view in (compiled[view.id] for view in watched):
            findings = _audit(view, new_rows, auditor, warehouse)
            _name_sources(findings, loads)
            if any(one.failed or warn_error for one in findings if one.kind != "unchecked"):
                audit.findings += findings
                audit.spoiled[view.id] = findings
            elif not findings:
                audit.clean.append(view)
            # What cannot be checked yet, such as a join to a new table, is checked in the build.
            elif project.nodes[view.id] not in project.selected:
                audit.findings += findings
    _hold_inputs(project, audit)
    going_in = loads.staged.keys() - audit.held_loads.keys()
    whole = {id for id in going_in if loads.sources[id].job.spec.mode == "replace"}
    audit.clean = [view for view in audit.clean if _reads_only(project, view, whole)]
    return audit


def _views_over(project: Project, sources: Collection[str]) -> Iterator[Node]:
    """Yield the views that have only views between them and these sources, parents first."""
    parents = {id: node.depends_on for id, node in project.nodes.items() if reads_through(node)}
    reached = set(sources)
    for id in TopologicalSorter(parents).static_order():
        if reached.intersection(parents.get(id, ())):
            reached.add(id)
            if project.nodes[id].materialized == "view":
                yield project.nodes[id]


def _exists(view: Node, warehouse: Warehouse) -> bool:
    try:
        return view.relation is not None and warehouse.columns(view.relation) is not None
    # A view that no longer works has no good rows to keep.
    except QueryError:
        return False


def _audit(view: Node, new_rows: StandIns, auditor: Auditor, warehouse: Warehouse) -> list[Finding]:
    if view.compile_error:
        return auditor.unchecked(view, f"dbt could not compile it: {view.compile_error}")
    if not auditor.applies("before_build", view):
        return []
    try:
        swaps = new_rows.for_parents_of(view)
    except SqlError as error:
        return auditor.unchecked(view, error.problem)
    return auditor.inspect("before_build", view, warehouse, swaps)


def _name_sources(findings: list[Finding], loads: Loads) -> None:
    """The audit names the staging table, which the user has never seen."""
    for finding, (id, staged) in product(findings, loads.staged.items()):
        if finding.source_column:
            name = loads.sources[id].relation.name
            finding.source_column = finding.source_column.replace(staged.name, name)


def _hold_inputs(project: Project, audit: ViewAudit) -> None:
    for view in (project.nodes[id] for id in audit.spoiled):
        for id, parent in ancestors(project.nodes, [view], reads_through).items():
            is_rebuilt = parent.materialized in ("view", "table") and id not in audit.spoiled
            if parent.kind == "source":
                audit.held_loads.setdefault(
                    id,
                    f"The table is unchanged, because the view {view.label} would lose values of "
                    "the new rows.",
                )
            elif is_rebuilt and project.engine.views_bind_to_tables:
                audit.kept[id] = (
                    f"kenpin held this back: rebuilding it would drop the view {view.label}"
                )


def _reads_only(project: Project, view: Node, sources: Collection[str]) -> bool:
    """Whether dbt will find the very rows that were audited, so that once is enough."""
    if any(node.kind == "operation" for node in project.nodes.values()):
        return False
    read = ancestors(project.nodes, [view], lambda node: not node.relation)
    return all(id in sources for id, node in read.items() if node.relation)
