"""`kenpin audit`: find the values that the project's SQL loses."""

from typing import TYPE_CHECKING, Annotated

import typer

from kenpin.cli.finish import finish
from kenpin.cli.monitor_options import AlertValuesOption, AsOfOption, HistoryOption, WebhookOption
from kenpin.cli.options import FormatOption, OutputFormat
from kenpin.cli.project_options import with_project_options
from kenpin.progress import Progress

if TYPE_CHECKING:
    from kenpin.project import ProjectOptions
    from kenpin.results import Outcome


@with_project_options
def command(
    project: "ProjectOptions",
    warn_error: Annotated[
        bool, typer.Option("--warn-error", help="Fail on warnings too, such as unchecked models.")
    ] = False,
    history: HistoryOption = None,
    webhook: WebhookOption = None,
    alert_values: AlertValuesOption = False,
    as_of: AsOfOption = None,
    output_format: FormatOption = OutputFormat.TEXT,
) -> None:
    """Find values that the project's SQL loses or changes. Reads only."""

    def job(progress: Progress) -> "Outcome":
        from kenpin import api

        # An audit adds to the history only when asked to.
        monitor = api.MonitorSettings(history, webhook, alert_values, as_of)
        return api.audit(
            project,
            monitor if history or webhook else None,
            warn_error=warn_error,
            progress=progress,
        )

    finish("audit", job, output_format, report_in=project)
