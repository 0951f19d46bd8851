"""Follow a spoiled value through one expression: guards, fallbacks, aggregates and windows."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sqlglot import exp

from kenpin.checks.casts import marks
from kenpin.checks.casts.conversions import conversion_at, operands
from kenpin.checks.casts.idioms import is_round_trip, is_same_in_every_row
from kenpin.checks.casts.losses import Reading
from kenpin.checks.casts.marks import CLEAN, Mark, MarkRequest, choose, derived, either
from kenpin.engines import engine_for
from kenpin.language import tr
from kenpin.sql.tree import (
    CALL_WRAPPERS,
    bare,
    fill,
    is_aggregate,
    null_test,
    operands_of,
    spans_rows,
)

_ROUNDINGS = (exp.Round, exp.Trunc, exp.Floor, exp.Ceil)
_DATE_PARTS = (
    *(exp.DateTrunc, exp.TimestampTrunc, exp.Extract, exp.LastDay, exp.TimeToStr),
    *(exp.Year, exp.Quarter, exp.Month, exp.Week, exp.Day, exp.DayOfWeek),
)
_ONE_ROW_WINDOWS = (exp.FirstValue, exp.LastValue, exp.NthValue, exp.Lag, exp.Lead)
Cases = list[tuple[exp.Expr, exp.Expr]]


@dataclass(frozen=True)
class Evaluation:
    """How an expression is evaluated, and what is taken from its value."""

    reading: Reading
    # Whether the expression is evaluated once a group, not once a row.
    grouped: bool = False
    # Values that the SELECT asks to be NULL, as one that lists the rejects does.
    excused: Sequence[exp.Expr] = ()

    def reads(self, **changes: int | str | None) -> "Evaluation":
        return replace(self, reading=replace(self.reading, **changes))  # type: ignore[arg-type]


class ExpressionMarks(ABC):
    def __init__(self, dialect: str) -> None:
        self.dialect = dialect
        # Why some conversions that matter are not probed.
        self.skipped: list[str] = []

    @abstractmethod
    def of_site(self, node: exp.Expr, reading: Reading) -> Mark: ...

    @abstractmethod
    def of_column(self, column: exp.Expr, reading: Reading) -> Mark: ...

    @abstractmethod
    def of_source(self, source: exp.Expr, name: str | None, reading: Reading) -> Mark: ...

    @abstractmethod
    def of_subquery(self, query: exp.Expr, reading: Reading) -> Mark: ...

    def of(self, node: exp.Expr, evaluation: Evaluation) -> Mark:
        """Return an expression's mark. Unless a rule says less, any operand spoils it."""
        found, waiting = [], [node]
        while waiting:
            part = waiting.pop()
            if (mark := self._by_rule(part, evaluation)) is None:
                waiting += part.iter_expressions(reverse=True)
            else:
                found.append(mark)
        return either(found)

    def of_condition(self, node: exp.Expr, evaluation: Evaluation) -> Mark:
        return self.of(node, evaluation.reads(by_day=True))

    def _of_operands(self, node: exp.Expr, evaluation: Evaluation) -> Mark:
        return either(self.of(child, evaluation) for child in node.iter_expressions())

    def _by_rule(self, node: exp.Expr, evaluation: Evaluation) -> Mark | None:
        if isinstance(node, exp.Literal | exp.DataType) or node in evaluation.excused:
            return CLEAN
        if evaluation.grouped and not spans_rows(node):
            return marks.over_group(self.of(node, replace(evaluation, grouped=False)))
        if conversion := conversion_at(node):
            if conversion.form == "guard":
                inner = self._of_cases(*_cases(node), evaluation)
            else:
                inner = self._of_operands(node, evaluation)
            return either([self.of_site(node, evaluation.reading), inner])
        if null_test(node) or isinstance(node, exp.Typeof) or is_round_trip(node):
            return CLEAN
        if is_aggregate(node):
            return self._of_aggregate(node, replace(evaluation, grouped=False))
        match node:
            case exp.Column() | exp.TableColumn():
                return self.of_column(node, evaluation.reading)
            case exp.Query():
                return self.of_subquery(node.unnest(), evaluation.reading)
            case exp.Coalesce():
                return self._of_fallbacks([node.this, *node.expressions], evaluation)
            case exp.Case() | exp.If() | exp.Nvl2():
                return self._of_cases(*_cases(node), evaluation)
            case exp.And() | exp.Or():
                return self._of_connector(node, evaluation)
            case exp.Window():
                return self._of_window(node, evaluation)
            case exp.Lambda() | exp.Comprehension():
                return self._of_elements(node, evaluation)
            case exp.Dot(expression=exp.Identifier(name=name)):
                return self.of(node.this, evaluation.reads(field=name))
            case exp.Struct() if field := evaluation.reading.field:
                named = [part for part in node.expressions if part.alias_or_name.lower() == field]
                inner_evaluation = evaluation.reads(field=None)
                return either(self.of(part, inner_evaluation) for part in named or node.expressions)
        if isinstance(node, _ROUNDINGS):
            places = node.args.get("decimals")
            kept = int(places.name) if places and places.is_int else 0
            return self._of_operands(node, evaluation.reads(places=kept))
        if isinstance(node, (exp.Predicate, *_DATE_PARTS)):
            return self._of_operands(node, evaluation.reads(by_day=True))
        return None

    def _of_fallbacks(self, options: list[exp.Expr], evaluation: Evaluation) -> Mark:
        """A later option makes good an earlier loss, unless it is a constant default."""
        found = [self.of(option, evaluation) for option in options]
        cases = []
        for index, option in enumerate(options):
            earlier = either(found[:index]) if evaluation.reading.kind == "nulled" else CLEAN
            mark = either([_unless_recovered(option, earlier), found[index]])
            cases.append((fill(":option IS NOT NULL", option=option), mark))
        return choose(cases, either(found) if evaluation.reading.kind == "nulled" else CLEAN)

    def _of_cases(self, cases: Cases, default: exp.Expr, evaluation: Evaluation) -> Mark:
        results = [*(result for _, result in cases), default]
        found = [self.of(result, evaluation) for result in results]
        tests = [null_test(condition) for condition, _ in cases]
        for index, (condition, _) in enumerate(
            cases if evaluation.reading.kind == "nulled" else []
        ):
            # CASE WHEN x IS NULL THEN 0 ELSE x END is COALESCE written out.
            for value, holds_if_null, excuses in _null_tests_in(condition):
                if _is_among(value, results):
                    taken = index if holds_if_null else -1
                    lost = choose(
                        [(excuse, CLEAN) for excuse in excuses], self.of(value, evaluation)
                    )
                    found[taken] = either([_unless_recovered(results[taken], lost), found[taken]])
        # A condition that reads a spoiled value may pick the wrong branch.
        misled = CLEAN
        undecided = []
        for index, (condition, _) in enumerate(cases):
            mark = self.of_condition(condition, evaluation)
            passed = [(earlier, CLEAN) for earlier, _ in cases[:index]] if mark.write else []
            undecided.append(choose(passed, mark))
        if any(mark is not CLEAN for mark in undecided):
            handled = [case[0] for case, test in zip(cases, tests, strict=True) if test and test[1]]
            misled = choose([(condition, CLEAN) for condition in handled], either(undecided))
        taken_marks = [(case[0], mark) for case, mark in zip(cases, found, strict=False)]
        return either([choose(taken_marks, found[-1]), misled])

    def _of_connector(self, node: exp.Connector, evaluation: Evaluation) -> Mark:
        """A sound operand that settles the outcome makes the others irrelevant."""
        parts = operands_of(node, type(node))
        found = [self.of(part, evaluation) for part in parts]
        settles = ":part" if isinstance(node, exp.Or) else "NOT COALESCE(:part, FALSE)"

        def write(request: MarkRequest) -> exp.Expr:
            cases = []
            for part, mark in zip(parts, found, strict=True):
                is_sound = " AND :mark IS NULL" if mark.write else ""
                cases.append((fill(settles + is_sound, part=part, mark=mark.sql(request)), CLEAN))
            return choose(cases, either(found)).sql(request)

        return derived(found, write)

    def _of_inputs(self, call: exp.Expr, evaluation: Evaluation) -> Mark:
        """Return the mark of what one row gives an aggregate."""
        if isinstance(call, exp.Filter):
            condition = call.expression.this
            passed = choose([(condition, self._of_inputs(call.this, evaluation))])
            return either([passed, self.of_condition(condition, evaluation)])
        if isinstance(call, CALL_WRAPPERS):
            ordering = self.of(call.expression, evaluation) if call.expression else CLEAN
            return either([self._of_inputs(call.this, evaluation), ordering])
        if isinstance(call, exp.Count) and not call.find(exp.Distinct, exp.Case, exp.If):
            # Counting the values that convert is a test of validity.
            return CLEAN
        return self._of_operands(call, evaluation)

    def _of_aggregate(self, call: exp.Expr, evaluation: Evaluation) -> Mark:
        value = picked_value(call)
        if value is None:
            return marks.over_group(self._of_inputs(call, evaluation))
        mark = self.of(value, evaluation)
        keys = call.expression or call.find(exp.Order)
        key_parts = keys.expressions if isinstance(keys, exp.Order) else [keys]

        def write(request: MarkRequest) -> exp.Expr:
            picked = call.copy()
            place = picked_value(picked)
            assert place is not None
            place.replace(
                fill("COALESCE(:mark, :zero)", mark=mark.sql(request), zero=request.zero())
            )
            if isinstance(picked, exp.ArrayAgg):
                picked = exp.Bracket(this=picked, expressions=[exp.convert(0)], offset=0)
            return fill("NULLIF(:picked, :zero)", picked=picked, zero=request.zero())

        order = either(self.of(key, evaluation.reads(field=None)) for key in key_parts)
        return either([derived([mark], write, merges=True), marks.over_group(order)])

    def _of_window(self, window: exp.Window, evaluation: Evaluation) -> Mark:
        call = window.this
        picks = isinstance(call, _ONE_ROW_WINDOWS) and not call.find(exp.IgnoreNulls)
        mark = self.of(call.this, evaluation) if picks else self._of_inputs(call, evaluation)

        def write(request: MarkRequest) -> exp.Expr:
            beside = window.copy()
            if picks:
                beside.this.set("this", mark.sql(request))
                beside.this.set("default", None)
            else:
                merge = exp.Sum if request.content == "rows" else exp.Min
                beside.set("this", merge(this=mark.sql(request)))
            return beside

        select = window.parent_select
        named = (select.args.get("windows") or []) if select else []
        keys = [
            self.of_condition(key, evaluation)
            for spec in [window, *(spec for spec in named if spec.name == window.alias)]
            for key in [*(spec.args.get("partition_by") or []), spec.args.get("order")]
            if key
        ]
        default = self.of(call.args["default"], evaluation) if call.args.get("default") else CLEAN
        return either([derived([mark], write, merges=not picks), *keys, default])

    def _of_elements(self, node: exp.Lambda | exp.Comprehension, evaluation: Evaluation) -> Mark:
        """A list is spoiled if one of its elements is."""
        call = node.parent
        assert call is not None
        mark = self.of(node.this, evaluation)
        if condition := node.args.get("condition"):
            mark = either([choose([(condition, mark)]), self.of_condition(condition, evaluation)])
        if isinstance(node, exp.Comprehension):
            items, names = node.args["iterator"], [node.expression, node.args.get("position")]
        else:
            items, names = next(call.iter_expressions()), node.expressions
            if mark.write and ((node.index or 0) > 1 or "reduce" in _name(call)):
                self.skipped.append(
                    tr("A cast in the lambda of {call} cannot be checked.", call=_name(call))
                )
                return CLEAN

        def write(request: MarkRequest) -> exp.Expr:
            variables = [name.copy() for name in names if name]
            each = exp.Lambda(this=mark.sql(request), expressions=variables, colon=True)
            if not engine_for(self.dialect).syntax.has_lambda_keyword:
                each.set("colon", None)
            return exp.ArrayMax(this=exp.Transform(this=items.copy(), expression=each))

        whole = self.of(items, evaluation) if isinstance(node, exp.Comprehension) else CLEAN
        return either([derived([mark], write), whole])


def _name(call: exp.Expr) -> str:
    return (call.name if isinstance(call, exp.Anonymous) else call.key).lower()


def _cases(node: exp.Expr) -> tuple[Cases, exp.Expr]:
    """Return the conditions with their results, and the result where none holds."""
    if not isinstance(node, exp.Case):
        condition = node.this
        if isinstance(node, exp.Nvl2):
            condition = _beside(fill(":value IS NOT NULL", value=condition), node)
        return [(condition, node.args["true"])], node.args.get("false") or exp.null()
    cases = [(case.this, case.args["true"]) for case in node.args["ifs"]]
    if node.this:
        cases = [
            (_beside(fill(":a = :b", a=node.this, b=value), node), result)
            for value, result in cases
        ]
    return cases, node.args.get("default") or exp.null()


def _beside(new: exp.Expr, node: exp.Expr) -> exp.Expr:
    """Let a new expression's columns be looked up from an existing one's place."""
    new.parent = node
    return new


def _null_tests_in(condition: exp.Expr) -> Iterator[tuple[exp.Expr, bool, list[exp.Expr]]]:
    """Yield each value tested for NULL, whether the condition then holds, and the cases in
    which another of its parts would have decided the same."""
    is_or = isinstance(bare(condition), exp.Or)
    parts = operands_of(condition, exp.Or if is_or else exp.And)
    others = [part for part in parts if not null_test(part)]
    for value, holds_if_null in filter(None, map(null_test, parts)):
        decides = ":part" if is_or else "NOT COALESCE(:part, FALSE)"
        excuses = [fill(decides, part=part) for part in others] if holds_if_null == is_or else []
        yield value, holds_if_null, excuses


def _unless_recovered(fallback: exp.Expr, loss: Mark) -> Mark:
    if not loss.write:
        return loss
    recovered = _recovers(fallback)
    return loss if recovered == exp.false() else choose([(recovered, CLEAN)], loss)


def _recovers(fallback: exp.Expr) -> exp.Expr:
    """Return the condition that a fallback gives a value from the row, and no mere default."""
    fallback = bare(fallback)
    if is_same_in_every_row(fallback):
        return exp.false()
    if isinstance(fallback, exp.Coalesce):
        return exp.or_(*map(_recovers, [fallback.this, *fallback.expressions]), copy=False)
    if isinstance(fallback, exp.Case | exp.If):
        cases, default = _cases(fallback)
        ifs = [
            exp.If(this=condition.copy(), true=fill(":result IS NOT NULL", result=result))
            for condition, result in cases
        ]
        return exp.Case(ifs=ifs, default=_recovers(default))
    return fill(":fallback IS NOT NULL", fallback=fallback)


def _is_among(value: exp.Expr, results: list[exp.Expr]) -> bool:
    """Whether a result is this value, or converts the same text."""
    read = operands(value) if conversion_at(value) else None
    return any(
        node == value or (read and isinstance(node, exp.Cast) and [node.this] == read)
        for result in results
        for node in result.walk()
    )


def picked_value(call: exp.Expr) -> exp.Expr | None:
    """Return the argument of an aggregate that takes it from one row of the group."""
    inner: exp.Expr = call.this
    if isinstance(call, exp.ArgMax | exp.ArgMin) and not call.args.get("count"):
        return inner
    if isinstance(call, exp.ArrayAgg) and isinstance(inner, exp.Limit):
        inner = inner.this if inner.expression.name == "1" else inner
    elif not isinstance(call, exp.First | exp.Last):
        return None
    value: exp.Expr | None = inner.this if isinstance(inner, exp.Order) else None
    return None if isinstance(value, exp.Distinct) else value
