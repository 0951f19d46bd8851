"""The stdout, file, parquet and duckdb outputs."""

import bz2
import codecs
import glob
import gzip
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import IO, Annotated, Any, Literal, Self, TextIO

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ConfigDict, Field, model_validator

from kenpin.embulk.csv_formatter import CsvFormatter
from kenpin.embulk.settings import BY_TYPE, Settings, one_of_two_error
from kenpin.embulk.source import ConfigUse
from kenpin.embulk.text import input_format, join_rows, output_style, to_text
from kenpin.embulk.zones import Zone
from kenpin.engines import Relation
from kenpin.engines.address import parse_table
from kenpin.engines.values import parquet_batches
from kenpin.errors import DataError, KenpinError, some_of
from kenpin.language import tr
from kenpin.load.destinations import Delivery, Destination, ParquetDestination, TableDestination
from kenpin.load.settings.deliveries import DeliverySettings, LoadMode
from kenpin.progress import SILENT, Progress
from kenpin.samples import quotation
from kenpin.storage import explain_storage_errors, protocol_of, publish_file

Transform = Callable[[pa.Table], pa.Table]

# kenpin stages every load, so the direct modes are atomic too.
MODES: dict[str, LoadMode] = {
    "by_file": "by_file",
    **dict.fromkeys(("append", "append_direct", "insert", "insert_direct"), "append"),
    **dict.fromkeys(
        ("replace", "replace_backup", "truncate_insert", "delete_in_advance"), "replace"
    ),
    **dict.fromkeys(("merge", "merge_direct"), "merge"),
}


@dataclass
class Request:
    """What an output is told about the run."""

    context: ConfigUse
    stdout: TextIO
    progress: Progress = SILENT
    # From the command line, over the config's.
    mode: LoadMode | None = None
    key: list[str] = field(default_factory=list)
    accept_schema_change: bool = False
    is_incremental: bool = False
    remove: Sequence[str] = ()


@dataclass
class Target:
    """An opened output."""

    destination: Destination
    mode: LoadMode | None = None
    key: list[str] = field(default_factory=list)
    # Applied after the filters.
    transform: Transform | None = None
    keeps_other_columns: bool = False


class Output(Settings, DeliverySettings):
    # `Settings` has already refused or noted every other key.
    model_config = ConfigDict(extra="ignore")

    def delivery_settings(self) -> dict[str, Any]:
        """Return kenpin's own keys that the config sets."""
        return self.model_dump(include=set(DeliverySettings.model_fields), exclude_unset=True)

    def open(self, request: Request) -> AbstractContextManager[Target]:
        raise NotImplementedError


class StdoutOutput(Output):
    type: Literal["stdout"]
    prints_column_names: bool = False
    timezone: Zone | None = None

    def open(self, request: Request) -> AbstractContextManager[Target]:
        return nullcontext(Target(_Stdout(self, request), transform=_with_marks))


def _with_marks(rows: pa.Table) -> pa.Table:
    """Keep the columns' notes of how their times were read, which other outputs drop."""
    return rows


class TextDestination(Destination):
    """Takes rows as text, which cannot be appended to or merged with."""

    def existing(self) -> None:
        return None


class _Stdout(TextDestination):
    name = "stdout"

    def __init__(self, settings: StdoutOutput, request: Request) -> None:
        self.settings, self.request = settings, request

    def publish(self, delivery: Delivery, staged: Relation | None) -> None:
        stream = self.request.stdout
        with (
            pq.ParquetFile(delivery.parquet) as file,
            explain_storage_errors(tr("write the rows"), self.name),
        ):
            if self.settings.prints_column_names:
                stream.write(",".join(file.schema_arrow.names) + "\n")
            for rows in parquet_batches(file):
                stream.write(join_rows(list(map(self._text, rows.schema, rows.columns)), ",", "\n"))
            stream.flush()

    def _text(self, column: pa.Field, values: pa.Array) -> pa.Array:
        style = output_style(column, input_format(column, values), self.settings.timezone)
        return to_text(values, style)


class Encoder(Settings):
    type: Literal["gzip", "bzip2"]
    level: int | None = Field(default=None, ge=1, le=9)

    def open(self, path: Path) -> IO[bytes] | gzip.GzipFile:
        if self.type == "gzip":
            return gzip.GzipFile(path, "wb", self.level or 6, mtime=0)
        return bz2.BZ2File(path, "wb", compresslevel=self.level or 9)


def _numbered(prefix: str, sequence_format: str, numbers: tuple[int, ...], extension: str) -> str:
    try:
        sequence = sequence_format % numbers[: sequence_format.replace("%%", "").count("%")]
    except (TypeError, ValueError):
        problem = tr(
            "`sequence_format: {sequence_format}` is not a format of numbers.",
            sequence_format=sequence_format,
        )
        raise KenpinError(problem, fix=tr("Write it as '%03d.%02d.'")) from None
    return prefix + sequence + extension


class FileOutput(Output):
    type: Literal["file"]
    path_prefix: str
    file_ext: str
    sequence_format: str = "%03d.%02d."
    formatter: Annotated[CsvFormatter, BY_TYPE]
    encoders: list[Encoder] = Field(default=[], max_length=1)

    @contextmanager
    def open(self, request: Request) -> Iterator[Target]:
        context, base_dir = request.context, request.context.base_dir
        earlier = [name for name in context.state.outputs if (base_dir / name).exists()]
        taken = {(base_dir / name).resolve() for name in earlier}
        name = self._free_name(base_dir, taken)
        destination = _CsvFile(self, name, base_dir / name)
        yield Target(destination, transform=_with_marks)
        if not destination.is_written:
            return
        if request.is_incremental:
            context.state.outputs = [*earlier, name]
        folder, start = os.path.split(self.path_prefix)
        alike = (base_dir / folder).glob(f"{glob.escape(start)}*{glob.escape(self.file_ext)}")
        ours = {*taken, destination.path.resolve()}
        if others := sorted(each.name for each in alike if each.resolve() not in ours):
            context.notes.append(
                tr("Beside the output, and not from this run: {others}.", others=some_of(others))
            )

    def _free_name(self, base_dir: Path, taken: set[Path]) -> str:
        """Number the file so that it replaces no rows of an earlier incremental run."""
        if protocol_of(self.path_prefix):
            raise KenpinError(
                tr("the file output writes local files."), fix=tr("Use `type: parquet`.")
            )
        for number in range(len(taken) + 1):
            name = _numbered(self.path_prefix, self.sequence_format, (number, 0), self.file_ext)
            if (base_dir / name).resolve() not in taken:
                return name
        raise KenpinError(
            tr("this file holds the rows of an earlier run, and the new rows would replace them."),
            file=name,
            fix=tr("Move it away, or put a number in `sequence_format`, such as '%03d.'"),
        )


class _CsvFile(TextDestination):
    def __init__(self, settings: FileOutput, name: str, path: Path) -> None:
        self.settings, self.path = settings, path
        self.name, self.staged_beside = name, str(path)
        self.is_written = False

    def publish(self, delivery: Delivery, staged: Relation | None) -> None:
        settings, written = self.settings, delivery.parquet.with_name(self.path.name + ".text")
        encoder = codecs.getincrementalencoder(settings.formatter.charset)()
        with (
            explain_storage_errors(tr("write the file"), self.name),
            pq.ParquetFile(delivery.parquet) as file,
            settings.encoders[0].open(written) if settings.encoders else written.open("wb") as out,
        ):
            has_rows = file.metadata.num_rows > 0
            header = settings.formatter.header(file.schema_arrow.names)
            for text in chain([header], map(settings.formatter.lines, parquet_batches(file))):
                out.write(self._encoded(text, encoder))
            out.write(encoder.encode("", final=True))
        is_shrinking = self.path.exists() and self.path.stat().st_size > written.stat().st_size
        if is_shrinking and not has_rows and not settings.allow_empty:
            raise DataError(
                tr("the load has no rows, and would replace a file that has some."),
                file=self.name,
                fix=tr("Check the input. If an empty result is right, set `allow_empty: true`."),
            )
        publish_file(written, str(self.path))
        self.is_written = True

    def _encoded(self, text: str, encoder: codecs.IncrementalEncoder) -> bytes:
        try:
            return encoder.encode(text)
        except UnicodeEncodeError as error:
            line = text[: error.start].rpartition("\n")[2][-40:] + text[error.start : error.end]
            raise DataError(
                tr(
                    "{charset} has no {character}, in {line}.",
                    charset=self.settings.formatter.charset,
                    character=quotation(text[error.start]),
                    line=quotation(line),
                ),
                file=self.name,
                value=text[error.start],
                fix=tr("Set the formatter's `charset: UTF-8`."),
            ) from None


class _Loaded(Output):
    """An output that takes kenpin's modes, and Embulk's names for them."""

    mode: LoadMode | Literal["insert", "truncate_insert"] | None = None
    merge_keys: list[str] = Field(default=[])

    def target(self, destination: Destination) -> Target:
        return Target(destination, self.mode and MODES[self.mode], self.merge_keys)


class ParquetOutput(_Loaded):
    NO_EFFECT = ("block_size", "page_size", "compression_codec", "overwrite")

    type: Literal["parquet"]
    path: str | None = None
    path_prefix: str | None = None
    file_ext: str = ".parquet"
    sequence_format: str = ".%03d"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.path is None) == (self.path_prefix is None):
            raise one_of_two_error("path", "path_prefix")
        return self

    def open(self, request: Request) -> AbstractContextManager[Target]:
        path = self.path or _numbered(
            self.path_prefix or "", self.sequence_format, (0,), self.file_ext
        )
        return nullcontext(self.target(ParquetDestination(path)))


class DuckdbOutput(_Loaded):
    type: Literal["duckdb"]
    path: str | None = None
    database: str | None = None
    schema_name: str | None = Field(default=None, alias="schema")
    table: str

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.path is None) == (self.database is None):
            raise ValueError(tr("set `path` to the database's file."))
        return self

    @contextmanager
    def open(self, request: Request) -> Iterator[Target]:
        from kenpin.engines.duckdb import DuckDBWarehouse

        path = self.path or self.database or ""
        relation = (
            Relation(self.table, self.schema_name) if self.schema_name else parse_table(self.table)
        )
        with DuckDBWarehouse.open(path) as warehouse:
            yield self.target(TableDestination(warehouse, relation, f"{path}:{relation}"))
