"""Hands each of a load's files to the reader of its format."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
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
            tally = Tally(FileAccount(content.name), habits=habits)
            content.advance = advance
            yield tally, _read(content, job.spec, tally, scratch)
            habits = tally.habits


def _read(content: Content, spec: LoadSpec, tally: Tally, scratch: Path) -> Batches:
    inferred = tally.account.inferred
    file_format = spec.format or content.infer_format()
    if spec.format is None:
        inferred["format"] = file_format
    if spec.compression is None and content.compression != "none":
        inferred["compression"] = content.compression
    if file_format == "parquet":
        return read_parquet(content.seekable(scratch), content.name)
    if file_format == "json":
        return read_json(content, spec, tally)
    batches = _read_table(file_format, content, spec, tally, scratch)
    if not spec.checks_totals:
        return batches

    def read_again() -> Batches:
        unwatched = replace(content, advance=lambda amount: None)
        return _read_table(file_format, unwatched, spec, Tally(FileAccount(content.name)), scratch)

    return without_totals(batches, read_again, spec, tally)


def _read_table(
    file_format: Format, content: Content, spec: LoadSpec, tally: Tally, scratch: Path
) -> Batches:
    if file_format == "excel":
        from kenpin.load.excel_reader import read_excel

        return read_excel(content.seekable(scratch), spec, tally)
    return (read_fixed if file_format == "fixed" else read_csv)(content, spec, tally)
