"""Small pieces that the terminal sections share."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from kenpin.redact import redact

# A value from a file must not be able to move the cursor or recolour the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Styled(NamedTuple):
    """Text and its colour: red, green, yellow, bold or dim."""

    text: str
    style: str


# What a section yields: plain text, styled text, or a list of both on one line.
Line = str | Styled | list[str | Styled]


def printable(text: str) -> str:
    r"""Mask secrets and spell out control characters.

    >>> print(printable("a\x1b[2Jb"))
    a\x1b[2Jb
    """
    return _CONTROL.sub(lambda match: f"\\x{ord(match[0]):02x}", redact(text))


def plain(line: Line) -> str:
    """Return a line's text without its colours."""
    pieces = line if isinstance(line, list) else [line]
    return printable("".join(each if isinstance(each, str) else each.text for each in pieces))


def width(text: str) -> int:
    """Return how many terminal cells the text fills.

    >>> width("東京 23")
    7
    """
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def flush_right(text: str, cells: int) -> str:
    return " " * (cells - width(text)) + text


def align(rows: Iterable[Sequence[str | Styled]], indent: str = "  ") -> list[Line]:
    r"""Lay out cells in columns, never cutting one short.

    >>> ["".join(line) for line in align([["市", "x"], ["abc", "y\nz"]])]
    ['  市   x', '  abc  y\\nz']
    """
    table = [[_on_one_line(cell) for cell in row] for row in rows]
    widths: dict[int, int] = {}
    for row in table:
        for index, cell in enumerate(row):
            widths[index] = max(widths.get(index, 0), width(cell.text))
    lines: list[Line] = []
    for row in table:
        line: list[str | Styled] = [indent]
        for index, cell in enumerate(row):
            line.append(cell if cell.style else cell.text)
            if any(later.text for later in row[index + 1 :]):
                line.append(" " * (widths[index] - width(cell.text) + 2))
        lines.append(line)
    return lines


def _on_one_line(cell: str | Styled) -> Styled:
    text, style = cell if isinstance(cell, Styled) else (cell, "")
    return Styled(printable(text).replace("\n", "\\n").replace("\t", "\\t"), style)
