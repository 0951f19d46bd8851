"""Why a candidate was held, in words."""

from collections.abc import Mapping

from kenpin.pipeline.publishing.rules import Objection
from kenpin.project import Node


def reason_for(id: str, objection: Objection, nodes: Mapping[str, Node]) -> str:
    culprit = nodes[objection.culprit]
    name = culprit.label
    if objection.why == "held":
        return f"it is built from {name}, which was held back"
    if objection.why == "unfinished":
        return "the build stopped before its tests had run"
    if culprit.id == id:
        return "the model failed"
    if culprit.kind == "test":
        is_failed = objection.why == "failed"
        return f"the test {name} failed" if is_failed else f"the test {name} did not run"
    if objection.why == "failed":
        return f"the view {name}, which shows its rows, failed"
    return f"the view {name}, which shows its rows, was skipped and so not checked"
