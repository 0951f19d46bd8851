"""Audits the views over a staged load. A view shows new rows at once, so the load must wait."""

from collections.abc import Collection, Iterator
from contextlib import chdir
from graphlib import TopologicalSorter
from itertools import product

from kenpin.checks import StandIns
from kenpin.engines import QueryError, Warehouse
from kenpin.pipeline.gate import Gate
from kenpin.pipeline.loads import Loads
from kenpin.project import Node, Project
from kenpin.project.dbt import DbtError
from kenpin.project.nodes import ancestors, reads_through
from kenpin.results.audit import Finding
from kenpin.sql.parse import SqlError

# Here dbt's rebuild of a view drops the views that read it.
_CASCADING = ("postgres", "redshift")


def hold_loads_that_views_would_spoil(project: Project, loads: Loads, gate: Gate) -> None:
    """Covers each view that exists, selected or not. The gate meets a new one in its turn."""
    if not loads.staged or project.dialect is None:
        return
    views = list(_views_over(project, loads.staged))
    with project.warehouse() as warehouse:
        staged = {id: warehouse.render(relation) for id, relation in loads.staged.items()}
        watched = [view for view in views if _exists(view, warehouse)]
    if not watched:
        return
    between = ancestors(project.nodes, watched, reads_through)
    try:
        wanted = [view for view in views if view in watched or view.id in between]
        compiled = {view.id: view for view in project.compile(wanted)}
    except DbtError as error:
        reason = f"It was not audited before the load went in: {error}"
        gate.report(gate.unchecked(view, reason) for view in watched)
        return
    new_rows = StandIns(project, {**compiled, **staged})
    clean = []
    with chdir(project.root):
        for view in (compiled[view.id] for view in watched):
            findings = _audit(view, new_rows, gate)
            _name_sources(findings, loads)
            if gate.blocks(found for found in findings if found.kind != "unchecked"):
                gate.report(findings)
                gate.remember(view, findings)
            elif not findings:
                clean.append(view)
            # What cannot be checked yet, such as a join to a new table, is checked in the build.
            elif project.nodes[view.id] not in project.selected:
                gate.report(findings)
    gate.end()
    _hold_inputs(project, [view for view in watched if view.id in gate.held], loads, gate)
    for view in clean:
        if _reads_only_whole_loads(project, view, loads):
            gate.remember(view, [])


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


def _audit(view: Node, new_rows: StandIns, gate: Gate) -> list[Finding]:
    if view.compile_error:
        return [gate.unchecked(view, f"dbt could not compile it: {view.compile_error}")]
    try:
        return gate.audit(view, new_rows.for_parents_of(view)) if gate.has_casts(view) else []
    except SqlError as error:
        return [gate.unchecked(view, error.problem)]


def _name_sources(findings: list[Finding], loads: Loads) -> None:
    """The audit names the staging table, which the user has never seen."""
    for finding, (id, staged) in product(findings, loads.staged.items()):
        if finding.source_column:
            name = loads.sources[id].relation.name
            finding.source_column = finding.source_column.replace(staged.name, name)


def _hold_inputs(project: Project, spoiled: list[Node], loads: Loads, gate: Gate) -> None:
    for view in spoiled:
        inputs = ancestors(project.nodes, [view], reads_through)
        loads.hold(inputs, f"the view {view.label} would lose values of the new rows")
        if project.dialect in _CASCADING:
            for parent in inputs.values():
                if parent.materialized in ("view", "table") and parent not in spoiled:
                    gate.keep(parent, f"rebuilding it would drop the view {view.label}")


def _reads_only_whole_loads(project: Project, view: Node, loads: Loads) -> bool:
    """Whether dbt will find the very rows that were audited, so that once is enough."""
    if any(node.kind == "operation" for node in project.nodes.values()):
        return False
    return all(
        id in loads.staged and loads.sources[id].job.spec.mode == "replace"
        for id, node in ancestors(project.nodes, [view], lambda node: not node.relation).items()
        if node.relation
    )
