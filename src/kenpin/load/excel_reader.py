"""Reads one sheet of a workbook as text columns, so that it is inferred as a CSV file is."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import datetime, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import IO, Any

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL

from kenpin.errors import DataError, KenpinError, suggest
from kenpin.load.batches import Batches, Tally
from kenpin.load.layout import find_layout
from kenpin.load.records import Record
from kenpin.load.rows import RowSorter
from kenpin.load.spec import LoadSpec

_BATCH_ROWS = 10_000
_SAMPLE_ROWS = 300
_FOOTER_ROWS = 200
# A workbook's strings are held in memory.
_MAX_STRINGS_BYTES = 512 << 20
# How a workbook stores a carriage return, for one.
_CONTROL_CHARACTER = re.compile(r"_x(00[01][0-9A-F])_")
_ZERO_PADDED = re.compile(r"0+(?:\\?-0+)*")


def read_excel(path: Path, spec: LoadSpec, tally: Tally) -> Batches:
    file = tally.account.path
    try:
        with ExitStack() as stack:
            _refuse_huge_strings(path, file)
            sheet = _choose_sheet(_open(path, stack, formulas=False), spec, tally)
            formula_rows = _formula_rows(path, sheet.title, stack)
            yield from _batches(
                _records(sheet, formula_rows, spec.decimal_mark or ".", file), spec, tally
            )
    except KenpinError:
        raise
    except UserWarning as warning:
        raise DataError(
            str(warning).partition(". ")[0] + ".",
            file=file,
            fix="Give the cell a number format, or correct it.",
        ) from None
    # openpyxl has no error class of its own for a damaged workbook.
    except Exception as error:
        raise DataError(
            f"this is not a readable .xlsx workbook: {error}",
            file=file,
            fix="Open it in Excel and save it again as .xlsx.",
        ) from error


def _open(path: Path, stack: ExitStack, formulas: bool) -> Any:
    # Given a name, openpyxl would insist on its extension.
    file: IO[bytes] = stack.enter_context(path.open("rb"))
    warnings.filterwarnings("ignore", module="openpyxl")
    # openpyxl would put #VALUE! in place of such a number.
    warnings.filterwarnings("error", ".* is marked as a date", module="openpyxl")
    book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas)
    for sheet in book.worksheets:
        # Some writers understate the size, which would cut rows off.
        sheet.reset_dimensions()
    return stack.enter_context(closing(book))


def _refuse_huge_strings(path: Path, file: str) -> None:
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if "worksheets/" not in part.filename]
    if sum(part.file_size for part in parts if part.filename.endswith(".xml")) > _MAX_STRINGS_BYTES:
        raise DataError(
            f"the workbook's text unpacks to more than the limit of {_MAX_STRINGS_BYTES >> 20} MB.",
            file=file,
            fix="Save the sheet as CSV.",
        )


def _choose_sheet(book: Any, spec: LoadSpec, tally: Tally) -> Any:
    file, sheets = tally.account.path, {sheet.title: sheet for sheet in book.worksheets}
    if spec.sheet is not None:
        if spec.sheet not in sheets:
            problem = f"the workbook has no sheet `{spec.sheet}`."
            raise KenpinError(problem, file=file, fix=suggest(spec.sheet, sheets))
        return sheets[spec.sheet]
    filled = [name for name, sheet in sheets.items() if _has_rows(sheet, rows=1, cells=1)]
    visible = [name for name in filled if sheets[name].sheet_state == "visible"]
    tables = [name for name in visible if _has_rows(sheets[name], rows=2, cells=2)]
    choices = tables or visible or filled or list(sheets)[:1]
    if len(choices) > 1:
        raise KenpinError(
            f"{len(choices)} sheets hold data, and a load reads one.",
            file=file,
            fix=f"Set `sheet` to one of: {', '.join(choices)}.",
        )
    if others := [name for name in filled if name not in choices]:
        tally.notes.append(f"these sheets were not read (see `sheet`): {', '.join(others)}.")
    tally.account.inferred["sheet"] = choices[0]
    return sheets[choices[0]]


def _has_rows(sheet: Any, rows: int, cells: int) -> bool:
    wide = (row for row in sheet.iter_rows(values_only=True) if len(row) - row.count(None) >= cells)
    return len(list(islice(wide, rows))) == rows


def _formula_rows(path: Path, sheet: str, stack: ExitStack) -> Iterator[tuple[int, Any]]:
    """Yield the sheet's numbered rows with formulas in place of values, opening it on demand."""
    yield from enumerate(_open(path, stack, formulas=True)[sheet].iter_rows(), 1)


def _records(
    sheet: Any, formula_rows: Iterator[tuple[int, Any]], decimal_mark: str, file: str
) -> Iterator[Record]:
    for line, cells in enumerate(sheet.iter_rows(), 1):
        if any(c is not EMPTY_CELL and c.value is None and c.data_type == "n" for c in cells):
            written = next(row for number, row in formula_rows if number == line)
            for cell, source in zip(cells, written, strict=True):
                if cell.value is None and cell.data_type == "n" and source.data_type == "f":
                    raise DataError(
                        f"the formula in {source.coordinate} was saved without its result.",
                        file=file,
                        line=line,
                        fix="Open the workbook in Excel or LibreOffice and save it again.",
                    )
        fields = [_text(cell, decimal_mark) for cell in cells]
        while len(fields) > 1 and fields[-1] is None:
            fields.pop()
        yield Record(line, fields or [None], "\t".join(field or "" for field in fields))


def _text(cell: Any, decimal_mark: str) -> str | None:
    value = cell.value
    if value is None or isinstance(value, str):
        return _CONTROL_CHARACTER.sub(lambda match: chr(int(match[1], 16)), value or "") or None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        shows_time = re.search(r"[hs]", re.sub(r'"[^"]*"|\[[^]]*]', "", cell.number_format).lower())
        return str(value if shows_time or value.time() != time() else value.date())
    if isinstance(value, timedelta):
        hours, rest = divmod(abs(value), timedelta(hours=1))
        return f"{'-' * (value < timedelta())}{hours}:{str(rest).partition(':')[2]}"
    if not isinstance(value, int | float):
        return str(value)
    if isinstance(value, float) and value and not 1e-9 <= abs(value) < 1e21:
        # Spelled out, a formula's rounding residue could outgrow every decimal type.
        return repr(value).replace(".", decimal_mark)
    if value != int(value):
        return f"{Decimal(repr(value)):f}".replace(".", decimal_mark)
    digits = f"{Decimal(repr(value)).to_integral_value():f}"
    # A code that a format such as 000-0000 pads is the code as shown.
    if value >= 0 and _ZERO_PADDED.fullmatch(cell.number_format):
        mask: str = cell.number_format.replace("\\", "")
        padded = digits.zfill(mask.count("0"))
        spare = len(padded) - mask.count("0")
        return padded[:spare] + mask.replace("0", "{}").format(*padded[spare:])
    return digits


def _batches(records: Iterator[Record], spec: LoadSpec, tally: Tally) -> Batches:
    for record in islice(records, spec.skip_lines or 0):
        tally.set_aside("skipped", record.line, text=record.text)
    waiting: list[Record] = []
    for record in records:
        if record.filled:
            waiting.append(record)
            break
        tally.set_aside("blank", record.line)
    held = _FOOTER_ROWS + (spec.skip_footer_lines or 0)
    waiting += islice(records, _SAMPLE_ROWS + held)
    sample = [record for record in waiting if record.filled]
    # A table need not start in column A.
    margin = min((next(i for i, f in enumerate(r.fields) if f) for r in sample), default=0)
    if spec.match_columns == "position":
        margin = 0
    width = max((len(record.fields) for record in sample), default=0) - margin

    def squared(record: Record) -> Record:
        # A row with a cell in the margin keeps it, and so is refused as too long.
        start = 0 if any(record.fields[:margin]) else margin
        cells = record.fields[start:]
        return Record(
            record.line, cells + [None] * (width + margin - start - len(cells)), record.text
        )

    waiting = list(map(squared, waiting))
    sorter = RowSorter(find_layout(waiting[:_SAMPLE_ROWS], spec, tally.account.path), spec, tally)
    for record in map(squared, records):
        waiting.append(record)
        if len(waiting) >= _BATCH_ROWS + held:
            yield sorter.sort(waiting[:_BATCH_ROWS])
            del waiting[:_BATCH_ROWS]
    end = len(waiting)
    if spec.skip_footer_lines:
        while end and not waiting[end - 1].filled:
            end -= 1
        end = max(0, end - spec.skip_footer_lines)
    yield sorter.sort(waiting[:end], is_last=True)
    for record in waiting[end:]:
        tally.set_aside("footer" if record.filled else "blank", record.line, text=record.text)
