"""Tests in dbt-unit-testing's syntax, which dbt cannot run where that package is not installed."""

from kenpin.language import tr
from kenpin.project import Project
from kenpin.project.stand_in import needs_stand_in
from kenpin.project.supervise import NodeRun, StopModel, Supervisor
from kenpin.results.tests import TestResult


class PackageTests(Supervisor):
    """Runs them first, so that a failure stops its model, as one of dbt's own unit tests does."""

    def __init__(self, project: Project) -> None:
        self._project = project
        # Only the bundled dbt can be given the stand-in package.
        is_needed = not project.options.dbt and needs_stand_in(project.root)
        self._results = self._run() if is_needed else []

    def before_model(self, run: NodeRun) -> None:
        for test in self._results:
            if test.status == "fail" and test.model in (run.node.label, run.node.name):
                raise StopModel(
                    tr("Not built, because its logic test failed: {name}", name=test.name)
                )

    def results(self) -> list[TestResult]:
        """Call this after the build: a test that could not run may have needed a built table."""
        is_incomplete = any(test.status == "error" for test in self._results)
        return self._run() if is_incomplete else self._results

    def _run(self) -> list[TestResult]:
        from kenpin.unit import run_package_tests

        return run_package_tests(self._project.options, self._project.progress)
