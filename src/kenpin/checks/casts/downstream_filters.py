"""The conditions that a row must still meet, in its SELECT and in later ones, to matter at all.

A mark normally rides in its row, and the model's own filters drop it. A row with a spoiled join
key cannot be followed so, and is tested against these instead. Leaving one out is always safe:
more rows are then counted, never fewer.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from kenpin.checks.casts.expression_marks import Evaluation, ExpressionMarks
from kenpin.checks.casts.losses import Reading
from kenpin.checks.casts.marks import CLEAN, Mark, MarkRequest
from kenpin.sql.relations import find_cte
from kenpin.sql.tree import (
    all_in,
    branches,
    fill,
    is_inside,
    null_test,
    operands_of,
    outputs_named,
    own_nodes,
    query_behind,
    rows_from,
    source_of,
    sources_of,
    sources_read,
    spans_rows,
)

# Conditions double in size at each CTE that is read twice.
_MOST_NODES = 2000
_LOST = Evaluation(Reading("nulled", by_day=True))
_NULL_HANDLERS = (
    exp.Is,
    exp.NullSafeEQ,
    exp.NullSafeNEQ,
    exp.Coalesce,
    exp.If,
    exp.Nvl2,
    exp.Exists,
)


@dataclass(frozen=True)
class Rows:
    """The joined rows of some of one SELECT's sources."""

    select: exp.Expr
    sources: list[exp.Expr]
    # The condition whose losses are counted in them, which must not filter them.
    counted: exp.Expr | None = None

    def decide(self, condition: exp.Expr) -> bool:
        return all_in(sources_read(condition), self.sources)

    def are_counted_for(self, condition: exp.Expr) -> bool:
        return self.counted is not None and is_inside(self.counted, condition)

    @property
    def are_optional(self) -> bool:
        """Whether an outer join with another source may put NULLs in their place."""
        joins = self.select.args.get("joins") or []
        return any(
            join.side in ("LEFT", "FULL") and join.this is self.sources[0]
            if all_in([join.this], self.sources)
            else join.side in ("RIGHT", "FULL")
            for join in joins
        )


class Conditions:
    """Ask only once the plan is complete: its filters then let spoiled rows through."""

    def __init__(self, values: ExpressionMarks) -> None:
        self._values = values
        self._later: dict[int, list[exp.Expr]] = {}

    def near(self, rows: Rows) -> list[exp.Expr]:
        """Return those of the SELECT itself that read no other table."""
        where = operands_of(rows.select.args.get("where"), exp.And)
        found = self._deciding(rows, where)
        for condition in _join_conditions(rows):
            if all_in([condition], where) or not rows.decide(condition):
                continue
            mark = self._values.of(condition, _LOST)
            if not _has_spoiled_keys(mark):
                lost = fill(":mark IS NOT NULL", mark=mark.sql(MarkRequest("rows")))
                found.append(exp.or_(condition, lost) if mark.write else condition)
        return found

    def all(self, rows: Rows) -> list[exp.Expr]:
        later = self._deciding(rows, self.later(rows.select))
        return [*self.near(rows), *self._partners(rows), *later]

    def _deciding(self, rows: Rows, conditions: list[exp.Expr]) -> list[exp.Expr]:
        return [
            condition
            for condition in conditions
            if rows.decide(condition)
            and not rows.are_counted_for(condition)
            and not _has_spoiled_keys(self._values.of(condition, _LOST))
            # Such a row matters by its absence, to a condition that asks for rows with no partner.
            and not (rows.are_optional and may_hold_for_nulls(condition))
        ]

    def _partners(self, rows: Rows) -> Iterator[exp.Expr]:
        """Yield the test that a row has a partner, for each table that sound keys join it to."""
        links: dict[int, tuple[exp.Expr, list[exp.Expr]]] = {}
        for condition in _join_conditions(rows):
            read = sources_read(condition)
            others = [source for source in read if not all_in([source], rows.sources)]
            is_link = isinstance(condition, exp.EQ) and (len(read), len(others)) == (2, 1)
            if is_link and self._values.of(condition, _LOST) is CLEAN:
                links.setdefault(id(others[0]), (others[0], []))[1].append(condition)
        for other, keys in links.values():
            is_table = isinstance(other, exp.Table) or query_behind(other)
            if not is_table or sources_read(other) or other.parent_select is None:
                continue
            if not _has_spoiled_keys(self._values.of_source(other, None, _LOST.reading)):
                own = self.near(Rows(other.parent_select, [other], rows.counted))
                test = exp.Exists(this=rows_from([other], [*keys, *own]).select("1", copy=False))
                yield from filter(None, [self.has_partner(other, keys, test)])

    def has_partner(self, other: exp.Expr, keys: list[exp.Expr], test: exp.Expr) -> exp.Expr | None:
        """Return the condition that a later join puts on a row."""
        return test

    def later(self, select: exp.Expr) -> list[exp.Expr]:
        """Return what the readers of a SELECT ask of its rows, written over its own sources."""
        if id(select) not in self._later:
            # A recursive CTE meets itself here.
            self._later[id(select)] = []
            asked = [list(self._asked_by(reader, select)) for reader in _readers(select)]
            self._later[id(select)] = _for_any_reader(asked)
            for condition in self._later[id(select)]:
                condition.parent = select
        return self._later[id(select)]

    def _asked_by(self, reader: exp.Expr, select: exp.Expr) -> Iterator[exp.Expr]:
        assert reader.parent_select is not None
        for condition in self.all(Rows(reader.parent_select, [reader])):
            if (moved := _moved(condition, reader, select)) is not None:
                yield moved


def _for_any_reader(asked: list[list[exp.Expr]]) -> list[exp.Expr]:
    if len(asked) == 1:
        return asked[0]
    # Under OR, an engine may run a subquery once a row.
    plain = [[part for part in parts if not part.find(exp.Query)] for parts in asked]
    return [exp.or_(*(exp.and_(*parts) for parts in plain))] if plain and all(plain) else []


def _has_spoiled_keys(mark: Mark) -> bool:
    """Whether rows may be missing for another lost key. Two must not excuse each other."""
    return any(frame.narrower for frame, _ in mark.elsewhere)


def may_hold_for_nulls(condition: exp.Expr) -> bool:
    return any(
        test[1] if (test := null_test(option)) else option.find(*_NULL_HANDLERS)
        for option in operands_of(condition, exp.Or)
    )


def _join_conditions(rows: Rows) -> Iterator[exp.Expr]:
    """Yield the parts of each ON that drops these rows, and of the clause that they are lost in."""
    joins = rows.select.args.get("joins") or []
    lost_in = rows.counted.find_ancestor(exp.Join, exp.Where) if rows.counted else None
    clauses = [lost_in] if lost_in else []
    for join in (join for join in joins if join is not lost_in):
        is_inner = not join.side and join.kind != "ANTI"
        if is_inner or (join.side in ("LEFT", "") and all_in(rows.sources, [join.this])):
            clauses.append(join)
    for clause in clauses:
        whole = clause.args.get("on") if isinstance(clause, exp.Join) else clause
        yield from (part for part in operands_of(whole, exp.And) if not rows.are_counted_for(part))


def _readers(select: exp.Expr) -> list[exp.Expr]:
    """Return each item of FROM that reads a SELECT's rows, unless the rows bear on each other."""
    query = select
    while True:
        distinct = query.args.get("distinct")
        picks_one = isinstance(distinct, exp.Distinct) and distinct.args.get("on")
        if picks_one or query.args.get("limit") or query.args.get("offset"):
            return []
        if not isinstance(query.parent, exp.SetOperation | exp.Subquery):
            break
        query = query.parent
    if (group := select.args.get("group")) and group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
        return []
    return [
        source
        for reader in select.root().find_all(exp.Select)
        for source in sources_of(reader)
        if (behind := query_behind(source)) and all_in([select], branches(behind))
    ]


def _moved(condition: exp.Expr, reader: exp.Expr, select: exp.Expr) -> exp.Expr | None:
    """Write a reader's condition over the sources of the SELECT that it reads, if it can be."""
    query = query_behind(reader)
    assert query is not None
    before = exp.paren(condition)
    before.parent = reader.parent_select
    while table := next((t for t in before.find_all(exp.Table) if _is_hidden(t, select)), None):
        if (cte := find_cte(table)) is None or _is_too_long(before):
            return None
        table.replace(exp.Subquery(this=cte.this.copy(), alias=table.args.get("alias")))
    moved = before.copy()
    moved.parent = select
    columns = (list(tree.find_all(exp.Column, exp.TableColumn)) for tree in (before, moved))
    for old, new in zip(*columns, strict=True):
        source = source_of(old)
        if source is not None and is_inside(source, before):
            continue
        outputs = (out for branch, out in outputs_named(query, old.name) if branch is select)
        output = next(outputs, None) if source is reader and isinstance(old, exp.Column) else None
        if output is None or not _is_of_one_row(output.unalias(), select):
            return None
        value = new.replace(exp.paren(output.unalias()))
        # A subquery in the condition may have a table of the same name.
        if any(is_inside(source, moved) for source in sources_read(value)):
            return None
    return None if _is_too_long(moved) else moved


def _is_hidden(table: exp.Table, select: exp.Expr) -> bool:
    """Whether a table's name means something else in a SELECT, as that of a later CTE does."""
    there = table.copy()
    there.parent = select
    return find_cte(there) is not find_cte(table)


def _is_too_long(condition: exp.Expr) -> bool:
    return sum(1 for _ in condition.walk()) > _MOST_NODES


def _is_of_one_row(value: exp.Expr, select: exp.Expr) -> bool:
    """Whether rows can be filtered by an output before the SELECT as well as after it."""
    if spans_rows(value) or value.find(exp.Star, exp.Explode, exp.Unnest, exp.Query):
        return False
    if not all(map(source_of, value.find_all(exp.Column))):
        return False
    # A row that is filtered out later has had its part in a window by then.
    nodes = (node for part in select.iter_expressions() for node in own_nodes(part))
    windows = (node for node in nodes if isinstance(node, exp.Window))
    return all(value in (window.args.get("partition_by") or []) for window in windows)
