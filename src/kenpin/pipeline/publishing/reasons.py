"""Why a candidate was held, in words."""

from collections.abc import Mapping

from kenpin.language import tr
from kenpin.pipeline.publishing.rules import Objection
from kenpin.project import Node


def reason_for(id: str, objection: Objection, nodes: Mapping[str, Node]) -> str:
    culprit = nodes[objection.culprit]
    name = culprit.label
    if objection.why == "held":
        return tr("it is built from {name}, which was held back", name=name)
    if objection.why == "unfinished":
        return tr("the build stopped before its tests had run")
    if culprit.id == id:
        return tr("the model failed")
    if culprit.kind == "test":
        is_failed = objection.why == "failed"
        return (
            tr("the test {name} failed", name=name)
            if is_failed
            else tr("the test {name} did not run", name=name)
        )
    if objection.why == "failed":
        return tr("the view {name}, which shows its rows, failed", name=name)
    return tr("the view {name}, which shows its rows, was skipped and so not checked", name=name)
