"""Conversions that raise an error. dbt makes a view without running it, so its readers get that.

Where a CAST has a safe twin, its failures are counted like any loss. For the others, the view's
own SQL is run.
"""

import re
from dataclasses import dataclass

from sqlglot import exp

from kenpin.checks.casts.conversions import PARSERS, conversion_at, is_constant
from kenpin.checks.casts.losses import may_fail
from kenpin.checks.model import AuditedModel
from kenpin.checks.resolve import Resolved
from kenpin.checks.table_counts import column_sql, select_sql
from kenpin.engines import RefusedValueError, Warehouse
from kenpin.language import tr, translatable
from kenpin.results.audit import Finding
from kenpin.sql.lineage import Lineage
from kenpin.sql.tree import unqualified_sql

WOULD_FAIL = translatable(
    "A conversion raises an error on this data, so reading the view would fail."
)
FIX = translatable("Correct the source, or clean the text before the cast.")
_QUOTED = re.compile(r"""["']([^"']*)["']""")


@dataclass(frozen=True)
class StrictReading:
    """A reading of the view's columns that have such a conversion."""

    source: str
    # The conversions of each column.
    columns: dict[str, list[str]]
    sql: str


def strict_parsers(query: exp.Expr) -> list[exp.Expr]:
    return [
        node
        for node in query.walk(prune=lambda node: isinstance(node, exp.Try | exp.SafeFunc))
        if node.meta_get("is_strict")
    ]


def tag_strict(query: exp.Expr) -> None:
    for node in query.find_all(exp.Cast, *PARSERS):
        conversion = conversion_at(node)
        is_safe = isinstance(node, exp.TryCast) or (conversion and conversion.lenient)
        if not (is_safe or is_constant(node.this) or isinstance(node, exp.TsOrDsToDate)):
            node.meta["is_strict"] = may_fail(node)


def strict_reading(resolved: Resolved, warehouse: Warehouse) -> StrictReading | None:
    """Call it before the query is reshaped."""
    strict = {id(node) for node in strict_parsers(resolved.query) if may_fail(node)}
    if not strict or not isinstance(query := resolved.query, exp.Query):
        return None
    lineage, columns = Lineage(), {}
    for name in query.named_selects:
        steps = lineage.of_output(query, name).steps
        if found := [node for step in steps for node in step.walk() if id(node) in strict]:
            columns[name] = [unqualified_sql(node, resolved.dialect) for node in found]
    source = f"({resolved.sql(query.copy())})"
    counts = ["count(*)", *(f"count({column_sql(name, warehouse)})" for name in columns)]
    return StrictReading(source, columns, select_sql([" + ".join(counts)], source))


def failures(reading: StrictReading, model: AuditedModel, warehouse: Warehouse) -> list[Finding]:
    def error_of(sql: str) -> RefusedValueError | None:
        try:
            warehouse.query(sql)
        except RefusedValueError as error:
            return error
        return None

    if (first := error_of(reading.sql)) is None:
        return []
    if error_of(select_sql(["count(*)"], reading.source)):
        return [_finding(model, None, [], first)]
    errors = {
        name: error_of(select_sql([f"count({column_sql(name, warehouse)})"], reading.source))
        for name in reading.columns
    }
    found = [_finding(model, name, reading.columns[name], e) for name, e in errors.items() if e]
    return found or [_finding(model, None, [], first)]


def _finding(
    model: AuditedModel, column: str | None, written: list[str], error: RefusedValueError
) -> Finding:
    message = "" if model.settings.hides_values else error.problem.strip().splitlines()[0]
    return Finding(
        model.name,
        column,
        "nulled",
        model.severity(column, "nulled") or "error",
        samples=_QUOTED.findall(message)[:1],
        file=model.file,
        expression=", ".join(dict.fromkeys(written)) or None,
        reason=f"{tr(WOULD_FAIL)} {message}".strip(),
        fix=tr(FIX),
    )
