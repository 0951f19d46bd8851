"""A build by the user's own dbt. kenpin cannot step in between its models, so it audits after."""

import re
from contextlib import chdir
from dataclasses import replace

from kenpin.checks import is_audited
from kenpin.pipeline.gate import Gate
from kenpin.pipeline.results import record_run
from kenpin.project import Node, NodeResult, Project
from kenpin.project.nodes import nodes_in
from kenpin.results import Outcome

_NO_GATE = (
    "With --dbt, the audit runs after the build: a model that loses values is reported, but it has "
    "replaced its table and what is downstream was rebuilt."
)
_NO_HOLDING = (
    "With --dbt, an `external` model's file is written before its tests run, so a failed or killed "
    "build does not keep the last good file."
)
_MERGED = "Its pending rows were merged before they could be audited, because of --dbt."
_SET_UP = "Its pre-hook or header sets up a session, which the audit cannot join because of --dbt."


def run_own_dbt(project: Project, flags: list[str], gate: Gate, outcome: Outcome) -> None:
    options = project.options
    outcome.notes.append(_NO_GATE)
    if any(node.materialized == "external" for node in project.selected):
        outcome.notes.append(_NO_HOLDING)
    # A view that held its load back is known by now. dbt takes no --exclude beside --selector.
    held = [node for node in project.selected if node.id in gate.held]
    if held and not options.selector:
        stopped = tuple(f"{node.selector}+" for node in held)
        options = replace(options, exclude=(*options.exclude, *stopped))
    run = project.run("build", *options.selection_flags(), *flags)
    ran = {result.id for result in run.results}
    left_out = (NodeResult(node.id, "error") for node in held if node.id not in ran)
    run = replace(run, results=(*left_out, *run.results))
    compiled = nodes_in(project.dbt.manifest())
    built = [compiled[result.id] for result in run.results if result.status == "success"]
    with chdir(project.root):
        for node in filter(is_audited, built):
            is_merged = node.materialized == "incremental" and not options.full_refresh
            if is_merged and gate.has_casts(node):
                gate.report([gate.unchecked(node, _MERGED)])
            else:
                gate.report(gate.audit(node))
                if _sets_up_session(node) and gate.has_casts(node):
                    gate.report([gate.unchecked(node, _SET_UP)])
            gate.inspect(node)
    gate.end()
    record_run(project, run, gate.held, outcome)


def _sets_up_session(node: Node) -> bool:
    hooks = [hook["sql"] for hook in node.config.get("pre-hook") or ()]
    statements = ";".join([*hooks, node.config.get("sql_header") or ""])
    return re.search(r"(^|;)\s*set\s", statements, re.IGNORECASE) is not None
