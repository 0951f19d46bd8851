"""A closer look at one join: the very rows that it drops or repeats, and that matter."""

import re
from collections.abc import Callable
from functools import cached_property

from sqlglot import exp

from kenpin.checks.casts.downstream_filters import Conditions, Rows
from kenpin.checks.casts.query_marks import QueryMarks
from kenpin.checks.days import spaced
from kenpin.checks.rows.copies import differences_that_matter
from kenpin.checks.rows.joins import (
    Fate,
    Join,
    Side,
    fate_under,
    grouped_sql,
    partners_sql,
    side_sql,
)
from kenpin.checks.rows.query import ResolvedQuery
from kenpin.checks.rows.rule import ModelReview, completed, key_text, no_value
from kenpin.checks.rows.upstream import KeyTrace, StoredKeys, trace_keys
from kenpin.engines import ConnectionLostError, OverBudgetError, QueryError
from kenpin.project.nodes import Node
from kenpin.results.audit import Finding
from kenpin.results.kinds import FindingKind, Severity
from kenpin.sql.parse import parse_query
from kenpin.sql.tree import aliased, all_in, bare, source_of, sources_read, spans_rows
from kenpin.sql.types import NUMBERS, kind_of

# A key that is shifted, as in a join of each day to the day before, is bound to miss at the ends.
_SHIFTS = (exp.Add, exp.Sub, exp.DateAdd, exp.DateSub, exp.TsOrDsAdd, exp.AddMonths)
# Of the numbers that a model only passes on, these are worth adding up.
_AMOUNT = re.compile(
    r"(?<![a-z])(amount|amt|revenue|sales|total|subtotal|cost|charge|fee|paid|yen)"
    r"(?![a-z])(?!_(id|key|no|code))|金額|売上|合計|額$"
)


class LaterFilters(Conditions):
    """A later join excuses a row only if it filters it out. Two losses do not excuse each other."""

    def __init__(self, review: ModelReview, ignored: list[exp.Expr] | None = None) -> None:
        super().__init__(QueryMarks(review.query().dialect, lambda site, request: exp.null()))
        self._review, self._ignored = review, ignored or []

    def has_partner(self, other: exp.Expr, keys: list[exp.Expr], test: exp.Expr) -> exp.Expr | None:
        if all_in([other], self._ignored):
            return None
        pairs = [
            (k.this, k.expression)
            if all_in(sources_read(k.this), [other])
            else (k.expression, k.this)
            for k in keys
        ]
        trace = trace_keys([theirs for theirs, _ in pairs], self._review.query())
        if not (sources := _Keys(trace, self._review).sources):
            return test
        dialect = self._review.query().dialect
        known = aliased(parse_query(" union all ".join(sources), dialect), "kenpin_known")
        equal = [
            exp.column(f"k{index}", "kenpin_known").eq(ours.copy())
            for index, (_, ours) in enumerate(pairs)
        ]
        exists = exp.Exists(this=exp.select("1").from_(known, copy=False).where(*equal, copy=False))
        is_filled = [ours.copy().is_(exp.null()).not_() for _, ours in pairs]
        return exp.or_(test, exp.and_(*is_filled, exp.not_(exists)))


class _Keys:
    def __init__(self, trace: KeyTrace, review: ModelReview) -> None:
        self.trace = trace
        levels = list(review.upstream.levels(trace, review.visit.warehouse))
        self.stored: list[StoredKeys] = [stored for stored, _ in levels]
        # Queries for every key that exists before any filter.
        self.sources = list(dict.fromkeys(stored.sql for stored, is_last in levels if is_last))


class JoinRows:
    """Sides go by their index, 0 for the left."""

    def __init__(self, join: Callable[[], Join], review: ModelReview) -> None:
        self._find, self._review = join, review
        self._dropped: dict[int, tuple[Finding, str]] = {}

    def reference(self, index: int) -> Node | None:
        own, other = self._keys[index], self._keys[1 - index]
        return self._review.upstream.reference(own.stored, other.stored)

    def is_summary(self, index: int) -> bool:
        return self._keys[index].trace.is_summary

    def picks_rows(self) -> bool:
        """Whether the join is there to filter: by a list, a latest date, or a shifted key."""
        keys = [key for side in self._join.sides for key in side.keys]
        steps = (step for key in keys for step in self._query.lineage.of_expression(key).steps)
        is_shifted = any(step.find(*_SHIFTS) for step in steps)
        return is_shifted or any(each.trace.is_chosen for each in self._keys)

    def count_dropped(self, index: int) -> int:
        """Count the rows whose key the other side never had, filters or none."""
        own, other = self._keys[index], self._keys[1 - index]
        if own.sources and {*own.sources} <= {*other.sources}:
            return 0
        try:
            return self._count_dropped(index, other.sources, is_thorough=True)
        except (ConnectionLostError, OverBudgetError):
            raise
        # Rows that a parent filters out may fail its casts.
        except QueryError:
            return self._count_dropped(index, [one.sql for one in other.trace.stored], False)

    def dropped(self, index: int, total: int, severity: Severity) -> list[Finding]:
        finding, affected = self._dropped[index]
        finding.total_rows, finding.severity = total, severity
        return completed(finding, affected, self._review)

    def repeated(self, index: int, total: int) -> list[Finding]:
        join, query = self._join, self._query
        other = join.sides[1 - index]
        matter = differences_that_matter(join.select, other.sources, query)
        if matter == []:
            return []
        outputs = join.columns(other) | {f"u{n}": column for n, column in enumerate(matter or [])}
        conditions = self._conditions(1 - index, other.keyed, is_thorough=True)
        partners = query.rows_sql(
            other.keyed if matter is None else other.sources, conditions, outputs
        )
        if matter:
            partners = f"select distinct * from ({partners}) as t"
        finding, rows = self._with_partners("repeated", index, partners)
        finding.total_rows, finding.severity = total, "error"
        affected = f"select v, n, a * n * (p - 1) as a, d from {rows} as t where p > 1"
        return completed(finding, affected, self._review)

    def fate(self, index: int) -> Fate:
        """Return what becomes of an outer join's unmatched rows, later filters included."""
        join = self._join
        later = LaterFilters(self._review).later(join.select)
        partner = join.sides[1 - index].sources
        on_partner = [
            part for part in later if (read := sources_read(part)) and all_in(read, partner)
        ]
        fate = fate_under(on_partner)
        return join.sides[index].fate if fate == "kept" else fate

    def unmatched(self, index: int, total: int) -> list[Finding]:
        join, query = self._join, self._query
        other = join.sides[1 - index]
        is_used = any(
            isinstance(node, exp.Column)
            and (source := source_of(node))
            and all_in([source], other.sources)
            for node in query.usage.nodes(join.select)
            if node.find_ancestor(exp.Join, exp.Select) is not join.clause
        )
        if not is_used:
            return []
        finding, rows = self._with_partners("unmatched", index, side_sql(join, other, query))
        finding.total_rows = total
        affected = f"select v, n, a * n as a, d from {rows} as t where p = 0"
        return completed(finding, affected, self._review)

    @cached_property
    def _join(self) -> Join:
        return self._find()

    @property
    def _query(self) -> ResolvedQuery:
        return self._review.query()

    @cached_property
    def _keys(self) -> list[_Keys]:
        return [
            _Keys(trace_keys(side.keys, self._query), self._review) for side in self._join.sides
        ]

    def _count_dropped(self, index: int, sources: list[str], is_thorough: bool) -> int:
        join = self._join
        finding, rows, _ = self._rows("dropped", index, is_thorough)
        keys = [f"k{number}" for number in range(len(join.sides[0].keys))]
        tables = [side_sql(join, join.sides[1 - index], self._query), *sources]
        joined = "".join(
            f" left join {grouped_sql(sql, keys)} as b{number} on "
            + " and ".join(f"t.{key} = b{number}.{key}" for key in keys)
            for number, sql in enumerate(tables)
        )
        tests = [f"t.{key} is not null" for key in keys]
        tests += [f"b{number}.n is null" for number in range(len(tables))]
        affected = f"select v, 1 as n, a, d from ({rows}) as t{joined} where {' and '.join(tests)}"
        self._dropped[index] = finding, affected
        return int(self._review.rows(f"select count(*) as n from ({affected}) as t")[0][0])

    def _with_partners(self, kind: FindingKind, index: int, partners: str) -> tuple[Finding, str]:
        finding, rows, names = self._rows(kind, index, is_thorough=True)
        side = self._join.sides[index]
        return finding, partners_sql(self._join, side, rows, names, partners, self._query)

    def _conditions(self, index: int, sources: list[exp.Expr], is_thorough: bool) -> list[exp.Expr]:
        join = self._join
        filters = LaterFilters(self._review, join.sides[1 - index].keyed)
        rows = Rows(join.select, sources)
        return [
            *join.sides[index].conditions,
            *(filters.all if is_thorough else filters.near)(rows),
        ]

    def _rows(
        self, kind: FindingKind, index: int, is_thorough: bool
    ) -> tuple[Finding, str, list[str]]:
        """Return a side's rows that the model would keep, with what a finding says of them."""
        join, query, model = self._join, self._query, self._review.visit.model
        side = join.sides[index]
        day, amount = query.day_of(side.sources, model.dated_by), _amount(join, side, query)
        outputs = join.columns(side) | {
            "v": key_text(side.keys, query.dialect),
            "a": amount[1] if amount else no_value("BIGINT"),
            "d": day[1] if day else no_value("TEXT"),
        }
        key = side.keys[0].find(exp.Column)
        finding = Finding(
            model.name,
            query.spelling(key.name) if key else None,
            kind,
            "warn",
            expression=_described(join, query),
            source_column=", ".join(dict.fromkeys(query.stored_columns(side.keys))),
            since_column=day[0] if day else None,
            amount_column=amount[0] if amount else None,
        )
        conditions = self._conditions(index, side.sources, is_thorough)
        return finding, query.rows_sql(side.sources, conditions, outputs), list(outputs)


def _described(join: Join, query: ResolvedQuery) -> str:
    table = join.clause.this
    name = (query.table_name(table) or ("", table.name))[1]
    on = join.clause.args["on"].copy()
    for identifier in on.find_all(exp.Identifier):
        identifier.set("quoted", False)
    alias = table.alias * (table.alias.lower() != name.lower())
    words = [join.clause.side, "JOIN", name, alias, "ON", on.sql(query.dialect, comments=False)]
    return " ".join(filter(None, words))


def _amount(join: Join, side: Side, query: ResolvedQuery) -> tuple[str, exp.Expr] | None:
    """Return an output that sums a number of this side's rows, or passes an amount on."""
    passed_on = None
    for name, origin in query.origins.items():
        is_summed = any(step.find(exp.Sum) for step in origin.steps)
        if not is_summed and not _AMOUNT.search(spaced(name)):
            continue
        for step in (step for step in origin.steps if step.parent_select is join.select):
            value = bare(total.this if (total := step.find(exp.Sum)) else step)
            read = sources_read(value)
            is_number = kind_of(value.type) in NUMBERS and not spans_rows(value)
            if is_number and read and all_in(read, side.sources) and not value.find(exp.Query):
                if is_summed:
                    return name, value
                passed_on = passed_on or (name, value)
    return passed_on
