"""`kenpin diff A B`: any two tables or files."""

from collections.abc import Sequence
from contextlib import ExitStack

from kenpin.diff.outcome import outcome_of
from kenpin.diff.rows.compare import compare
from kenpin.diff.rows.local_duckdb import LocalDuckDB, open_local_duckdb
from kenpin.diff.rows.side import Side, find_side
from kenpin.diff.rules import DiffOptions, Key, Rules, columns_in
from kenpin.errors import KenpinError, suggest
from kenpin.progress import SILENT, Progress
from kenpin.redact import redact
from kenpin.results import Outcome
from kenpin.results.load import LoadResult
from kenpin.warehouses import QueryError, open_table


def diff_tables(
    before: str, after: str, options: DiffOptions | None = None, progress: Progress = SILENT
) -> Outcome:
    """Compare two files, `FILE.duckdb:TABLE`s or database URLs. Reads only."""
    options = options or DiffOptions()
    with ExitStack() as stack:
        local = stack.enter_context(open_local_duckdb(options.memory_limit, progress))
        (old, old_load), (new, new_load) = (
            _open(address, local, stack) for address in (before, after)
        )
        rules = _rules(options, old, new)
        try:
            old, new = old.where(options.where), new.where(options.where)
        except QueryError as error:
            raise KenpinError(f"--where does not fit both sides: {error.problem}") from error
        result = compare(redact(f"{before} -> {after}"), *local.meet(old, new), rules)
    result.root_cause = result.failed
    if options.where:
        result.notes.append(f"Only rows where {options.where} were compared.")
    result.notes += [_describe(load) for load in (old_load, new_load) if load]
    return outcome_of([result])


def _open(address: str, local: LocalDuckDB, stack: ExitStack) -> tuple[Side, LoadResult | None]:
    opened = open_table(address, read_only=True)
    if opened is None:
        # Two tables need no reader of files, and it is slow to import.
        from kenpin.diff.rows.read_file import open_file

        return open_file(address, local)
    warehouse, relation = stack.enter_context(opened[0]), opened[1]
    warehouse.progress = local.progress
    if warehouse.capabilities.in_process:
        side = local.take(warehouse, {address: relation})[address]
    else:
        side = find_side(warehouse, relation)
    if isinstance(side, KenpinError):
        raise KenpinError(side.problem, file=address, fix=side.fix or "Check the table's name.")
    return side, None


def _rules(options: DiffOptions, before: Side, after: Side) -> Rules:
    known = list(dict.fromkeys([*before.names, *after.names]))
    shared = [name for name in before.names if name in after.names]
    ignored = _columns("--ignore-column", options.ignore_columns, known, "either side")
    usable = [name for name in shared if name not in ignored]
    key = _columns("--key", options.key, usable, "what is compared")
    return Rules(
        keys=[Key(tuple(key), "--key")] if key else [],
        ignored=dict.fromkeys(ignored, "--ignore-column"),
        tolerance=options.tolerance,
        samples=options.samples,
    )


def _columns(flag: str, values: Sequence[str], known: Sequence[str], place: str) -> list[str]:
    names = [name for value in values for name in columns_in(value, known)]
    for name in names:
        if name not in known:
            raise KenpinError(
                f"{flag}: no column `{name}` is in {place}.", fix=suggest(name, known)
            )
    return names


def _describe(load: LoadResult) -> str:
    """Say which lines of a text file were not rows, since those are not compared."""
    kinds = dict.fromkeys(kind for file in load.files for kind in file.lines_set_aside)
    others = [kind for kind in kinds if kind != "header"]
    aside = f"; its {' and '.join(others)} lines were not compared" if others else ""
    return f"{load.name} was read as `kenpin preview` shows it, with inferred types{aside}."
