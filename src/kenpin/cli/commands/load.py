from typing import TYPE_CHECKING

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
    accept_schema_change: AcceptSchemaChangeOption = False,
    output_format: FormatOption = OutputFormat.TEXT,
) -> None:
    """Load a dbt project's declared sources, and build nothing."""

    def job(progress: "Progress") -> "Outcome":
        from kenpin.pipeline import load
        from kenpin.project import Project

        return load(Project(project, progress), accept_schema_change)

    finish("load", job, output_format)
