"""`kenpin build`: the main job."""

from typing import TYPE_CHECKING, Annotated

import typer

from kenpin.cli.finish import finish
from kenpin.cli.monitor_options import AlertValuesOption, AsOfOption, HistoryOption, WebhookOption
from kenpin.cli.options import AcceptSchemaChangeOption, FormatOption, OutputFormat
from kenpin.cli.project_options import with_project_options

if TYPE_CHECKING:
    from kenpin.progress import Progress
    from kenpin.project import ProjectOptions
    from kenpin.results import Outcome


@with_project_options
def command(
    project: "ProjectOptions",
    warn_error: Annotated[
        bool,
        typer.Option(
            "--warn-error",
            envvar=["DBT_ENGINE_WARN_ERROR", "DBT_WARN_ERROR"],
            help="Treat the audit's warnings, and dbt's, as errors.",
        ),
    ] = False,
    fail_fast: Annotated[
        bool, typer.Option("--fail-fast", "-x", help="Stop at the first failure.")
    ] = False,
    accept_schema_change: AcceptSchemaChangeOption = False,
    history: HistoryOption = None,
    webhook: WebhookOption = None,
    alert_values: AlertValuesOption = False,
    as_of: AsOfOption = None,
    output_format: FormatOption = OutputFormat.TEXT,
) -> None:
    """Load the declared sources, build and test with dbt, audit, and publish."""

    def job(progress: "Progress") -> "Outcome":
        from kenpin.pipeline import BuildSettings, build
        from kenpin.pipeline.record import MonitorSettings, monitored

        settings = BuildSettings(accept_schema_change, warn_error, fail_fast)
        monitor = MonitorSettings(history, webhook, alert_values, as_of)
        return monitored("build", lambda found: build(found, settings), project, monitor, progress)

    finish("build", job, output_format, report_in=project)
