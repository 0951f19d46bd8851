"""Run a model on some rows, and see what a test that recorded its output would notice."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from dbt_common.invocation import get_invocation_id
from sqlglot import exp

from kenpin.errors import KenpinError
from kenpin.project import Node
from kenpin.project.rendering import Overrides
from kenpin.sql.parse import parse_query, to_sql
from kenpin.sql.translate.arithmetic import is_long
from kenpin.unit.case_run import CaseRun
from kenpin.unit.cases import Case, Records
from kenpin.unit.inputs import Tools
from kenpin.unit.mutations import MutantKey, mutants_of
from kenpin.unit.new_tests.fields import CLOCKS
from kenpin.unit.new_tests.made_up import Rows
from kenpin.unit.runner import Table
from kenpin.unit.strength import is_noticed

# dbt's YAML has no one way to write these.
_UNWRITABLE = ("array", "struct", "map", "json", "untranslated")
_CLOCK_CALLS = ("now", "today", "get_current_timestamp", "transaction_timestamp")
_ANOTHER_TIME = "2061-07-19 13:14:15"


@dataclass(frozen=True)
class Filled:
    """The goal that an output column has a value."""

    column: str
    # And that no other column has just the same values, so that a swap of two would show.
    is_distinct: bool = False


Goal = MutantKey | Filled


@dataclass(frozen=True)
class Trial:
    rows: Rows
    # Only the columns that will be the same at each run.
    output: Table
    met: list[Goal]


@dataclass(frozen=True)
class Trials:
    tools: Tools
    model: Node
    overrides: Overrides
    # When each goal was last missed. Trying those first gives up on bad rows soonest.
    _missed: dict[Goal, int] = field(default_factory=dict)

    def case(self, rows: Rows, expected: Sequence[dict[str, Any]] = ()) -> Case:
        mocks = {node: Records(table) for node, table in rows.items()}
        return Case(
            "",
            self.model,
            self.model.label,
            self.model,
            {**mocks},
            Records(expected),
            self.overrides,
        )

    def output(self, rows: Rows) -> Table:
        """Raises KenpinError if the model fails on these rows."""
        return CaseRun(self.tools, self.case(rows)).with_inputs(self._query)

    def attempt(self, rows: Rows, goals: Iterable[Goal], all_needed: bool = False) -> Trial | None:
        """Return the goals that these rows meet; None if they meet none, or too few."""
        run, wanted = CaseRun(self.tools, self.case(rows), reused=True), list(goals)
        # A goal with no table is met whatever the columns.
        changed: dict[Goal, Table | None] = {}

        def outputs(sql: str) -> list[Table]:
            changed.clear()
            table, compiled = self._query(sql), run.inputs.compiled_sql
            for goal in sorted(wanted, key=lambda goal: -self._missed.get(goal, 0)):
                if not self._meets(goal, table, compiled, changed) and all_needed:
                    self._missed[goal] = max(self._missed.values(), default=0) + 1
                    return []
            later = _at_another_time(compiled, self.tools.runner.project_dialect)
            return [table, *([self._query(self.tools.runner.translate(later))] if later else [])]

        if not (tables := run.with_inputs(outputs)) or not changed:
            return None
        names = self._steady_columns(tables[0], [*tables[1:], *self._other_runs(rows)])
        if names is None:
            return None
        output = _only(tables[0], names)
        met = [
            goal
            for goal, table in changed.items()
            if (
                _is_filled(output, goal)
                if isinstance(goal, Filled)
                else not table or _differ(output, table)
            )
        ]
        return Trial(rows, output, met) if len(met) >= (len(wanted) if all_needed else 1) else None

    def agreed(self, trial: Trial, other: Table) -> Trial | None:
        """Keep the columns in which another run gave the same; None if the rows still differ."""
        names = self._steady_columns(trial.output, [other])
        return replace(trial, output=_only(trial.output, names)) if names else None

    def _meets(
        self, goal: Goal, table: Table, compiled: str, changed: dict[Goal, Table | None]
    ) -> bool:
        runner = self.tools.runner
        if isinstance(goal, Filled):
            if _is_filled(table, goal):
                changed[goal] = None
            return goal in changed

        def differs(sql: str) -> bool:
            changed[goal] = found = runner.query(sql)
            return _differ(table, found)

        mutant = mutants_of(compiled, runner.project_dialect).get(goal)
        if mutant and is_noticed(runner, mutant, differs):
            changed.setdefault(goal, None)
        else:
            changed.pop(goal, None)
        return goal in changed

    def _query(self, sql: str) -> Table:
        with self.tools.runner.time_limit():
            return self.tools.runner.query(sql)

    def _other_runs(self, rows: Rows) -> list[Table]:
        """A tie shows when the rows come in another order, and a random value at any second run."""
        tables = [self.output({node: table[::-1] for node, table in rows.items()})]
        with closing(self.tools.runner.other_sessions()) as sessions:
            return tables + [self.output(rows) for _ in sessions]

    def _steady_columns(self, table: Table, others: list[Table]) -> list[str] | None:
        """Return None if even the rows in those columns are not always the same."""
        runner = self.tools.runner
        is_exact = runner.engine is runner.project_engine
        names = [
            column.name
            for place, column in enumerate(table.columns)
            if not (column.type and column.type.kind in _UNWRITABLE)
            and all(_is_lasting(row[place], is_exact) for row in table.rows)
            and not any(_differ(_only(table, [column.name]), other) for other in others)
        ]
        is_steady = names and not any(_differ(_only(table, names), other) for other in others)
        return names if is_steady else None


def _is_filled(table: Table, goal: Filled) -> bool:
    names = (column.name for column in table.columns)
    cells = dict(zip(names, zip(*table.rows, strict=True), strict=False))
    own = cells.pop(goal.column, ())
    is_twin = goal.is_distinct and own in cells.values()
    return any(value is not None for value in own) and not is_twin


def _only(table: Table, names: Sequence[str]) -> Table:
    places = {column.name: place for place, column in enumerate(table.columns)}
    kept = [places[name] for name in names if name in places]
    rows = [tuple(row[place] for place in kept) for row in table.rows]
    return Table([table.columns[place] for place in kept], rows)


def _differ(expected: Table, actual: Table) -> bool:
    found = _only(actual, [column.name for column in expected.columns])
    one, other = (Counter(tuple(map(_key, row)) for row in t.rows) for t in (expected, found))
    return one != other


def _key(value: Any) -> object:
    if isinstance(value, float | Decimal):
        return Decimal(str(value)) if math.isfinite(value) else str(value)
    return repr(value) if isinstance(value, list | dict | tuple) else value


def _is_lasting(value: Any, is_exact: bool) -> bool:
    """Jinja may have put this run's id or time into the SQL."""
    if isinstance(value, float | Decimal):
        return math.isfinite(value) and (is_exact or not is_long(Decimal(str(value))))
    marks = (get_invocation_id(), str(datetime.now(UTC).date()), str(datetime.now().date()), "{{")
    is_plain = not isinstance(value, bytes | timedelta)
    return is_plain and not any(mark in str(value) for mark in marks)


@lru_cache(maxsize=8)
def _at_another_time(sql: str, dialect: str) -> str | None:
    """Return None for SQL that reads no clock."""
    query = parse_query(sql, dialect)
    calls = (call for call in query.find_all(exp.Anonymous) if call.name.lower() in _CLOCK_CALLS)
    clocks = [*query.find_all(*CLOCKS), *calls]
    for clock in clocks:
        if isinstance(clock, exp.CurrentDate) or clock.name.lower() == "today":
            clock.replace(exp.cast(exp.convert(_ANOTHER_TIME[:10]), exp.DType.DATE))
        else:
            is_local = isinstance(clock, exp.CurrentDatetime | exp.Localtimestamp)
            to = exp.DType.TIMESTAMPNTZ if is_local else exp.DType.TIMESTAMPTZ
            clock.replace(exp.cast(exp.convert(_ANOTHER_TIME), to))
    return to_sql(query, dialect) if clocks else None


def fails_with(trials: Trials, rows: Rows) -> KenpinError | None:
    try:
        trials.output(rows)
    except KenpinError as error:
        return error
    return None
