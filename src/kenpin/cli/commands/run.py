"""`kenpin run`: one load, from a data file or an Embulk config."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

import typer

from kenpin.cli.finish import attempt, exit_with, print_outcome
from kenpin.cli.load_options import (
    ColumnOption,
    EncodingOption,
    SetOption,
    SheetOption,
    TimezoneOption,
    load_settings,
    with_renames,
)
from kenpin.cli.options import AcceptSchemaChangeOption, FormatOption, LoadMode, OutputFormat
from kenpin.embulk import is_config
from kenpin.language import tr
from kenpin.progress import Progress

if TYPE_CHECKING:
    from kenpin.results import Outcome


def command(
    path: Annotated[
        str, typer.Argument(help="A data file, folder, glob or URL, or an Embulk config.")
    ],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="DEST",
            help="A .parquet, .xlsx or .csv file, FILE.duckdb:TABLE, or a database table's URL.",
        ),
    ] = None,
    to_encoding: Annotated[
        str | None,
        typer.Option(help="The encoding of a CSV DEST: cp932, utf-8-sig (the default) or utf-8."),
    ] = None,
    mode: Annotated[
        LoadMode | None, typer.Option(help="What happens to the rows that DEST has.")
    ] = None,
    key: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="The key of a merge. Repeatable.")
    ] = None,
    state: Annotated[
        str | None,
        typer.Option(
            "--config-diff",
            "-c",
            metavar="FILE",
            help="Embulk's state file: load only what is new.",
        ),
    ] = None,
    encoding: EncodingOption = None,
    timezone: TimezoneOption = None,
    sheet: SheetOption = None,
    column: ColumnOption = None,
    rename: Annotated[
        list[str] | None,
        typer.Option(metavar="OLD=NEW", help="Load a column under another name. Repeatable."),
    ] = None,
    incremental: Annotated[
        bool, typer.Option("--incremental", help="Load only files that DEST has not had.")
    ] = False,
    allow_rejects: Annotated[
        bool, typer.Option("--allow-rejects", help="Keep bad rows aside and load the others.")
    ] = False,
    allow_empty: Annotated[
        bool, typer.Option("--allow-empty", help="Let zero rows replace DEST.")
    ] = False,
    remove: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Take a loaded file's rows out of DEST. Repeatable."),
    ] = None,
    warn_error: Annotated[
        bool, typer.Option("--warn-error", help="Exit 1 on a warning, such as rejected rows.")
    ] = False,
    setting: SetOption = None,
    accept_schema_change: AcceptSchemaChangeOption = False,
    output_format: FormatOption = OutputFormat.TEXT,
) -> None:
    """Run one load, straight from a data file or from an Embulk config."""
    keys = [name for names in key or [] for name in names.split(",")]

    def job(progress: Progress) -> "Outcome":
        from kenpin import api

        settings = load_settings(
            column,
            setting,
            mode=mode and mode.value,
            key=keys,
            encoding=encoding,
            timezone=timezone,
            sheet=sheet,
            incremental=incremental,
            allow_rejects=allow_rejects,
            allow_empty=allow_empty,
        )
        _keep_arrow_from_importing_pandas()
        return api.run(
            path,
            to,
            with_renames(settings, rename),
            state=state,
            remove=remove or (),
            accept_schema_change=accept_schema_change,
            warn_error=warn_error,
            stdout=sys.stderr if output_format == OutputFormat.JSON else sys.stdout,
            to_encoding=to_encoding,
            progress=progress,
        )

    outcome = attempt("run", job)
    if not is_config(path):
        _say_how_to_set(outcome)
    # Rows on standard output have it to themselves, so that they can be piped.
    has_rows = any(load.destination == "stdout" for load in outcome.loads or [])
    with redirect_stdout(
        sys.stderr if has_rows and output_format == OutputFormat.TEXT else sys.stdout
    ):
        print_outcome(outcome, output_format)
    exit_with(outcome)


def _say_how_to_set(outcome: "Outcome") -> None:
    from kenpin.load.spec import LoadSpec

    for error in outcome.errors:
        if any(f"`{name}" in (error.fix or "") for name in LoadSpec.model_fields):
            error.fix = tr(
                "{fix}\n(With `kenpin run`, a setting is given as --set KEY=VALUE.)", fix=error.fix
            )


def _keep_arrow_from_importing_pandas() -> None:
    """Arrow looks for pandas once, at its first array. Where it is installed, that costs 0.4 s."""
    import pyarrow as pa

    class NoPandas:
        def find_spec(self, name: str, *arguments: object) -> None:
            if name == "pandas":
                raise ImportError(name)

    sys.meta_path.insert(0, finder := NoPandas())
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(finder)
