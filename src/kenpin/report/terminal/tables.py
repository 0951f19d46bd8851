"""The tables that a diff compared, root causes first."""

from collections.abc import Iterator

from kenpin.language import tr
from kenpin.report import differences, words
from kenpin.report.terminal.text import Line, Styled, align
from kenpin.results import Outcome
from kenpin.results.diff import TableDiff

_COLOURS = {"same": "green", "added": "yellow", "removed": "yellow", "unchecked": "yellow"}
_LINE_COLOURS = {"+": "green", "-": "red", "@": "dim"}


def section(outcome: Outcome) -> Iterator[Line]:
    tables = differences.in_reading_order(outcome.tables or [])
    if outcome.base:
        yield from (differences.base(outcome.base), "")
    for table in tables:
        if table.failed:
            yield from _describe(table, alone=len(tables) == 1)
            yield ""
    same = [table for table in tables if not table.failed]
    rows: list[list[str | Styled]] = [
        [_status(table), table.model, differences.size(table)] for table in same
    ]
    for table, line in zip(same, align(rows, indent=""), strict=True):
        yield line
        yield from _remarks(table)
    if len(tables) > 1:
        yield from ([""] if same else [])
        yield differences.tally(tables)


def _remarks(table: TableDiff) -> Iterator[Line]:
    for remark in differences.remarks(table):
        yield ["  ", Styled(remark, "yellow")]


def _status(table: TableDiff) -> Styled:
    return Styled(words.status(table.status), _COLOURS.get(table.status, "red"))


def _describe(table: TableDiff, alone: bool) -> Iterator[Line]:
    cause = (
        "" if alone and not (table.sql_change or table.inherits_from) else differences.cause(table)
    )
    yield [_status(table), "  ", Styled(table.model, "bold"), f"  ({cause})" if cause else ""]
    for line in differences.sql_change(table):
        yield ["    ", Styled(line, colour) if (colour := _LINE_COLOURS.get(line[:1])) else line]
    yield from (f"  {line}" for line in (table.error or "").splitlines())
    if rows := differences.rows(table):
        yield "  " + tr("rows: {rows}", rows=rows)
    if table.column_changes:
        yield "  " + tr("columns:")
        changes = ([change.name, differences.column(change)] for change in table.column_changes)
        yield from align(changes, indent="    ")
    if table.samples:
        yield "  " + tr("samples:")
        samples = (
            [words.word(row.kind), row.key, row.values] for row in differences.samples(table)
        )
        yield from align(([cell for cell in row if cell] for row in samples), indent="    ")
    yield from _remarks(table)
