"""`dropped`, `repeated` and `unmatched`: what a join did, against what it did before."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import BaseModel

from kenpin.checks.protocol import Visit
from kenpin.checks.rows import joins
from kenpin.checks.rows.join_rows import JoinRows
from kenpin.checks.rows.joins import Fate, Join
from kenpin.checks.rows.query import ResolvedQuery
from kenpin.checks.rows.rule import FEWEST_ROWS, Facts, ModelReview, Rule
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


class _Side(NamedTuple):
    place: int
    fate: Fate
    counts: _Counts
    past: _Past
    is_tested_unique: bool


class Joins(Rule[Join]):
    hint = r"\bjoin\b"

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

    def judge(self, id: str, facts: Facts, sql: str, review: ModelReview) -> list[Finding]:
        counts, stored = review.counts(sql), review.before.get(id, {})
        review.lacks_history |= id not in review.before
        sides = [
            _Side(
                index,
                side["fate"],
                _Counts(*counts[4 * index : 4 * index + 4]),
                _Past.model_validate(stored.get(side["id"], {})),
                review.upstream.is_tested_unique(side["table"], side["columns"]),
            )
            for index, side in enumerate(facts["sides"])
        ]
        join = _JudgedJoin(JoinRows(lambda: self.subject(id, review), review), review, counts[8:])
        kept = [join.judge(own, other) for own, other in (sides, sides[::-1])]
        review.measures[id] = {
            side["id"]: past.model_dump(exclude_none=True)
            for side, past in zip(facts["sides"], kept, strict=True)
        }
        return join.findings


class _JudgedJoin:
    def __init__(self, rows: JoinRows, review: ModelReview, in_full: list[int]) -> None:
        """`in_full` has the left side's last two counts, if more than the keys must match."""
        self._rows, self._review, self._in_full = rows, review, in_full
        self.findings: list[Finding] = []

    def judge(self, own: _Side, other: _Side) -> _Past:
        """Add one side's findings, and return what to keep of it."""
        past, now, holds = own.past, own.past.model_copy(), self._review.rule_holds
        evidence = max(own.counts.rows, other.counts.rows)
        now.is_unique = holds(past.is_unique, own.counts.is_unique, evidence)
        if own.fate == "dropped":
            share = self._dropped(own, other, past.dropped_share)
            if share is not None and own.counts.rows >= FEWEST_ROWS:
                now.dropped_share = min(
                    share, 1 if past.dropped_share is None else past.dropped_share
                )
        if self._in_full and own.place:
            return now
        rows = own.counts.rows
        unmatched, repeated = self._in_full or own.counts[2:]
        if repeated and (past.has_one_partner or other.is_tested_unique):
            self.findings += self._rows.repeated(own.place, rows)
        if unmatched and past.always_matches and own.fate in ("kept", "required"):
            if (fate := self._rows.fate(own.place)) == "kept":
                self.findings += self._rows.unmatched(own.place, rows)
            # The filter that now drops them has never had to drop a row.
            elif fate != "meant":
                self._dropped(own, other, 0)
        now.has_one_partner = holds(past.has_one_partner, not repeated, rows - unmatched)
        now.always_matches = holds(past.always_matches, not unmatched, rows)
        return now

    def _dropped(self, own: _Side, other: _Side, before: float | None) -> float | None:
        """Return the share of a side's rows that is lost, if that was counted."""
        if not own.counts.unmatched:
            return 0
        if any(finding.kind == "dropped" for finding in self.findings):
            return None
        if (refers := self._refers(own, other, was_whole=before == 0)) is None:
            return None
        lost, rows = self._rows.count_dropped(own.place), own.counts.rows
        test = self._rows.reference(own.place)
        is_forbidden = test and str(test.config.get("severity")).lower() != "warn"
        is_new = refers and before is not None and _is_worse(lost, rows, before)
        if lost:
            severity: Severity = "error" if is_forbidden or is_new else "warn"
            self.findings += self._rows.dropped(own.place, rows, severity)
        return lost / rows

    def _refers(self, own: _Side, other: _Side, was_whole: bool) -> bool | None:
        """Return whether a side evidently refers to the other; None if it can lose nothing."""
        is_unique, is_master = own.counts.is_unique, other.counts.is_unique
        if not (is_unique or is_master):
            is_unique, is_master = bool(own.past.is_unique), bool(other.past.is_unique)
        # An unsold product is no loss.
        if (is_unique and not is_master) or self._rows.picks_rows():
            return None
        if self._rows.reference(own.place):
            return True
        if self._rows.reference(other.place):
            return None
        # Totals by customer are unique too, but it is their orders that refer to the customers.
        is_summary, meets_summary = map(self._rows.is_summary, (own.place, other.place))
        if is_unique and is_summary and not meets_summary:
            return True
        if is_master and not is_unique and (was_whole or not meets_summary):
            return True
        if was_whole:
            return False
        rows, unmatched = own.counts.rows, own.counts.unmatched
        is_selection = not other.counts.unmatched and 2 * unmatched >= rows
        is_summed_up = is_unique and meets_summary and not is_summary
        return (
            None if is_selection or is_summed_up or self._in_full or rows < FEWEST_ROWS else False
        )


def _is_worse(lost: int, rows: int, share_before: float) -> bool:
    """
    >>> _is_worse(1, 200, 0), _is_worse(3, 200, 0.005), _is_worse(100, 200, 0.3)
    (True, False, True)
    """
    expected = share_before * rows
    is_larger = lost > 2 * expected or lost - expected > 0.1 * rows
    return is_larger and lost - expected > 3 * math.sqrt(expected)
