"""The source rows behind some rows, or a total's way from the sources."""

from collections.abc import Iterator, Sequence
from decimal import Decimal

from kenpin.language import tr, tr_plural
from kenpin.report import words
from kenpin.report.terminal.text import Line, Styled, align, flush_right, width
from kenpin.results import Outcome
from kenpin.results.trace import FileRows, SourceRow, TotalStep, TracedSource

_ROWS_SHOWN = 20
_FILES_SHOWN = 40


def section(outcome: Outcome) -> Iterator[Line]:
    for place, source in enumerate(outcome.traced_sources or []):
        yield from [""] * bool(place)
        yield from _source(source, [r for r in outcome.origins or [] if r.source == source.source])
    if outcome.steps:
        yield from _steps(outcome.steps)
    for end in outcome.trail_ends or []:
        where = (
            tr("The trail ends at {model} for {rows}.", model=end.model, rows=words.rows(end.rows))
            if end.rows
            else tr("The trail ends at {model}.", model=end.model)
        )
        yield ""
        yield [Styled(where, "yellow"), f" {end.reason}"]


def places_of(origins: Sequence[SourceRow]) -> str:
    """
    >>> places_of([SourceRow("s", "a.csv", 2), SourceRow("s", "a.csv", 9), SourceRow("s", "b", 3)])
    'a.csv, lines 2, 9; b, line 3'
    """
    by_file: dict[str, list[str]] = {}
    for row in origins:
        by_file.setdefault(_file(row), []).append(str(row.line))
    return "; ".join(
        tr_plural(
            "{file}, line {lines}",
            "{file}, lines {lines}",
            len(lines),
            file=file,
            lines=", ".join(lines),
        )
        for file, lines in by_file.items()
    )


def _file(place: SourceRow | FileRows) -> str:
    file = place.file or tr("(loaded without provenance)")
    return tr("{file}, sheet {sheet}", file=file, sheet=place.sheet) if place.sheet else file


def _source(source: TracedSource, rows: list[SourceRow]) -> Iterator[Line]:
    yield [Styled(source.source, "bold"), f": {words.rows(source.rows)}"]
    if source.way:
        yield Styled("  " + tr("through {models}", models=" > ".join(source.way)), "dim")
    if source.rows > _ROWS_SHOWN and source.files:
        yield from align(map(_summary, source.files[:_FILES_SHOWN]))
        if (more := len(source.files) - _FILES_SHOWN) > 0:
            yield "  " + tr_plural("and {count:,} more file", "and {count:,} more files", more)
    elif source.files or rows[0].values:
        yield from align(_table(rows[:_ROWS_SHOWN], bool(source.files)))
    if source.rows > _ROWS_SHOWN:
        yield Styled(
            "  " + tr("--output FILE.csv lists all {count:,} rows.", count=source.rows), "dim"
        )
    if source.fix:
        yield f"  {source.fix}"


def _summary(file: FileRows) -> list[str]:
    lines = (
        tr("from line {first} to line {last}", first=file.first_line, last=file.last_line)
        if file.first_line
        else ""
    )
    return [_file(file), words.rows(file.rows), lines]


def _table(rows: list[SourceRow], has_lines: bool) -> Iterator[list[str | Styled]]:
    yield [Styled(name, "dim") for name in [*[tr("file"), tr("line")] * has_lines, *rows[0].values]]
    for row in rows:
        place = [_file(row), str(row.line or "")] * has_lines
        yield [*place, *(Styled("NULL", "dim") if v is None else v for v in row.values.values())]


def _steps(steps: list[TotalStep]) -> Iterator[Line]:
    table: list[tuple[str, str, str | Styled]] = [(tr("rows"), tr("total"), "")]
    for step in steps:
        for cause in step.causes:
            text = f"  {cause.text}"
            label = Styled(text, "red") if cause.kind == "unexplained" else text
            rows = f"{cause.rows:+,}" if cause.rows else ""
            table.append((rows, _amount(cause.amount or None, "+"), label))
        name = Styled(f"{step.model}.{step.column}", "bold")
        table.append((f"{step.rows:,}", _amount(step.total, ""), name))
    widths = [max(width(str(row[column])) for row in table) for column in (0, 1)]
    yield from align(
        [flush_right(a, widths[0]), flush_right(b, widths[1]), label] for a, b, label in table
    )
    if steps[-1].total is None:
        yield "  " + tr("The totals are not shown, since `samples` is false.")


def _amount(amount: Decimal | None, sign: str) -> str:
    return "" if amount is None else f"{amount:{sign},f}"
