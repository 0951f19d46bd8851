"""Runs an Embulk config, or hands its input to a dbt source."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from kenpin.embulk.any_path import RunOptions
from kenpin.embulk.config import Config, check_config, closing_notes
from kenpin.embulk.database_input import DatabaseInput
from kenpin.embulk.database_source import DatabaseSource
from kenpin.embulk.document import overlay, read_document
from kenpin.embulk.outputs import Request, Target, TextDestination
from kenpin.embulk.source import Context, Source
from kenpin.embulk.state import claim_state
from kenpin.engines import Mode
from kenpin.errors import DataError, KenpinError
from kenpin.load.destinations import open_destination
from kenpin.load.job import LoadJob
from kenpin.load.run import prepare_load
from kenpin.load.spec import parse_spec
from kenpin.progress import SILENT, Progress
from kenpin.results.load import LoadResult

# What may be set beside a config, over what it says.
_WRITING_SETTINGS = ("mode", "key")


def run_config(
    path: str | Path, options: RunOptions | None = None, progress: Progress = SILENT
) -> LoadResult:
    options = options or RunOptions()
    for name in options.settings:
        if name not in _WRITING_SETTINGS:
            problem = f"`{name}` cannot be set by a flag when PATH is a config."
            raise KenpinError(problem, fix="Set it in the config.")
    with claim_state(Path(options.state) if options.state else None) as state:
        context = Context(str(path), state=state)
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
            )
            with _open_output(config, options.to, request) as target:
                result = _load(config, source, target, request)
            source.record()
            state.save()
            source.finish()
    result.notes += closing_notes(context)
    return result


def read_job(path: str | Path, name: str, base_dir: Path) -> LoadJob:
    """Return a config's `in` and `filters` as a load. A dbt source takes the place of `out`."""
    context = Context(str(path), base_dir)
    config = check_config(read_document(Path(path)) | {"out": None}, context)
    if isinstance(config.input, DatabaseInput):
        job = _database_job(config.input, name, context)
    else:
        source = config.open_source(context)
        source.find_new(None, None)
        job = source.job(name, {})
    return replace(config.with_filters(job), notes=closing_notes(context))


@contextmanager
def _open_output(config: Config, to: str | None, request: Request) -> Iterator[Target]:
    if to:
        with open_destination(to, progress=request.progress) as destination:
            yield Target(destination)
    elif config.out:
        with config.out.open(request) as target:
            yield target
    else:
        fix = "Add `out: {type: stdout}`, or run it with --to out.parquet."
        raise KenpinError("`out` is missing.", file=request.context.where, fix=fix)


def _load(config: Config, source: Source, target: Target, request: Request) -> LoadResult:
    context, destination = request.context, target.destination
    mode = _choose_mode(target, request)
    if not source.find_new(mode, destination):
        context.notes.append("There is nothing new to load.")
        return LoadResult(context.where, "skipped", destination.name)
    settings: dict[str, Any] = {
        "mode": mode,
        "key": request.key or target.key,
        "incremental": source.is_incremental and mode in ("append", "merge"),
        "allow_empty": bool(config.out and config.out.allow_empty),
    }
    job = replace(
        config.with_filters(source.job(context.where, settings), target.transform),
        accept_schema_change=request.accept_schema_change,
        keeps_other_columns=target.keeps_other_columns,
    )
    pending = prepare_load(job, destination, request.progress)
    files = pending.result.files
    is_empty = files and not any(each.rows_read or each.lines_set_aside for each in files)
    if is_empty and job.spec.skip_lines and not job.spec.allow_empty:
        pending.discard(destination)
        raise DataError(
            "the file is empty: it lacks even its header.",
            file=files[0].path,
            fix="Check the export that made it, or set `allow_empty: true` under `out`.",
        )
    result = pending.commit(destination)
    if source.is_incremental and mode == "replace" and context.state.position:
        context.notes.append("A replace keeps only this run's rows, not those of earlier runs.")
    return result


def _choose_mode(target: Target, request: Request) -> Mode | None:
    mode = request.mode or target.mode
    if isinstance(target.destination, TextDestination):
        if mode in ("append", "merge"):
            fix = "Remove --mode, or load into a table or a Parquet file."
            raise KenpinError(f"the {target.destination.name} output cannot {mode}.", fix=fix)
        return None
    # To replace a file with only the new rows would lose the earlier ones.
    is_growing = request.is_incremental and not target.destination.is_table
    return mode or ("append" if is_growing else None)


def _database_job(settings: DatabaseInput, name: str, context: Context) -> LoadJob:
    """A source's load outlives this call, so each reading opens a connection of its own."""
    for key in ("incremental", "after_select"):
        if getattr(settings, key):
            raise KenpinError(
                f"`in.{key}` needs `kenpin run`: a dbt source keeps no state file.",
                file=context.where,
                fix=f"Remove `{key}`, or load it before the build with: kenpin run -c diff.yml",
            )

    def batches() -> Iterator[pa.RecordBatch]:
        with closing(DatabaseSource(settings, context)) as source:
            source.find_new(None, None)
            yield from source.batches()

    spec = parse_spec({"path": settings.describe()}, context.where)
    return LoadJob(name, spec, context.base_dir, source=batches)
