"""A diff in words, for the terminal and for Markdown."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from os.path import commonprefix
from typing import NamedTuple
from unicodedata import is_normalized, normalize

from kenpin.language import tr, tr_plural
from kenpin.report import words
from kenpin.results.diff import ColumnChange, TableDiff

_LONGEST_VALUE = 60
_SQL_LINES = 60
_COLUMNS_SHOWN = 20
_LEAD = 10
_NEEDS_QUOTES = re.compile(r'^[\s"]|\s$|\s\s|,')

_Values = Mapping[str, str | None]


def in_reading_order(tables: Sequence[TableDiff]) -> list[TableDiff]:
    return sorted(tables, key=lambda table: (not table.root_cause, not table.failed))


def tally(tables: Sequence[TableDiff]) -> str:
    states = words.tally(table.status for table in tables)
    if roots := sum(table.root_cause for table in tables):
        states = tr_plural(
            "{states}; {count:,} root cause",
            "{states}; {count:,} root causes",
            roots,
            states=states,
        )
    return tr_plural(
        "{count:,} table compared: {states}.",
        "{count:,} tables compared: {states}.",
        len(tables),
        states=states,
    )


def base(name: str) -> str:
    return tr("Base: {name}", name=name)


def cause(table: TableDiff) -> str:
    if not (models := ", ".join(table.inherits_from)):
        return tr("root cause") if table.root_cause else ""
    if table.root_cause:
        return tr("root cause; also downstream of {models}", models=models)
    return tr("inherited from {models}", models=models)


def sql_change(table: TableDiff) -> list[str]:
    lines = (table.sql_change or "").splitlines()
    if (more := len(lines) - _SQL_LINES) <= 0:
        return lines
    rest = tr_plural(
        "and {count:,} more line: see --format json",
        "and {count:,} more lines: see --format json",
        more,
    )
    return [*lines[:_SQL_LINES], rest]


def size(table: TableDiff) -> str:
    return "" if table.rows_after is None else words.rows(table.rows_after)


def rows(table: TableDiff) -> str:
    if table.rows_before is None or table.rows_after is None:
        known = table.rows_after if table.rows_before is None else table.rows_before
        return "" if known is None else f"{known:,}"
    sizes = tr(
        "{before:,} before, {after:,} after", before=table.rows_before, after=table.rows_after
    )
    return "; ".join([sizes, *_row_changes(table)])


def _row_changes(table: TableDiff) -> Iterator[str]:
    moved = tr(
        "{added:,} added, {removed:,} removed", added=table.rows_added, removed=table.rows_removed
    )
    if table.key_origin:
        parts = [moved, tr("{count:,} changed", count=table.rows_changed)]
        if table.key:
            parts.append(
                tr("by {key} ({origin})", key=", ".join(table.key), origin=tr(table.key_origin))
            )
        yield words.listed(parts)
    elif table.error:
        return
    elif table.rows_added or table.rows_removed:
        yield from (moved, tr("no key pairs them (name one with --key)"))
    else:
        yield tr("equal in the columns compared")


def column(change: ColumnChange) -> str:
    """
    >>> column(ColumnChange("a", "INTEGER", "DOUBLE", True, True, 2))
    'type INTEGER -> DOUBLE; changed in 2 rows'
    """
    if change.type_before is None:
        return f"{words.word('added')} ({change.type_after})"
    if change.type_after is None:
        return f"{words.word('removed')} ({change.type_before})"
    values = tr("values differ") if change.values_changed else tr("values equal")
    if change.rows is not None:
        values = tr("changed in {rows}", rows=words.rows(change.rows))
    if change.type_changed:
        types = tr("type {before} -> {after}", before=change.type_before, after=change.type_after)
        return f"{types}; {values}"
    return values


class Cell(NamedTuple):
    """One column of a sample. A side that lacks the row is None."""

    column: str
    before: str | None
    after: str | None


class ShownRow(NamedTuple):
    """A sample as it is shown: values that differ look different, however they are cut."""

    kind: str
    key: str
    cells: list[Cell]
    # How many more columns it has.
    more: int

    @property
    def values(self) -> str:
        parts = [
            f"{name}: {before} -> {after}" if before and after else f"{name}={before or after}"
            for name, before, after in self.cells
        ]
        return ", ".join(parts + [more_columns(self.more)] * (self.more > 0))


def more_columns(number: int) -> str:
    return tr_plural(
        "and {count:,} more column: see --format json",
        "and {count:,} more columns: see --format json",
        number,
    )


def samples(
    table: TableDiff, longest: int = _LONGEST_VALUE, most: int = _COLUMNS_SHOWN
) -> Iterator[ShownRow]:
    """
    >>> from kenpin.results.diff import RowSample
    >>> row = RowSample("changed", {"id": "7"}, {"note": None}, {"note": ""})
    >>> (shown,) = samples(TableDiff("t", "different", samples=[row]))
    >>> shown.key, shown.values
    ('id=7', 'note: NULL -> ""')
    """
    unpaired = [row.before | row.after for row in table.samples if row.kind != "changed"]
    for row in table.samples:
        # A row with no partner is told from the other such rows.
        rivals = [row.before, row.after] if row.kind == "changed" else unpaired
        names = [name for name in row.before | row.after if name not in row.key]
        if len(names) > most:
            names.sort(key=lambda name: name not in table.columns)
        cells = [
            Cell(name, *(_shown(side, name, rivals, longest) for side in (row.before, row.after)))
            for name in names[:most]
        ]
        keys = [other.key for other in table.samples]
        key = ", ".join(f"{name}={_shown(row.key, name, keys, longest)}" for name in row.key)
        yield ShownRow(row.kind, key, cells, len(names[most:]))


def _shown(row: _Values, name: str, rivals: Sequence[_Values], longest: int) -> str | None:
    if name not in row:
        return None
    if (text := row[name]) is None:
        return "NULL"
    others = [other for rival in rivals if (other := rival.get(name)) not in (None, text)]
    # A long value is shown from just before where it parts from the one most like it.
    shared = max((len(commonprefix([text, other or ""])) for other in others), default=0)  # noqa: RUF071
    start = shared - _LEAD if shared > longest - _LEAD else 0
    end = start + longest
    part = f"{'...' if start else ''}{text[start:end]}{'...' if text[end:] else ''}"
    is_lookalike = any(normalize("NFC", other or "") == normalize("NFC", text) for other in others)
    if is_lookalike and not is_normalized("NFC", text):
        return json.dumps(part)
    if part in ("", "NULL") or not part.isprintable() or _NEEDS_QUOTES.search(part):
        quoted = json.dumps(part, ensure_ascii=False)
        return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in quoted)
    return part


def remarks(table: TableDiff) -> Iterator[str]:
    """What was not compared, or not exactly, and what differs apart from the rows."""
    for skipped in table.not_compared:
        yield tr("not compared: {column} ({reason})", column=skipped.column, reason=skipped.reason)
    for close in table.tolerated:
        yield (
            tr(
                "equal within a relative tolerance of {tolerance:g}: {column}, in {rows}, by at "
                "most {largest:.1e} (--exact counts these)",
                tolerance=close.tolerance,
                column=close.column,
                rows=words.rows(close.rows),
                largest=close.largest_difference,
            )
        )
    yield from (
        tr("Its file is written differently: {change}", change=change)
        for change in table.file_changes
    )
    if table.status == "unchecked" and table.error:
        yield table.error
    yield from table.notes
