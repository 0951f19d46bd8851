"""Opens a workbook, and picks the sheets to read."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError

import numpy as np

from kenpin.errors import DataError, KenpinError, suggest
from kenpin.language import tr
from kenpin.load.excel.workbook import Workbook
from kenpin.load.excel.xlsx import XlsxWorkbook
from kenpin.load.spec import LoadSpec
from kenpin.load.unpacking import XLS_START
from kenpin.samples import engine_message

# Arrow's errors are among the first two.
_DAMAGE = (ValueError, LookupError, OverflowError, EOFError, ExpatError, ParseError)
# Where Excel keeps an .xlsx workbook that has a password.
_ENCRYPTED = "EncryptedPackage".encode("utf-16-le")


class Choice(NamedTuple):
    read: list[str]
    # Sheets with data that no setting left out.
    skipped: list[str]


@contextmanager
def explain_damage(file: str) -> Iterator[None]:
    try:
        yield
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(
            tr("this is not a readable workbook: {error}", error=engine_message(str(error))),
            file=file,
            fix=tr("Check that Excel opens it. Save it as .xlsx with no password."),
        ) from error


@contextmanager
def open_workbook(path: Path, file: str) -> Iterator[Workbook]:
    with path.open("rb") as stream:
        with explain_damage(file):
            is_xls = stream.read(len(XLS_START)) == XLS_START
            book = _open_xls(path, file) if is_xls else XlsxWorkbook(zipfile.ZipFile(stream), file)
        yield book


def _open_xls(path: Path, file: str) -> Workbook:
    from kenpin.load.excel.xls import XlsWorkbook

    content = path.read_bytes()
    if _ENCRYPTED in content:
        fix = tr("Open it in Excel and save it with no password.")
        raise DataError(tr("this workbook has a password."), file=file, fix=fix)
    return XlsWorkbook(content)


def choose_sheets(book: Workbook, spec: LoadSpec, file: str) -> Choice:
    if not book.sheets:
        raise DataError(tr("the workbook has no worksheet."), file=file, fix=tr("Check the file."))
    if spec.sheet:
        return _named(book, spec.sheet, file)
    filled = [name for name in book.sheets if _has_rows(book, name, rows=1, cells=1)]
    visible = [name for name in filled if book.sheets[name]]
    tables = [name for name in visible if _has_rows(book, name, rows=2, cells=2)]
    choices = tables or visible or filled or list(book.sheets)[:1]
    if len(choices) > 1:
        together = json.dumps("*" if choices == visible else choices, ensure_ascii=False)
        raise KenpinError(
            tr("{number} sheets hold data.", number=len(choices)),
            file=file,
            fix=tr(
                "Set `sheet` to one of: {choices}. If they share a layout, `sheet: {together}` "
                "reads them as one table.",
                choices=", ".join(choices),
                together=together,
            ),
        )
    return Choice(choices, [name for name in filled if name not in choices])


def _named(book: Workbook, patterns: list[str], file: str) -> Choice:
    """Match names and globs. No sheet's name can hold *, ? or a bracket."""
    read: set[str] = set()
    hidden: set[str] = set()
    for pattern in patterns:
        if pattern in book.sheets:
            read.add(pattern)
            continue
        matching = [name for name in book.sheets if fnmatchcase(name, pattern)]
        filled = {name for name in matching if _has_rows(book, name, rows=1, cells=1)}
        visible = {name for name in filled if book.sheets[name]}
        if not visible:
            problem = tr("the workbook has no sheet `{pattern}` with data.", pattern=pattern)
            raise KenpinError(problem, file=file, fix=suggest(pattern, book.sheets))
        read |= visible
        hidden |= filled - visible
    return Choice(
        [name for name in book.sheets if name in read],
        [name for name in book.sheets if name in hidden - read],
    )


def _has_rows(book: Workbook, sheet: str, rows: int, cells: int) -> bool:
    for stored in book.cells(sheet):
        widths = np.unique(stored.cells.rows, return_counts=True)[1]
        rows -= int((widths >= cells).sum())
        if rows <= 0:
            return True
    return False
