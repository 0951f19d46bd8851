"""Runs an Embulk config, or hands its input to a dbt source."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from kenpin.embulk.any_path import RunOptions
from kenpin.embulk.config import Config, check_config, closing_notes
from kenpin.embulk.database_input import DatabaseInput
from kenpin.embulk.database_source import DatabaseSource
from kenpin.embulk.document import overlay, read_document
from kenpin.embulk.outputs import Request, Target, TextDestination
from kenpin.embulk.source import ConfigUse, Source
from kenpin.embulk.state import claim_state
from kenpin.errors import DataError, KenpinError
from kenpin.language import tr
from kenpin.load.destinations import open_destination
from kenpin.load.job import LoadJob, Resumed
from kenpin.load.run import PendingLoad, prepare_load
from kenpin.load.settings.deliveries import DeliverySettings, LoadMode
from kenpin.load.spec import parse_spec
from kenpin.progress import SILENT, Progress
from kenpin.results.load import LoadResult

# What may be set beside a config, over what it says.
_WRITING_SETTINGS = ("mode", "key", *DeliverySettings.model_fields)


def run_config(
    path: str | Path, options: RunOptions | None = None, progress: Progress = SILENT
) -> LoadResult:
    options = options or RunOptions()
    for name in options.settings:
        if name not in _WRITING_SETTINGS:
            problem = tr("`{name}` cannot be set by a flag when PATH is a config.", name=name)
            raise KenpinError(problem, fix=tr("Set it in the config."))
    with claim_state(Path(options.state) if options.state else None) as state:
        context = ConfigUse(str(path), state=state)
        document = overlay(read_document(Path(path)), state.diff)
        config = check_config(document | ({"out": None} if options.to else {}), context)
        with config.in_embulks_words(), closing(config.open_source(context)) as source:
            request = Request(
                context,
                options.stdout,
                progress,
                options.settings.get("mode"),
                list(options.settings.get("key", ())),
                options.accept_schema_change,
                source.is_incremental,
                options.remove,
            )
            with _open_output(config, options, request) as target:
                pending = _load(config, source, target, request, options.settings)
                result = pending.commit(target.destination)
            source.record(pending.files)
            state.save()
            source.finish()
    result.notes += closing_notes(context)
    return result


def read_job(path: str | Path, name: str, base_dir: Path) -> LoadJob:
    """Return a config's `in` and `filters` as a load. A dbt source takes the place of `out`."""
    context = ConfigUse(str(path), base_dir, is_declared_source=True)
    config = check_config(read_document(Path(path)) | {"out": None}, context)
    if isinstance(config.input, DatabaseInput):
        job = _DeclaredTable(config.input, context).job(name)
    else:
        source = config.open_source(context)
        source.find_new(None, None)
        job = source.job(name, {})
    return replace(config.with_filters(job), notes=closing_notes(context))


@contextmanager
def _open_output(config: Config, options: RunOptions, request: Request) -> Iterator[Target]:
    if options.to:
        with open_destination(
            options.to, progress=request.progress, encoding=options.to_encoding
        ) as destination:
            yield Target(destination)
    elif config.out:
        with config.out.open(request) as target:
            yield target
    else:
        fix = tr("Add `out: {type: stdout}`, or run it with --to out.parquet.")
        raise KenpinError(tr("`out` is missing."), file=request.context.where, fix=fix)


def _load(
    config: Config, source: Source, target: Target, request: Request, flags: Mapping[str, Any]
) -> PendingLoad:
    context, destination = request.context, target.destination
    mode = _choose_mode(target, request)
    if not source.find_new(mode, destination):
        return PendingLoad(LoadResult(context.where, "skipped", destination.name, mode))
    settings: dict[str, Any] = {
        **(config.out.delivery_settings() if config.out else {}),
        **flags,
        "mode": mode,
        "key": request.key or target.key,
        "incremental": source.is_incremental and mode not in (None, "replace"),
    }
    job = replace(
        config.with_filters(source.job(context.where, settings), target.transform),
        accept_schema_change=request.accept_schema_change,
        keeps_other_columns=target.keeps_other_columns,
        remove=request.remove,
    )
    pending = prepare_load(job, destination, request.progress)
    files = pending.result.files
    is_empty = files and not any(each.rows_read or each.lines_set_aside for each in files)
    if is_empty and job.spec.skip_lines and not (job.spec.allow_empty or job.is_incremental):
        pending.discard(destination)
        raise DataError(
            tr("the file is empty: it lacks even its header."),
            file=files[0].path,
            fix=tr("Check the export that made it, or set `allow_empty: true` under `out`."),
        )
    if pending.delivery and source.is_incremental and mode == "replace" and context.state.position:
        context.notes.append(tr("A replace keeps only this run's rows, not those of earlier runs."))
    return pending


def _choose_mode(target: Target, request: Request) -> LoadMode | None:
    mode = request.mode or target.mode
    if isinstance(target.destination, TextDestination):
        if mode not in (None, "replace"):
            fix = tr("Remove --mode, or load into a table or a Parquet file.")
            raise KenpinError(
                tr(
                    "the {name} output does not support the mode {mode}.",
                    name=target.destination.name,
                    mode=mode,
                ),
                fix=fix,
            )
        return None
    # To replace a file with only the new rows would lose the earlier ones.
    is_growing = request.is_incremental and not target.destination.is_table
    return mode or ("append" if is_growing else None)


@dataclass
class _DeclaredTable:
    """A source's load outlives any one call, so each step opens a connection of its own."""

    settings: DatabaseInput
    context: ConfigUse
    start: object = None
    end: object = None

    def job(self, name: str) -> LoadJob:
        settings, context = self.settings, self.context
        if settings.after_select:
            raise KenpinError(
                tr("`in.after_select` needs `kenpin run`."),
                file=context.where,
                fix=tr("Remove it, or load the table before the build with `kenpin run`."),
            )
        growing = {"mode": "append", "incremental": True} if settings.incremental else {}
        spec = parse_spec({"path": settings.describe(), **growing}, context.where)
        job = LoadJob(name, spec, context.base_dir, source=self.batches)
        return replace(job, resume=self.resume, bookmark=lambda: self.end) if growing else job

    def resume(self, bookmark: object) -> Resumed:
        self.start = bookmark
        with closing(DatabaseSource(self.settings, self.context)) as source:
            return Resumed(source.find_after(bookmark), is_at_start=source.start is None)

    def batches(self) -> Iterator[pa.RecordBatch]:
        with closing(DatabaseSource(self.settings, self.context)) as source:
            source.find_after(self.start)
            yield from source.batches()
            self.end = source.bookmark()
