"""Find a few small sets of rows that, between them, notice as many changes as can be."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count, islice

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.progress import Advance
from kenpin.unit.new_tests.made_up import RowMaker, Rows
from kenpin.unit.new_tests.trials import Filled, Goal, Trial, Trials, fails_with
from kenpin.unit.runner import TimeLimitError

# What a reviewer can be asked to read.
MOST_OUTPUT_ROWS = 30
_MOST_INPUT_ROWS = 10
_MOST_TESTS = 8
# The first test starts from the best of this many sets of rows.
_FIRST_CHOICE = 3
# The search ends after this many sets in a row that add nothing.
_PATIENCE = 30


def settle_kinds(trials: Trials, maker: RowMaker) -> None:
    """Find for each field a kind of value that the model can run on, or raise its error."""
    if not (error := fails_with(trials, maker.plain_rows())):
        return
    for values in maker.values:
        for kind in [*values.options[1:], None]:
            values.use(kind)
            if not fails_with(trials, maker.plain_rows()):
                return
        values.use(values.options[0])
    # Several are wrong. With all NULL to start from, each can be judged alone.
    for values in maker.values:
        values.use(None)
    if fails_with(trials, maker.plain_rows()):
        fix = tr("Give each input column a `data_type` in YAML, or build the inputs first.")
        is_unknown = any(not values.field.type for values in maker.values)
        raise KenpinError(error.problem, fix=error.fix or (fix if is_unknown else None))
    for values in maker.values:
        for kind in [*values.options, None]:
            values.use(kind)
            if kind is None or not fails_with(trials, maker.plain_rows()):
                break


class Search:
    def __init__(self, trials: Trials, maker: RowMaker, goals: Sequence[Goal]) -> None:
        self._trials, self._maker = trials, maker
        self._open = list(goals)
        self._tests: list[Trial] = []

    def run(self, sample: Rows | None, advance: Advance) -> list[Trial]:
        offers, idle = self._offers(sample), 0
        with suppress(TimeLimitError):
            while self._open and idle < _PATIENCE and len(self._tests) < _MOST_TESTS:
                choice = 1 if self._tests else _FIRST_CHOICE
                found = filter(None, map(self._attempt, islice(offers, choice)))
                best = max(found, key=lambda trial: len(trial.met), default=None)
                if best and self._keep(best):
                    left = [goal for goal in self._open if goal not in self._tests[-1].met]
                    advance(len(self._open) - len(left))
                    idle, self._open = 0, left
                else:
                    idle += choice
        return self._tests

    def _offers(self, sample: Rows | None) -> Iterator[Rows]:
        maker = self._maker
        if sample:
            for _ in range(_FIRST_CHOICE):
                yield maker.varied(sample, edits=0.0)
        for round_ in count():
            if self._tests and round_ % 3:
                yield maker.varied(self._tests[-1].rows, edits=0.0 if round_ % 3 == 1 else 0.15)
            else:
                yield maker.fresh(size=(12, 24, 6, 16)[round_ % 4])

    def _attempt(self, rows: Rows) -> Trial | None:
        # Two columns may always be equal, so this is wished for once and never searched for.
        columns = [] if self._tests else [g.column for g in self._open if isinstance(g, Filled)]
        goals = [*self._open, *(Filled(name, is_distinct=True) for name in columns)]
        try:
            return self._trials.attempt(rows, goals)
        except TimeLimitError:
            raise
        except KenpinError:
            return self._judged(self._runnable(rows), goals, all_needed=False)

    def _runnable(self, rows: Rows) -> Rows:
        """Leave out each row that makes the model fail, as by a division by zero."""
        kept: Rows = {node: [] for node in rows}
        for node, table in rows.items():
            for row in table[:_MOST_INPUT_ROWS]:
                error = fails_with(self._trials, kept | {node: [*kept[node], row]})
                if isinstance(error, TimeLimitError):
                    raise error
                kept[node] += [] if error else [row]
        return kept

    def _keep(self, found: Trial) -> bool:
        """Let the rows take the last test's place if they do its work too, and else add a test."""
        goals = [*self._tests[-1].met, *found.met] if self._tests else []
        if goals and (both := self._judged(found.rows, goals)):
            both = self._smallest(both)
            if _is_short(both) and max(map(len, both.rows.values())) <= _MOST_INPUT_ROWS:
                self._tests[-1] = both
                return True
        alone = self._smallest(found)
        while not _is_short(alone) and len(alone.met) > 1:
            alone = self._smallest(replace(alone, met=alone.met[: len(alone.met) // 2]))
        if _is_short(alone):
            self._tests.append(alone)
        return _is_short(alone)

    def _smallest(self, trial: Trial) -> Trial:
        """Drop rows, many at a time and then fewer, while every goal is still met."""
        # Twice at the end, since dropping one input's row can free another's.
        for size in (8, 4, 2, 1, 1):
            before = trial
            for node in trial.rows:
                # From the end, so that the warehouse's own rows and the first keys stay.
                for end in range(len(trial.rows[node]), 0, -size):
                    table = trial.rows[node]
                    if size > len(table):
                        continue
                    fewer = trial.rows | {node: table[: max(end - size, 0)] + table[end:]}
                    trial = self._judged(fewer, trial.met) or trial
            if size == 1 and trial is before:
                break
        return trial

    def _judged(self, rows: Rows, goals: list[Goal], all_needed: bool = True) -> Trial | None:
        try:
            return self._trials.attempt(rows, goals, all_needed)
        except TimeLimitError:
            raise
        except KenpinError:
            return None


def _is_short(trial: Trial) -> bool:
    return len(trial.output.rows) <= MOST_OUTPUT_ROWS
