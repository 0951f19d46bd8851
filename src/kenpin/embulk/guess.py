"""Writes a config from what the reader infers, and reads the files with it to prove it."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from kenpin.embulk import is_config
from kenpin.embulk.config import Config, check_config, closing_notes
from kenpin.embulk.database_input import DatabaseInput
from kenpin.embulk.document import Document, OneLine, to_yaml
from kenpin.embulk.file_source import FileSource
from kenpin.embulk.guess_habits import embulk_dialect, embulk_markers, embulk_types
from kenpin.embulk.guess_parsers import Findings, auto_parser, embulk_parser
from kenpin.embulk.guess_rows import has_nulls, same_values
from kenpin.embulk.parsers import CsvParser
from kenpin.embulk.preview import SAMPLE_FILES, SAMPLE_ROWS
from kenpin.embulk.seed import read_seed
from kenpin.embulk.source import ConfigUse
from kenpin.errors import DataError, KenpinError, some_of
from kenpin.language import tr
from kenpin.load.read import read_to_parquet
from kenpin.load.spec import column_key, parse_spec
from kenpin.load.values.zones import find_zone
from kenpin.progress import SILENT, Progress
from kenpin.redact import MASK, redact_addresses
from kenpin.results.load import LoadResult
from kenpin.storage import explain_storage_errors, scratch_folder, write_text

_SECRET_KEYS = ("password", "secret_access_key", "session_token", "access_token", "content")
_SECRET_SECTIONS = ("in", "out", "http_proxy", "json_keyfile")
# With only these, a parser may yet be csv or json.
_SHARED_KEYS = {"charset", "newline", "default_timezone", "stop_on_invalid_record"}
_EMBULKS_TYPES = ("boolean", "long", "double", "string", "timestamp", "json")


@dataclass(frozen=True)
class GuessOptions:
    # The zone of times that name none.
    timezone: str | None = None
    # Load settings, for a data file.
    settings: Mapping[str, Any] = field(default_factory=dict)
    # How many rows to look at. By default, all of a data file and a sample of a seed's files.
    rows: int | None = None


@dataclass
class Guess:
    config: Document
    load: LoadResult

    @property
    def masked_config(self) -> Document:
        """The config as it may be printed."""
        return _masked(self.config)

    def write(self, path: str) -> None:
        if self.masked_config != self.config:
            with explain_storage_errors(tr("write the file"), path):
                Path(path).parent.mkdir(parents=True, exist_ok=True)
                Path(path).touch(0o600)
                Path(path).chmod(0o600)
        write_text(path, to_yaml(self.config))


def guess_config(
    path: str, options: GuessOptions | None = None, progress: Progress = SILENT
) -> Guess:
    """Complete a seed config, or write a config for a data file or a glob."""
    options = options or GuessOptions()
    seed, context = read_seed(path, dict(options.settings)), ConfigUse(path)
    if options.timezone:
        find_zone(options.timezone)
    config = check_config(_with_parser_type(seed), context)
    if isinstance(config.input, DatabaseInput):
        zone = {"default_timezone": options.timezone} if options.timezone else {}
        return Guess(seed | {"in": seed["in"] | zone}, LoadResult(path, "skipped"))
    with config.in_embulks_words(), scratch_folder() as scratch:
        guesser = _Guesser(seed, config, context, options, scratch, progress)
        document, result = guesser.guess()
    context.read_as_utc = dict.fromkeys(
        check_config(document, ConfigUse(path)).parser.read_as_utc()
    )
    result.status, result.notes = "held", [*result.notes, *closing_notes(context)]
    return Guess(document, result)


def check_output_path(seed: str, output: str) -> None:
    if not is_config(output):
        problem = tr("kenpin would take a config of this name for a data file.")
        raise KenpinError(problem, file=output, fix=tr("End the name in .yml."))
    if output.endswith(".liquid") and Path(seed).resolve() == Path(output).resolve():
        problem = tr("the config would replace its own template, with the variables filled in.")
        raise KenpinError(problem, file=output, fix=tr("Choose another name."))


@dataclass
class _Guesser:
    seed: Document
    config: Config
    context: ConfigUse
    options: GuessOptions
    scratch: Path
    progress: Progress

    def __post_init__(self) -> None:
        assert not isinstance(self.config.input, DatabaseInput)
        self.input, self.is_seed = self.config.input, is_config(self.context.where)
        self.given: dict[str, Any] = dict(self.seed["in"].get("parser") or {})
        self.limit = self.options.rows or (SAMPLE_ROWS if self.is_seed else None)
        self.reference = self.scratch / "reference.parquet"
        self.source = FileSource(self.input, self.context)

    def guess(self) -> tuple[Document, LoadResult]:
        if not self.source.find_new(None, None):
            raise KenpinError(tr("no file is left to guess from."), fix=tr("Remove `last_path`."))
        is_sampled = self.is_seed and len(self.source.chosen) > SAMPLE_FILES
        self.source.chosen = self.source.chosen[: SAMPLE_FILES if self.is_seed else None]
        findings = self._infer()
        if is_sampled or (self.limit and findings.result.rows_read >= self.limit):
            rows = findings.result.rows_read
            self.context.notes.append(
                tr("This fits the first {rows:,} rows; `run` checks them all.", rows=rows)
            )
        *unproven, last_resort = self._parsers(findings)
        parser = next((each for each in unproven if self._reads_alike(each, findings)), last_resort)
        if self.is_seed and parser["type"] == "auto" != self.given.get("type"):
            self.context.notes.append(
                tr("Embulk's parsers cannot read these files; `auto` is kenpin's.")
            )
        elif self.is_seed and parser["type"] != "auto":
            own = [each["name"] for each in parser["columns"] if each["type"] not in _EMBULKS_TYPES]
            if own:
                self.context.notes.append(
                    tr("Embulk has no type that holds these exactly: {own}.", own=some_of(own))
                )
        return self._document(parser, findings), findings.result

    def _infer(self) -> Findings:
        settings = self._seed_settings()
        if self.is_seed and self.given.get("type") != "auto":
            settings |= embulk_dialect(settings, self._sample)
        result = self._read(settings, self.reference)
        has_blanks = has_nulls(self.reference)
        markers = {each.name: each.proposed_null_markers for each in result.columns}
        if self.is_seed and "null_string" not in self.given:
            for name, found in embulk_markers(self.reference).items():
                markers[name] = list(dict.fromkeys([*markers[name], *found]))
        markers = {name: found for name, found in markers.items() if found}
        if markers and "null_string" not in self.given:
            spelt = ", ".join(sorted({f'"{each}"' for found in markers.values() for each in found}))
            self.context.notes.append(
                tr("The config reads {spelt} as NULL. Check that this is right.", spelt=spelt)
            )
            settings = _with_markers(settings, markers)
            result = self._read(settings, self.reference)
        findings = Findings(settings, result, self.reference, has_blanks)
        if self.is_seed and settings.get("types") != "text":
            findings.retyped = embulk_types(findings)
        return findings

    def _seed_settings(self) -> dict[str, Any]:
        """Return what the user has already said, as load settings."""
        parser = self.input.parser
        settings = parser.seed_settings()
        guessers = [*self.input.guess_plugins, *self.config.exec.guess_plugins]
        excluded = [*self.input.exclude_guess_plugins, *self.config.exec.exclude_guess_plugins]
        if "type" not in self.given and not self.given.keys() - _SHARED_KEYS:
            settings.pop("format", None)
        if "json" in excluded or "csv" in excluded:
            settings.setdefault("format", "csv" if "json" in excluded else "json")
        if "csv_all_strings" in guessers:
            settings["types"] = "text"
        if isinstance(parser, CsvParser) and (skipped := settings.get("skip_lines")) is not None:
            settings |= {"skip_lines": max(0, skipped - 1), "header": min(1, skipped)}
        if zone := self.options.timezone or self.given.get("default_timezone"):
            settings["timezone"] = zone
        return settings

    def _parsers(self, findings: Findings) -> Iterator[dict[str, Any]]:
        """Yield parsers from the most like Embulk's to one that is sure to read the same."""
        zone = {"default_timezone": self.options.timezone} if self.options.timezone else {}
        # A data file's settings are given as an `auto` parser, and are in the findings.
        given = self.given | zone if self.is_seed else {}
        if given.get("type") != "auto" and (guessed := embulk_parser(findings)):
            parser = guessed | given
            columns = parser.pop("columns") or guessed["columns"]
            yield parser | {"columns": columns}
            if given.get("columns"):
                # The user's own columns stand, so they need only to read the files.
                self._read_config(parser | {"columns": columns})
                return
        yield auto_parser(findings, with_types=True)
        if encoding := findings.shared("encoding"):
            yield auto_parser(findings, with_types=False) | {"encoding": encoding}
        yield auto_parser(findings, with_types=False)

    def _reads_alike(self, parser: dict[str, Any], findings: Findings) -> bool:
        with suppress(KenpinError):
            ignored = findings.retyped if parser["type"] != "auto" else {}
            return same_values(self._read_config(parser), self.reference, set(ignored))
        return False

    def _read_config(self, parser: dict[str, Any]) -> Path:
        config = check_config(
            {"in": self.seed["in"] | {"parser": parser}}, ConfigUse(self.context.where)
        )
        self._read(config.parser.load_settings(), self.scratch / "again.parquet")
        return self.scratch / "again.parquet"

    def _read(self, settings: dict[str, Any], into: Path) -> LoadResult:
        job = self.source.job_with(self.context.where, settings)
        return read_to_parquet(job, into, limit=self.limit, progress=self.progress)

    def _sample(self, settings: dict[str, Any]) -> pa.Table | None:
        """Return the first rows of delimited text as text, or None if they cannot be read so."""
        job = self.source.job_with(self.context.where, settings | {"types": "text"})
        with suppress(DataError):
            result = read_to_parquet(job, self.scratch / "sample.parquet", limit=1000)
            if settings.get("format", result.files[0].inferred.get("format")) == "csv":
                return pq.read_table(self.scratch / "sample.parquet")
        return None

    def _document(self, parser: dict[str, Any], findings: Findings) -> Document:
        source = {key: value for key, value in self.seed["in"].items() if key != "parser"}
        if compression := findings.shared("compression"):
            source["decoders"] = [OneLine(type=compression)]
        if isinstance(parser.get("columns"), list):
            parser["columns"] = list(map(OneLine, parser["columns"]))
        return self.seed | {"in": source | {"parser": parser}}


def _with_parser_type(seed: Document) -> Document:
    source = seed.get("in")
    if not isinstance(source, dict) or not isinstance(source.get("parser", {}), dict | None):
        return seed
    if source.get("type") not in ("file", "s3", "gcs"):
        return seed
    return seed | {"in": source | {"parser": {"type": "csv", **(source.get("parser") or {})}}}


def _with_markers(settings: dict[str, Any], markers: dict[str, list[str]]) -> dict[str, Any]:
    declared = parse_spec({"path": "", "columns": settings.get("columns", {})}, "guess").columns
    columns = {name: each.model_dump(exclude_defaults=True) for name, each in declared.items()}
    names = {column_key(name): name for name in columns}
    for name, found in markers.items():
        column = columns.setdefault(names.get(column_key(name), name), {})
        column["null_markers"] = [*column.get("null_markers", []), *found]
    return settings | {"columns": columns}


def _masked(section: dict[str, Any]) -> dict[str, Any]:
    """Mask by key: a secret too short to be masked in running text is masked here too."""
    masked = dict(section)
    for key, value in section.items():
        if key in _SECRET_SECTIONS and isinstance(value, dict):
            masked[key] = _masked(value)
        elif (key in _SECRET_KEYS and value) or (key == "json_keyfile" and "{" in str(value)):
            masked[key] = MASK
        elif isinstance(value, str):
            masked[key] = redact_addresses(value)
    return masked
