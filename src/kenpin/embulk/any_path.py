"""`kenpin run`: one load of a path, which names data files or an Embulk config."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from kenpin.embulk import is_config
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.load.destinations import open_destination
from kenpin.load.file_names import readable_path
from kenpin.load.job import LoadJob
from kenpin.load.run import run_load
from kenpin.load.spec import parse_spec
from kenpin.progress import SILENT, Progress
from kenpin.redact import redact_url, remember_url
from kenpin.results import Outcome
from kenpin.results.load import LoadResult


@dataclass(frozen=True)
class RunOptions:
    # A destination; for a config, in place of its `out`.
    to: str | None = None
    # Load settings by name. A config takes only those that say how rows are written.
    settings: Mapping[str, Any] = field(default_factory=dict)
    # Embulk's state file, which makes a config's load incremental.
    state: str | Path | None = None
    # Files whose rows are taken out of the destination.
    remove: Sequence[str] = ()
    accept_schema_change: bool = False
    warn_error: bool = False
    # Where `out: {type: stdout}` writes.
    stdout: TextIO = field(default_factory=lambda: sys.stdout)
    # The encoding of `to`, where that is a CSV file.
    to_encoding: str | None = None


def run_path(path: str, options: RunOptions, progress: Progress = SILENT) -> Outcome:
    if is_config(path):
        from kenpin.embulk.run import run_config

        result = run_config(path, options, progress)
    else:
        result = _run_files(path, options, progress)
    findings = [*result.findings]
    return Outcome("run", loads=[result], findings=findings or None, warn_error=options.warn_error)


def _run_files(path: str, options: RunOptions, progress: Progress) -> LoadResult:
    remember_url(path)
    if options.state:
        fix = tr("For a data file, use --incremental: the destination remembers its files.")
        raise KenpinError(tr("-c goes with an Embulk config."), fix=fix)
    if options.to is None:
        raise KenpinError(
            tr("a data file needs a destination."),
            fix=tr("Add --to out.parquet, or look at its rows with `kenpin preview`."),
        )
    job = LoadJob(
        readable_path(redact_url(path)),
        parse_spec({**options.settings, "path": path}, "kenpin run"),
        accept_schema_change=options.accept_schema_change,
        remove=options.remove,
    )
    with open_destination(
        options.to, progress=progress, encoding=options.to_encoding
    ) as destination:
        return run_load(job, destination, progress)
