"""The command line. Each command imports its heavy parts only when it runs."""

import io
import sys
from typing import Annotated

import typer

from kenpin import __version__
from kenpin.cli.commands import (
    audit,
    build,
    diff,
    example,
    guess,
    init,
    load,
    preview,
    report,
    run,
    schema,
    test,
)
from kenpin.cli.project_options import SeveralValuesCommand

app = typer.Typer(
    name="kenpin",
    help="From the raw file to the published table, no value is lost or changed silently.",
    no_args_is_help=True,
    # Locals hold credentials.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"kenpin {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", help="Print the version.", callback=_print_version, is_eager=True
        ),
    ] = False,
) -> None:
    pass


for _module in (build, init, load, audit, test, diff, report, run, guess, preview, example, schema):
    app.command(_module.__name__.rpartition(".")[2], cls=SeveralValuesCommand)(_module.command)


def main() -> None:
    # Results quote data, which the locale's encoding may not hold.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    app()
