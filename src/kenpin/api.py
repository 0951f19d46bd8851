"""The commands as Python functions. Each returns what `--format json` prints, as an `Outcome`.

A fault in the data or a run that cannot start is in the outcome, not raised; call
`raise_for_status()` to raise it. Nothing is printed unless a `Progress` does it.
Each function imports what it needs, so that loading a file does not wait for dbt.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from kenpin.errors import DataError, KenpinError
from kenpin.language import tr
from kenpin.progress import SILENT, Progress
from kenpin.project import ProjectOptions
from kenpin.results import Outcome

if TYPE_CHECKING:
    from kenpin.diff.existing import ExistingBase
    from kenpin.diff.revisions import Revisions
    from kenpin.diff.rules import DiffOptions
    from kenpin.engines import Relation, Warehouse
    from kenpin.pipeline.record import MonitorSettings
    from kenpin.pipeline.steps import BuildSettings
    from kenpin.project import Node, Project
    from kenpin.unit import TestOptions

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
    "accept",
    "audit",
    "build",
    "diff",
    "diff_tables",
    "load",
    "report",
    "retry",
    "run",
    "test",
    "trace",
]

# A project's folder, or that and dbt's other flags.
AnyProject = ProjectOptions | Path | str


_HOMES = {
    "BuildSettings": "pipeline.steps",
    "DiffOptions": "diff.rules",
    "ExistingBase": "diff.existing",
    "MonitorSettings": "pipeline.record",
    "Revisions": "diff.revisions",
    "TestOptions": "unit",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(name)
        return getattr(import_module(f"kenpin.{_HOMES[name]}"), name)


def run(
    path: Path | str,
    to: Path | str | None = None,
    settings: Mapping[str, Any] | None = None,
    *,
    to_encoding: str | None = None,
    state: Path | str | None = None,
    remove: Sequence[str] = (),
    accept_schema_change: bool = False,
    warn_error: bool = False,
    stdout: TextIO | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    """Load a data file, folder, glob or URL into a Parquet file or a table; or run a config.

    `to_encoding` is that of a CSV `to`. `state` is Embulk's state file, and `stdout` is where its
    `stdout` output writes.
    """
    from kenpin.embulk.any_path import RunOptions, run_path

    options = RunOptions(
        to=None if to is None else str(to),
        settings=settings or {},
        to_encoding=to_encoding,
        state=state,
        remove=remove,
        accept_schema_change=accept_schema_change,
        warn_error=warn_error,
    )
    options = replace(options, stdout=stdout) if stdout else options
    return _attempt("run", lambda: run_path(str(path), options, progress))


def load(
    project: AnyProject,
    *,
    remove: Sequence[str] = (),
    accept_schema_change: bool = False,
    warn_error: bool = False,
    progress: Progress = SILENT,
) -> Outcome:
    """Load a project's declared sources. `remove` names files whose rows are taken out."""
    from kenpin.pipeline import steps

    settings = steps.BuildSettings(accept_schema_change, warn_error)
    return _on("load", project, lambda options: steps.load(options, settings, remove, progress))


def build(
    project: AnyProject,
    settings: BuildSettings | None = None,
    monitor: MonitorSettings | None = None,
    *,
    progress: Progress = SILENT,
) -> Outcome:
    """Load, build, test, audit and publish, and add the run to the history."""
    from kenpin.pipeline import record, steps

    given = settings or steps.BuildSettings(), monitor or record.MonitorSettings()
    return _on("build", project, lambda options: steps.build(options, *given, progress))


def retry(
    project: AnyProject,
    settings: BuildSettings | None = None,
    monitor: MonitorSettings | None = None,
    *,
    progress: Progress = SILENT,
) -> Outcome:
    """Build what the last build left undone, with that build's options."""
    from kenpin.pipeline import record, steps

    given = settings or steps.BuildSettings(), monitor or record.MonitorSettings()
    return _on("build", project, lambda options: steps.retry(options, *given, progress))


def audit(
    project: AnyProject,
    monitor: MonitorSettings | None = None,
    *,
    warn_error: bool = False,
    progress: Progress = SILENT,
) -> Outcome:
    """Find the values that a project's SQL loses. It adds to the history only with `monitor`."""
    from kenpin.pipeline import steps

    return _on(
        "audit", project, lambda options: steps.audit(options, monitor, warn_error, progress)
    )


def accept(project: AnyProject) -> Outcome:
    """Accept the last run's findings in the project's YAML."""
    from kenpin.pipeline.accept import accept_findings

    return _attempt("accept", lambda: accept_findings(_options(project)))


def test(
    project: AnyProject, options: TestOptions | None = None, *, progress: Progress = SILENT
) -> Outcome:
    """Run a project's logic tests."""
    from kenpin.unit import run_tests

    return _attempt("test", lambda: run_tests(_options(project), options, progress))


def diff(
    project: AnyProject,
    base: Revisions | ExistingBase | str,
    options: DiffOptions | None = None,
    *,
    progress: Progress = SILENT,
) -> Outcome:
    """Compare a project with a git revision of it, or with a build that exists."""
    from kenpin.diff.existing import ExistingBase, diff_existing
    from kenpin.diff.revisions import Revisions, diff_revisions
    from kenpin.diff.scratch import Loader
    from kenpin.pipeline.sources import is_declared

    def job(found: ProjectOptions) -> Outcome:
        if isinstance(base, ExistingBase):
            return diff_existing(found, base, options, progress)
        revisions = Revisions(base) if isinstance(base, str) else base
        loader = Loader(is_declared, _load_scratch_copy)
        return diff_revisions(found, replace(revisions, loader=loader), options, progress)

    return _on("diff", project, job)


def diff_tables(
    before: Path | str,
    after: Path | str,
    options: DiffOptions | None = None,
    *,
    project: AnyProject | None = None,
    show_hidden: bool = False,
    progress: Progress = SILENT,
) -> Outcome:
    """Compare two files or tables.

    The scan budget is that of `project`, and its `samples: false` holds unless `show_hidden`.
    """
    from kenpin.diff import tables
    from kenpin.project.inputs import may_hide_values
    from kenpin.samples import hiding_values

    def job() -> Outcome:
        around = None if project is None else _options(project)
        budget = around.budget() if around else None
        with hiding_values(bool(around and not show_hidden and may_hide_values(around))):
            return tables.diff_tables(str(before), str(after), options, progress, budget)

    return _attempt("diff", job)


def trace(
    project: AnyProject,
    model: str,
    *,
    where: str | None = None,
    sum: str | None = None,
    held: bool = False,
    output: Path | str | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    """Find the source rows behind the rows that `where` picks, or explain the total of `sum`."""
    from kenpin.project import Project
    from kenpin.trace import command

    file = None if output is None else Path(output).resolve()

    def job(options: ProjectOptions) -> Outcome:
        with Project(options, progress, through_dbt=True) as opened:
            return command.trace(opened, command.Question(model, where, sum, held, file))

    return _on("trace", project, job)


def report(outcome: Outcome, project: AnyProject) -> Path:
    """Write an outcome's HTML report into the project, and return its path."""
    from kenpin.report.files import write_report

    return write_report(outcome, _options(project))


def _options(project: AnyProject) -> ProjectOptions:
    return project if isinstance(project, ProjectOptions) else ProjectOptions(Path(project))


def _on(command: str, project: AnyProject, job: Callable[[ProjectOptions], Outcome]) -> Outcome:
    """Run a job on a project, with one scan budget for all of its connections."""
    from kenpin.engines import size_text
    from kenpin.project.profile import forget_env_files

    def budgeted() -> Outcome:
        budget = _options(project).budget()
        outcome = job(replace(_options(project), scan_budget=budget))
        if budget.scanned:
            outcome.notes.append(
                tr("kenpin's own queries scanned {scanned}.", scanned=size_text(budget.scanned))
            )
        return outcome

    try:
        return _attempt(command, budgeted)
    finally:
        forget_env_files()


def _attempt(command: str, job: Callable[[], Outcome]) -> Outcome:
    try:
        return job()
    except KenpinError as error:
        return Outcome(command, errors=[error])


def _load_scratch_copy(project: Project, warehouse: Warehouse, node: Node, into: Relation) -> None:
    from kenpin.load.destinations import TableDestination
    from kenpin.load.run import run_load
    from kenpin.pipeline.sources import declared_sources

    (source,) = declared_sources(project, [node])
    # In a scratch copy, a change of columns is a result to show.
    job = replace(source.job, accept_schema_change=True)
    run_load(job, TableDestination(warehouse, into), project.progress)
