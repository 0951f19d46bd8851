"""Progress on standard error: a live bar on a terminal, an occasional line in a log."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from kenpin.language import tr
from kenpin.progress import Advance, Progress
from kenpin.report.terminal.text import printable
from kenpin.report.words import word

_SECONDS_BETWEEN_LINES = 10


class TerminalProgress(Progress):
    def log(self, message: str) -> None:
        sys.stderr.write(printable(message) + "\n")

    @contextmanager
    def task(self, description: str, total: int | None = None, unit: str = "") -> Iterator[Advance]:
        show = self._bar if sys.stderr.isatty() else self._lines
        with show(description, total, unit) as advance:
            yield advance

    @contextmanager
    def _lines(self, description: str, total: int | None, unit: str) -> Iterator[Advance]:
        done, last_shown = 0, time.monotonic()

        def advance(amount: int) -> None:
            nonlocal done, last_shown
            done += amount
            if time.monotonic() - last_shown >= _SECONDS_BETWEEN_LINES:
                last_shown = time.monotonic()
                out_of = tr(" of {total:,}", total=total) if total else ""
                self.log(f"{description}: {done:,}{out_of} {word(unit)}".rstrip())

        yield advance

    @contextmanager
    def _bar(self, description: str, total: int | None, unit: str) -> Iterator[Advance]:
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.DownloadColumn()
            if unit == "bytes"
            else progress.MofNCompleteColumn(tr(" of ")),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task(printable(description), total=total)
            yield lambda amount: bar.advance(task, amount)
