"""dbt's results as kenpin's, each failure with the next thing to do."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Literal

from kenpin.errors import DataError, KenpinError
from kenpin.pipeline.sources import declared_sources
from kenpin.project import DbtRun, Node, NodeResult, Project
from kenpin.project.nodes import ancestors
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
    project: Project, run: DbtRun, held: Mapping[str, bool], refilled: Collection[str]
) -> Outcome:
    """`held` and `refilled` are the gate's."""
    models, tests = [], []
    for result in run.results:
        node = project.nodes.get(result.id)
        if node is None:
            continue
        if node.kind in ("test", "unit_test"):
            tests.append(_test_result(project, node, result))
        elif node.kind != "operation" or result.status == "error":
            models.append(model := _model_result(project, node, result, held))
            if result.status == "partial success":
                model.built_in_part, model.keeps_earlier_rows = True, node.id not in refilled
    outcome = Outcome("build", models=models, tests=tests)
    if not run.success and outcome.status == "pass":
        outcome.errors.append(DataError("dbt reported a failure.", fix="See its log, above."))
    if not run.results:
        outcome.notes.append("The selection matches nothing that dbt can build.")
    return outcome


def _model_result(
    project: Project, node: Node, result: NodeResult, held: Mapping[str, bool]
) -> ModelResult:
    model = ModelResult(node.label, "success", node.kind, node.materialized, node.path)
    model.seconds = round(result.seconds, 2)
    if result.status == "skipped":
        model.status = "skipped"
    elif result.status not in ("success", "no-op"):
        model.status = "held" if node.id in held else "error"
        model.keeps_earlier_rows = held.get(node.id)
        model.message = result.message
        model.fix = _suggest_text_types(project, node, result.message or "")
    return model


def _test_result(project: Project, node: Node, result: NodeResult) -> TestResult:
    tested = node.entry.get("attached_node") or next(reversed(node.depends_on), "")
    return TestResult(
        model=project.nodes[tested].label if tested in project.nodes else None,
        name=node.name,
        status=_TEST_STATUSES.get(result.status, "error"),
        message=_with_query_file(project, result),
        file=node.path,
        failures=result.failures,
    )


def _with_query_file(project: Project, result: NodeResult) -> str | None:
    """Say where dbt wrote the SQL that lists a data test's failing rows."""
    if not result.failures or not result.compiled_path:
        return result.message
    file = os.path.relpath(project.root / result.compiled_path, project.root)
    return f"{result.message}\nTo see the rows, run the SQL in {file}"


def _suggest_text_types(project: Project, node: Node, message: str) -> str | None:
    """A model written for raw text fails on a column that the load has already typed."""
    if not _TYPE_ERROR.search(message):
        return None
    suspects: list[tuple[bool, str, str, Node]] = []
    with suppress(KenpinError):
        sources = declared_sources(project, ancestors(project.nodes, [node]).values())
        for source in (source for source in sources if source.job.spec.types == "infer"):
            declared = {name for name, column in source.job.spec.columns.items() if column.type}
            with project.warehouse() as warehouse:
                columns = warehouse.columns(source.relation) or []
            for column in columns:
                is_inferred = column.name not in declared and "string" not in str(column.arrow_type)
                is_named = re.search(rf"\b{re.escape(column.name)}\b", message) is not None
                if is_inferred and (is_named or column.sql_type.lower() in message.lower()):
                    suspects.append((is_named, column.name, column.sql_type, source.node))
    if not suspects:
        return None
    _, name, sql_type, origin = max(suspects, key=lambda suspect: suspect[0])
    return (
        f"kenpin inferred {sql_type} for the column {name} of {origin.label}. If this model cleans "
        f"the raw text itself, add `types: text` to that source's `kenpin` settings in "
        f"{origin.path}, or declare the one column: `columns: {{{name}: string}}`."
    )
