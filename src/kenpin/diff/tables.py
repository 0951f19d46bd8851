"""`kenpin diff A B`: any two tables or files."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from kenpin.diff.outcome import outcome_of
from kenpin.diff.rows.compare import compare
from kenpin.diff.rows.local_duckdb import LocalDuckDB, open_local_duckdb
from kenpin.diff.rows.side import Side, find_side
from kenpin.diff.rules import DiffOptions, Key, Rules, columns_in
from kenpin.engines import QueryError, ScanBudget, open_table, size_text
from kenpin.errors import KenpinError, suggest
from kenpin.language import tr, translatable
from kenpin.progress import SILENT, Progress
from kenpin.redact import redact_url
from kenpin.results import Outcome
from kenpin.samples import values_are_hidden

_IN_NEITHER = translatable("{flag}: no column `{name}` is in either side.")
_NOT_COMPARED = translatable("{flag}: no column `{name}` is in what is compared.")


class _Opened(NamedTuple):
    name: str
    side: Side
    keys: Sequence[Key] = ()
    notes: Sequence[str] = ()


def diff_tables(
    before: str,
    after: str,
    options: DiffOptions | None = None,
    progress: Progress = SILENT,
    budget: ScanBudget | None = None,
) -> Outcome:
    """Compare two files, `FILE.duckdb:TABLE`s or database URLs. Reads only."""
    options, budget = options or DiffOptions(), budget or ScanBudget()
    with ExitStack() as stack:
        local = stack.enter_context(open_local_duckdb(options.memory_limit, progress))
        opened = [_open(address, local, budget, stack) for address in (before, after)]
        old, new = (one.side for one in opened)
        rules = _rules(options, old, new, [key for one in opened for key in one.keys])
        try:
            old, new = old.where(options.where), new.where(options.where)
        except QueryError as error:
            raise KenpinError(
                tr("--where does not fit both sides: {problem}", problem=error.problem)
            ) from error
        result = compare(" -> ".join(one.name for one in opened), *local.meet(old, new), rules)
    result.root_cause = result.failed
    if options.where:
        result.notes.append(tr("Only rows where {where} were compared.", where=options.where))
    if result.failed and values_are_hidden():
        result.notes.append(tr("No rows are shown, since the project sets `samples` to false."))
    result.notes += [note for one in opened for note in one.notes]
    scanned = [tr("kenpin's own queries scanned {scanned}.", scanned=size_text(budget.scanned))]
    return outcome_of([result], scanned if budget.scanned else [])


def _open(address: str, local: LocalDuckDB, budget: ScanBudget, stack: ExitStack) -> _Opened:
    table = open_table(address, read_only=True)
    if table is None:
        # Two tables need no reader of files, and it is slow to import.
        from kenpin.diff.rows.read_file import open_file

        side, notes = open_file(address, local)
        return _Opened(redact_url(address), side, notes=notes)
    warehouse, relation = stack.enter_context(table[0]), table[1]
    warehouse.progress, warehouse.budget = local.progress, budget
    if warehouse.engine.in_process:
        found = local.take(warehouse, {address: relation})[address]
    else:
        found = find_side(warehouse, relation)
    if isinstance(found, KenpinError):
        raise KenpinError(
            found.problem, file=address, fix=found.fix or tr("Check the table's name.")
        )
    key = warehouse.primary_key(relation)
    # A database URL names its table in the query, which is never shown.
    name = f"{redact_url(address.partition('?')[0])}:{relation}" if "://" in address else address
    return _Opened(name, found, [Key(tuple(key), translatable("primary key"))] if key else [])


def _rules(options: DiffOptions, before: Side, after: Side, declared: Sequence[Key]) -> Rules:
    known = list(dict.fromkeys([*before.names, *after.names]))
    shared = [name for name in before.names if name in after.names]
    ignored = _columns("--ignore-column", options.ignore_columns, known, _IN_NEITHER)
    usable = [name for name in shared if name not in ignored]
    key = _columns("--key", options.key, usable, _NOT_COMPARED)
    return Rules(
        keys=[Key(tuple(key), "--key")] if key else declared,
        ignored=dict.fromkeys(ignored, "--ignore-column"),
        tolerance=options.tolerance or 0,
        samples=0 if values_are_hidden() else options.samples,
    )


def _columns(flag: str, values: Sequence[str], known: Sequence[str], unknown: str) -> list[str]:
    names = [name for value in values for name in columns_in(value, known)]
    for name in names:
        if name not in known:
            raise KenpinError(
                tr(unknown, flag=flag, name=name),
                fix=suggest(name, known),
            )
    return names
