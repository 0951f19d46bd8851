"""Run one test: its model on its inputs, with the rows beside the expected ones."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date
from functools import partial
from typing import Any, TypeVar

from sqlglot import exp

from kenpin.errors import KenpinError, suggest
from kenpin.language import tr
from kenpin.results.tests import RowDiff
from kenpin.sql.exact_values import fit, shown
from kenpin.sql.sized_types import SqlType
from kenpin.sql.types import MOMENTS
from kenpin.unit.cases import Case, Query
from kenpin.unit.compare import Misfit, compare
from kenpin.unit.inputs import Inputs, Tools, blaming
from kenpin.unit.mock_sql import rows_sql
from kenpin.unit.runner import Table, TypedColumn

_Result = TypeVar("_Result")


class CaseRun:
    def __init__(self, tools: Tools, case: Case, reused: bool = False) -> None:
        self._runner, self.case = tools.runner, case
        self._inputs_for = partial(Inputs, tools, case, reused=reused)
        self.inputs = self._inputs_for(dates=True)

    def run(self) -> RowDiff | None:
        """Return how the rows differ, or None if they do not. Raises KenpinError."""
        return self.with_inputs(self._judge)

    def with_inputs(self, job: Callable[[str], _Result]) -> _Result:
        """Call a job, with the model's SQL as the runner takes it, while the inputs are defined."""
        try:
            return self._do(job)
        except KenpinError as error:
            guessed = (column for each in self.inputs.guessed.values() for column in each)
            if not any(column.type and _is_dated(column.type) for column in guessed):
                raise
            # What looked like dates may be text, which the model itself reads.
            self.inputs = self._inputs_for(dates=False)
            with suppress(KenpinError):
                return self._do(job)
            raise error

    def diff_of(self, sql: str) -> RowDiff | None:
        """Compare the rows of any query, from inside such a job."""
        return self._diff(self._runner.query(sql), sql)

    def _do(self, job: Callable[[str], _Result]) -> _Result:
        with self._runner.isolated():
            with self.inputs.blaming_tested():
                sql = self.inputs.tested_sql()
            return job(sql)

    def _judge(self, sql: str) -> RowDiff | None:
        with self.inputs.blaming_tested():
            actual = self._runner.query(sql)
        return self._diff(actual, sql)

    def _diff(self, actual: Table, sql: str) -> RowDiff | None:
        with blaming(tr("the expected rows")):
            columns, found, wanted = self._beside_expected(actual)
        if transformed := self._transformed(columns, sql):
            columns, found, wanted = transformed
        self._runner.vouch_for(columns, found)
        return compare(columns, found, wanted, self.case.display)

    def _beside_expected(self, actual: Table) -> tuple[list[TypedColumn], list[Any], list[Any]]:
        """Return the compared columns, the model's rows in them, and the expected rows."""
        expected = self.case.expected
        if isinstance(expected, Query):
            table = self._runner.query(self.inputs.query_sql(expected))
            names, rows = [column.name for column in table.columns], table.rows
        else:
            names = expected.names
            rows = list(zip(*map(expected.column, names), strict=True)) or [()] * len(expected.rows)
        if not rows and not names:
            return actual.columns, actual.rows, []
        places = [_place_of(name, actual.columns) for name in names]
        columns = [actual.columns[place] for place in places]
        found = [[row[place] for place in places] for row in actual.rows]
        return columns, found, self._fitted(rows, columns)

    def _fitted(self, rows: Sequence[Sequence[Any]], columns: list[TypedColumn]) -> list[Any]:
        return [list(map(self._fitted_value, row, columns)) for row in rows]

    def _fitted_value(self, value: Any, column: TypedColumn) -> Any:
        if column.type is None or value is None:
            return value
        with suppress(ValueError):
            if column.type.kind != "other" or not isinstance(value, str | date):
                return fit(value, column.type, self._runner.zone)
            # Such as an interval or a UUID, whose text only the engine can read.
            return self._runner.query(rows_sql(self._runner, [column], [[value]])).rows[0][0]
        return Misfit(shown(value))

    def _transformed(
        self, columns: list[TypedColumn], model_sql: str
    ) -> tuple[list[TypedColumn], list[Any], list[Any]] | None:
        changes = {name.lower(): sql for name, sql in self.case.transformations.items() if sql}
        expected = self.case.expected
        if not isinstance(expected, Query) or changes.keys().isdisjoint(
            c.name.lower() for c in columns
        ):
            return None
        tables = []
        with blaming("column_transformations"):
            for side, sql in (("actual", model_sql), ("expected", self.inputs.query_sql(expected))):
                own = self._runner.describe(sql)
                cells = []
                for column in columns:
                    name = exp.to_identifier(own[_place_of(column.name, own)].name, quoted=True)
                    quoted = name.sql(self._runner.project_dialect)
                    change = changes.get(column.name.lower(), quoted).replace("##column##", quoted)
                    cells.append(f"{change} as {quoted}")
                self._runner.define(f"kenpin_{side}", sql)
                select = f"select {', '.join(cells)} from kenpin_{side}"
                tables.append(self._runner.query(self._runner.translate(select)))
        return tables[0].columns, tables[0].rows, self._fitted(tables[1].rows, tables[0].columns)


def _is_dated(kind: SqlType) -> bool:
    return kind.kind in MOMENTS or any(_is_dated(part) for _, part in kind.parts)


def _place_of(name: str, columns: Sequence[TypedColumn]) -> int:
    names = [column.name for column in columns]
    places = [place for place, own in enumerate(names) if own == name]
    places = places or [place for place, own in enumerate(names) if own.lower() == name.lower()]
    if not places:
        raise KenpinError(
            tr("The model has no column `{name}`.", name=name), fix=suggest(name, names)
        )
    if len(places) > 1:
        raise KenpinError(
            tr("The model has {number} columns called `{name}`.", number=len(places), name=name)
        )
    return places[0]
