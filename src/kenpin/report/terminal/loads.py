"""Each load's row accounting, and what was inferred."""

import json
from collections.abc import Iterator

from kenpin.report.terminal.text import Line, Styled, align, count
from kenpin.results import Outcome
from kenpin.results.load import FileAccount, LoadResult, SetAside

_FILES_SHOWN = 10
_REJECTS_SHOWN = 3
_LONGEST_EXCERPT = 100
_HEADINGS = {
    "loaded": Styled("Loaded", "green"),
    "skipped": Styled("Skipped", "dim"),
    "held": Styled("Held back", "yellow"),
    "read": Styled("Read", "green"),
    "failed": Styled("Not loaded", "red"),
}


def section(outcome: Outcome) -> Iterator[Line]:
    for load in outcome.loads or []:
        yield from describe_load(load)


def describe_load(load: LoadResult) -> Iterator[Line]:
    destination = f" -> {load.destination}" if load.destination not in (None, load.name) else ""
    mode = f" ({load.mode})" if load.mode not in (None, "replace") else ""
    why = f": {_why_skipped(load)}" if load.status == "skipped" else ""
    yield [_HEADINGS[load.status], f" {load.name}{destination}{mode}{why}"]
    if load.status == "loaded" and len(load.files) > 1:
        yield f"  {_accounting(load)}"
    if load.rows_removed:
        yield f"  {count(load.rows_removed, 'earlier row')} taken out"
    if load.files_already_loaded and load.status != "skipped":
        yield f"  {count(len(load.files_already_loaded), 'file')} already loaded"
    yield from describe_reading(load)


def _why_skipped(load: LoadResult) -> str:
    if load.earlier is None:
        return "nothing new"
    files, loaded = count(load.earlier.files, "file"), count(load.earlier.rows_loaded, "row")
    return f"{files} unchanged, {loaded} loaded + {load.earlier.rows_rejected:,} rejected"


def describe_reading(load: LoadResult) -> Iterator[Line]:
    """Describe the files, columns and notes, whether or not anything was written."""
    for file in load.files[:_FILES_SHOWN]:
        yield from _describe_file(file)
    if len(load.files) > _FILES_SHOWN:
        yield f"  and {count(len(load.files) - _FILES_SHOWN, 'more file')}: see --format json"
    if load.columns and load.columns_changed:
        yield "  columns:"
        yield from align(
            ([column.name, column.type, Styled(column.origin, "dim")] for column in load.columns),
            indent="    ",
        )
    if load.rejects_path:
        yield f"  rejected rows are kept in {load.rejects_path}"
    for reject in load.first_rejects[:_REJECTS_SHOWN]:
        column = f", column {reject.column}" if reject.column else ""
        yield f"    {reject.file}, line {reject.line}{column}: {reject.reason}"
    rejected = load.rows_rejected + (load.earlier.rows_rejected if load.earlier else 0)
    if load.first_rejects and rejected > _REJECTS_SHOWN:
        yield f"    and {rejected - _REJECTS_SHOWN:,} more"
    for note in load.notes:
        yield ["  ", Styled("note: ", "yellow"), note]


def _accounting(rows: LoadResult | FileAccount) -> str:
    return (
        f"{count(rows.rows_read, 'row')} read = {rows.rows_loaded:,} loaded"
        f" + {rows.rows_rejected:,} rejected"
    )


def _describe_file(file: FileAccount) -> Iterator[Line]:
    yield f"  {file.label}: {_accounting(file)}"
    if file.inferred:
        settings = (
            f"{key}: {json.dumps(value, ensure_ascii=False)}"
            for key, value in file.inferred.items()
        )
        yield f"    inferred {', '.join(settings)}"
    if totals := [count(lines, f"{kind} line") for kind, lines in file.lines_set_aside.items()]:
        yield f"    set aside {', '.join(totals)}"
        shown = (run for run in file.set_aside if run.kind != "header")
        yield from align(map(_describe_run, shown), indent="      ")


def _describe_run(run: SetAside) -> list[str]:
    last = run.first_line + run.lines - 1
    where = f"line {last}" if run.lines == 1 else f"lines {run.first_line}-{last}"
    cut = "..." if len(run.text) > _LONGEST_EXCERPT else ""
    return [where, run.kind, run.text[:_LONGEST_EXCERPT] + cut]
