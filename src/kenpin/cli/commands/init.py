"""`kenpin init`: a dbt project that builds at once from some files."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kenpin.cli.finish import finish
from kenpin.cli.load_options import (
    EncodingOption,
    SetOption,
    SheetOption,
    TimezoneOption,
    load_settings,
)
from kenpin.cli.options import FormatOption, OutputFormat
from kenpin.language import tr
from kenpin.progress import Progress

if TYPE_CHECKING:
    from kenpin.results import Outcome


def command(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or existing dbt project.")],
    paths: Annotated[
        list[str], typer.Argument(metavar="FILE...", help="Files, globs or URLs: one table each.")
    ],
    encoding: EncodingOption = None,
    timezone: TimezoneOption = None,
    sheet: SheetOption = None,
    setting: SetOption = None,
    output_format: FormatOption = OutputFormat.TEXT,
) -> None:
    """Write sources, staging models and tests for these files. Overwrites nothing."""

    def job(progress: Progress) -> "Outcome":
        from kenpin.scaffold import init

        settings = load_settings(None, setting, encoding=encoding, timezone=timezone, sheet=sheet)
        outcome = init(folder, paths, settings, progress)
        build = f"kenpin build --project-dir {shlex.quote(str(folder))}"
        outcome.notes.append(tr("Next, run: {command}", command=build))
        return outcome

    finish("init", job, output_format)
