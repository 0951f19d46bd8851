"""`bad_key`: a NULL or repeated `unique_key`, which the merge doubles or chooses among."""

from collections.abc import Iterator, Mapping

from sqlglot import exp

from kenpin.checks.protocol import Visit
from kenpin.checks.rows.query import ResolvedQuery
from kenpin.checks.rows.rule import (
    FEWEST_ROWS,
    Facts,
    ModelReview,
    Rule,
    completed,
    key_text,
)
from kenpin.language import tr, translatable
from kenpin.project.meta import project_flag
from kenpin.project.nodes import Node
from kenpin.results.audit import Finding
from kenpin.sql.parse import parse_query, to_sql

# These take no notice of a unique_key.
_UNKEYED = ("append", "insert_overwrite", "microbatch", "replace_where")
_NULL = translatable(
    "A NULL key matches no row of the table, so each run that reads the row adds it again."
)
_REPEATED = translatable(
    "Several new rows have one key, so the table gets all of them, or any one."
)


def unique_keys(node: Node, dialect: str) -> list[exp.Expr]:
    """Return the keys that a model merges by. dbt takes a list, or any SQL."""
    key = node.config.get("unique_key")
    is_merged = (
        node.materialized == "incremental"
        and node.config.get("incremental_strategy") not in _UNKEYED
    )
    if not key or not (is_merged or node.kind == "snapshot"):
        return []
    return parse_query(f"select {key if isinstance(key, str) else ', '.join(key)}", dialect).selects


def adds_to_its_table(review: ModelReview) -> bool:
    visit = review.visit
    forced = visit.node.config.get("full_refresh")
    is_rebuilt = review.run.full_refresh if forced is None else forced
    return not is_rebuilt and visit.table() is not None


class MergeKeys(Rule[list[exp.Expr]]):
    is_about_table = True

    def subjects(self, query: ResolvedQuery, visit: Visit) -> Mapping[str, list[exp.Expr]]:
        keys = unique_keys(visit.node, query.dialect)
        return {"unique_key": keys} if keys else {}

    def counting(self, subject: list[exp.Expr], query: ResolvedQuery) -> tuple[str, Facts]:
        groups = _groups(subject, f"({query.whole_sql()})", query.dialect)
        return (
            "select sum(n) as c0, sum(is_null * n) as c1,"
            f" sum(case when n > 1 then (1 - is_null) * n end) as c2 from {groups} as t",
            {},
        )

    def judge(self, id: str, facts: Facts, sql: str, review: ModelReview) -> Iterator[Finding]:
        total, nulls, repeats = review.counts(sql)
        node, model = review.visit.node, review.visit.model
        if not (nulls or repeats) or not (node.kind == "snapshot" or adds_to_its_table(review)):
            return
        keys, query = self.subject(id, review), review.query()
        tests = {}
        if nulls and not project_flag(review.run.root, "enable_truthy_nulls_equals_macro"):
            tests["is_null = 1"] = tr(_NULL)
        if repeats and _names_one_row(keys, review):
            tests["(n > 1 and is_null = 0)"] = tr(_REPEATED)
        if not tests:
            return
        finding = Finding(
            model.name,
            keys[0].name if isinstance(keys[0], exp.Column) else None,
            "bad_key",
            "error",
            total_rows=total,
            expression=f"unique_key: {', '.join(map(query.text, keys))}",
            reason=" ".join(tests.values()),
        )
        groups = _groups(keys, f"({query.whole_sql()})", query.dialect)
        affected = (
            f"select v, n, nullif(0, 0) as a, '' as d from {groups} as t where {' or '.join(tests)}"
        )
        yield from completed(finding, affected, review)


def _names_one_row(keys: list[exp.Expr], review: ModelReview) -> bool:
    """delete+insert may replace a day's rows by their date. The table shows whether it does."""
    visit = review.visit
    node, warehouse = visit.node, visit.warehouse
    if node.kind == "snapshot" or node.config.get("incremental_strategy") == "merge":
        return True
    assert visit.model.relation is not None
    name = (visit.model.relation.schema or "").lower(), visit.model.relation.name.lower()
    if review.upstream.is_tested_unique(name, [key.name.lower() for key in keys]):
        return True
    groups = _groups(keys, warehouse.scan(visit.model.relation), warehouse.dialect)
    rows, distinct = review.counts(
        f"select sum(n) as c0, count(*) as c1 from {groups} as t where is_null = 0"
    )
    return rows == distinct >= FEWEST_ROWS


def _groups(keys: list[exp.Expr], source: str, dialect: str) -> str:
    """Return each key as text `v`, with its rows `n` and `is_null`."""
    names = [f"k{index}" for index in range(len(keys))]
    listed = ", ".join(
        f"{to_sql(key, dialect)} as {name}" for key, name in zip(keys, names, strict=True)
    )
    text = to_sql(key_text(map(exp.column, names), dialect), dialect)
    is_null = " or ".join(f"{name} is null" for name in names)
    return (
        f"(select {text} as v, case when {is_null} then 1 else 0 end as is_null, count(*) as n"
        f" from (select {listed} from {source} as t) as t group by {', '.join(names)})"
    )
