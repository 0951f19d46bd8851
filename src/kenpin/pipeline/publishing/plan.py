"""What is settled before dbt starts: which loads wait, and which views the build looks past."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter

from kenpin.checks import Auditor
from kenpin.pipeline.loads import Loads
from kenpin.pipeline.publishing.choice import waits_for_tests
from kenpin.pipeline.publishing.loads import LoadCandidate
from kenpin.pipeline.publishing.rules import Rules
from kenpin.project import Node, Project
from kenpin.project.nodes import BUILT, reads_through


@dataclass(frozen=True)
class Plan:
    """Keys and members are ids."""

    loads: Mapping[str, LoadCandidate]
    # Why a load is held already.
    spoiled: Mapping[str, str]
    failed_loads: set[str]
    # The declared sources that have no candidate in this run.
    settled_sources: set[str]
    # Compiled, parents first: those between a candidate and a node that reads it.
    unselected_views: Mapping[str, Node]
    # The views that the audit looks at, and the nodes that it may stop once they are built.
    audited_views: set[str]
    checked_after: set[str]


def loads_that_wait(project: Project, loads: Loads) -> set[str]:
    """Return the staged loads that a selected test or view will check."""
    views = {node.id for node in selected_views(project)}
    rules = Rules(project.nodes, {node.id for node in project.selected}, {*loads.staged, *views})
    # A hook of the project's runs before any test, and may change the table.
    hooks = (node for node in project.nodes.values() if "on-run-start" in node.tags)
    early = {parent for hook in hooks for parent in hook.depends_on}
    return {
        id
        for id in loads.staged.keys() - early
        if rules.has_checks(id) and waits_for_tests(project, project.nodes[id])
    }


def selected_views(project: Project) -> list[Node]:
    views = (node for node in project.selected if node.materialized == "view")
    return [view for view in views if view.kind == "model" and waits_for_tests(project, view)]


def make_plan(
    project: Project, loads: Loads, spoiled: Mapping[str, str], auditor: Auditor, warn_error: bool
) -> Plan:
    """The loads that do not wait have been published."""
    built = [node for node in project.selected if node.kind in BUILT]
    return Plan(
        {id: LoadCandidate(project, loads, id) for id in loads.staged},
        spoiled,
        loads.failed,
        set(loads.sources) - set(loads.staged),
        _unselected_views(project, {*loads.staged, *(node.id for node in built)}),
        {node.id for node in built if reads_through(node) and auditor.may_find_fault(node)},
        {node.id for node in built if warn_error or auditor.may_stop_after_build(node)},
    )


def _unselected_views(project: Project, candidates: set[str]) -> dict[str, Node]:
    selected = {node.id for node in project.selected}
    if all(id in selected for id, node in project.nodes.items() if node.materialized == "view"):
        return {}
    rules = Rules(project.nodes, selected, candidates)
    between = {
        id: node
        for reader in selected
        for id, node in rules.inputs(reader).items()
        if node.materialized == "view" and id not in selected and rules.parents(id)
    }
    if not between:
        return {}
    compiled = {view.id: view for view in project.compile(list(between.values()))}
    order = TopologicalSorter({id: list(rules.inputs(id)) for id in between}).static_order()
    return {id: compiled[id] for id in order if id in compiled}
