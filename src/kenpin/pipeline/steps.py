"""The commands that work on a project, each as its steps in order.

A step gives its own part of the outcome. What the steps have given stands if a later one fails.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, chdir, nullcontext
from dataclasses import dataclass, replace
from functools import partial

from kenpin.checks import Auditor, audit_project
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.pipeline.failing_rows import FailingTests
from kenpin.pipeline.gate import Gate
from kenpin.pipeline.loads import Loads
from kenpin.pipeline.package_tests import PackageTests
from kenpin.pipeline.publishing.plan import Plan, loads_that_wait, make_plan
from kenpin.pipeline.publishing.publisher import Publisher
from kenpin.pipeline.record import History, MonitorSettings
from kenpin.pipeline.results import outcome_of, publication_outcome
from kenpin.pipeline.retry import LastBuild, Retry
from kenpin.pipeline.sources import Source, needed_sources, refuse_lost_loads
from kenpin.pipeline.views import ViewAudit, audit_views
from kenpin.progress import Progress
from kenpin.project import Node, Project, ProjectOptions
from kenpin.project.agent_client import require_gate
from kenpin.project.lineage import lineage_of
from kenpin.project.supervise import run_supervised
from kenpin.results import Outcome
from kenpin.storage import scratch_folder
from kenpin.trace.first_rows import add_origins

Steps = Iterator[Outcome]


@dataclass(frozen=True)
class BuildSettings:
    accept_schema_change: bool = False
    # Treat the audit's warnings, and dbt's, as errors.
    warn_error: bool = False
    fail_fast: bool = False

    @property
    def dbt_flags(self) -> list[str]:
        switches = {"--warn-error": self.warn_error, "--fail-fast": self.fail_fast}
        return [flag for flag, is_on in switches.items() if is_on]


def build(
    options: ProjectOptions,
    settings: BuildSettings,
    monitor: MonitorSettings,
    progress: Progress,
    retry: Retry | None = None,
) -> Outcome:
    history = History("build", monitor)
    last = LastBuild(options, settings.warn_error, settings.accept_schema_change)
    options = replace(options, dbt_flags=(*options.dbt_flags, *settings.dbt_flags))
    steps = partial(_build, settings=settings, history=history, last=last, retry=retry)
    start = Outcome("build", warn_error=settings.warn_error)
    return _run(start, options, progress, history, steps)


def retry(
    options: ProjectOptions, settings: BuildSettings, monitor: MonitorSettings, progress: Progress
) -> Outcome:
    """Build what the last build left undone."""
    last, rest = LastBuild.read(options)
    settings = replace(
        settings,
        warn_error=settings.warn_error or last.warn_error,
        accept_schema_change=settings.accept_schema_change or last.accept_schema_change,
    )
    if rest and not rest.ids:
        return Outcome("build", notes=[tr("The last build left nothing to retry.")])
    return build(last.options, settings, monitor, progress, rest)


def audit(
    options: ProjectOptions, monitor: MonitorSettings | None, warn_error: bool, progress: Progress
) -> Outcome:
    """With no `monitor`, the history is read but not added to."""
    history = History("audit", monitor or MonitorSettings(), only_reads=monitor is None)

    def steps(project: Project, so_far: Callable[[], Outcome]) -> Steps:
        yield history.read(project)
        auditor = Auditor.of(project, history.earlier, history.record.at)
        yield audit_project(project, warn_error, auditor)
        add_origins(so_far(), project, auditor.run)
        yield history.observe(project, auditor, so_far())

    return _run(Outcome("audit", warn_error=warn_error), options, progress, history, steps)


def load(
    options: ProjectOptions, settings: BuildSettings, remove: Sequence[str], progress: Progress
) -> Outcome:
    outcome = Outcome("load", warn_error=settings.warn_error)
    with Project(options, progress, through_dbt=True) as project:
        sources = _removing(remove, needed_sources(project))
        refuse_lost_loads(project, sources, tr("a later command"))
        if not sources:
            outcome.notes.append(tr("The selection needs no source that has `meta.kenpin`."))
        loads = Loads(project, sources)
        try:
            with _database_open(project), loads:
                if loads.stage(settings.accept_schema_change):
                    loads.commit()
        except KenpinError as error:
            outcome.errors.append(error)
        outcome.lineage = lineage_of(project.nodes, project.exposures)
    return outcome + loads.outcome()


def _run(
    outcome: Outcome,
    options: ProjectOptions,
    progress: Progress,
    history: History,
    steps: Callable[[Project, Callable[[], Outcome]], Steps],
) -> Outcome:
    """Open the project, gather what the steps give, and record the run however it ended."""
    project, outcome.as_of = None, history.as_of

    def so_far() -> Outcome:
        return outcome

    with ExitStack() as stack:
        try:
            project = stack.enter_context(Project(options, progress, through_dbt=True))
            for part in steps(project, so_far):
                outcome += part
            outcome.lineage = lineage_of(project.nodes, project.exposures)
        except KenpinError as error:
            outcome.errors.append(error)
        except Exception as error:
            outcome.errors.append(KenpinError.unexpected(error))
        return outcome + history.add(project, outcome)


def _build(
    project: Project,
    so_far: Callable[[], Outcome],
    settings: BuildSettings,
    history: History,
    last: LastBuild,
    retry: Retry | None,
) -> Steps:
    require_gate(project.agent, project.options.dbt)
    yield Outcome("build", findings=[])
    yield history.read(project)
    with last.remembered(project, so_far, retry):
        selection = project.selected
        _select(project, retry)
        sources = needed_sources(project)
        auditor = Auditor.of(project, history.earlier, history.record.at)
        with _database_open(project):
            loads = Loads(project, sources)
            yield from _load_and_build(project, loads, auditor, settings, retry, selection)
    yield history.observe(project, auditor, so_far())
    yield Outcome("build", notes=auditor.take_notes())


def _load_and_build(
    project: Project,
    loads: Loads,
    auditor: Auditor,
    settings: BuildSettings,
    retry: Retry | None,
    selection: list[Node],
) -> Steps:
    """The loads stay staged while dbt checks them, so their outcome is known only afterwards."""
    built, views = Outcome("build"), ViewAudit()
    try:
        with loads:
            is_whole = loads.stage(settings.accept_schema_change)
            if not settings.fail_fast or (is_whole and loads.rehearse(loads.staged)):
                loads.keep_files()
                retry = retry and retry.widened(project, selection, set(loads.staged))
                _select(project, retry)
                waiting = loads_that_wait(project, loads)
                views = audit_views(project, loads, waiting, auditor, settings.warn_error)
                loads.commit_all_but({*waiting, *views.held_loads})
                plan = make_plan(project, loads, views.held_loads, auditor, settings.warn_error)
                built = _run_dbt(project, plan, auditor, settings, retry)
                found = loads.outcome() + Outcome("build", findings=views.findings) + built
                add_origins(found, project, auditor.run)
    except KenpinError as error:
        built.errors.append(error)
    early = [finding for finding in views.findings if finding not in (built.findings or ())]
    yield loads.outcome() + Outcome("build", findings=early) + built


def _select(project: Project, retry: Retry | None) -> None:
    if retry:
        ids = retry.ids
        project.selected = [node for id, node in project.nodes.items() if id in ids]


def _run_dbt(
    project: Project, plan: Plan, auditor: Auditor, settings: BuildSettings, retry: Retry | None
) -> Outcome:
    """One dbt command, with the audit round each model and publishing after its tests."""
    package_tests = PackageTests(project)
    with (
        chdir(project.root),
        scratch_folder(str(project.profile.target_path / "exports")) as folder,
    ):
        publisher = Publisher(project, plan, folder)
        gate = Gate(project, auditor, publisher.route_of, settings.warn_error)
        failing = FailingTests(project, publisher.route_of)
        command, flags = "build", project.options.selection_flags()
        if retry:
            command, flags = "retry", retry.flags(folder)
        try:
            run = run_supervised(project, command, flags, [package_tests, gate, failing, publisher])
            failing.repoint_stored_failures(publisher.route_now)
        except KenpinError as error:
            stopped = Outcome("build", errors=[error])
            return gate.outcome() + publication_outcome(project, publisher.publication) + stopped
    auditor.run.compiled.update(failing.compiled)
    checked = gate.outcome() + Outcome("build", tests=package_tests.results())
    last = auditor.run.earlier
    return checked + outcome_of(project, run, gate, publisher.publication, failing, last)


def _database_open(project: Project) -> AbstractContextManager[None]:
    """Hold a DuckDB file from the first load to the last model."""
    return project.duckdb.opened() if project.duckdb else nullcontext()


def _removing(files: Sequence[str], sources: list[Source]) -> list[Source]:
    if files and len(sources) != 1:
        raise KenpinError(
            tr("--remove takes one source, and the selection has {number}.", number=len(sources)),
            fix=tr("Name it: --select source:NAME.TABLE"),
        )
    return [replace(source, job=replace(source.job, remove=files)) for source in sources]
