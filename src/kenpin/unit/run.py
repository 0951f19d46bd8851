"""The ways in: run the logic tests, or write new ones."""

from kenpin.progress import SILENT, Progress
from kenpin.project import ProjectOptions
from kenpin.results import Outcome
from kenpin.results.tests import TestResult
from kenpin.unit.suite import TestOptions, open_suite


def run_tests(
    project: ProjectOptions, options: TestOptions | None = None, progress: Progress = SILENT
) -> Outcome:
    """Run the selected logic tests. Selecting none is an error."""
    if options and options.new:
        from kenpin.unit.new_tests import write_tests

        return write_tests(project, options, progress)
    with open_suite(project, options or TestOptions(), progress) as suite:
        return suite.run(suite.tests)


def run_package_tests(project: ProjectOptions, progress: Progress = SILENT) -> list[TestResult]:
    """Run on the target what `dbt build` would run with the dbt-unit-testing package."""
    with open_suite(project, TestOptions(on_warehouse=True), progress) as suite:
        return suite.run([test for test in suite.tests if test.kind == "test"]).tests or []
