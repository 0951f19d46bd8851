"""What `preview` and `guess` print. Rows and configs have standard output to themselves."""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace

import typer

from kenpin.embulk.document import to_yaml
from kenpin.embulk.guess import Guess
from kenpin.embulk.preview import Preview
from kenpin.redact import redact
from kenpin.report.json import to_json
from kenpin.report.terminal import print_lines, show
from kenpin.report.terminal.loads import describe_reading
from kenpin.report.terminal.text import flush_right, printable, width
from kenpin.results import Outcome

_STARS = "*" * 27


def print_preview(preview: Preview | None, outcome: Outcome, vertical: bool, as_json: bool) -> None:
    if as_json:
        rows = [[cell and redact(cell) for cell in row] for row in preview.rows] if preview else []
        _print_json(outcome, rows=rows)
        return
    if preview and preview.names:
        print_lines(as_records(preview) if vertical else as_table(preview))
    _print_reading(outcome)


def print_guess(guess: Guess | None, outcome: Outcome, as_json: bool) -> None:
    if as_json:
        _print_json(outcome, config=guess and guess.masked_config)
        return
    if guess:
        typer.echo(to_yaml(guess.masked_config), nl=False)
    _print_reading(outcome)


def _print_json(outcome: Outcome, **more: object) -> None:
    typer.echo(json.dumps(json.loads(to_json(outcome)) | more, ensure_ascii=False, indent=2))


def _print_reading(outcome: Outcome) -> None:
    with redirect_stdout(sys.stderr):
        for load in outcome.loads or []:
            print_lines(describe_reading(replace(load, columns=[])))
        print_lines([] if outcome.errors else outcome.notes)
    if outcome.errors:
        show(replace(outcome, loads=None))


def as_table(preview: Preview) -> Iterator[str]:
    header = [f"{name}:{kind}" for name, kind in zip(preview.names, preview.types, strict=True)]
    rows = [list(map(_cell, row)) for row in (header, *preview.rows)]
    widths = [max(map(width, column)) for column in zip(*rows, strict=True)]
    border = f"+-{'-+-'.join('-' * size for size in widths)}-+"
    lines = [f"| {' | '.join(map(flush_right, row, widths))} |" for row in rows]
    yield from (border, lines[0], border, *lines[1:], border)


def as_records(preview: Preview) -> Iterator[str]:
    names, types = _aligned(preview.names), _aligned(preview.types)
    for number, row in enumerate(preview.rows):
        yield f"{_STARS} {number} {_STARS}"
        for name, kind, value in zip(names, types, row, strict=True):
            yield f"{name} ({kind}) : {_cell(value)}"


def _cell(value: str | None) -> str:
    return printable(value or "").replace("\n", "\\n").replace("\t", "\\t")


def _aligned(texts: Sequence[str]) -> list[str]:
    cells = list(map(_cell, texts))
    size = max(map(width, cells), default=0)
    return [flush_right(cell, size) for cell in cells]
