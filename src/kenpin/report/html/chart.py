"""Where to draw the charts' marks, in percent, so that a chart fits any screen."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal

from kenpin.language import tr
from kenpin.results.audit import Finding
from kenpin.results.history import Trend
from kenpin.results.trace import TotalStep

_SHARES = (0.001, 0.01, 0.1, 0.25, 0.5, 1)
# The last point stands clear of the edge, in the middle of its expected range.
_FIRST_X, _LAST_X = 2, 96


@dataclass(frozen=True)
class Bar:
    x: float
    height: float
    title: str


@dataclass(frozen=True)
class DayChart:
    bars: list[Bar]
    bar_width: float
    first_day: str
    last_day: str
    # The figure at the top of the axis.
    top: str
    onset_x: float | None


def day_chart(finding: Finding) -> DayChart | None:
    days = [each for each in finding.by_day if each.rows]
    if not days:
        return None
    start, end = (date.fromisoformat(each.day) for each in (days[0], days[-1]))
    step = 100 / ((end - start).days + 1)
    top = _share_above(max(each.affected / each.rows for each in days))

    def x_of(day: str) -> float:
        return round((date.fromisoformat(day) - start).days * step, 2)

    return DayChart(
        [
            Bar(
                x_of(each.day),
                round(max(2, 100 * min(1, each.affected / each.rows / top)), 2)
                * bool(each.affected),
                f"{each.day}: {each.affected:,} / {each.rows:,}",
            )
            for each in days
        ],
        round(max(0.25, step * 0.85), 2),
        days[0].day,
        days[-1].day,
        _percent(top),
        x_of(finding.since) if finding.since and finding.since >= days[0].day else None,
    )


@dataclass(frozen=True)
class TrendChart:
    caption: str
    # Each point's x and y.
    points: list[tuple[float, float]]
    top: str
    bottom: str
    # The expected range's upper edge and height.
    band: tuple[float, float] | None
    is_usual: bool
    summary: str


def trend_chart(trend: Trend) -> TrendChart:
    shown = _percent if trend.column else "{:,.0f}".format
    values = [*(point.value for point in trend.points), *(trend.expected or ())]
    top: float = _share_above(max(values)) if trend.column else max(*values, 1)
    bottom: float = min(*values, 0)
    oldest, now = trend.points[0].age or 1, trend.points[-1]

    def y_of(value: float) -> float:
        return round(100 * (top - min(value, top)) / (top - bottom), 1)

    points = [
        (round(_LAST_X - (_LAST_X - _FIRST_X) * point.age / oldest, 1), y_of(point.value))
        for point in trend.points
    ]
    band, is_usual = None, True
    summary = tr(
        "{value} on {day}. The history is too short to say what is usual.",
        value=shown(now.value),
        day=now.day,
    )
    if trend.expected:
        low, high = trend.expected
        band, is_usual = (y_of(high), round(y_of(low) - y_of(high), 1)), low <= now.value <= high
        summary = tr(
            "{value} on {day}. The expected range, shaded, is {low} to {high}.",
            value=shown(now.value),
            day=now.day,
            low=shown(low),
            high=shown(high),
        )
    return TrendChart(_caption(trend), points, shown(top), shown(bottom), band, is_usual, summary)


def _caption(trend: Trend) -> str:
    if trend.column is None:
        return tr("New rows in each run") if trend.of_new_rows else tr("Rows in each run")
    if trend.of_new_rows:
        return tr("NULL share of {column} in each run's new rows", column=trend.column)
    return tr("NULL share of {column} in each run", column=trend.column)


@dataclass(frozen=True)
class Fall:
    """One bar of a waterfall: a step's total, or a cause of a change."""

    # `total`, `up`, `down` or `unexplained`.
    style: str
    label: str
    rows: int
    amount: Decimal | None
    left: float = 0
    width: float = 0


def waterfall(steps: Sequence[TotalStep]) -> list[Fall]:
    """Draws the rows where amounts are hidden. Each total ends where the running total stands."""
    has_amounts = all(step.total is not None for step in steps)

    def size(rows: int, amount: Decimal | None) -> float:
        return float(amount or 0) if has_amounts else rows

    spans: list[tuple[Fall, float, float]] = []
    running = 0.0
    for step in steps:
        for cause in [] if step.is_source else step.causes:
            change = size(cause.rows, cause.amount)
            style = cause.kind if cause.kind == "unexplained" else "up" if change > 0 else "down"
            spans.append((Fall(style, cause.text, cause.rows, cause.amount), running, change))
            running += change
        total = size(step.rows, step.total)
        running += total * step.is_source
        fall = Fall("total", f"{step.model}.{step.column}", step.rows, step.total)
        spans.append((fall, running, -total))
    edges = [0, *(edge for _, start, change in spans for edge in (start, start + change))]
    least, scale = min(edges), 100 / (max(edges) - min(edges) or 1)
    return [
        replace(
            fall,
            left=round((min(start, start + change) - least) * scale, 2),
            width=round(abs(change) * scale, 2),
        )
        for fall, start, change in spans
    ]


def _share_above(share: float) -> float:
    return next(top for top in _SHARES if top >= min(share, 1))


def _percent(share: float) -> str:
    return f"{round(share * 100, 1):g}%"
