"""`kenpin trace`: from a model's rows or total back to the files."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kenpin.cli.finish import finish
from kenpin.cli.options import FormatOption, OutputFormat
from kenpin.cli.project_options import with_project_options
from kenpin.progress import Progress

if TYPE_CHECKING:
    from kenpin.project import ProjectOptions
    from kenpin.results import Outcome


@with_project_options
def command(
    project: "ProjectOptions",
    model: Annotated[str, typer.Argument(metavar="MODEL", help="The model to start from.")],
    where: Annotated[
        str | None, typer.Option(help="The rows to trace, as an SQL condition.", metavar="SQL")
    ] = None,
    column: Annotated[
        str | None,
        typer.Option("--sum", help="Explain this column's total at each step.", metavar="COLUMN"),
    ] = None,
    held: Annotated[
        bool, typer.Option("--held", help="Trace what the last build held back.")
    ] = False,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", help="Write every source row to a CSV file.", metavar="FILE"
        ),
    ] = None,
    output_format: FormatOption = OutputFormat.TEXT,
) -> None:
    """Find the lines of the files behind some rows, or where a total changed. Reads only."""

    def job(progress: Progress) -> "Outcome":
        from kenpin import api

        return api.trace(
            project, model, where=where, sum=column, held=held, output=output, progress=progress
        )

    finish("trace", job, output_format, report_in=project)
