"""`dropped`, `repeated` and `unmatched`: what a join did, against what it did before."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from pydantic import BaseModel

from kenpin.checks.protocol import Visit
from kenpin.checks.rows import joins
from kenpin.checks.rows.join_rows import JoinRows
from kenpin.checks.rows.joins import Join
from kenpin.checks.rows.query import ResolvedQuery
from kenpin.checks.rows.rule import FEWEST_ROWS, Facts, Hearing, Rule, counts_in
from kenpin.checks.rows.upstream import trace_keys
from kenpin.results.audit import Finding
from kenpin.results.kinds import Severity


class _Counts(NamedTuple):
    rows: int
    keys: int
    unmatched: int
    repeated: int

    @property
    def is_unique(self) -> bool:
        return self.rows == self.keys


class _Past(BaseModel):
    """What is known of one side. None is no evidence either way."""

    is_unique: bool | None = None
    has_one_partner: bool | None = None
    always_matches: bool | None = None
    # The smallest share of its rows that the join has dropped.
    dropped_share: float | None = None


class Joins(Rule[Join]):
    hint = r"\bjoin\b|\bfrom\b[^()]*,[^=]*\bwhere\b[^=]*=|\)\s*(as\s+)?\w*\s*,[^=]*\bwhere\b[^=]*="

    def subjects(self, query: ResolvedQuery, visit: Visit) -> Mapping[str, Join]:
        return joins.joins_in(query, visit.node.relation)

    def counting(self, subject: Join, query: ResolvedQuery) -> tuple[str, Facts]:
        sides = []
        for side in subject.sides:
            trace = trace_keys(side.keys, query)
            stored = None if trace.may_repeat else next(iter(trace.stored), None)
            table = stored and query.table_name(stored.table)
            columns = stored.columns if stored else []
            id = query.identity(side.keys)
            sides.append({"id": id, "fate": side.fate, "table": table, "columns": columns})
        # The two sides of a self-join.
        sides[1]["id"] = f"{sides[1]['id']}{'+' * (sides[0]['id'] == sides[1]['id'])}"
        return joins.counting_sql(subject, query), {"sides": sides}

    def judge(
        self, id: str, facts: Facts, rows: list[tuple[Any, ...]], hearing: Hearing
    ) -> Iterator[Finding]:
        counts, sides = counts_in(rows), facts["sides"]
        by_key = _Counts(*counts[:4]), _Counts(*counts[4:8])
        hearing.lacks_history |= id not in hearing.before
        past = [_Past.model_validate(hearing.before.get(id, {}).get(s["id"], {})) for s in sides]
        closer = JoinRows(lambda: self.subject(id, hearing), hearing)
        now = [before.model_copy() for before in past]
        is_dropping = False
        for index, other in ((0, 1), (1, 0)):
            own, fate = by_key[index], sides[index]["fate"]
            evidence = max(side.rows for side in by_key)
            now[index].is_unique = hearing.rule_holds(
                past[index].is_unique, own.is_unique, evidence
            )
            if fate == "dropped" and not is_dropping:
                found, share = _dropped(index, by_key, past, closer, has_others=len(counts) > 8)
                if share is not None and own.rows >= FEWEST_ROWS:
                    known = past[index].dropped_share
                    now[index].dropped_share = share if known is None else min(share, known)
                is_dropping = bool(found)
                yield from found
            if len(counts) > 8 and index:
                continue
            exact = _Counts(own.rows, own.keys, *counts[8:]) if len(counts) > 8 else own
            table = sides[other]["table"] and tuple(sides[other]["table"])
            is_tested = hearing.upstream.is_tested_unique(table, sides[other]["columns"])
            if exact.repeated and (past[index].has_one_partner or is_tested):
                yield from closer.repeated(index, own.rows)
            if exact.unmatched and past[index].always_matches and fate == "kept":
                yield from closer.unmatched(index, own.rows)
            now[index].has_one_partner = hearing.rule_holds(
                past[index].has_one_partner, not exact.repeated, exact.rows - exact.unmatched
            )
            now[index].always_matches = hearing.rule_holds(
                past[index].always_matches, not exact.unmatched, exact.rows
            )
        hearing.measures[id] = {
            side["id"]: kept.model_dump(exclude_none=True)
            for side, kept in zip(sides, now, strict=True)
        }


def _dropped(
    index: int,
    counts: tuple[_Counts, _Counts],
    past: list[_Past],
    closer: JoinRows,
    has_others: bool,
) -> tuple[list[Finding], float | None]:
    """Return a side's finding, and the share of its rows that is lost, if that was counted."""
    own, other, before = counts[index], counts[1 - index], past[index].dropped_share
    if not own.unmatched:
        return [], 0
    unique = [side.is_unique for side in counts]
    if not any(unique):
        unique = [bool(side.is_unique) for side in past]
    # An unsold product is no loss.
    if unique[index] and not unique[1 - index]:
        return [], None
    tests = closer.reference(index), closer.reference(1 - index)
    if closer.picks_rows(index) or (tests[1] and not tests[0]):
        return [], None
    summary = closer.is_summary(index), closer.is_summary(1 - index)
    if all(unique):
        refers = summary[0] and not summary[1]
        # Customers joined to their orders' totals: it is the orders that refer.
        if summary[1] and not summary[0] and not tests[0] and before != 0:
            return [], None
    else:
        refers = unique[1 - index] and (not summary[1] or before == 0)
    if not (tests[0] or refers) and before != 0:
        # A few of the rows are picked out by a table that refers to them.
        is_selection = not other.unmatched and 2 * own.unmatched >= own.rows
        if is_selection or has_others or own.rows < FEWEST_ROWS:
            return [], None
    lost = closer.count_dropped(index)
    is_forbidden = tests[0] and str(tests[0].config.get("severity")).lower() != "warn"
    is_new = (tests[0] or refers) and before is not None and _is_worse(lost, own.rows, before)
    severity: Severity = "error" if is_forbidden or is_new else "warn"
    return closer.dropped(index, own.rows, severity) if lost else [], lost / own.rows


def _is_worse(lost: int, rows: int, share_before: float) -> bool:
    """
    >>> _is_worse(1, 200, 0), _is_worse(3, 200, 0.005), _is_worse(100, 200, 0.3)
    (True, False, True)
    """
    expected = share_before * rows
    is_larger = lost > 2 * expected or lost - expected > 0.1 * rows
    return is_larger and lost - expected > 3 * math.sqrt(expected)
