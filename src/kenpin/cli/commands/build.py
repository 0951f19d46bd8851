"""`kenpin build`, the main job, and `kenpin retry`."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import typer

from kenpin.cli.finish import finish
from kenpin.cli.monitor_options import AlertValuesOption, AsOfOption, HistoryOption, WebhookOption
from kenpin.cli.options import (
    AcceptSchemaChangeOption,
    DbtWarnErrorOption,
    FailFastOption,
    FormatOption,
    OutputFormat,
)
from kenpin.cli.project_options import with_project_options

if TYPE_CHECKING:
    from kenpin.progress import Progress
    from kenpin.project import ProjectOptions
    from kenpin.results import Outcome


def _command_for(name: str, description: str) -> Callable[..., None]:
    @with_project_options
    def command(
        project: "ProjectOptions",
        context: typer.Context,
        warn_error: DbtWarnErrorOption = False,
        fail_fast: FailFastOption = False,
        accept_schema_change: AcceptSchemaChangeOption = False,
        history: HistoryOption = None,
        webhook: WebhookOption = None,
        alert_values: AlertValuesOption = False,
        as_of: AsOfOption = None,
        output_format: FormatOption = OutputFormat.TEXT,
    ) -> None:
        def job(progress: "Progress") -> "Outcome":
            from kenpin import api

            return (api.retry if name == "retry" else api.build)(
                replace(project, dbt_flags=tuple(context.args)),
                api.BuildSettings(accept_schema_change, warn_error, fail_fast),
                api.MonitorSettings(history, webhook, alert_values, as_of),
                progress=progress,
            )

        finish("build", job, output_format, report_in=project)

    # not a message
    command.__doc__ = f"{description}\n\nAny other flag of `dbt {name}` is passed to dbt."
    return command


command = _command_for(
    "build",
    "Load the declared sources, build and test with dbt, audit, and publish.",  # not a message
)
# not a message
retry = _command_for("retry", "Build what the last build left undone, as `dbt retry` does.")
