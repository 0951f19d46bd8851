"""dbt's results as kenpin's, each failure with the next thing to do."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Literal

from kenpin.checks.history.records import RunRecord
from kenpin.errors import DataError, KenpinError
from kenpin.language import tr
from kenpin.pipeline.failing_rows import FailingTests
from kenpin.pipeline.gate import Gate
from kenpin.pipeline.publishing.publisher import Publication
from kenpin.pipeline.sources import declared_sources
from kenpin.project import DbtRun, Node, NodeResult, Project
from kenpin.project.nodes import ancestors, reads_through
from kenpin.redact import redact_addresses
from kenpin.results import Outcome
from kenpin.results.build import ModelResult
from kenpin.results.tests import TestResult

_TEST_STATUSES: dict[str, Literal["pass", "warn", "fail", "skipped"]] = {
    "pass": "pass",
    "warn": "warn",
    "fail": "fail",
    "skipped": "skipped",
}
# How DuckDB, PostgreSQL, BigQuery and Spark say that a value has the wrong type.
_TYPE_ERROR = re.compile(
    r"no function matches|no matching signature|conversion error|cannot (compare|mix)"
    r"|(function|operator) .*does not exist|invalid input syntax|cannot be matched"
    r"|datatype_mismatch|cast_invalid_input",
    re.IGNORECASE,
)


def outcome_of(
    project: Project,
    run: DbtRun,
    gate: Gate,
    publication: Publication,
    failing: FailingTests,
    earlier: Sequence[RunRecord],
) -> Outcome:
    models, tests = [], []
    published_at = {name: run.at for run in earlier for name in run.published}
    unchanged = {*publication.held, *publication.existing, *publication.unloaded}
    for result in run.results:
        node = project.nodes.get(result.id)
        if node is None:
            continue
        if node.kind in ("test", "unit_test"):
            tests.append(_test_result(project, node, result, failing))
        elif node.kind != "operation" or result.status == "error":
            models.append(model := _model_result(project, node, result, gate, publication))
            if node.id in publication.existing and not model.built_in_part:
                model.readers_see = _readers_see(project, node, publication, unchanged)
                model.keeps_earlier_rows = model.readers_see != "current_rows"
                at = published_at.get(node.label)
                model.published_at = at.isoformat(timespec="seconds") if at else None
    outcome = Outcome("build", models=models, tests=tests)
    outcome += publication_outcome(project, publication)
    if not run.success and outcome.status == "pass" and not publication.unloaded:
        outcome.errors.append(
            DataError(tr("dbt reported a failure."), fix=tr("See its log, above."))
        )
    if not run.results:
        outcome.notes.append(tr("The selection matches nothing that dbt can build."))
    return outcome


def publication_outcome(project: Project, publication: Publication) -> Outcome:
    by_reason = defaultdict(list)
    for id, reason in publication.unguarded.items():
        by_reason[reason].append(project.nodes[id].label)
    notes = [
        tr(
            "Not held back until the tests had passed, because {reason}: {names}.",
            reason=reason,
            names=", ".join(names),
        )
        for reason, names in by_reason.items()
    ]
    files, errors = publication.files or None, list(publication.errors)
    return Outcome("build", files=files, errors=errors, notes=[*notes, *publication.notes])


def _model_result(
    project: Project, node: Node, result: NodeResult, gate: Gate, publication: Publication
) -> ModelResult:
    model = ModelResult(node.label, "success", node.kind, node.materialized, node.path)
    model.seconds = round(result.seconds, 2)
    model.candidate = publication.inspectable.get(node.id)
    if result.status == "skipped":
        model.status, model.reason = "skipped", publication.skipped.get(node.id)
    elif node.id in publication.built:
        model.status, model.reason = "held", publication.held[node.id]
    elif node.id in gate.held or (node.id in gate.stopped_after and node.id in publication.held):
        model.status, model.message = "held", result.message
        model.reason = tr("the audit found a fault")
    elif result.status not in ("success", "no-op"):
        model.status, model.message = "error", redact_addresses(result.message or "") or None
        model.fix = _suggest_text_types(project, node, result.message or "", publication)
    if result.status == "partial success":
        model.built_in_part, model.keeps_earlier_rows = True, node.id not in gate.refilled
    return model


def _readers_see(
    project: Project, node: Node, publication: Publication, unchanged: Collection[str]
) -> Literal["earlier_rows", "current_rows", "nothing"]:
    if (type := publication.existing[node.id]) is None:
        return "nothing"
    inputs = ancestors(project.nodes, [node], reads_through).values()
    is_frozen = all(reads_through(each) or each.id in unchanged for each in inputs)
    is_live = type == "view" and reads_through(node) and not is_frozen
    return "current_rows" if is_live else "earlier_rows"


def _test_result(
    project: Project, node: Node, result: NodeResult, failing: FailingTests
) -> TestResult:
    tested = node.entry.get("attached_node") or next(reversed(node.depends_on), "")
    others = (project.nodes.get(id) for id in node.depends_on if id != tested)
    diff = failing.diffs.get(node.id)
    return TestResult(
        model=project.nodes[tested].label if tested in project.nodes else None,
        name=node.name,
        status=_TEST_STATUSES.get(result.status, "error"),
        message=None if diff else result.message and redact_addresses(result.message),
        file=node.path,
        failures=result.failures,
        diff=diff,
        failing_rows=failing.found.get(node.id),
        also_reads=[other.label for other in others if other],
    )


def _suggest_text_types(
    project: Project, node: Node, message: str, publication: Publication
) -> str | None:
    """A model written for raw text fails on a column that the load has already typed."""
    if not _TYPE_ERROR.search(message):
        return None
    suspects: list[tuple[bool, str, str, Node]] = []
    with suppress(KenpinError):
        sources = declared_sources(project, ancestors(project.nodes, [node]).values())
        for source in (source for source in sources if source.job.spec.types == "infer"):
            declared = {name for name, column in source.job.spec.columns.items() if column.type}
            with project.warehouse() as warehouse:
                held = publication.inspectable.get(source.node.id)
                relation = held or warehouse.render(source.relation)
                columns = warehouse.describe(f"select * from {relation}")
            for column in columns:
                is_inferred = column.name not in declared and "string" not in str(column.arrow_type)
                is_named = re.search(rf"\b{re.escape(column.name)}\b", message) is not None
                if is_inferred and (is_named or column.sql_type.lower() in message.lower()):
                    suspects.append((is_named, column.name, column.sql_type, source.node))
    if not suspects:
        return None
    _, name, sql_type, origin = max(suspects, key=lambda suspect: suspect[0])
    return tr(
        "kenpin inferred {sql_type} for the column {name} of {label}. If this model cleans the "
        "raw text itself, add `types: text` to that source's `kenpin` settings in {path}, or "
        "declare the one column: `columns: {{{name}: string}}`.",
        sql_type=sql_type,
        name=name,
        label=origin.label,
        path=origin.path,
    )
