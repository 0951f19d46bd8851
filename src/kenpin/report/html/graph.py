"""The lineage graph's nodes, each with the worst thing that the run found in it."""

from collections.abc import Iterator, Sequence

from kenpin.language import tr
from kenpin.redact import redact
from kenpin.report.html.problems import Problem
from kenpin.report.verdict import what_readers_see
from kenpin.report.words import state_of, word
from kenpin.results import Outcome

# From best to worst.
_TONES = ["idle", "ok", "skipped", "warn", "bad"]


def tone(state: str) -> str:
    """Return the CSS class of a state."""
    if state in ("built", "pass", "loaded", "read", "unchanged", "same"):
        return "ok"
    if state in ("warn", "held", "unchecked"):
        return "warn"
    return "skipped" if state == "skipped" else "bad"


def graph_of(outcome: Outcome, problems: Sequence[Problem]) -> list[dict[str, object]]:
    worst: dict[str | None, tuple[str, str]] = {}
    for name, colour, status in _verdicts(outcome, problems):
        if _TONES.index(colour) > _TONES.index(worst.get(name, ("idle",))[0]):
            worst[name] = colour, status
    causes = {problem.node for problem in problems}
    causes |= {table.model for table in outcome.tables or [] if table.failed}
    held = {name for problem in problems for name in problem.reach.held}
    exposed = {node.name for problem in problems for node in problem.reach.exposures}
    readers = {
        model.model: what_readers_see(model) for model in outcome.models or [] if model.readers_see
    }
    nodes: list[dict[str, object]] = []
    for node in outcome.lineage or []:
        # An exposure may have a model's name.
        own = "" if node.kind == "exposure" else node.name
        colour, status = worst.get(own, ("idle", ""))
        nodes.append(
            {
                "name": node.name,
                "kind": node.kind,
                "parents": node.parents,
                "colour": colour,
                "status": " · ".join(filter(None, (word(node.kind), status))),
                "about": redact(readers.get(own) or node.owner or ""),
                "isCause": own in causes,
                "isAffected": own in held or own in readers if own else node.name in exposed,
            }
        )
    return nodes


def _verdicts(
    outcome: Outcome, problems: Sequence[Problem]
) -> Iterator[tuple[str | None, str, str]]:
    for problem in problems:
        status = problem.finding.kind if problem.finding else word("fail")
        if problem.test:
            status = tr("test: {state}", state=word(problem.test.status))
        yield problem.node, "bad" if problem.is_fault else "warn", status
    for load in outcome.loads or []:
        yield load.name, tone(state_of(load)), word(state_of(load))
    for model in outcome.models or []:
        yield model.model, tone(state_of(model)), word(state_of(model))
    for name in outcome.audited_models or []:
        yield name, "ok", word("pass")
    for test in outcome.tests or []:
        if test.status == "pass":
            yield test.model, "ok", word("pass")
    for table in outcome.tables or []:
        is_inherited = table.failed and table.inherits_from and not table.root_cause
        yield table.model, "warn" if is_inherited else tone(table.status), word(table.status)
