"""Which nodes get a candidate, and why the others do not."""

from typing import Any

from kenpin.engines.candidates import Candidates
from kenpin.language import tr
from kenpin.pipeline.publishing.merges import MergeCandidate, has_custom_strategy
from kenpin.pipeline.publishing.models import (
    ModelCandidate,
    SeedCandidate,
    TableCandidate,
    ViewCandidate,
)
from kenpin.project import Node, Project
from kenpin.project.meta import setting_of

_KINDS: dict[str | None, type[ModelCandidate]] = {
    "table": TableCandidate,
    "view": ViewCandidate,
    "seed": SeedCandidate,
    "incremental": MergeCandidate,
    "snapshot": MergeCandidate,
}


def waits_for_tests(project: Project, node: Node) -> bool:
    return setting_of(node, "publish", project.root) != "before_tests"


def is_export(project: Project, node: Node) -> bool:
    return node.materialized == "external" and project.duckdb is not None


def obstacle(project: Project, node: Node, router: Any, engine: Candidates) -> str | None:
    """Return why a model, seed or snapshot cannot be held back."""
    kind = node.materialized
    if not router.is_builtin(kind):
        return tr("the `{kind}` materialization is not dbt's own", kind=kind)
    if kind not in _KINDS and not is_export(project, node):
        return tr("kenpin cannot make a candidate for the `{kind}` materialization", kind=kind)
    if has_custom_strategy(node):
        return tr(
            "its incremental strategy, `{strategy}`, is its own",
            strategy=node.config["incremental_strategy"],
        )
    if kind in _KINDS and (key := engine.obstacle(node.config)):
        return tr("it sets `{key}`", key=key)
    return None


def kind_of_candidate(node: Node, materialization: Any, is_batch: bool) -> type[ModelCandidate]:
    if node.materialized == "incremental" and not is_batch:
        starts_anew = materialization.old_type() != "table" or materialization.is_full_refresh()
        return TableCandidate if starts_anew else MergeCandidate
    return _KINDS[node.materialized]
