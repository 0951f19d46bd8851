"""Hands each of a load's files to the reader of its format."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from kenpin.load.batches import Batches, Tally
from kenpin.load.csv_reader import read_csv
from kenpin.load.fixed_reader import read_fixed
from kenpin.load.habits import Habits
from kenpin.load.inputs import InputFile
from kenpin.load.job import LoadJob
from kenpin.load.json_reader import read_json
from kenpin.load.settings.layout import Format
from kenpin.load.spec import LoadSpec
from kenpin.load.totals import without_totals
from kenpin.load.typed_reader import read_parquet, read_typed
from kenpin.load.unpacking import Content, unpack
from kenpin.progress import Advance
from kenpin.results.load import FileAccount


def open_files(
    job: LoadJob,
    files: Sequence[InputFile],
    scratch: Path,
    advance: Advance,
    habits: Habits | None = None,
) -> Iterator[tuple[Tally, Batches]]:
    """Yield each file's batches, with the tally that reading them fills in."""
    habits = habits or Habits()
    if job.source:
        yield Tally(FileAccount(job.spec.path)), read_typed(job.source())
    for file in files:
        for content in unpack(file.name, file.local_path(scratch), job.spec):
            content.advance = advance
            file_format = job.spec.format or content.infer_format()
            for read in _readers(file_format, content, job.spec, scratch):
                tally = Tally(_account(content, file_format, job.spec), habits=habits)
                batches = _until_final_fault(read(tally))
                if job.spec.checks_totals and file_format not in ("json", "parquet"):
                    again = partial(_read_again, read, content)
                    batches = without_totals(batches, again, job.spec, tally)
                yield tally, batches
                habits = tally.habits


def _account(content: Content, file_format: Format, spec: LoadSpec) -> FileAccount:
    account = FileAccount(content.name)
    if spec.format is None:
        account.inferred["format"] = file_format
    if spec.compression is None and content.compression != "none":
        account.inferred["compression"] = content.compression
    return account


def _readers(
    file_format: Format, content: Content, spec: LoadSpec, scratch: Path
) -> Iterable[Callable[[Tally], Batches]]:
    """Return a function that reads the file, or one for each of a workbook's sheets."""
    if file_format == "excel":
        from kenpin.load.excel_reader import sheet_readers

        return sheet_readers(content.seekable(scratch), spec, content.name)
    if file_format == "parquet":
        return [lambda tally: read_parquet(content.seekable(scratch), content.name)]
    read = {"json": read_json, "fixed": read_fixed, "csv": read_csv}[file_format]
    return [partial(read, content, spec)]


def _until_final_fault(batches: Batches) -> Batches:
    for batch in batches:
        yield batch
        if batch.final_fault:
            # The traceback would keep the reader, with its file and thread, alive.
            del batches
            raise batch.final_fault


def _read_again(read: Callable[[Tally], Batches], content: Content) -> Batches:
    """Read a file while its first reading waits, and report no progress."""
    advance, content.advance = content.advance, lambda amount: None
    try:
        yield from _until_final_fault(read(Tally(FileAccount(content.name))))
    finally:
        content.advance = advance
