"""Audits the views over a staged load. A view shows new rows at once, so the load must wait."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import product

from kenpin.checks import Auditor, StandIns
from kenpin.engines import QueryError, Warehouse
from kenpin.language import tr
from kenpin.pipeline.loads import Loads
from kenpin.pipeline.publishing.plan import selected_views
from kenpin.project import Node, Project
from kenpin.project.dbt import DbtError
from kenpin.project.nodes import ancestors, reads_through
from kenpin.results.audit import Finding
from kenpin.sql.parse import SqlError


@dataclass
class ViewAudit:
    findings: list[Finding] = field(default_factory=list)
    # By id, why each load is held back.
    held_loads: dict[str, str] = field(default_factory=dict)


def audit_views(
    project: Project, loads: Loads, waiting: Collection[str], auditor: Auditor, warn_error: bool
) -> ViewAudit:
    """Covers each view that exists, unless the build audits it while the loads are `waiting`."""
    audit = ViewAudit()
    if not loads.staged or project.dialect is None:
        return audit
    views = list(_views_over(project, loads.staged))
    built = {view.id for view in selected_views(project)}
    built -= {view.id for view in _views_over(project, loads.staged.keys() - set(waiting))}
    if all(view.id in built for view in views):
        return audit
    with project.warehouse() as warehouse:
        staged = {id: warehouse.render(relation) for id, relation in loads.staged.items()}
        watched = [view for view in views if view.id not in built and _exists(view, warehouse)]
    if not watched:
        return audit
    between = ancestors(project.nodes, watched, reads_through)
    try:
        wanted = [view for view in views if view in watched or view.id in between]
        compiled = {view.id: view for view in project.compile(wanted)}
    except DbtError as error:
        reason = tr("It was not audited before the load went in: {error}", error=error)
        return ViewAudit([found for view in watched for found in auditor.unchecked(view, reason)])
    new_rows = StandIns(project, {**compiled, **staged})
    with project.warehouse(read_only=True) as warehouse:
        for view in (compiled[view.id] for view in watched):
            read = ancestors(project.nodes, [view], reads_through).keys() & staged.keys()
            is_partial = any(loads.sources[id].job.spec.mode != "replace" for id in read)
            findings = _audit(view, new_rows, auditor, warehouse, is_partial)
            _name_sources(findings, loads)
            if any(one.failed or warn_error for one in findings if one.kind != "unchecked"):
                audit.findings += findings
                reason = tr("the view {label} would lose values of the new rows", label=view.label)
                for id in read:
                    audit.held_loads.setdefault(id, reason)
            # What cannot be checked yet, such as a join to a new table, is checked in the build.
            elif project.nodes[view.id] not in project.selected:
                audit.findings += findings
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


def _audit(
    view: Node, new_rows: StandIns, auditor: Auditor, warehouse: Warehouse, is_partial: bool
) -> list[Finding]:
    if view.compile_error:
        return auditor.unchecked(
            view, tr("dbt could not compile it: {compile_error}", compile_error=view.compile_error)
        )
    if not auditor.applies("before_build", view):
        return []
    try:
        swaps = new_rows.for_parents_of(view)
    except SqlError as error:
        return auditor.unchecked(view, error.problem)
    return auditor.inspect("before_build", view, warehouse, swaps, new_rows_only=is_partial)


def _name_sources(findings: list[Finding], loads: Loads) -> None:
    """The audit names the staging table, which the user has never seen."""
    for finding, (id, staged) in product(findings, loads.staged.items()):
        if finding.source_column:
            name = loads.sources[id].relation.name
            finding.source_column = finding.source_column.replace(staged.name, name)
