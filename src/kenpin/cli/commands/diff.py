"""kenpin diff"""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from kenpin.cli.finish import attempt, exit_with, print_outcome, write_report
from kenpin.cli.project_options import with_project_options
from kenpin.diff.rules import DiffOptions
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.progress import Progress

if TYPE_CHECKING:
    from kenpin.project import ProjectOptions
    from kenpin.results import Outcome


class DiffFormat(StrEnum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


def _text(help: str, metavar: str) -> object:
    return Option(help=help, metavar=metavar, show_default=False)


def _switch(name: str, help: str) -> object:
    return Option(name, help=help)


@with_project_options
def command(
    project: "ProjectOptions",
    tables: Annotated[
        list[str] | None,
        Argument(help="Two files, FILE.duckdb:TABLEs or database URLs.", metavar="[A B]"),
    ] = None,
    base: Annotated[
        str | None, _text("Build this git revision and the working tree.", "REF")
    ] = None,
    base_dbt: Annotated[
        str | None, _text("The dbt version or path for the base.", "VERSION")
    ] = None,
    head_dbt: Annotated[str | None, _text("The same for the working tree.", "VERSION")] = None,
    base_target: Annotated[str | None, _text("Compare with this target's tables.", "NAME")] = None,
    base_schema: Annotated[str | None, _text("Compare with this schema's tables.", "NAME")] = None,
    base_manifest: Annotated[
        Path | None, _text("Compare with this manifest's tables.", "PATH")
    ] = None,
    key: Annotated[list[str] | None, _text("What identifies a row.", "[MODEL.]COLUMN,...")] = None,
    ignore_column: Annotated[list[str] | None, _text("Leave it out.", "[MODEL.]COLUMN,...")] = None,
    where: Annotated[str | None, _text("Compare only the rows that meet this.", "SQL")] = None,
    exact: Annotated[bool, _switch("--exact", "Give a model's float sums no tolerance.")] = False,
    tolerance: Annotated[
        float | None, Option(help="A relative tolerance for all floats.", min=0, max=1, metavar="X")
    ] = None,
    samples: Annotated[
        int | None, Option(help="Rows shown of each kind; 3 by default.", min=0, metavar="N")
    ] = None,
    everything: Annotated[bool, _switch("--all", "Compare what no change reaches, too.")] = False,
    defer: Annotated[
        bool, _switch("--defer", "Read unchanged ancestors from the target, or from --state.")
    ] = False,
    keep: Annotated[bool, _switch("--keep", "Keep both scratch builds.")] = False,
    skip_hooks: Annotated[bool, _switch("--skip-hooks", "Run no hook on either side.")] = False,
    trust: Annotated[
        list[str] | None, _text("A Python model, plugin or function that writes nothing.", "NAME")
    ] = None,
    memory_limit: Annotated[str | None, _text("For comparing on this machine.", "SIZE")] = None,
    show_values: Annotated[bool, _switch("--show-values", "Put samples in Markdown.")] = False,
    output_format: Annotated[
        DiffFormat, Option("--format", help="How to print the result.")
    ] = DiffFormat.TEXT,
) -> None:
    """Compare two tables or files, or every model of two builds."""
    options = DiffOptions(
        key or (),
        ignore_column or (),
        where,
        0 if exact else tolerance,
        DiffOptions.samples if samples is None else samples,
        memory_limit,
    )
    builds = bool(base or base_dbt or head_dbt)
    reads = bool(base_target or base_schema or base_manifest)

    def job(progress: Progress) -> "Outcome":
        if builds + reads + bool(tables) != 1 or len(tables or "AB") != 2:
            raise KenpinError(
                tr("Say what to compare, in one of three ways."),
                fix=tr(
                    "Two tables or files:  kenpin diff A B\nTwo versions to build:  kenpin diff "
                    "--base main, or --base-dbt 1.8\nTwo builds that exist:  kenpin diff "
                    "--base-target prod"
                ),
            )
        from kenpin import api

        if tables:
            return api.diff_tables(
                tables[0],
                tables[1],
                options,
                project=project,
                show_hidden=samples is not None,
                progress=progress,
            )
        from kenpin.diff.existing import ExistingBase
        from kenpin.diff.revisions import Revisions

        existing = ExistingBase(base_target, base_schema, base_manifest)
        revisions = Revisions(
            base or "HEAD",
            base_dbt,
            head_dbt,
            everything,
            keep,
            skip_hooks,
            trust or (),
            defer=defer,
        )
        return api.diff(project, existing if reads else revisions, options, progress=progress)

    outcome = attempt("diff", job, report_in=project)
    if output_format is DiffFormat.MARKDOWN:
        from kenpin.report.markdown import to_markdown
        from kenpin.report.progress import TerminalProgress

        typer.echo(to_markdown(outcome, show_values), nl=False)
        # The comment may withhold why the diff could not run, which its author has to know.
        for error in outcome.errors:
            TerminalProgress().log(str(error))
    else:
        print_outcome(outcome, output_format)
    write_report(outcome, project)
    exit_with(outcome)
