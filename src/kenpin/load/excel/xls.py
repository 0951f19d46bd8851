"""The cells of an .xls workbook, from Excel 2003 or earlier."""

import io
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import xlrd

from kenpin.load.excel.workbook import NOT_A_NUMBER, Cells, Merge, StoredCells, UnreadableWorkbook

_BLOCK_ROWS = 5000
_NUMBERS = (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE)


class XlsWorkbook:
    # The format has no way to store a formula without a result.
    awaits_calculation = False

    def __init__(self, content: bytes) -> None:
        try:
            self._book = xlrd.open_workbook(
                file_contents=content,
                logfile=io.StringIO(),
                formatting_info=True,
                on_demand=True,
                ragged_rows=True,
            )
        # xlrd meets damage with whatever its next step raises.
        except Exception as error:
            raise UnreadableWorkbook(error) from error
        book = self._book
        self._sheet = lru_cache(maxsize=1)(self._load_sheet)
        self.sheets = {name: not self._sheet(name).visibility for name in book.sheet_names()}
        self.counts_from_1904 = bool(book.datemode)
        codes = {key: each.format_str for key, each in book.format_map.items()}
        self.number_formats: list[str | int] = [
            codes.get(style.format_key) or style.format_key for style in book.xf_list
        ]

    def _load_sheet(self, name: str) -> Any:
        try:
            sheet = self._book.sheet_by_name(name)
        except Exception as error:
            raise UnreadableWorkbook(error) from error
        self._book.unload_sheet(name)
        return sheet

    def merges(self, sheet: str) -> list[Merge]:
        ranges = self._sheet(sheet).merged_cells
        return [Merge(top + 1, left, bottom, right - 1) for top, bottom, left, right in ranges]

    def cells(self, sheet: str) -> Iterator[StoredCells]:
        loaded = self._sheet(sheet)
        for start in range(0, loaded.nrows, _BLOCK_ROWS):
            filled = [
                (row + 1, column, *_stored(cell))
                for row in range(start, min(start + _BLOCK_ROWS, loaded.nrows))
                for column, cell in enumerate(loaded.row(row))
                if cell.value != ""
            ]
            if filled:
                rows, columns, text, styles = zip(*filled, strict=True)
                cells = Cells(np.array(rows), np.array(columns), pa.array(text, pa.string()))
                yield StoredCells(cells, np.array(styles), np.zeros(len(cells), np.bool_))


def _stored(cell: Any) -> tuple[str, int]:
    if cell.ctype in _NUMBERS:
        return repr(cell.value), cell.xf_index
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return str(bool(cell.value)).lower(), NOT_A_NUMBER
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return xlrd.error_text_from_code.get(cell.value, "#N/A"), NOT_A_NUMBER
    return cell.value, NOT_A_NUMBER
