"""The commands as Python functions. Each returns what `--format json` prints, as an `Outcome`.

A fault in the data or a run that cannot start is in the outcome, not raised; call
`raise_for_status()` to raise it. Nothing is printed unless a `Progress` does it.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from kenpin import pipeline
from kenpin.checks import audit_project
from kenpin.diff import tables
from kenpin.diff.existing import ExistingBase, diff_existing
from kenpin.diff.revisions import Revisions, diff_revisions
from kenpin.diff.rules import DiffOptions
from kenpin.diff.scratch import Loader
from kenpin.engines import Relation, Warehouse
from kenpin.errors import DataError, KenpinError
from kenpin.load.destinations import TableDestination
from kenpin.load.run import load_to_address, run_load
from kenpin.load.spec import parse_spec
from kenpin.pipeline import BuildSettings
from kenpin.pipeline.record import OFF, MonitorSettings, monitored
from kenpin.pipeline.sources import declared_sources, is_declared
from kenpin.progress import SILENT, Progress
from kenpin.project import Node, Project, ProjectOptions
from kenpin.report.files import write_report
from kenpin.results import Outcome
from kenpin.unit import TestOptions, run_tests

__all__ = [
    "BuildSettings",
    "DataError",
    "DiffOptions",
    "ExistingBase",
    "KenpinError",
    "MonitorSettings",
    "Outcome",
    "Progress",
    "ProjectOptions",
    "Revisions",
    "TestOptions",
    "audit",
    "build",
    "diff",
    "diff_tables",
    "load",
    "report",
    "run",
    "test",
]

# A project's folder, or that and dbt's other flags.
AnyProject = ProjectOptions | Path | str


def run(
    path: Path | str,
    to: Path | str,
    settings: Mapping[str, Any] | None = None,
    *,
    accept_schema_change: bool = False,
    progress: Progress = SILENT,
) -> Outcome:
    """Load a data file, folder, glob or URL into a Parquet file or a table."""

    def job() -> Outcome:
        spec = parse_spec({**(settings or {}), "path": str(path)}, "settings")
        result = load_to_address(spec, str(to), accept_schema_change, progress)
        return Outcome("run", loads=[result])

    return _attempt("run", job)


def load(
    project: AnyProject, *, accept_schema_change: bool = False, progress: Progress = SILENT
) -> Outcome:
    """Load a project's declared sources."""
    return _attempt(
        "load", lambda: pipeline.load(Project(_options(project), progress), accept_schema_change)
    )


def build(
    project: AnyProject,
    settings: BuildSettings | None = None,
    monitor: MonitorSettings | None = None,
    *,
    progress: Progress = SILENT,
) -> Outcome:
    """Load, build, test, audit and publish, and add the run to the history."""
    return monitored(
        "build",
        lambda found: pipeline.build(found, settings),
        _options(project),
        monitor or MonitorSettings(),
        progress,
    )


def audit(
    project: AnyProject,
    monitor: MonitorSettings | None = None,
    *,
    warn_error: bool = False,
    progress: Progress = SILENT,
) -> Outcome:
    """Find the values that a project's SQL loses. It keeps a history only if given `monitor`."""
    return monitored(
        "audit",
        lambda found: audit_project(found, warn_error),
        _options(project),
        monitor or MonitorSettings(OFF),
        progress,
    )


def test(
    project: AnyProject, options: TestOptions | None = None, *, progress: Progress = SILENT
) -> Outcome:
    """Run a project's logic tests."""
    return _attempt("test", lambda: run_tests(_options(project), options, progress))


def diff(
    project: AnyProject,
    base: Revisions | ExistingBase | str,
    options: DiffOptions | None = None,
    *,
    progress: Progress = SILENT,
) -> Outcome:
    """Compare a project with a git revision of it, or with a build that exists."""

    def job() -> Outcome:
        if isinstance(base, ExistingBase):
            return diff_existing(_options(project), base, options, progress)
        revisions = Revisions(base) if isinstance(base, str) else base
        loader = Loader(is_declared, _load_scratch_copy)
        return diff_revisions(
            _options(project), replace(revisions, loader=loader), options, progress
        )

    return _attempt("diff", job)


def diff_tables(
    before: Path | str,
    after: Path | str,
    options: DiffOptions | None = None,
    *,
    progress: Progress = SILENT,
) -> Outcome:
    """Compare two files or tables."""
    return _attempt("diff", lambda: tables.diff_tables(str(before), str(after), options, progress))


def report(outcome: Outcome, project: AnyProject) -> Path:
    """Write an outcome's HTML report into the project, and return its path."""
    return write_report(outcome, _options(project))


def _options(project: AnyProject) -> ProjectOptions:
    return project if isinstance(project, ProjectOptions) else ProjectOptions(Path(project))


def _attempt(command: str, job: Callable[[], Outcome]) -> Outcome:
    try:
        return job()
    except KenpinError as error:
        return Outcome(command, errors=[error])


def _load_scratch_copy(project: Project, warehouse: Warehouse, node: Node, into: Relation) -> None:
    (source,) = declared_sources(project, [node])
    # In a scratch copy, a change of columns is a result to show.
    job = replace(source.job, accept_schema_change=True)
    run_load(job, TableDestination(warehouse, into), project.progress)
