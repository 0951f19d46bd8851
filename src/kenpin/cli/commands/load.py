from typing import TYPE_CHECKING, Annotated

from typer import Option

from kenpin.cli.finish import finish
from kenpin.cli.options import AcceptSchemaChangeOption, FormatOption, OutputFormat
from kenpin.cli.project_options import with_project_options

if TYPE_CHECKING:
    from kenpin.progress import Progress
    from kenpin.project import ProjectOptions
    from kenpin.results import Outcome


@with_project_options
def command(
    project: "ProjectOptions",
    remove: Annotated[
        list[str] | None,
        Option(help="Take a loaded file's rows out of the selected source.", metavar="FILE"),
    ] = None,
    warn_error: Annotated[
        bool, Option("--warn-error", help="Fail on warnings too, such as rejected rows.")
    ] = False,
    accept_schema_change: AcceptSchemaChangeOption = False,
    output_format: FormatOption = OutputFormat.TEXT,
) -> None:
    """Load a dbt project's declared sources, and build nothing."""

    def job(progress: "Progress") -> "Outcome":
        from kenpin import api

        return api.load(
            project,
            remove=remove or (),
            accept_schema_change=accept_schema_change,
            warn_error=warn_error,
            progress=progress,
        )

    finish("load", job, output_format, report_in=project)
