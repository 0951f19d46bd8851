"""The errors that a user sees. Each says where, what, and how to fix it."""

import os
import traceback
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from kenpin.language import tr
from kenpin.redact import redact, redact_addresses, redact_url
from kenpin.samples import shown


class KenpinError(Exception):
    """kenpin could not run: exit code 2."""

    def __init__(
        self,
        problem: str,
        *,
        fix: str | None = None,
        file: str | None = None,
        line: int | None = None,
        column: str | None = None,
        value: str | None = None,
    ) -> None:
        # A library's words may quote a URL. A data value that is one stays whole.
        pieces = problem.split(value) if value and "://" in value else [problem]
        self.problem = (value or "").join(map(redact_addresses, pieces))
        super().__init__(self.problem)
        self.fix = fix
        self.file = file and redact_url(file)
        self.line = line
        self.column = column
        self.value = value and shown(value)
        # The declared source whose load it stopped.
        self.source: str | None = None

    @staticmethod
    def unexpected(error: Exception) -> "KenpinError":
        """Stand in for an error that kenpin did not foresee."""
        trace = "".join(traceback.format_exception(error)) if os.environ.get("KENPIN_DEBUG") else ""
        return KenpinError(
            trace
            + tr(
                "kenpin failed unexpectedly: {type}: {error}",
                type=type(error).__name__,
                error=error,
            ),
            fix=tr("This is a fault in kenpin. Run it with KENPIN_DEBUG=1 and report the output."),
        )

    @property
    def place(self) -> str:
        places = [
            self.file,
            None if self.line is None else tr("line {line}", line=self.line),
            None if self.column is None else tr("column {column}", column=self.column),
        ]
        return ", ".join(place for place in places if place)

    def __str__(self) -> str:
        message = f"{self.place}: {self.problem}" if self.place else self.problem
        return redact(f"{message}\n{self.fix}" if self.fix else message)


class DataError(KenpinError):
    """kenpin ran and found a fault in the data: exit code 1."""


class MissingExtraError(KenpinError):
    """An optional dependency is not installed."""

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(
            tr("{purpose} needs kenpin's `{extra}` extra.", purpose=purpose, extra=extra),
            fix=tr(
                "Install it from your kenpin checkout: uv tool install '.[{extra}]' (or: pip "
                "install '.[{extra}]', or: uv sync --extra {extra})",
                extra=extra,
            ),
        )


def suggest(name: str, known: Iterable[str]) -> str:
    """Return the fix for an unknown name: the nearest known one, else all of them.

    >>> suggest("encodng", ["encoding", "path"])
    'Did you mean `encoding`?'
    >>> suggest("x", ["encoding", "path"])
    'Choose from: encoding, path.'
    """
    choices = list(known)
    nearest = get_close_matches(name, choices, n=1)
    if nearest:
        return tr("Did you mean `{name}`?", name=nearest[0])
    return tr("Choose from: {names}.", names=", ".join(choices))


def some_of(names: Sequence[str], most: int = 3) -> str:
    """
    >>> some_of(list("abcde"))
    'a, b, c and 2 more'
    """
    first, more = ", ".join(names[:most]), len(names) - most
    return tr("{names} and {count:,} more", names=first, count=more) if more > 0 else first
