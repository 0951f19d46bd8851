"""Run a plan: one scan that counts, then a closer look at the counts that are not zero."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, get_args

from sqlglot import exp

from kenpin.checks.casts.marks import LONGEST_LIST, SEPARATOR, Frame, MarkContent, Site
from kenpin.checks.casts.plan import Outlet, Plan
from kenpin.checks.days import FOLLOWS, parse_day, spaced
from kenpin.checks.table_counts import rows_of
from kenpin.engines import ConnectionLostError, Warehouse
from kenpin.errors import KenpinError
from kenpin.sql.tree import (
    aliased,
    fill,
    is_inside,
    operands_of,
    rows_from,
    sources_of,
    sources_read,
    spans_rows,
)

_VALUES_FETCHED = 100
# Each takes four columns, and PostgreSQL allows 1,664.
_LOSSES_A_QUERY = 200
# The query of each repeats the whole model, so writing all would take quadratic time.
_LOSSES_TRACED = 5


@dataclass
class Tally:
    """Rows read and rows spoiled, by day; under None, those with no day."""

    read: Counter[str | None] = field(default_factory=Counter)
    spoiled: Counter[str | None] = field(default_factory=Counter)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.read + other.read, self.spoiled + other.spoiled)


@dataclass(eq=False)
class Loss:
    outlet: Outlet
    rows: int
    total: int
    # The conversions that failed, and how often each value did.
    sites: list[Site]
    values: Counter[str] = field(default_factory=Counter)
    since: str | None = None
    since_column: str | None = None
    # Empty unless it adds up to `rows`.
    by_day: Tally = field(default_factory=Tally)
    # A query of the rows that were spoiled.
    rows_sql: str | None = None


def counting_queries(plan: Plan) -> list[tuple[list[Outlet], str]]:
    """Return one query a frame: its number of rows, then each outlet's count."""
    by_frame: dict[Frame, list[Outlet]] = defaultdict(list)
    for outlet in plan.outlets:
        by_frame[outlet.frame].append(outlet)
    return [(outlets, _counting_sql(outlets, plan)) for outlets in by_frame.values()]


def _counting_sql(outlets: list[Outlet], plan: Plan) -> str:
    frame = outlets[0].frame
    counts = [fill("SUM(:m)", m=outlet.mark.sql(outlet.request("rows"))) for outlet in outlets]
    select = frame.rows().select(*_named([fill("COUNT(*)"), *counts]), copy=False)
    return plan.sql(select, frame.place)


def measure(
    plan: Plan, queries: list[tuple[list[Outlet], str]], warehouse: Warehouse
) -> tuple[list[Loss], list[KenpinError]]:
    """Return the losses, and the error of each counting query that failed."""
    losses, refusals = [], []
    for outlets, sql in queries:
        try:
            found = _losses(outlets, sql, warehouse)
        except ConnectionLostError:
            raise
        except KenpinError as error:
            refusals.append(error)
            continue
        # A loss stands even if no closer look can be had, whether sqlglot or the engine fails.
        with suppress(Exception):
            if found and (frame := outlets[0].frame.narrower):
                outlets = [replace(loss.outlet, frame=frame) for loss in found]
                found = _losses(outlets, _counting_sql(outlets, plan), warehouse)
        for start in range(0, len(found), _LOSSES_A_QUERY):
            for look_closer in (_add_values_and_since, _add_tallies, _add_rows_sql):
                with suppress(Exception):
                    look_closer(found[start : start + _LOSSES_A_QUERY], plan, warehouse)
        losses += found
    return losses, refusals


def _losses(outlets: list[Outlet], sql: str, warehouse: Warehouse) -> list[Loss]:
    ((total, *counts),) = rows_of(warehouse, sql)
    return [
        Loss(outlet, int(rows), int(total), outlet.sites)
        for outlet, rows in zip(outlets, counts, strict=True)
        if rows
    ]


def _add_values_and_since(losses: list[Loss], plan: Plan, warehouse: Warehouse) -> None:
    """Each spoiled row is paired with the number of each loss, so that one query serves all."""
    frame, numbers = losses[0].outlet.frame, range(len(losses))
    marks = [
        sql
        for outlet in (loss.outlet for loss in losses)
        for sql in (
            *(outlet.mark.sql(outlet.request(content)) for content in get_args(MarkContent)),
            _day_sql(plan.output_day(outlet)),
        )
    ]
    picked = ", ".join(
        f"CASE i {' '.join(f'WHEN {i} THEN c{4 * i + place}' for i in numbers)} END AS {name}"
        for place, name in enumerate("vnde")
    )
    select = exp.maybe_parse(
        f"""
        SELECT i, v, n, d, e FROM (
            SELECT i, v, SUM(n) AS n, MIN(MIN(d)) OVER (PARTITION BY i) AS d,
                MIN(MIN(e)) OVER (PARTITION BY i) AS e,
                ROW_NUMBER() OVER (PARTITION BY i ORDER BY SUM(kenpin_each.n) DESC, v) AS place
            FROM (
                SELECT i, {picked} FROM kenpin_marked
                CROSS JOIN ({" UNION ALL ".join(f"SELECT {i} AS i" for i in numbers)}) AS kenpin_i
                WHERE COALESCE({", ".join(f"c{4 * i + 1}" for i in numbers)}, NULL) IS NOT NULL
            ) AS kenpin_each
            WHERE kenpin_each.n IS NOT NULL GROUP BY i, v
        ) AS kenpin_ranked
        WHERE place <= {_VALUES_FETCHED} ORDER BY i, place
        """,
        into=exp.Select,
    )
    (place,) = select.find_all(exp.Table)
    place.replace(aliased(frame.rows().select(*_named(marks), copy=False), "kenpin_marked"))
    by_loss: dict[int, list[list[Any]]] = defaultdict(list)
    for number, *row in rows_of(warehouse, plan.sql(select, frame.place)):
        by_loss[number].append(row)
    for number, found in by_loss.items():
        _take_values_and_since(losses[number], found, plan)


def _take_values_and_since(loss: Loss, found: list[list[Any]], plan: Plan) -> None:
    outlet, output_day = loss.outlet, plan.output_day(loss.outlet)
    numbers = set()
    for listed, count, _, _ in found:
        items = (listed or "").split(SEPARATOR)
        items = items[:-1] if len(listed or "") >= LONGEST_LIST else items
        for number, _, value in (item.partition(":") for item in items):
            numbers.add(number)
            if value:
                loss.values[value] += max(1, int(count) // len(items))
    if len(found) < _VALUES_FETCHED:
        failed = [site for site in loss.sites if str(site.conversion.number) in numbers]
        loss.sites = failed or loss.sites
    source_day = next(filter(None, map(plan.source_day, loss.sites)), None)
    options = [(output_day, found[0][3]), (source_day, found[0][2])]
    configured = (plan.model.dated_by or "").lower()
    # A group's own date, such as its month, is coarser than that of the rows in it.
    options = options[::-1] if outlet.mark.merged else options
    options.sort(key=lambda option: bool(option[0] and FOLLOWS.search(spaced(option[0][0]))))
    options.sort(key=lambda option: not option[0] or option[0][0].lower() != configured)
    for column, text in options:
        if column and parse_day(text):
            loss.since, loss.since_column = text, column[0]
            return


@dataclass(frozen=True)
class _ByDay:
    """Rows to count by day. The losses that have the same are counted in one query."""

    key: object
    day: exp.Expr
    place: exp.Expr = field(compare=False)
    rows: Callable[[], exp.Select] = field(compare=False)


def _add_tallies(losses: list[Loss], plan: Plan, warehouse: Warehouse) -> None:
    """Count by day, and again where the cast is if the output repeats or merges its rows."""

    def hides_total(loss: Loss) -> bool:
        # The rows that pass a filter are not the rows that its cast reads.
        return loss.outlet.mark.merged or bool(loss.outlet.only)

    output_days = {loss: plan.output_day(loss.outlet) for loss in losses}
    in_output = {
        loss: day for loss, day in output_days.items() if day and day[0] == loss.since_column
    }
    repeats_rows = plan.repeats_rows
    at_casts = [
        (loss, rows, mark)
        for loss in losses
        if hides_total(loss) or repeats_rows or (loss.since and loss not in in_output)
        for rows, mark in _marks_at_casts(loss, plan)
    ]
    for loss, tally in _tallies(at_casts, plan, warehouse).items():
        spoiled = tally.spoiled.total()
        if spoiled and (spoiled < loss.rows or hides_total(loss)):
            loss.rows, loss.total = min(spoiled, loss.rows), tally.read.total()
            in_output.pop(loss, None)
        if spoiled == loss.rows:
            loss.by_day = tally
    frame = losses[0].outlet.frame
    by_output = [
        (
            loss,
            _ByDay(frame, day[1], frame.place, frame.rows),
            mark.sql(loss.outlet.request("rows")),
        )
        for loss, day in in_output.items()
        if not (mark := loss.outlet.mark).merged
    ]
    for loss, tally in _tallies(by_output, plan, warehouse).items():
        loss.by_day = tally


def _add_rows_sql(losses: list[Loss], plan: Plan, warehouse: Warehouse) -> None:
    for loss in losses[:_LOSSES_TRACED]:
        outlet = loss.outlet
        rows: Frame | _ByDay = outlet.frame
        # A group also holds rows that are sound.
        if not outlet.mark.merged:
            mark = outlet.mark.sql(outlet.request("rows"))
        elif at_casts := _marks_at_casts(loss, plan):
            rows, mark = at_casts[0]
        else:
            continue
        marked = aliased(rows.rows().select(*_named([mark]), copy=False), "kenpin_marked")
        select = exp.select("c0").from_(marked, copy=False).where("c0 > 0", copy=False)
        loss.rows_sql = plan.sql(select, rows.place)


def _marks_at_casts(loss: Loss, plan: Plan) -> list[tuple[_ByDay, exp.Expr]]:
    by_select: dict[int, list[Site]] = defaultdict(list)
    for site in loss.sites:
        holder = site.node.find_ancestor(exp.Select, exp.Lambda, exp.Comprehension, exp.Join)
        if not isinstance(holder, exp.Select) or spans_rows(site.node) or sources_read(holder):
            return []
        by_select[id(holder)].append(site)
    found: list[tuple[_ByDay, exp.Expr]] = []
    for sites in by_select.values():
        owner = sites[0].node.parent_select
        assert owner is not None
        marks = [plan.content(site, loss.outlet.request("rows")) for site in sites]
        conditions = [
            condition
            for condition in operands_of(owner.args.get("where"), exp.And)
            if not any(is_inside(site.node, condition) for site in sites)
        ]
        rows = _ByDay(
            (id(owner), *map(id, conditions)),
            _day_sql(plan.source_day(sites[0])),
            owner.args["from_"],
            partial(rows_from, sources_of(owner), conditions),
        )
        found.append((rows, exp.Coalesce(this=marks[0], expressions=[*marks[1:], exp.null()])))
    return found


def _tallies(
    wanted: list[tuple[Loss, _ByDay, exp.Expr]], plan: Plan, warehouse: Warehouse
) -> dict[Loss, Tally]:
    together: dict[_ByDay, list[tuple[Loss, exp.Expr]]] = defaultdict(list)
    for loss, rows, mark in wanted:
        together[rows].append((loss, mark))
    tallies: dict[Loss, Tally] = defaultdict(Tally)
    for rows, marks in together.items():
        outputs = _named([rows.day.copy(), *(mark for _, mark in marks)])
        marked = aliased(rows.rows().select(*outputs, copy=False), "kenpin_marked")
        counts = [f"COUNT(c{index + 1}) AS m{index}" for index in range(len(marks))]
        select = exp.select("c0", "COUNT(*) AS n", *counts).from_(marked, copy=False)
        sql = plan.sql(select.group_by("c0", copy=False), rows.place)
        for text, read, *spoiled in rows_of(warehouse, sql):
            day = text if parse_day(text) else None
            for (loss, _), count in zip(marks, spoiled, strict=True):
                tallies[loss].read[day] += read
                tallies[loss].spoiled[day] += count
    return tallies


def _day_sql(day: tuple[str, exp.Expr] | None) -> exp.Expr:
    return day[1].copy() if day else fill("CAST(NULL AS TEXT)")


def _named(outputs: list[exp.Expr]) -> list[exp.Expr]:
    return [exp.alias_(output, f"c{index}", copy=False) for index, output in enumerate(outputs)]
