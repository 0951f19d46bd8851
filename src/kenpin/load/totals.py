"""Sets aside a table's total rows, once its other rows are shown to add up to them.

Sums cost time, so only a file with a labelled row has them made, in a reading of its own.
"""

from bisect import bisect_left
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

import pyarrow as pa

from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.batches import Batches, RawBatch, Tally
from kenpin.load.spec import LoadSpec, column_key
from kenpin.load.total_checks import Comparison, compare_totals
from kenpin.load.total_rows import Survey, ends_in_bare_figures, find_labelled
from kenpin.samples import quotation, shown

_MOST_ROUNDED = Decimal("0.02")


def without_totals(
    batches: Batches, read_again: Callable[[], Batches], spec: LoadSpec, tally: Tally
) -> Batches:
    survey: Survey | None = None
    totals: list[Comparison] = []
    positions: list[int] = []
    rows = 0
    for batch in batches:
        if survey is None and _may_hold_total(batch, spec):
            survey = Survey(spec, usual_mark="," if tally.delimiter == ";" else ".")
            # This reading meets the same fault, after the faults above it.
            with suppress(DataError):
                totals = compare_totals(survey.read(read_again()))
            positions = [each.row.above.rows for each in totals if each.row.is_row]
        end = rows + batch.table.num_rows
        inside = positions[bisect_left(positions, rows) : bisect_left(positions, end)]
        yield _set_aside(batch, {each - rows for each in inside}, tally) if inside else batch
        rows = end
    names = survey.names if survey else []
    _refuse_differences(totals, names, spec, tally)
    _miss_closing_total(totals, rows, spec, tally)
    if survey:
        _note_totals(totals, names, tally)
        _note_rows_kept(survey, totals, tally)
        _remember_columns(totals, names, tally)


def _may_hold_total(batch: RawBatch, spec: LoadSpec) -> bool:
    table = batch.table
    return bool(
        batch.footer_totals
        or ends_in_bare_figures(table)
        or find_labelled(table, spec.total_labels)
    )


def _set_aside(batch: RawBatch, totals: Collection[int], tally: Tally) -> RawBatch:
    sources = batch.sources()
    for line, text in (sources[index] for index in sorted(totals)):
        tally.set_aside("total", line, len(text.splitlines()) or 1, text)
    is_kept = [index not in totals for index in range(batch.table.num_rows)]
    kept = [source for source, keep in zip(sources, is_kept, strict=True) if keep]
    table = batch.table.filter(pa.array(is_kept))
    return replace(batch, table=table, sources=lambda: kept, known_lines=None)


def _refuse_differences(
    totals: Sequence[Comparison], names: Sequence[str], spec: LoadSpec, tally: Tally
) -> None:
    expected = tally.habits.summed_columns if spec.total_columns is None else spec.total_columns
    keys = set(map(column_key, expected))
    for total in totals:
        broken = [column for column in total.differing if column_key(names[column]) in keys]
        if total.differing and not total.adds_up:
            raise _difference(total, list(total.differing), names, tally, _mismatch_fix(total))
        if broken and spec.total_columns is None:
            still = ", ".join(f'"{names[column]}"' for column in total.evidence)
            fix = tr(
                "This column added up in the source's earlier files, so get the file again. If it "
                "need not add up, set `total_columns: [{still}]`.",
                still=still,
            )
            raise _difference(total, broken, names, tally, fix)
        if broken:
            fix = tr("`total_columns` says that this column must add up, so get the file again.")
            raise _difference(total, broken, names, tally, fix)


def _mismatch_fix(total: Comparison) -> str:
    """Offer a tolerance only for a gap that rounding can make, since it would hide any other."""
    sums, rows = total.group.figures, total.group.rows
    gaps = [
        gap
        for column, stated in total.differing.items()
        if (gap := abs(stated - sums[column])) <= min(Decimal(rows), abs(stated) * _MOST_ROUNDED)
    ]
    if not gaps:
        return tr("Get the whole file again. If the row is data, set `totals: keep`.")
    return tr(
        "Get the whole file again. If its figures are rounded, set `total_tolerance: {gap}`. If "
        "the row is data, set `totals: keep`.",
        gap=figure(min(gaps)),
    )


def _difference(
    total: Comparison, columns: Sequence[int], names: Sequence[str], tally: Tally, fix: str
) -> DataError:
    figures = "; ".join(
        tr(
            "{name} is {stated}, but its rows add up to {sum}",
            name=names[column],
            stated=figure(total.differing[column]),
            sum=figure(total.group.figures[column]),
        )
        for column in columns
    )
    return DataError(
        tr(
            "the total {text} does not match the {rows:,} rows above it: {figures}.",
            text=quotation(total.row.text),
            rows=total.group.rows,
            figures=figures,
        ),
        file=tally.account.label,
        line=total.row.line,
        fix=fix,
    )


def figure(amount: Decimal) -> str:
    """
    >>> figure(Decimal("1200.5000"))
    '1200.5'
    """
    return shown(f"{amount.normalize():f}")


def _miss_closing_total(
    totals: Sequence[Comparison], rows: int, spec: LoadSpec, tally: Tally
) -> None:
    if totals and totals[-1].closes_table:
        return
    if spec.totals == "require":
        raise DataError(
            tr("the table does not end in a total, so the file may be cut short."),
            file=tally.account.label,
            fix=tr(
                "Get the whole file again. If its total has an unusual label, add that to "
                "`total_labels`."
            ),
        )
    if rows and tally.habits.summed_columns and spec.total_columns is None:
        tally.warnings.append(
            tr(
                "the table does not end in a total, as the source's earlier files did, so it may "
                "be cut short. If that is right, set `total_columns: []`."
            )
        )


def _note_totals(totals: Sequence[Comparison], names: Sequence[str], tally: Tally) -> None:
    if not totals:
        return
    last = totals[-1]
    figures = ", ".join(f"{names[column]} {figure(sum)}" for column, sum in last.agreeing.items())
    tally.notes.append(
        tr(
            "verified: the total on line {line} matches its {rows:,} rows ({figures}).",
            line=last.row.line,
            rows=last.group.rows,
            figures=figures or last.group.rows,
        )
    )
    if len(totals) > 1:
        tally.notes.append(
            tr("verified: each of the {number:,} totals matches its rows.", number=len(totals))
        )
    if differing := sorted({column for total in totals for column in total.differing}):
        listed = ", ".join(names[column] for column in differing)
        tally.notes.append(
            tr("these columns do not add up to their total: {listed}.", listed=listed)
        )


def _note_rows_kept(survey: Survey, totals: Sequence[Comparison], tally: Tally) -> None:
    taken = {total.row for total in totals}
    kept = (row for row in survey.labelled if row.figures and row.label.word and row not in taken)
    if row := next(kept, None):
        tally.notes.append(
            tr(
                "rows labelled {text}, first on line {line}, are loaded as data, since they are "
                "not the sums of the rows above them.",
                text=quotation(row.text),
                line=row.line,
            )
        )


def _remember_columns(totals: Sequence[Comparison], names: Sequence[str], tally: Tally) -> None:
    # Over one row, a rate adds up too.
    if totals and totals[-1].closes_table and totals[-1].group.rows > 1:
        summed = [*tally.habits.summed_columns, *(names[each] for each in totals[-1].evidence)]
        tally.habits = replace(tally.habits, summed_columns=list(dict.fromkeys(summed)))
