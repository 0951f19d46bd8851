"""`kenpin run`: one load, from a data file or an Embulk config."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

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
from kenpin.errors import KenpinError
from kenpin.progress import Progress

if TYPE_CHECKING:
    from kenpin.results import Outcome
    from kenpin.results.load import LoadResult


def command(
    path: Annotated[
        str, typer.Argument(help="A data file, folder, glob or URL, or an Embulk config.")
    ],
    to: Annotated[
        str | None,
        typer.Option(
            metavar="DEST", help="out.parquet, FILE.duckdb:TABLE, or a database URL with a table."
        ),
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
    setting: SetOption = None,
    accept_schema_change: AcceptSchemaChangeOption = False,
    output_format: FormatOption = OutputFormat.TEXT,
) -> None:
    """Run one load, straight from a data file or from an Embulk config."""
    keys = [name for names in key or [] for name in names.split(",")]

    def job(progress: Progress) -> "Outcome":
        from kenpin import embulk
        from kenpin.results import Outcome

        settings = load_settings(
            column,
            setting,
            encoding=encoding,
            timezone=timezone,
            sheet=sheet,
            incremental=incremental,
            allow_rejects=allow_rejects,
            allow_empty=allow_empty,
        )
        settings = with_renames(settings, rename)
        if embulk.is_config(path):
            _refuse_settings_beside_config(settings)
            rows_to = sys.stderr if output_format == OutputFormat.JSON else sys.stdout
            options = embulk.RunOptions(
                state=state,
                to=to,
                mode=mode.value if mode else None,
                key=keys,
                accept_schema_change=accept_schema_change,
                stdout=rows_to,
            )
            return Outcome("run", loads=[embulk.run_config(path, options, progress)])
        if state:
            fix = "For a data file, use --incremental: the destination remembers its files."
            raise KenpinError("-c goes with an Embulk config.", fix=fix)
        settings |= load_settings(None, None, path=path, mode=mode and mode.value, key=keys)
        return Outcome("run", loads=[_run_file(settings, to, accept_schema_change, progress)])

    outcome = attempt("run", job)
    # Rows on standard output have it to themselves, so that they can be piped.
    has_rows = any(load.destination == "stdout" for load in outcome.loads or [])
    with redirect_stdout(
        sys.stderr if has_rows and output_format == OutputFormat.TEXT else sys.stdout
    ):
        print_outcome(outcome, output_format)
    exit_with(outcome)


def _refuse_settings_beside_config(settings: dict[str, Any]) -> None:
    if settings:
        raise KenpinError(
            f"`{next(iter(settings))}` cannot be set by a flag when PATH is a config.",
            fix="Set it in the config.",
        )


def _run_file(
    settings: dict[str, Any], to: str | None, accept_schema_change: bool, progress: Progress
) -> "LoadResult":
    from kenpin.load.run import load_to_address
    from kenpin.load.spec import parse_spec

    if to is None:
        raise KenpinError(
            "a data file needs a destination.",
            fix="Add --to out.parquet, or look at its rows with `kenpin preview`.",
        )
    _keep_arrow_from_importing_pandas()
    spec = parse_spec(settings, "kenpin run")
    try:
        return load_to_address(spec, to, accept_schema_change, progress)
    except KenpinError as error:
        if any(f"`{name}" in (error.fix or "") for name in type(spec).model_fields):
            error.fix = f"{error.fix}\n(With `kenpin run`, a setting is given as --set KEY=VALUE.)"
        raise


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
