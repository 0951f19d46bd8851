"""The command line. Each command imports its heavy parts only when it runs."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from kenpin import __version__
from kenpin.cli.commands import (
    accept,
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
    trace,
)
from kenpin.cli.project_options import DbtFlagsCommand, DbtFlagsGroup, SeveralValuesCommand

# Importing dbt makes millions of lasting objects; Python's default of 700 rescans them often.
_OBJECTS_BETWEEN_COLLECTIONS = 500_000

app = typer.Typer(
    name="kenpin",
    cls=DbtFlagsGroup,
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


app.command("build", cls=DbtFlagsCommand)(build.command)
app.command("retry", cls=DbtFlagsCommand)(build.retry)
for _module in (
    init,
    load,
    audit,
    accept,
    test,
    diff,
    trace,
    report,
    run,
    guess,
    preview,
    example,
    schema,
):
    app.command(_module.__name__.rpartition(".")[2], cls=SeveralValuesCommand)(_module.command)


def main() -> None:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Nor is it worth scanning them once more on the way out.
    atexit.register(gc.freeze)
    # Results quote data, which the locale's encoding may not hold.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    app()
