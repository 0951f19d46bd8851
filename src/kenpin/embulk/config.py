"""A whole config: read, checked, and turned into a load."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any, Literal

import pyarrow as pa
from pydantic import Field

from kenpin.embulk.bigquery_output import BigQueryOutput
from kenpin.embulk.database_input import DatabaseInput, MysqlInput, PostgresInput
from kenpin.embulk.database_outputs import MysqlOutput, PostgresOutput
from kenpin.embulk.database_source import DatabaseSource
from kenpin.embulk.document import Document
from kenpin.embulk.file_inputs import GcsInput, Guesser, LocalInput, S3Input
from kenpin.embulk.file_source import FileSource
from kenpin.embulk.filters import Filter
from kenpin.embulk.outputs import DuckdbOutput, FileOutput, ParquetOutput, StdoutOutput, Transform
from kenpin.embulk.parsers import LOAD_SETTINGS, AutoParser, CsvParser
from kenpin.embulk.settings import BY_TYPE, Settings, check
from kenpin.embulk.source import ConfigUse, Source
from kenpin.embulk.text import mark_style
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.load.job import LoadJob
from kenpin.load.spec import column_key

Input = Annotated[LocalInput | S3Input | GcsInput | PostgresInput | MysqlInput, BY_TYPE]
AnyOutput = Annotated[
    StdoutOutput
    | FileOutput
    | ParquetOutput
    | DuckdbOutput
    | PostgresOutput
    | MysqlOutput
    | BigQueryOutput,
    BY_TYPE,
]

# The reader's messages name its own settings.
_IN_EMBULKS_WORDS = {
    **{setting: key for key, setting in reversed(LOAD_SETTINGS.items())},
    "allow_rejects: true": "stop_on_invalid_record: false",
    "stray_quotes: true": "quotes_in_quoted_fields:"
    " ACCEPT_STRAY_QUOTES_ASSUMING_NO_DELIMITERS_IN_FIELDS",
    'quote: ""': "quote: null",
    "null_markers": "null_string` / `null_markers",
}
_SETTING = re.compile(
    f"(?<=`)({'|'.join(sorted(_IN_EMBULKS_WORDS, key=len, reverse=True))})(?=[`:])"
)


class Exec(Settings):
    NO_EFFECT = (
        "max_threads",
        "min_output_tasks",
        "guess_sample_buffer_bytes",
        "sample_buffer_bytes",
    )

    type: Literal["local"] = "local"
    preview_sample_rows: int | None = Field(default=None, gt=0)
    preview_sample_buffer_bytes: int | None = Field(default=None, gt=0)
    guess_plugins: list[Guesser] = Field(default=[])
    exclude_guess_plugins: list[Guesser] = Field(default=[])


class Config(Settings):
    input: Input = Field(alias="in")
    filters: list[Filter] = Field(default=[])
    out: AnyOutput | None = None
    exec: Exec = Field(default_factory=Exec)

    @property
    def parser(self) -> Any:
        return (
            AutoParser(type="auto") if isinstance(self.input, DatabaseInput) else self.input.parser
        )

    def open_source(self, context: ConfigUse) -> Source:
        if isinstance(self.input, DatabaseInput):
            return DatabaseSource(self.input, context)
        if isinstance(self.parser, CsvParser) and not self.parser.columns:
            fix = tr("Write them with: kenpin guess {where} -o config.yml", where=context.where)
            raise KenpinError(tr("`in.parser.columns` is missing."), file=context.where, fix=fix)
        context.read_as_utc |= dict.fromkeys(self.parser.read_as_utc())
        return FileSource(self.input, context)

    def with_filters(self, job: LoadJob, last: Transform | None = None) -> LoadJob:
        """Add the filters to a load, and then an output's own step."""
        repeated, styles = self.parser.repeated_names(), self.parser.time_styles()

        def transform(rows: pa.Table) -> pa.Table:
            fields = (each.with_name(repeated.get(each.name, each.name)) for each in rows.schema)
            marked = [mark_style(f, styles[f.name]) if f.name in styles else f for f in fields]
            rows = pa.Table.from_arrays(rows.columns, schema=pa.schema(marked))
            for step in self.filters:
                rows = step.apply(rows)
            _check_names(rows.column_names)
            return last(rows) if last else pa.table(rows.columns, names=rows.column_names)

        settings = json.dumps([each.model_dump(mode="json") for each in self.filters])
        return replace(job, transform=transform, other_settings=settings)

    @contextmanager
    def in_embulks_words(self) -> Iterator[None]:
        """Have a fix name the keys of this config."""
        try:
            yield
        except KenpinError as error:
            if error.value == "" and getattr(self.parser, "null_string", None):
                error.fix = tr(
                    "Under `null_string` a blank is empty text. Add `blank_is_null: true`."
                )
                raise
            if error.fix and not isinstance(self.parser, AutoParser):
                error.fix = _SETTING.sub(lambda name: _IN_EMBULKS_WORDS[name[0]], error.fix)
            raise


def check_config(document: Document, context: ConfigUse) -> Config:
    """Refuse what kenpin does not know, and note what has no effect."""
    # A state file adds `out: {}`, and a section may be left blank.
    sections = {key: value for key, value in document.items() if value not in (None, {})}
    config, without_effect = check(Config, sections, context.where)
    context.note_without_effect(without_effect)
    return config


def closing_notes(context: ConfigUse) -> list[str]:
    """Return what the user should be told, once the rows are read."""
    if not context.read_as_utc:
        return context.notes
    columns = ", ".join(f"`{name}`" for name in context.read_as_utc)
    warning = tr(
        "Times with no zone are read as UTC in {columns}.\n  If they are local times, set their "
        "zone beside `columns`, such as:\n    default_timezone: Asia/Tokyo\n  If they are UTC, "
        "`default_timezone: Etc/UTC` says so and ends this note.",
        columns=columns,
    )
    return [*context.notes, warning]


def _check_names(names: list[str]) -> None:
    if not names:
        raise KenpinError(tr("the filters leave no column."), fix=tr("Keep at least one."))
    counts = Counter(map(column_key, names))
    for name in names:
        if counts[column_key(name)] > 1 or not name:
            raise KenpinError(
                tr("more than one column is called `{name}`.", name=name)
                if name
                else tr("a column has no name."),
                fix=tr("Rename it, or add the rename filter's rule `unique_number_suffix`."),
            )
