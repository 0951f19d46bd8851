"""`kenpin accept`: accept the last run's findings."""

from typing import TYPE_CHECKING

from kenpin.cli.finish import finish
from kenpin.cli.options import FormatOption, OutputFormat
from kenpin.cli.project_options import with_project_options
from kenpin.progress import Progress

if TYPE_CHECKING:
    from kenpin.project import ProjectOptions
    from kenpin.results import Outcome


@with_project_options
def command(project: "ProjectOptions", output_format: FormatOption = OutputFormat.TEXT) -> None:
    """Accept the last run's findings in the project's YAML, so that only new ones stop a build."""

    def job(progress: Progress) -> "Outcome":
        from kenpin import api

        return api.accept(project)

    finish("accept", job, output_format)
