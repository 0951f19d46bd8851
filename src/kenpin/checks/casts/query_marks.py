"""Follow spoiled values through a query, from each conversion to the rows that it returns.

Marks cross CTEs and subqueries as extra columns, so the model's own joins and filters decide
which losses reach its output.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import count

from sqlglot import exp

from kenpin.checks.casts import marks
from kenpin.checks.casts.conversions import conversion_at
from kenpin.checks.casts.downstream_filters import Rows
from kenpin.checks.casts.expression_marks import Evaluation, ExpressionMarks
from kenpin.checks.casts.joins import Joins, is_join_in_where
from kenpin.checks.casts.losses import LossKind, Reading, hides_fields, loss_tests
from kenpin.checks.casts.marks import (
    CLEAN,
    Frame,
    Mark,
    MarkRequest,
    Site,
    counted_in,
    derived,
    either,
)
from kenpin.checks.reshape import ConversionFinder, is_isolated, is_wrapper
from kenpin.language import tr
from kenpin.sql.tree import (
    branches,
    is_grouped,
    null_test,
    operands_of,
    output_names,
    outputs_named,
    query_behind,
    rows_from,
    source_of,
    sources_of,
    sources_read,
)
from kenpin.sql.types import MOMENTS, kind_of


class QueryMarks(ExpressionMarks):
    """The marks of one resolved and reshaped query. Writing a mark adds columns to the query."""

    def __init__(self, dialect: str, content: Callable[[Site, MarkRequest], exp.Expr]) -> None:
        super().__init__(dialect)
        self._content = content
        self._joins = Joins(self)
        self._converts = ConversionFinder()
        self._numbers = count(1)
        self._crossed: dict[tuple[int, str | None, Reading], Mark] = {}
        self._frames: dict[int, Frame] = {}
        self._grouped: dict[int, bool] = {}
        # Conditions that drop a row when its cast fails, innermost first.
        self.filters: list[tuple[exp.Expr, Mark]] = []

    def frame(self, select: exp.Expr) -> Frame:
        """Return the rows that a wrapper reads."""
        if id(select) not in self._frames:
            place, sources = select.args["from_"], sources_of(select)
            self._frames[id(select)] = (
                self._joins.frame(place, Rows(select, sources))
                if is_isolated(select)
                else Frame(place, lambda: rows_from(sources, []))
            )
        return self._frames[id(select)]

    def of_site(self, node: exp.Expr, reading: Reading) -> Mark:
        conversion = conversion_at(node)
        assert conversion is not None
        if hides_fields(node, self.dialect):
            self.skipped.append(
                tr(
                    "The fields of {expression} cannot be checked.",
                    expression=conversion.expression,
                )
            )
        if _is_cast_twice(node):
            reading = replace(reading, by_day=True)
        if not (tests := loss_tests(node, reading, self.dialect)):
            return CLEAN
        site = Site(conversion, node, tests, conversion.raises and reading.kind == "nulled")
        return Mark(lambda request: self._content(site, request), frozenset([site]))

    def of_column(self, column: exp.Expr, reading: Reading) -> Mark:
        assert isinstance(column, exp.Column | exp.TableColumn)
        if (source := source_of(column)) is None:
            return self._of_unqualified(column, reading)
        if isinstance(column, exp.Column) and not column.is_star:
            return self.of_source(source, column.name, reading)
        query = query_behind(source)
        names = output_names(query) if query else []
        wanted = [reading.field] if reading.field in names else names
        whole = replace(reading, field=None)
        return either(self.of_source(source, name, whole) for name in wanted)

    def _of_unqualified(self, column: exp.Expr, reading: Reading) -> Mark:
        select = column.parent_select
        found = []
        for source in sources_of(select) if select else []:
            if (query := query_behind(source)) is None:
                continue
            if column.name in output_names(query):
                found.append(self.of_source(source, column.name, reading))
                continue
            # UNNEST of a struct makes a column of each field.
            for output in branches(query)[0].expressions:
                if isinstance(output.unalias(), exp.Explode):
                    field = replace(reading, field=column.name)
                    found.append(self.of_source(source, output.output_name, field))
        return either(found)

    def of_subquery(self, query: exp.Expr, reading: Reading) -> Mark:
        if not is_wrapper(query):
            return CLEAN
        outputs = [] if isinstance(query.parent, exp.Exists) else query.expressions
        inner = either(
            [
                *(self.of(output, Evaluation(reading)) for output in outputs),
                self.of_rows(query, reading.kind),
            ]
        )
        if not sources_read(query):
            return counted_in(self.frame(query), inner)
        merged = marks.over_group(inner)

        def write(request: MarkRequest) -> exp.Expr:
            output = merged.sql(request)
            return self.frame(query).rows().select(output, copy=False).subquery(copy=False)

        return derived([merged], write)

    def of_source(self, source: exp.Expr, name: str | None, reading: Reading) -> Mark:
        """Return the mark of a column of a CTE or subquery; with no name, that of its rows."""
        query = query_behind(source)
        if query is None or not self._converts(query):
            return CLEAN
        key = (id(query), name, reading)
        if key not in self._crossed:
            # A recursive CTE meets itself here.
            self._crossed[key] = CLEAN
            self._crossed[key] = self._carried_out(query, name, reading)
        inner = self._crossed[key]
        alias = exp.to_identifier(source.alias_or_name, quoted=True)
        return derived([inner], lambda request: exp.column(inner.sql(request).name, alias))

    def _carried_out(self, query: exp.Expr, name: str | None, reading: Reading) -> Mark:
        """Return a mark that adds itself to the query as a column, and is that column's name."""
        selects = branches(query)
        if name is None:
            found = [self.of_rows(select, reading.kind) for select in selects]
        else:
            outputs = outputs_named(query, name)
            found = [self.of_output(select, output, reading) for select, output in outputs]
        found = [
            counted_in(self.frame(select), mark) if is_isolated(select) else mark
            for select, mark in zip(selects, found, strict=True)
        ]
        added: dict[MarkRequest, str] = {}

        def write(request: MarkRequest) -> exp.Expr:
            if request not in added:
                added[request] = f"kenpin_mark_{next(self._numbers)}"
                for select, mark in zip(selects, found, strict=True):
                    output = exp.alias_(mark.sql(request), added[request], copy=False)
                    select.append("expressions", output)
            return exp.column(added[request])

        return derived(found, write)

    def of_output(self, select: exp.Expr, output: exp.Expr | None, reading: Reading) -> Mark:
        if output is None:
            return CLEAN
        evaluation = Evaluation(reading, self._is_grouped(select), _asked_to_be_null(select))
        if not isinstance(output, exp.Star):
            return self.of(output, evaluation)
        unlisted = either(
            self.of_source(source, name, reading)
            for source in sources_of(select)
            if (query := query_behind(source))
            for name in output_names(query)
        )
        return either([unlisted, self.of(output, evaluation)])

    def of_rows(self, select: exp.Expr, kind: LossKind) -> Mark:
        """Return the mark of a row that a spoiled value selected, joined, grouped or ranked."""
        reading = Reading(kind, by_day=True)
        by_row, by_group = Evaluation(reading), Evaluation(reading, self._is_grouped(select))
        found = [self._of_source_rows(source, by_row) for source in sources_of(select)]
        for join in select.args.get("joins") or []:
            for condition in operands_of(join.args.get("on"), exp.And):
                found.append(self._joins.of_keys(condition, by_row))
        for condition in operands_of(select.args.get("where"), exp.And):
            if is_join_in_where(condition):
                found.append(self._joins.of_keys(condition, by_row))
            else:
                found.append(self._of_filter(condition, by_row))
        if (group := select.args.get("group")) and not is_wrapper(select):
            found.append(self.of(group, by_row))
        found = [marks.over_group(either(found)) if by_group.grouped else either(found)]
        for clause in ("having", "qualify"):
            for condition in operands_of(select.args.get(clause), exp.And):
                found.append(self._of_filter(condition, by_group))
        found += [self.of(key, by_group) for key in _keys_that_pick_rows(select)]
        return either(found)

    def _of_source_rows(self, source: exp.Expr, evaluation: Evaluation) -> Mark:
        if query_behind(source) is None:
            return self._joins.of_table_function(source, evaluation)
        mark = self.of_source(source, None, evaluation.reading)
        if isinstance(join := source.parent, exp.Join) and join.is_semi_or_anti_join:
            return counted_in(Frame(source, lambda: rows_from([source], [])), mark)
        return mark

    def _of_filter(self, condition: exp.Expr, evaluation: Evaluation) -> Mark:
        mark = self.of(condition, evaluation)
        is_known = any(condition is known for known, _ in self.filters)
        if mark.write and evaluation.reading.kind == "nulled" and not is_known:
            self.filters.append((condition, mark))
        return mark

    def _is_grouped(self, select: exp.Expr) -> bool:
        if id(select) not in self._grouped:
            self._grouped[id(select)] = isinstance(select, exp.Select) and is_grouped(select)
        return self._grouped[id(select)]


def _is_cast_twice(node: exp.Expr) -> bool:
    """Whether the SELECT takes the day from a text, and its time from the same text."""
    select = node.parent_select
    if not isinstance(node, exp.Cast) or not node.to.is_type("date", "time") or select is None:
        return False
    return any(
        other.this == node.this and other.to != node.to and kind_of(other.to) in MOMENTS
        for output in select.expressions
        for other in output.find_all(exp.Cast)
    )


def _asked_to_be_null(select: exp.Expr) -> list[exp.Expr]:
    """Return the values whose being NULL is what the WHERE clause looks for."""
    asked = []
    for condition in operands_of(select.args.get("where"), exp.And):
        options = [
            [test[0] for test in map(null_test, operands_of(option, exp.And)) if test and test[1]]
            for option in operands_of(condition, exp.Or)
        ]
        if all(options):
            asked += [value for values in options for value in values]
    return asked


def _keys_that_pick_rows(select: exp.Expr) -> list[exp.Expr]:
    """Return the keys of DISTINCT ON, and those of ORDER BY where it decides which rows stay."""
    distinct, order = select.args.get("distinct"), select.args.get("order")
    keys = list(distinct.args["on"].expressions) if distinct and distinct.args.get("on") else []
    if order and (keys or select.args.get("limit")):
        keys += [ordered.this for ordered in order.expressions]
    outputs = {output.output_name: output for output in select.expressions}
    return [
        outputs.get(key.name, key) if isinstance(key, exp.Column) and not key.table else key
        for key in keys
    ]
