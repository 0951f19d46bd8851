"""How every command ends: its outcome printed, and the exit code set."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TYPE_CHECKING, NoReturn

import typer

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.progress import Progress

if TYPE_CHECKING:
    from kenpin.project import ProjectOptions
    from kenpin.results import Outcome

Job = Callable[[Progress], "Outcome"]

_INTERRUPTED = 130


def attempt(command: str, job: Job, report_in: "ProjectOptions | None" = None) -> "Outcome":
    """Run a job with progress on standard error. Whatever stops it becomes its outcome."""
    from kenpin.report.progress import TerminalProgress
    from kenpin.results import Outcome

    try:
        if report_in:
            _mark_report_unfinished(command, report_in)
        return job(TerminalProgress())
    except KenpinError as error:
        return Outcome(command, errors=[error])
    except KeyboardInterrupt:
        typer.echo(tr("{verdict}.", verdict=tr("Interrupted")), err=True)
        if report_in:
            stopped = KenpinError(
                tr("The run was interrupted, so its checks did not finish."),
                fix=tr("Run it again. Each table and file is the old one or the new one, whole."),
            )
            write_report(Outcome(command, errors=[stopped]), report_in, is_interrupted=True)
        raise typer.Exit(_INTERRUPTED) from None
    except Exception as error:
        return Outcome(command, errors=[KenpinError.unexpected(error)])


def _mark_report_unfinished(command: str, project: "ProjectOptions") -> None:
    """A run that is killed writes nothing more, and must not leave the last run's verdict up."""
    from kenpin.report import files

    # The same trouble is reported when the run ends.
    with suppress(KenpinError):
        files.mark_unfinished(command, project)


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """A Python model, or a program that it starts, must not print among the results."""
    sys.stdout.flush()
    results = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(results, 1)
        os.close(results)


def print_outcome(outcome: "Outcome", output_format: str) -> None:
    if output_format == "json":
        from kenpin.report.json import to_json

        typer.echo(to_json(outcome))
    else:
        from kenpin.report.terminal import show

        show(outcome)


def write_report(
    outcome: "Outcome", project: "ProjectOptions", is_interrupted: bool = False
) -> None:
    """Write the HTML report, if there is a project. Trouble with it leaves the verdict as it is."""
    from kenpin.project.options import find_project

    try:
        find_project(project.project_dir)
    except KenpinError:
        return
    from kenpin.report import files

    try:
        page = files.write_report(outcome, project, is_interrupted)
        typer.echo(tr("Report: {file}", file=page), err=True)
    except Exception as error:
        reason = error if isinstance(error, KenpinError) else KenpinError.unexpected(error)
        typer.echo(tr("The report was not written. {reason}", reason=reason), err=True)


def exit_with(outcome: "Outcome") -> NoReturn:
    from kenpin.results import EXIT_CODES

    raise typer.Exit(EXIT_CODES[outcome.status])


def finish(
    command: str, job: Job, output_format: str, report_in: "ProjectOptions | None" = None
) -> NoReturn:
    """Run a job, print its outcome, write a project's report, and exit."""
    with _output_to_stderr():
        outcome = attempt(command, job, report_in)
    print_outcome(outcome, output_format)
    if report_in:
        write_report(outcome, report_in)
    exit_with(outcome)
