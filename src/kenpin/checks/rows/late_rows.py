"""`missed`: rows that arrive behind an incremental model's filter.

The filter's input, counted by day, shows whether any row has. Only then is the whole model
run, to learn whether its table lacks them.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from sqlglot import exp

from kenpin.checks import advice, days
from kenpin.checks.kept_plans import digest
from kenpin.checks.protocol import Visit
from kenpin.checks.rows.merge_keys import adds_to_its_table, unique_keys
from kenpin.checks.rows.query import ResolvedQuery
from kenpin.checks.rows.rule import Facts, ModelReview, Rule
from kenpin.checks.table_counts import day_sql
from kenpin.project.nodes import Node
from kenpin.results.audit import Finding
from kenpin.sql.parse import to_sql
from kenpin.sql.tree import bare, fill, operands_of, sources_of, sources_read

_INCREMENTAL_BLOCK = re.compile(r"is_incremental\s*\(\s*\)(.*?)\{%-?\s*endif", re.DOTALL)
_OTHER_BRANCH = re.compile(r"\{%-?\s*el(se|if)|not\s+is_incremental")
_DAYS_KEPT = 90
_ID = "watermark"


class _Past(BaseModel):
    # After a full build: the code that made it. The table then lacked no row.
    built_whole: str | None = None
    # The input's rows by day. The first day stands for all earlier ones too.
    by_day: dict[str, int] | None = None
    # Rows that the table already lacked.
    lacking: int = 0


@dataclass(frozen=True, eq=False)
class Watermark:
    condition: exp.Expr
    # The side of the comparison that reads the row.
    value: exp.Expr


class LateRows(Rule[list[Watermark]]):
    is_about_table = True

    def subjects(self, query: ResolvedQuery, visit: Visit) -> Mapping[str, list[Watermark]]:
        if visit.model.materialized != "incremental" or is_microbatch(visit.node):
            return {}
        return {_ID: list(_watermarks(query, visit))}

    def counting(self, subject: list[Watermark], query: ResolvedQuery) -> tuple[str, Facts]:
        if not subject:
            return "", {}
        mark = subject[0]
        assert mark.condition.parent_select is not None
        # With its joins: a late line of an old order is behind a filter on the order's date.
        sources = sources_of(mark.condition.parent_select)
        shape = days.shape_of(mark.value.type)
        key = {"date": "CAST(:v AS DATE)", "text": "SUBSTRING(CAST(:v AS TEXT), 1, 11)"}.get(
            shape, "''"
        )
        outputs = {
            "k": fill(key, v=mark.value),
            "behind": fill("CASE WHEN :taken THEN 0 ELSE 1 END", taken=mark.condition),
        }
        rows = query.rows_sql(sources, [], outputs)
        day = "k" if shape == "other" else day_sql("k", shape, query.dialect)
        return (
            f"select {day} as d, sum(n) as c1, sum(behind) as c2 from (select k, count(*) as n,"
            f" sum(behind) as behind from ({rows}) as t group by k) as t group by 1",
            {"input": digest(query.identity([mark.value]), len(sources))},
        )

    def judge(self, id: str, facts: Facts, sql: str, review: ModelReview) -> Iterator[Finding]:
        code, rows = digest(review.visit.node.raw_sql), review.rows(sql) if sql else []
        if not adds_to_its_table(review):
            review.measures[id] = {"built_whole": code}
            return
        if not facts:
            return
        before = review.before.get(id, {})
        past = _Past.model_validate(
            before if before.get("input", facts["input"]) == facts["input"] else {}
        )
        late = None if past.by_day is None else _late(rows, past.by_day)
        lacking, findings = past.lacking, []
        if late != 0:
            lacking, since = _lacking(self.subject(id, review), review)
            is_known = late is not None or past.built_whole == code
            review.lacks_history |= not is_known
            missed = min(lacking - past.lacking, lacking if late is None else late)
            if is_known and missed > 0:
                total = int(sum(row[1] for row in rows))
                findings = _findings(self.subject(id, review)[0], missed, total, since, review)
        now = {"input": facts["input"], "by_day": _recent(rows), "lacking": lacking}
        review.measures[id] = before if findings else now
        yield from findings


def is_microbatch(node: Node) -> bool:
    strategy = node.config.get("incremental_strategy")
    return node.materialized == "incremental" and strategy == "microbatch"


def _watermarks(query: ResolvedQuery, visit: Visit) -> Iterator[Watermark]:
    """Yield each lower bound that reads the model's own table, or is written for such runs only."""
    blocks = " ".join(_INCREMENTAL_BLOCK.findall(visit.node.raw_sql)).lower()

    def reads_own_table(node: exp.Expr) -> bool:
        inputs = query.lineage.of_expression(node).inputs
        return any(query.is_table(table, visit.node.relation) for table, _ in inputs)

    for select in query.usage.selects:
        for condition in operands_of(select.args.get("where"), exp.And):
            for test in map(bare, operands_of(condition, exp.Or)):
                if isinstance(test, exp.GT | exp.GTE | exp.Between):
                    value, bound = test.this, test.args.get("low") or test.expression
                elif isinstance(test, exp.LT | exp.LTE):
                    value, bound = test.expression, test.this
                else:
                    continue
                column = value.find(exp.Column)
                if column is None or reads_own_table(value) or not sources_read(value):
                    continue
                written = rf"(?<!\w){re.escape(column.name.lower())}(?!\w)[^<>=]*(>|between)"
                is_moving = (
                    not sources_read(bound) and re.search(written, blocks) and not bound.is_number
                )
                if reads_own_table(bound) or is_moving:
                    yield Watermark(condition, value)
                    break


def _recent(rows: list[tuple[Any, ...]]) -> dict[str, int]:
    newest = sorted({day for day, *_ in rows if day})[-_DAYS_KEPT:]
    return dict(_by_day(rows, 1, min(newest, default="")))


def _by_day(rows: list[tuple[Any, ...]], column: int, first: str) -> Counter[str]:
    counts = Counter[str]()
    for row in rows:
        counts[max(row[0], first) if row[0] else ""] += int(row[column])
    return counts


def _late(rows: list[tuple[Any, ...]], before: dict[str, int]) -> int:
    """Return how many more rows lie behind the filter than each day had in all."""
    behind = _by_day(rows, 2, min(filter(None, before), default=""))
    return (behind - Counter(before)).total()


def _lacking(marks: list[Watermark], review: ModelReview) -> tuple[int, tuple[str, str] | None]:
    """Count the rows that a full build would give, and that neither the table nor this run has."""
    query, visit = review.query(), review.visit
    warehouse, node, table = visit.warehouse, visit.node, visit.table()
    assert table is not None
    stored = {name.lower() for name in table.types}
    origins = {name: origin for name, origin in query.origins.items() if name.lower() in stored}
    read = set(query.stored_columns([marks[0].value]))
    dated_by = next(
        (n for n, o in origins.items() if set(query.stored_columns(o.steps[:1])) == read), None
    )
    spelled = {name.lower(): warehouse.quote(name) for name in table.types}
    groups = [spelled[dated_by.lower()]] if dated_by else []
    groups += [to_sql(key, query.dialect) for key in unique_keys(node, query.dialect)]
    counted, summed = (
        next((n for n, o in origins.items() if any(_is_total(s, kind) for s in o.steps)), None)
        for kind in (exp.Count, exp.Sum)
    )
    weight = spelled[name.lower()] if (name := counted or summed) else "1"
    keys = "".join(f"{key} as k{index}, " for index, key in enumerate(groups))
    names = ", ".join(f"k{index}" for index in range(len(groups)))
    parts = [
        (f"({_unfiltered_sql(marks, query)})", 1),
        (warehouse.scan(table.relation), -1),
        (f"({query.whole_sql()})", -1),
    ]
    rows = " union all ".join(
        f"select {keys}{sign} * {weight} as w, {sign} * 1 as n, {int(place == 1)} as is_stored,"
        f" {int(place == 2)} as is_taken from {source} as t"
        for place, (source, sign) in enumerate(parts)
    )
    day = day_sql("k0", table.shapes.get(dated_by, "text"), query.dialect) if dated_by else "''"
    # A sum cannot tell how many rows it lacks, so each total that is off counts as one.
    gap = "sum(w)"
    if summed and not counted:
        is_off = "abs(sum(w)) > 1e-6 * max(abs(w))"
        gap = f"case when max(is_taken) = 0 and sum(n) >= 0 and {is_off} then 1 else 0 end"
    gaps = f"select {day} as d, {gap} as gap, max(is_stored) as is_stored from ({rows}) as t"
    gaps += f" group by {names}" if groups else ""
    # A full build may start later than the input does, and a hook may delete old rows.
    is_plain = _INCREMENTAL_BLOCK.search(node.raw_sql) and not _OTHER_BRANCH.search(node.raw_sql)
    starts_late = node.config.get("post-hook") or not is_plain
    first = "min(case when is_stored = 1 then d end) over ()" if starts_late else "''"
    ((count, since),) = review.rows(
        f"select sum(gap) as c0, min(d) as c1 from (select d, gap, {first} as first_day"
        f" from ({gaps}) as t) as t where gap > 0 and coalesce(d >= first_day, true)"
    )
    return int(count or 0), (dated_by, since) if dated_by and days.parse_day(since) else None


def _is_total(step: exp.Expr, kind: type[exp.Expr]) -> bool:
    call = step.find(kind)
    return bool(call and not step.find(exp.Window, exp.Distinct, exp.Div, exp.Query))


def _unfiltered_sql(marks: list[Watermark], query: ResolvedQuery) -> str:
    for mark in marks:
        mark.condition.meta["is_watermark"] = True
    whole = query.root.copy()
    for node in [node for node in whole.walk() if node.meta_get("is_watermark")]:
        node.replace(exp.true())
    return query.whole_sql(whole)


def _findings(
    mark: Watermark, rows: int, total: int, since: tuple[str, str] | None, review: ModelReview
) -> list[Finding]:
    query, model = review.query(), review.visit.model
    column = query.spelling(found.name) if (found := mark.value.find(exp.Column)) else None
    severity, total = model.severity(column, "missed"), max(total, rows)
    if severity is None or rows / total <= model.settings.for_column(column).accept_share:
        return []
    written = mark.condition.transform(
        lambda x: exp.var("(...)") if isinstance(x, exp.Subquery) else x
    )
    finding = Finding(
        model.name,
        column,
        "missed",
        severity,
        rows=rows,
        total_rows=total,
        since=since[1] if since else None,
        since_column=since[0] if since else None,
        file=model.file,
        source_column=", ".join(query.stored_columns([mark.value])),
        expression=query.text(written),
    )
    return [advice.add_acceptance(finding, model)]
