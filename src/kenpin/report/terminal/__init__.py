"""An outcome as text on standard output, one section a module."""

from collections.abc import Iterable, Iterator

import typer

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
_VERDICTS = {
    "pass": Styled("Passed.", "green"),
    "fail": Styled("Failed.", "red"),
    "error": Styled("Could not run.", "red"),
}


def show(outcome: Outcome) -> None:
    print_lines(_lines(outcome))


def print_lines(lines: Iterable[Line]) -> None:
    """Print lines whole, coloured only on a terminal."""
    for line in lines:
        typer.echo("".join(map(_colour, line if isinstance(line, list) else [line])))


def _lines(outcome: Outcome) -> Iterator[Line]:
    for section in _SECTIONS:
        if lines := list(section(outcome)):
            yield from (*lines, "")
    for file in outcome.written or []:
        yield [Styled("Wrote ", "green"), file]
    for note in outcome.notes:
        yield [Styled("Note: ", "yellow"), note]
    for error in outcome.errors:
        yield from (str(error), "")
    # Writing the report of a failed run is no pass, and a trace judges nothing.
    if outcome.written is None and (outcome.command != "trace" or outcome.errors):
        yield _VERDICTS[outcome.status]


def _colour(piece: str | Styled) -> str:
    if isinstance(piece, str):
        return printable(piece)
    text = printable(piece.text)
    if piece.style in ("bold", "dim"):
        return typer.style(text, bold=piece.style == "bold", dim=piece.style == "dim")
    return typer.style(text, fg=piece.style)
