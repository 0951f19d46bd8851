"""`kenpin guess`: infer a load config."""

from typing import TYPE_CHECKING, Annotated

import typer

from kenpin.cli.finish import attempt, exit_with
from kenpin.cli.load_options import (
    ColumnOption,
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
    from kenpin.embulk.guess import Guess
    from kenpin.results import Outcome


def command(
    path: Annotated[
        str, typer.Argument(help="A data file, folder, glob or URL, or an Embulk seed config.")
    ],
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write the config here.")
    ] = None,
    timezone: TimezoneOption = None,
    rows: Annotated[
        int | None,
        typer.Option(
            min=1, help="Look at only this many rows. Default: all, or a million for a seed."
        ),
    ] = None,
    encoding: EncodingOption = None,
    sheet: SheetOption = None,
    column: ColumnOption = None,
    setting: SetOption = None,
    output_format: FormatOption = OutputFormat.TEXT,
) -> None:
    """Infer a load config from the data, and print it."""
    from kenpin.report.preview import print_guess

    guess: Guess | None = None

    def job(progress: Progress) -> "Outcome":
        from kenpin.embulk.guess import GuessOptions, check_output_path, guess_config
        from kenpin.results import Outcome

        nonlocal guess
        if output:
            check_output_path(path, output)
        settings = load_settings(column, setting, encoding=encoding, sheet=sheet)
        found = guess_config(path, GuessOptions(timezone, settings, rows), progress)
        notes = []
        if output:
            found.write(output)
            notes.append(tr("Wrote {file}. Next: kenpin preview {file}", file=output))
        if found.masked_config != found.config:
            notes.append(
                tr("Secrets are masked here. The file of -o has them, for its owner only.")
            )
        guess = found
        return Outcome("guess", loads=[found.load], notes=notes)

    outcome = attempt("guess", job)
    print_guess(guess, outcome, output_format == OutputFormat.JSON)
    exit_with(outcome)
