"""The one query that explains a difference. Only counts and samples leave the warehouse."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from kenpin.diff.rows.column_pair import Pair, hash_of
from kenpin.diff.rows.keys import Pairing
from kenpin.diff.rows.portable_types import ORDERED
from kenpin.diff.rows.side import ROW, Side
from kenpin.engines.hashing import Hashing, hashing_of
from kenpin.results.diff import RowSample, Tolerated

# A paired row's pattern has one of these for each column.
_EQUAL, _CLOSE, _CHANGED = "=", "~", "x"
_SAMPLED_PATTERNS = 100
# PostgreSQL's functions take at most 100 arguments.
_ARGUMENTS = 50

Row = dict[str, Any]


@dataclass
class Explanation:
    added: int
    removed: int
    changed: int
    # The rows in which each column changed; None where no key pairs the rows.
    columns: dict[str, int | None]
    tolerated: list[Tolerated]
    samples: list[RowSample]


@dataclass(frozen=True)
class Explainer:
    """In its SQL, `h` is a row's hash and `k` its key's; `b3` and `a3` are a column's values."""

    sides: Sequence[Side]
    pairs: Sequence[Pair]
    pairing: Pairing
    samples: int

    def explain(self) -> Explanation:
        for setting in self._hashing.settings:
            self.sides[0].warehouse.execute(setting)
        rows = self.sides[0].fetch(self._query())
        totals = {name: int(value or 0) for name, value in rows[0].items() if name[:2] == "n_"}
        added, removed, changed = totals["n_added"], totals["n_removed"], totals["n_changed"]
        differing = {p.name: totals[f"n_{i}"] for i, p in enumerate(self.pairs) if totals[f"n_{i}"]}
        columns: dict[str, int | None] = dict(differing)
        if not self.pairing.origin:
            added, removed, changed = added + changed, removed + changed, 0
            # One more row changes the values of every column.
            columns = dict.fromkeys(differing) if added == removed else {}
        tolerated = [
            Tolerated(pair.name, totals[f"n_close{i}"], pair.tolerance, rows[0][f"gap{i}"])
            for i, pair in enumerate(self.pairs)
            if totals.get(f"n_close{i}")
        ]
        return Explanation(added, removed, changed, columns, tolerated, self._choose(rows))

    @property
    def _hashing(self) -> Hashing:
        return hashing_of(self.sides[0].warehouse)

    def _query(self) -> str:
        steps = {"rows0": self._rows(0), "rows1": self._rows(1)}
        if self.pairing.is_unique:
            steps["paired"] = self._paired("rows", "b.k = a.k")
        else:
            steps["surplus"] = (
                "select h, sum(way) as n from (select h, -1 as way from rows0 union all "
                "select h, 1 as way from rows1) as signed_rows group by h having sum(way) <> 0"
            )
            steps |= {"spare0": self._spare(0), "spare1": self._spare(1)}
            steps["paired"] = self._paired("spare", "b.k = a.k and b.turn = a.turn")
        steps["judged"] = (
            "select paired.*, case when bh is null then 'added' when ah is null then 'removed' "
            f"when pattern like '%{_CLOSE}%' and pattern not like '%{_CHANGED}%' then 'close' "
            "else 'changed' end as kind from paired"
        )
        steps |= {"totals": self._totals(), "samples": self._samples()}
        named = ",\n".join(f"{name} as ({sql})" for name, sql in steps.items())
        return f"with {named}\nselect totals.*, samples.* from totals left join samples on true"

    def _rows(self, side: int) -> str:
        # Without a key, rows that differ only in their floats may still be a pair.
        exact = hash_of(self._hashing, [pair for pair in self.pairs if not pair.tolerance], side)
        key = hash_of(self._hashing, self.pairing.key, side) if self.pairing.origin else exact
        fields = [
            f"{hash_of(self._hashing, self.pairs, side)} as h",
            f"{key} as k",
            *([] if self.pairing.is_unique else [f"{exact} as exact"]),
            *(f"{pair.halves[side].value} as v{i}" for i, pair in enumerate(self.pairs)),
        ]
        return f"select {', '.join(fields)} from {self.sides[side].rows} as {ROW}"

    def _spare(self, side: int) -> str:
        """The copies of each row that the other side lacks, numbered within their key."""
        spare = "surplus.n" if side else "-surplus.n"
        floats = [f"v{i}" for i, pair in enumerate(self.pairs) if pair.tolerance]
        return (
            "select copies.*, row_number() over "
            f"(partition by k order by {', '.join(['exact', *floats, 'h'])}) as turn "
            f"from (select r.*, {spare} as spare, "
            "row_number() over (partition by r.h order by r.k) as nth "
            f"from rows{side} as r join surplus on r.h = surplus.h where {spare} > 0) as copies "
            "where nth <= spare"
        )

    def _paired(self, source: str, condition: str) -> str:
        marks = [self._mark(pair, f"b.v{i}", f"a.v{i}") for i, pair in enumerate(self.pairs)]
        chunks = (
            f"concat({', '.join(marks[start : start + _ARGUMENTS])})"
            for start in range(0, len(marks), _ARGUMENTS)
        )
        pattern = " || ".join(chunks) or "''"
        values = "".join(f", b.v{i} as b{i}, a.v{i} as a{i}" for i in range(len(self.pairs)))
        return (
            f"select b.h as bh, a.h as ah, "
            f"case when b.h is null or a.h is null then '' else {pattern} end as pattern{values} "
            f"from {source}0 as b full outer join {source}1 as a on {condition} "
            "where b.h is null or a.h is null or b.h <> a.h"
        )

    def _mark(self, pair: Pair, before: str, after: str) -> str:
        hashes = self._hashing.hash(pair.parts(0, before)), self._hashing.hash(pair.parts(1, after))
        close = ""
        if pair.tolerance:
            b, a = self._hashing.double(before), self._hashing.double(after)
            # Out of this range the arithmetic may fail. Whole numbers add up exactly in any order.
            close = (
                f"when abs({b}) between 1e-280 and 1e280 and abs({a}) between 1e-280 and 1e280 "
                f"and ({b} <> floor({b}) or {a} <> floor({a})) then case when abs({b} - {a}) <= "
                f"{pair.tolerance:e} * greatest(abs({b}), abs({a})) "
                f"then '{_CLOSE}' else '{_CHANGED}' end"
            )
        return f"case when {hashes[0]} = {hashes[1]} then '{_EQUAL}' {close} else '{_CHANGED}' end"

    def _totals(self) -> str:
        hashing = self._hashing
        fields = [
            f"count(case when kind = '{kind}' then 1 end) as n_{kind}"
            for kind in ("added", "removed", "changed")
        ]
        for i, pair in enumerate(self.pairs):
            mark = f"substr(pattern, {i + 1}, 1)"
            if self.pairing.origin:
                fields.append(f"count(case when {mark} = '{_CHANGED}' then 1 end) as n_{i}")
            else:
                before, after = (
                    hashing.total(
                        f"case when {name}h is not null and {mark} <> '{_CLOSE}' "
                        f"then {hashing.hash(pair.parts(side, f'{name}{i}'))} else 0 end"
                    )
                    for side, name in enumerate("ba")
                )
                fields.append(f"case when {before} = {after} then 0 else 1 end as n_{i}")
            if pair.tolerance:
                b, a = hashing.double(f"b{i}"), hashing.double(f"a{i}")
                gap = f"abs({b} - {a}) / greatest(abs({b}), abs({a}))"
                fields.append(f"count(case when {mark} = '{_CLOSE}' then 1 end) as n_close{i}")
                fields.append(f"max(case when {mark} = '{_CLOSE}' then {gap} end) as gap{i}")
        return f"select {', '.join(fields)} from judged"

    def _samples(self) -> str:
        order = [
            f"{name}{i}"
            for i, pair in enumerate(self.pairs)
            if pair in self.pairing.key and pair.kinds <= ORDERED
            for name in "ba"
        ]
        texts = "".join(
            f", {pair.text(side, f'{name}{i}')} as {name}_text{i}"
            for i, pair in enumerate(self.pairs)
            for side, name in enumerate("ba")
        )
        return (
            f"select kind, pattern, place{texts} from (select judged.*, row_number() over "
            f"(partition by kind, pattern order by {', '.join([*order, 'bh', 'ah'])}) as place "
            f"from judged where kind <> 'close') as ranked where place <= {self.samples} "
            f"order by place, pattern limit {_SAMPLED_PATTERNS + 3 * self.samples}"
        )

    def _choose(self, rows: list[Row]) -> list[RowSample]:
        """Take the first rows of each kind, and any that shows a column not yet shown."""
        chosen: dict[str, list[RowSample]] = {"changed": [], "removed": [], "added": []}
        shown: set[str] = set()
        sampled = [row for row in rows if row["kind"]]
        for row in sorted(sampled, key=lambda row: (row["place"], row["pattern"])):
            for sample in self._read(row):
                changed = set(sample.before) if sample.kind == "changed" else set()
                if len(chosen[sample.kind]) < self.samples or changed - shown:
                    chosen[sample.kind].append(sample)
                    shown |= changed
        return [sample for samples in chosen.values() for sample in samples]

    def _read(self, row: Row) -> Iterator[RowSample]:
        before, after = (
            {pair.name: row[f"{name}_text{i}"] for i, pair in enumerate(self.pairs)}
            for name in "ba"
        )
        known = after if row["kind"] == "added" else before
        key = {pair.name: known[pair.name] for pair in self.pairing.key}
        if row["kind"] == "changed" and self.pairing.origin:
            marks = zip(self.pairs, row["pattern"], strict=True)
            names = [pair.name for pair, mark in marks if mark == _CHANGED]
            yield RowSample(
                "changed", key, {n: before[n] for n in names}, {n: after[n] for n in names}
            )
            return
        if row["kind"] != "added":
            yield RowSample("removed", key, before=before)
        if row["kind"] != "removed":
            yield RowSample("added", key, after=after)
