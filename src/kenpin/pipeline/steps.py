"""`kenpin build` and `kenpin load`, in the order that they happen."""

from collections.abc import Iterator
from contextlib import chdir, contextmanager, nullcontext
from dataclasses import dataclass

from kenpin.errors import KenpinError
from kenpin.pipeline.gate import Gate
from kenpin.pipeline.held_exports import HeldExports
from kenpin.pipeline.loads import Loads
from kenpin.pipeline.own_dbt import run_own_dbt
from kenpin.pipeline.package_tests import PackageTests
from kenpin.pipeline.results import record_run
from kenpin.pipeline.sources import needed_sources, refuse_lost_loads, refuse_second_loads
from kenpin.pipeline.views import hold_loads_that_views_would_spoil
from kenpin.project import Project
from kenpin.project.supervise import supervised
from kenpin.results import Outcome
from kenpin.storage import scratch_folder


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


def build(project: Project, settings: BuildSettings | None = None) -> Outcome:
    settings = settings or BuildSettings()
    outcome = Outcome("build", warn_error=settings.warn_error)
    sources = needed_sources(project)
    if project.options.dbt:
        refuse_lost_loads(project, sources, "the dbt that --dbt names")
        refuse_second_loads(sources)
    gate = Gate(project, outcome)

    with _keeping_what_was_done(outcome), _database_open(project):
        with Loads(project, sources, outcome) as loads:
            if not loads.stage(settings.accept_schema_change):
                return outcome
            hold_loads_that_views_would_spoil(project, loads, gate)
            loads.commit()
        run_dbt = run_own_dbt if project.options.dbt else _run_bundled_dbt
        run_dbt(project, settings.dbt_flags, gate, outcome)
    return outcome


def load(project: Project, accept_schema_change: bool = False) -> Outcome:
    outcome = Outcome("load")
    sources = needed_sources(project)
    refuse_lost_loads(project, sources, "a later command")
    if not sources:
        outcome.notes.append("The selection needs no source that has `meta.kenpin`.")
    with _keeping_what_was_done(outcome), Loads(project, sources, outcome) as loads:
        if loads.stage(accept_schema_change):
            loads.commit()
    return outcome


def _run_bundled_dbt(project: Project, flags: list[str], gate: Gate, outcome: Outcome) -> None:
    """One `dbt build`, with the audit before each model and each export held for its tests."""
    package_tests = PackageTests(project)
    with (
        chdir(project.root),
        scratch_folder(beside=str(project.profile.target_path / "exports")) as folder,
        supervised([package_tests, gate, HeldExports(project, folder, outcome)]),
    ):
        run = project.run("build", *project.options.selection_flags(), *flags)
    record_run(project, run, gate.held, outcome)
    outcome.tests = [*package_tests.results(), *(outcome.tests or [])]


@contextmanager
def _database_open(project: Project) -> Iterator[None]:
    """Hold a DuckDB file from the first load to the last model, unless another dbt needs it."""
    with project.duckdb.opened() if project.duckdb and not project.options.dbt else nullcontext():
        yield


@contextmanager
def _keeping_what_was_done(outcome: Outcome) -> Iterator[None]:
    """An error part of the way through must not hide what was loaded or published before it."""
    try:
        yield
    except KenpinError as error:
        outcome.errors.append(error)
