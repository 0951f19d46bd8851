"""kenpin test: run the logic tests offline."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from kenpin.cli.finish import attempt, exit_with, print_outcome, write_report
from kenpin.cli.options import FormatOption, OutputFormat
from kenpin.cli.project_options import with_project_options
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.progress import Progress

if TYPE_CHECKING:
    from kenpin.project import ProjectOptions
    from kenpin.results import Outcome


@with_project_options
def command(
    project: "ProjectOptions",
    keywords: Annotated[
        list[str] | None,
        Option("-k", help="Only the tests whose name holds this text.", metavar="TEXT"),
    ] = None,
    watch: Annotated[
        bool, Option("--watch", help="Run the tests again whenever a file changes.")
    ] = False,
    on_warehouse: Annotated[
        bool, Option("--on-warehouse", help="Run the tests on the real target. Writes nothing.")
    ] = False,
    new: Annotated[
        list[str] | None,
        Option("--new", help="Write logic tests for this model. May be repeated.", metavar="MODEL"),
    ] = None,
    strength: Annotated[
        bool,
        Option("--strength", help="Also list the small changes to the SQL that no test notices."),
    ] = False,
    adapter: Annotated[
        str | None,
        Option(
            help="Read no profile; render for duckdb, bigquery, postgres or spark.", metavar="NAME"
        ),
    ] = None,
    junit: Annotated[
        Path | None,
        Option(
            "--junit", "--junit-xml", help="Also write the results as JUnit XML.", metavar="FILE"
        ),
    ] = None,
    output_format: FormatOption = OutputFormat.TEXT,
) -> None:
    """Run the logic tests on mocked inputs, with no warehouse."""
    report_file = junit and junit.absolute()

    def report(outcome: "Outcome") -> "Outcome":
        if report_file:
            outcome.errors += attempt("test", lambda _: _write_junit(outcome, report_file)).errors
        print_outcome(outcome, output_format)
        write_report(outcome, project)
        return outcome

    def job(progress: Progress) -> "Outcome":
        from kenpin import api, unit

        if watch and new:
            raise KenpinError(tr("--new writes its tests once."), fix=tr("Leave out --watch."))
        options = unit.TestOptions(
            tuple(keywords or ()), on_warehouse, adapter, tuple(new or ()), strength
        )
        if watch:
            for outcome in unit.watch(project, options, progress):
                report(outcome)
                progress.log(tr("Watching for changes. Ctrl-C stops."))
        return api.test(project, options, progress=progress)

    exit_with(report(attempt("test", job, report_in=None if watch else project)))


def _write_junit(outcome: "Outcome", file: Path) -> "Outcome":
    from kenpin.report.junit import to_junit
    from kenpin.results import Outcome
    from kenpin.storage import write_text

    write_text(str(file), to_junit(outcome))
    return Outcome("test")
