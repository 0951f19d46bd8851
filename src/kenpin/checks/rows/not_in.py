"""`dropped`: one NULL among the values of NOT IN, and no row passes."""

from collections.abc import Mapping

from sqlglot import exp

from kenpin.checks.casts.downstream_filters import Rows
from kenpin.checks.protocol import Visit
from kenpin.checks.rows.join_rows import LaterFilters
from kenpin.checks.rows.query import ResolvedQuery
from kenpin.checks.rows.rule import (
    Facts,
    ModelReview,
    Rule,
    completed,
    key_text,
    no_value,
)
from kenpin.language import tr, translatable
from kenpin.results.audit import Finding
from kenpin.sql.tree import (
    aliased,
    bare,
    fill,
    is_inside,
    operands_of,
    output_names,
    sources_of,
    sources_read,
)

_REASON = translatable("A value of NOT IN is NULL, so the condition is true for no row.")
_FIX = translatable("Leave NULL out of its values, or write it as NOT EXISTS.")


class NotIn(Rule[exp.In]):
    hint = r"\bnot\b[^;]{0,200}?\bin\s*\(|(<>|!=)\s*all\b"

    def subjects(self, query: ResolvedQuery, visit: Visit) -> Mapping[str, exp.In]:
        tests = [
            test
            for select in query.usage.selects
            for part in operands_of(select.args.get("where"), exp.And)
            if isinstance(part, exp.Not) and isinstance(test := bare(part.this), exp.In)
            if not isinstance(test.this, exp.Tuple) and _may_hold_null(test)
        ]
        return {f"not in {number}": test for number, test in enumerate(tests)}

    def counting(self, subject: exp.In, query: ResolvedQuery) -> tuple[str, Facts]:
        if not subject.args.get("query"):
            return "select 1 as n", {}
        values, column = _values(subject)
        return query.sql(values, {"n": fill("COUNT(*) - COUNT(:v)", v=column)}, subject), {}

    def judge(self, id: str, facts: Facts, sql: str, review: ModelReview) -> list[Finding]:
        if not review.counts(sql)[0]:
            return []
        test, query, model = self.subject(id, review), review.query(), review.visit.model
        assert test.parent_select is not None
        sources, meant = sources_of(test.parent_select), test.copy()
        if test.args.get("query"):
            values, column = _values(test)
            meant.set(
                "query", values.select(column).where(column.is_(exp.null()).not_()).subquery()
            )
        else:
            meant.set("expressions", [one for one in meant.expressions if one != exp.null()])
        filters = LaterFilters(review).all(Rows(test.parent_select, sources))
        others = [condition for condition in filters if not is_inside(test, condition)]
        day = query.day_of(sources, model.dated_by)
        outputs = {
            "v": key_text([test.this], query.dialect),
            "n": exp.convert(1),
            "a": no_value("BIGINT"),
            "d": day[1] if day else no_value("TEXT"),
        }
        ((total,),) = review.rows(query.rows_sql(sources, others, {"n": fill("COUNT(*)")}))
        key = test.this.find(exp.Column)
        finding = Finding(
            model.name,
            query.spelling(key.name) if key else None,
            "dropped",
            "error",
            total_rows=total,
            expression=f"{query.text(test.this)} NOT IN (...)",
            source_column=", ".join(query.stored_columns(test.args["query"].unnest().selects[:1]))
            if test.args.get("query")
            else None,
            since_column=day[0] if day else None,
            reason=tr(_REASON),
            fix=tr(_FIX),
        )
        conditions = [
            *others,
            *([exp.not_(meant)] if meant.expressions or meant.args.get("query") else []),
        ]
        return completed(finding, query.rows_sql(sources, conditions, outputs), review)


def _may_hold_null(test: exp.In) -> bool:
    if values := test.args.get("query"):
        return not sources_read(values) and output_names(values.unnest())[0] != "*"
    return exp.null() in test.expressions


def _values(test: exp.In) -> tuple[exp.Select, exp.Column]:
    inner = test.args["query"].unnest()
    column = exp.column(output_names(inner)[0], "kenpin_values", quoted=True)
    return exp.Select().from_(aliased(inner.copy(), "kenpin_values"), copy=False), column
