"""Run a plan: one scan that counts, then a closer look at each count that is not zero."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, get_args

from sqlglot import exp

from kenpin.checks.casts.marks import LONGEST_LIST, SEPARATOR, Frame, MarkContent, Site
from kenpin.checks.casts.plan import Outlet, Plan
from kenpin.checks.days import FOLLOWS, parse_day, spaced
from kenpin.engines import ConnectionLostError, Warehouse
from kenpin.errors import KenpinError
from kenpin.sql.tree import aliased, fill, is_inside, operands_of, sources_read, spans_rows

_VALUES_FETCHED = 100


@dataclass
class Tally:
    """Rows read and rows spoiled, by day; under None, those with no day."""

    read: Counter[str | None] = field(default_factory=Counter)
    spoiled: Counter[str | None] = field(default_factory=Counter)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.read + other.read, self.spoiled + other.spoiled)


@dataclass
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


def measure(plan: Plan, warehouse: Warehouse) -> tuple[list[Loss], list[KenpinError]]:
    """Return the losses, and the error of each count that the warehouse refused."""
    losses, refusals = [], []
    for outlets, sql in counting_queries(plan):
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
        for loss, look_closer in product(found, (_add_values_and_since, _add_tally)):
            with suppress(Exception):
                look_closer(loss, plan, warehouse)
        losses += found
    return losses, refusals


def _losses(outlets: list[Outlet], sql: str, warehouse: Warehouse) -> list[Loss]:
    ((total, *counts),) = rows_of(warehouse, sql)
    return [
        Loss(outlet, int(rows), int(total), outlet.sites)
        for outlet, rows in zip(outlets, counts, strict=True)
        if rows
    ]


def rows_of(warehouse: Warehouse, sql: str) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in warehouse.query(sql).columns), strict=True))


def _add_values_and_since(loss: Loss, plan: Plan, warehouse: Warehouse) -> None:
    outlet = loss.outlet
    output_day = plan.output_day(outlet)
    content = [outlet.mark.sql(outlet.request(name)) for name in get_args(MarkContent)]
    rows = outlet.frame.rows().select(*_named([*content, _day_sql(output_day)]), copy=False)
    select = exp.select(
        "c0", "SUM(c1) AS n", "MIN(MIN(c2)) OVER () AS d", "MIN(MIN(c3)) OVER () AS e"
    ).from_(aliased(rows, "kenpin_marked"), copy=False)
    select = select.where("c1 IS NOT NULL").group_by("c0").order_by("n DESC", "c0")
    found = rows_of(warehouse, plan.sql(select.limit(_VALUES_FETCHED), outlet.frame.place))
    if not found:
        return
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


def _add_tally(loss: Loss, plan: Plan, warehouse: Warehouse) -> None:
    """Count by day, and again where the cast is if the output repeats or merges its rows."""
    outlet, output_day = loss.outlet, plan.output_day(loss.outlet)
    is_dated_in_output = output_day and output_day[0] == loss.since_column
    # The rows that pass a filter are not the rows that its cast reads.
    hides_total = outlet.mark.merged or bool(outlet.only)
    if hides_total or plan.repeats_rows or (loss.since and not is_dated_in_output):
        at_casts = _tally_at_casts(loss, plan, warehouse)
        spoiled = at_casts.spoiled.total()
        if spoiled and (spoiled < loss.rows or hides_total):
            loss.rows, loss.total = min(spoiled, loss.rows), at_casts.read.total()
            is_dated_in_output = False
        if spoiled == loss.rows:
            loss.by_day = at_casts
    if is_dated_in_output and not outlet.mark.merged:
        mark = outlet.mark.sql(outlet.request("rows"))
        select = _by_day(outlet.frame.rows(), mark, _day_sql(output_day))
        loss.by_day = _tally(warehouse, plan.sql(select, outlet.frame.place))


def _tally_at_casts(loss: Loss, plan: Plan, warehouse: Warehouse) -> Tally:
    by_select: dict[int, list[Site]] = defaultdict(list)
    for site in loss.sites:
        holder = site.node.find_ancestor(exp.Select, exp.Lambda, exp.Comprehension, exp.Join)
        if not isinstance(holder, exp.Select) or spans_rows(site.node) or sources_read(holder):
            return Tally()
        by_select[id(holder)].append(site)
    tally = Tally()
    for sites in by_select.values():
        owner = sites[0].node.parent_select
        assert owner is not None
        marks = [plan.content(site, loss.outlet.request("rows")) for site in sites]
        mark = exp.Coalesce(this=marks[0], expressions=[*marks[1:], exp.null()])
        copy = owner.copy()
        rows = exp.Select(**{k: copy.args.get(k) for k in ("from_", "joins", "laterals")})
        for condition in operands_of(owner.args.get("where"), exp.And):
            if not any(is_inside(site.node, condition) for site in sites):
                rows.where(condition.copy(), copy=False)
        select = _by_day(rows, mark, _day_sql(plan.source_day(sites[0])))
        tally += _tally(warehouse, plan.sql(select, owner.args["from_"]))
    return tally


def _by_day(rows: exp.Select, mark: exp.Expr, day: exp.Expr) -> exp.Select:
    marked = aliased(rows.select(*_named([day, mark]), copy=False), "kenpin_marked")
    select = exp.select("c0", "COUNT(*) AS n", "COUNT(c1) AS m").from_(marked, copy=False)
    return select.group_by("c0", copy=False)


def _tally(warehouse: Warehouse, sql: str) -> Tally:
    tally = Tally()
    for text, read, spoiled in rows_of(warehouse, sql):
        day = text if parse_day(text) else None
        tally.read[day] += read
        tally.spoiled[day] += spoiled
    return tally


def _day_sql(day: tuple[str, exp.Expr] | None) -> exp.Expr:
    return day[1].copy() if day else fill("CAST(NULL AS TEXT)")


def _named(outputs: list[exp.Expr]) -> list[exp.Expr]:
    return [exp.alias_(output, f"c{index}", copy=False) for index, output in enumerate(outputs)]
