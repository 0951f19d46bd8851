"""An outcome as text on standard output, one section a module."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import typer

from kenpin.language import tr, tr_plural
from kenpin.report import verdict
from kenpin.report.terminal import build, findings, loads, tables, tests, trace
from kenpin.report.terminal.text import Line, Styled, printable
from kenpin.results import Outcome

_SECTIONS = (
    loads.section,
    findings.section,
    tests.section,
    tables.section,
    build.section,
    trace.section,
)
_VERDICT_COLOURS = {"ok": "green", "warn": "yellow", "bad": "red"}


def show(outcome: Outcome) -> None:
    print_lines(_lines(outcome))


def print_lines(lines: Iterable[Line]) -> None:
    """Print lines whole, coloured only on a terminal."""
    for line in lines:
        typer.echo("".join(map(_colour, line if isinstance(line, list) else [line])))


def _lines(outcome: Outcome) -> Iterator[Line]:
    outcome, repeated = _without_repeated_notes(outcome)
    for section in _SECTIONS:
        if lines := list(section(outcome)):
            yield from (*lines, "")
    for file in outcome.written or []:
        yield [Styled(tr("Wrote "), "green"), file]
    for note in outcome.notes:
        yield [Styled(tr("Note: "), "yellow"), note]
    if repeated:
        yield Styled(
            tr_plural(
                "{count:,} note is as in the last run: see the report.",
                "{count:,} notes are as in the last run: see the report.",
                repeated,
            ),
            "dim",
        )
    for error in outcome.errors:
        yield from (str(error), "")
    # Writing the report of a failed run is no pass, and a trace judges nothing.
    if outcome.written is None and (outcome.command != "trace" or outcome.errors):
        text = tr("{verdict}.", verdict=verdict.heading(outcome))
        yield Styled(text, _VERDICT_COLOURS[verdict.tone(outcome)])


def _without_repeated_notes(outcome: Outcome) -> tuple[Outcome, int]:
    """After a failure every note is shown, since any may explain it."""
    repeated = set(outcome.repeated_notes or ())
    if not repeated or outcome.status != "pass":
        return outcome, 0

    def new(notes: list[str]) -> list[str]:
        return [note for note in notes if note not in repeated]

    loads = outcome.loads and [replace(load, notes=new(load.notes)) for load in outcome.loads]
    return replace(outcome, loads=loads, notes=new(outcome.notes)), len(repeated)


def _colour(piece: str | Styled) -> str:
    if isinstance(piece, str):
        return printable(piece)
    text = printable(piece.text)
    if piece.style in ("bold", "dim"):
        return typer.style(text, bold=piece.style == "bold", dim=piece.style == "dim")
    return typer.style(text, fg=piece.style)
