"""`kenpin example`: a sample file and a seed config."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from kenpin.cli.finish import attempt, exit_with, print_outcome
from kenpin.cli.options import FormatOption, OutputFormat
from kenpin.language import tr
from kenpin.progress import Progress

if TYPE_CHECKING:
    from kenpin.results import Outcome


def command(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write.")] = Path(
        "kenpin-example"
    ),
    output_format: FormatOption = OutputFormat.TEXT,
) -> None:
    """Write a sample file and a seed config, to try guess, preview and run on."""

    def job(progress: Progress) -> "Outcome":
        import shlex

        from kenpin.embulk.example import write_example
        from kenpin.results import Outcome

        sample, seed = write_example(folder)
        steps = (
            f"guess {shlex.quote(str(seed))} -o config.yml",
            "preview config.yml",
            "run config.yml",
        )
        commands = "".join(f"\n  kenpin {step}" for step in steps)
        return Outcome(
            "example",
            notes=[
                tr(
                    "Wrote {sample} and {seed}. Try:{commands}",
                    sample=sample,
                    seed=seed,
                    commands=commands,
                )
            ],
        )

    outcome = attempt("example", job)
    if outcome.errors or output_format == OutputFormat.JSON:
        print_outcome(outcome, output_format)
    else:
        typer.echo(outcome.notes[0])
    exit_with(outcome)
