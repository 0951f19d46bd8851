"""Each load's row accounting, and what was inferred."""

import json
from collections.abc import Iterator

from kenpin.language import tr, tr_plural, translatable
from kenpin.report import words
from kenpin.report.terminal.text import Line, Styled, align
from kenpin.results import Outcome
from kenpin.results.load import FileAccount, LoadResult, SetAside

_FILES_SHOWN = 10
_REJECTS_SHOWN = 3
_LONGEST_EXCERPT = 100
_HEADINGS = {
    "loaded": Styled(translatable("Loaded"), "green"),
    "skipped": Styled(translatable("Skipped"), "dim"),
    "held": Styled(translatable("Held back"), "yellow"),
    "read": Styled(translatable("Read"), "green"),
    "failed": Styled(translatable("Not loaded"), "red"),
}


def section(outcome: Outcome) -> Iterator[Line]:
    for load in outcome.loads or []:
        yield from describe_load(load)


def describe_load(load: LoadResult) -> Iterator[Line]:
    destination = f" -> {load.destination}" if load.destination not in (None, load.name) else ""
    mode = f" ({load.mode})" if load.mode not in (None, "replace") else ""
    why = f": {_why_skipped(load)}" if load.status == "skipped" else ""
    heading, style = _HEADINGS[load.status]
    yield [Styled(tr(heading), style), f" {load.name}{destination}{mode}{why}"]
    if load.status == "loaded" and len(load.files) > 1:
        yield f"  {_accounting(load)}"
    if load.rows_removed:
        yield "  " + tr_plural(
            "{count:,} earlier row taken out", "{count:,} earlier rows taken out", load.rows_removed
        )
    if load.files_already_loaded and load.status != "skipped":
        files = len(load.files_already_loaded)
        yield "  " + tr_plural(
            "{count:,} file already loaded", "{count:,} files already loaded", files
        )
    yield from describe_reading(load)


def _why_skipped(load: LoadResult) -> str:
    if load.earlier is None:
        return tr("nothing new")
    return tr_plural(
        "{count:,} file unchanged, {loaded} loaded + {rejected:,} rejected",
        "{count:,} files unchanged, {loaded} loaded + {rejected:,} rejected",
        load.earlier.files,
        loaded=words.rows(load.earlier.rows_loaded),
        rejected=load.earlier.rows_rejected,
    )


def describe_reading(load: LoadResult) -> Iterator[Line]:
    """Describe the files, columns and notes, whether or not anything was written."""
    for file in load.files[:_FILES_SHOWN]:
        yield from _describe_file(file)
    if len(load.files) > _FILES_SHOWN:
        yield "  " + tr_plural(
            "and {count:,} more file: see --format json",
            "and {count:,} more files: see --format json",
            len(load.files) - _FILES_SHOWN,
        )
    if load.columns and load.columns_changed:
        yield "  " + tr("columns:")
        yield from align(
            (
                [column.name, column.type, Styled(words.word(column.origin), "dim")]
                for column in load.columns
            ),
            indent="    ",
        )
    if load.rejects_path:
        yield "  " + tr("rejected rows are kept in {file}", file=load.rejects_path)
    for reject in load.first_rejects[:_REJECTS_SHOWN]:
        line = tr("line {line}", line=reject.line)
        column = reject.column and tr("column {column}", column=reject.column)
        yield f"    {', '.join(filter(None, (reject.file, line, column)))}: {reject.reason}"
    rejected = load.rows_rejected + (load.earlier.rows_rejected if load.earlier else 0)
    if load.first_rejects and rejected > _REJECTS_SHOWN:
        yield "    " + tr("and {count:,} more", count=rejected - _REJECTS_SHOWN)
    for note in load.notes:
        yield ["  ", Styled(tr("note: "), "yellow"), note]


def _accounting(rows: LoadResult | FileAccount) -> str:
    return tr(
        "{read} read = {loaded:,} loaded + {rejected:,} rejected",
        read=words.rows(rows.rows_read),
        loaded=rows.rows_loaded,
        rejected=rows.rows_rejected,
    )


def _describe_file(file: FileAccount) -> Iterator[Line]:
    yield f"  {file.label}: {_accounting(file)}"
    if file.inferred:
        settings = (
            f"{key}: {json.dumps(value, ensure_ascii=False)}"
            for key, value in file.inferred.items()
        )
        yield "    " + tr("inferred {settings}", settings=", ".join(settings))
    if file.lines_set_aside:
        yield "    " + tr("set aside {lines}", lines=words.lines_set_aside(file.lines_set_aside))
        shown = (run for run in file.set_aside if run.kind != "header")
        yield from align(map(_describe_run, shown), indent="      ")


def _describe_run(run: SetAside) -> list[str]:
    last = run.first_line + run.lines - 1
    where = (
        tr("line {line}", line=last)
        if run.lines == 1
        else tr("lines {first}-{last}", first=run.first_line, last=last)
    )
    cut = "..." if len(run.text) > _LONGEST_EXCERPT else ""
    return [where, words.word(run.kind), run.text[:_LONGEST_EXCERPT] + cut]
