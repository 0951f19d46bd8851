"""A query's joins on equal keys, and the SQL that counts each row's partners."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from sqlglot import exp

from kenpin.checks.casts.downstream_filters import may_hold_for_nulls
from kenpin.checks.rows.query import ResolvedQuery, own_conditions, sources_for, unique_ids
from kenpin.engines import Relation
from kenpin.sql.tree import all_in, null_test, operands_of, source_of, sources_of, sources_read

# What becomes of a side's rows that have no partner. `required`: a filter asks that they have one.
# `meant`: it asks that they have none, or they are the optional side of an outer join.
Fate = Literal["dropped", "required", "kept", "meant"]


@dataclass(frozen=True, eq=False)
class Side:
    # The item of FROM that its keys come from, and all those that make up its rows.
    keyed: list[exp.Expr]
    sources: list[exp.Expr]
    keys: list[exp.Expr]
    # Its own parts of the ON clause.
    conditions: list[exp.Expr]
    fate: Fate


@dataclass(frozen=True, eq=False)
class Join:
    select: exp.Select
    clause: exp.Join
    sides: tuple[Side, Side]
    # Conditions over both sides that are no keys, such as a range of dates.
    others: list[exp.Expr]

    def columns(self, side: Side) -> dict[str, exp.Expr]:
        """Return what the join reads of a side's rows: its keys k0..., then x0..."""
        keys = {f"k{index}": key for index, key in enumerate(side.keys)}
        return keys | {name: column for name, column, own in self._compared() if own is side}

    def condition(self, query: ResolvedQuery, own: Side) -> str:
        """Write it over the `columns` of a side called `own`, and of the other called `other`."""
        parts = [f"own.k{index} = other.k{index}" for index in range(len(own.keys))]
        names = {
            (column.table, column.name): exp.column(name, "own" if side is own else "other")
            for name, column, side in self._compared()
        }
        for other in self.others:
            copy = exp.paren(other)
            for column in list(copy.find_all(exp.Column)):
                column.replace(names[column.table, column.name].copy())
            parts.append(query.whole_sql(copy))
        return " and ".join(parts)

    def _compared(self) -> Iterator[tuple[str, exp.Column, Side]]:
        columns = {c: None for other in self.others for c in other.find_all(exp.Column)}
        for index, column in enumerate(columns):
            yield f"x{index}", column, self.sides[source_of(column) is self.clause.this]


def joins_in(query: ResolvedQuery, own_table: Relation | None) -> Mapping[str, Join]:
    joins = [
        join
        for select in query.usage.selects
        for clause in select.args.get("joins") or []
        if (join := _join_at(select, clause))
        # Rows that an incremental model does not have yet are the new ones.
        if not any(query.is_table(t, own_table) for t, _ in _inputs(query, join))
    ]
    ids = unique_ids(
        (
            "join " + "".join(sorted(query.identity(side.keys) for side in join.sides)),
            [query.text(part) for side in join.sides for part in side.conditions],
        )
        for join in joins
    )
    return dict(zip(ids, joins, strict=True))


def _inputs(query: ResolvedQuery, join: Join) -> list[tuple[exp.Table | None, str]]:
    keys = (key for side in join.sides for key in side.keys)
    return [stored for key in keys for stored in query.lineage.of_expression(key).inputs]


def _join_at(select: exp.Select, clause: exp.Join) -> Join | None:
    right = clause.this
    is_plain = clause.kind in ("", "INNER", "OUTER") and not clause.method
    if not is_plain or not isinstance(right, exp.Table | exp.Subquery) or sources_read(right):
        return None
    groups: tuple[list[exp.Expr], list[exp.Expr]]
    groups = sources_of(select)[: (clause.index or 0) + 1], [right]
    keys: tuple[list[exp.Expr], list[exp.Expr]] = [], []
    conditions: tuple[list[exp.Expr], list[exp.Expr]] = [], []
    others = []

    def side_of(node: exp.Expr) -> int | None:
        read = sources_read(node)
        return next((index for index in (0, 1) if read and all_in(read, groups[index])), None)

    for part in operands_of(clause.args.get("on"), exp.And):
        pair = _equated(part)
        if pair and {*map(side_of, pair)} == {0, 1}:
            for key in pair:
                keys[side_of(key) or 0].append(key)
        elif (place := side_of(part)) is not None or not sources_read(part):
            conditions[place or 0].append(part)
        else:
            others.append(part)
    fates = _fates(select, clause, groups)
    if not clause.side:
        both = own_conditions(select, [*groups[0], right])
        others += [part for part in both if side_of(part) is None and sources_read(part)]
    columns = (column for other in others for column in other.find_all(exp.Column))
    if not keys[0] or not all(map(source_of, columns)) or any(o.find(exp.Query) for o in others):
        return None
    compared = [c for o in others for c in o.find_all(exp.Column) if source_of(c) is not right]
    keyed = sources_for([*keys[0], *conditions[0], *compared], groups[0])
    left = Side(keyed, groups[0], keys[0], conditions[0], fates[0])
    return Join(
        select, clause, (left, Side([right], [right], keys[1], conditions[1], fates[1])), others
    )


def _equated(condition: exp.Expr) -> tuple[exp.Expr, exp.Expr] | None:
    """NULL keys are not judged, so an equality that lets them match is one like any other."""
    options = [
        option
        for option in operands_of(condition, exp.Or)
        if not all(map(null_test, operands_of(option, exp.And)))
    ]
    test = options[0] if len(options) == 1 else None
    is_plain = test is condition or condition.find(exp.And)
    return (
        (test.left, test.right) if isinstance(test, exp.EQ | exp.NullSafeEQ) and is_plain else None
    )


def _fates(
    select: exp.Select, clause: exp.Join, groups: tuple[list[exp.Expr], list[exp.Expr]]
) -> list[Fate]:
    fates: list[Fate] = []
    for index, name in enumerate(("LEFT", "RIGHT")):
        if clause.side in (name, "FULL"):
            on_partner = [
                part for part in own_conditions(select, groups[1 - index]) if sources_read(part)
            ]
            fates.append(fate_under(on_partner))
        else:
            # The optional side of an outer join is there to be looked up.
            fates.append("meant" if clause.side else "dropped")
    return fates


def fate_under(conditions: list[exp.Expr]) -> Fate:
    """Return what conditions on its partner's columns do to an outer join's unmatched row."""
    if tests := [test for test in map(null_test, conditions) if test]:
        return "meant" if any(holds_if_null for _, holds_if_null in tests) else "required"
    return "kept" if all(map(may_hold_for_nulls, conditions)) else "dropped"


def side_sql(join: Join, side: Side, query: ResolvedQuery) -> str:
    """Return a side's rows, as far as its own table and conditions can tell them."""
    where = [
        part
        for part in own_conditions(join.select, side.keyed)
        if not null_test(part) or side.fate != "meant"
    ]
    return query.rows_sql(side.keyed, [*side.conditions, *where], join.columns(side))


def grouped_sql(rows: str, names: list[str]) -> str:
    """Count the rows for each value of some columns, as `n`. A NULL key is left out."""
    listed = ", ".join(names)
    filled = " and ".join(f"{name} is not null" for name in names if name.startswith("k"))
    return f"(select {listed}, count(*) as n from ({rows}) as t where {filled} group by {listed})"


def partners_sql(
    join: Join, own: Side, rows: str, names: list[str], partners: str, query: ResolvedQuery
) -> str:
    """Return a side's rows grouped by `names`, with their number `n` and their partners `p`."""
    other = join.sides[own is join.sides[0]]
    listed = ", ".join(f"own.{name}" for name in names)
    return (
        f"(select {listed}, own.n, coalesce(sum(other.n), 0) as p"
        f" from {grouped_sql(rows, names)} as own"
        f" left join {grouped_sql(partners, list(join.columns(other)))} as other"
        f" on {join.condition(query, own)} group by {listed}, own.n)"
    )


def counting_sql(join: Join, query: ResolvedQuery) -> str:
    """For each side: its rows, its keys, its rows with no partner, and those with several.

    Where keys are not all that must match, the left side's last two follow once more.
    """
    left, right = (side_sql(join, side, query) for side in join.sides)
    keys = [f"k{index}" for index in range(len(join.sides[0].keys))]
    counts = ", ".join(
        f"sum({a}.n) as {a}0, count({a}.n) as {a}1,"
        f" sum(case when {b}.n is null then {a}.n end) as {a}2,"
        f" sum(case when {b}.n > 1 then {a}.n end) as {a}3"
        for a, b in (("own", "other"), ("other", "own"))
    )
    equal = " and ".join(f"own.{key} = other.{key}" for key in keys)
    sql = (
        f"select {counts} from {grouped_sql(left, keys)} as own"
        f" full join {grouped_sql(right, keys)} as other on {equal}"
    )
    if not join.others:
        return sql
    exact = partners_sql(join, join.sides[0], left, list(join.columns(join.sides[0])), right, query)
    return (
        f"select * from ({sql}) as by_key cross join (select sum(case when p = 0 then n end) as c0,"
        f" sum(case when p > 1 then n end) as c1 from {exact} as t) as in_full"
    )
