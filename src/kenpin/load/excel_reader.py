"""Reads a workbook's sheets as text columns."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kenpin.errors import DataError
from kenpin.language import tr, translatable
from kenpin.load.batches import Batches, Tally
from kenpin.load.excel.merges import DownFiller
from kenpin.load.excel.number_formats import spell
from kenpin.load.excel.sheet_table import read_table
from kenpin.load.excel.sheets import Choice, choose_sheets, explain_damage, open_workbook
from kenpin.load.excel.workbook import NOT_A_NUMBER, Cells, StoredCells, Workbook
from kenpin.load.spec import LoadSpec
from kenpin.samples import shown

_RECALCULATE = translatable(
    "Open the workbook in Excel or LibreOffice, recalculate it, and save it again."
)


def sheet_readers(path: Path, spec: LoadSpec, file: str) -> Iterator[Callable[[Tally], Batches]]:
    """Yield a function for each sheet to read. It can be called until the next is taken."""
    with open_workbook(path, file) as book:
        with explain_damage(file):
            choice = choose_sheets(book, spec, file)
        for sheet in choice.read:
            yield partial(_read_sheet, book, sheet, choice, spec)


def _read_sheet(
    book: Workbook, sheet: str, choice: Choice, spec: LoadSpec, tally: Tally
) -> Batches:
    account = tally.account
    account.sheet = sheet
    if not spec.sheet:
        account.inferred["sheet"] = sheet
    if choice.skipped and sheet == choice.read[0]:
        tally.notes.append(
            tr(
                "these sheets were not read (see `sheet`): {skipped}.",
                skipped=", ".join(choice.skipped),
            )
        )
    with explain_damage(account.label):
        merges = book.merges(sheet)
    filler = DownFiller(merges, spec)

    def blocks() -> Iterator[Cells]:
        return filler.fill(_spelled(book, sheet, spec.decimal_mark or ".", account.label))

    yield from read_table(blocks, merges, spec, tally)
    if filler.amount_address:
        tally.notes.append(
            tr(
                "a number that is merged down rows, as in {cell}, is loaded in the "
                "first of them only. If it belongs in each, set `fill_merged: all`.",
                cell=filler.amount_address,
            )
        )


def _spelled(book: Workbook, sheet: str, decimal_mark: str, file: str) -> Iterator[Cells]:
    """Yield the sheet's cells as text, and refuse formulas whose results are not known."""
    first_formula, has_results = None, not book.awaits_calculation
    with explain_damage(file):
        for stored in book.cells(sheet):
            cells = stored.cells
            if cells.text.null_count:
                index = pc.index(cells.text.is_null(), True).as_py()
                problem = tr(
                    "the formula in {cell} was saved without its result.",
                    cell=cells.address(index),
                )
                raise DataError(
                    problem, file=file, line=int(cells.rows[index]), fix=tr(_RECALCULATE)
                )
            if not has_results and stored.is_formula.any():
                first_formula = first_formula or cells.address(int(stored.is_formula.argmax()))
                has_results = pc.not_equal(cells.text.filter(stored.is_formula), "0").true_count > 0
            yield _with_numbers_spelled(stored, book, decimal_mark, file)
    if first_formula and not has_results:
        problem = tr(
            "the formulas, from {cell} on, were never calculated: each holds 0.",
            cell=first_formula,
        )
        raise DataError(problem, file=file, fix=tr(_RECALCULATE))


def _with_numbers_spelled(stored: StoredCells, book: Workbook, mark: str, file: str) -> Cells:
    cells, styles, _ = stored
    by_format: dict[str | int, list[int]] = {}
    for style in set(np.unique(styles).tolist()) - {NOT_A_NUMBER}:
        by_format.setdefault(book.number_formats[style], []).append(style)
    text = cells.text
    for code, its_styles in by_format.items():
        has_format = pa.array(np.isin(styles, its_styles))
        numbers = pc.ascii_trim_whitespace(cells.text.filter(has_format))
        spelled = spell(numbers, code, book.counts_from_1904, mark)
        text = pc.replace_with_mask(text, has_format, spelled)
    if text.null_count:
        index = pc.index(text.is_null(), True).as_py()
        raise DataError(
            tr(
                "{cell} is marked as a date but holds {text}, which is outside the calendar.",
                cell=cells.address(index),
                text=shown(cells.text[index].as_py()),
            ),
            file=file,
            line=int(cells.rows[index]),
            fix=tr("Give the cell a number format, or correct it."),
        )
    return Cells(cells.rows, cells.columns, text)
