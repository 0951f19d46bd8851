"""The input columns that a model reads, and what its SQL and the YAML say about their values."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal

from sqlglot import exp

from kenpin.project import Node
from kenpin.sql.lineage import Lineage, Origin
from kenpin.sql.relations import relation_key
from kenpin.sql.sized_types import SqlType
from kenpin.sql.tree import sources_of
from kenpin.sql.types import kind_of
from kenpin.unit.inputs import Tools
from kenpin.unit.runner import TypedColumn

_COMPARISONS = (exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.SafeDivide)
_OF_NUMBERS = (*_ARITHMETIC, exp.Sum, exp.Avg, exp.Round, exp.Abs, exp.Floor, exp.Ceil)
_OF_DATES = (
    *(exp.DateAdd, exp.DateSub, exp.DateDiff, exp.DateTrunc, exp.Extract, exp.TimeToStr),
    *(exp.TimestampAdd, exp.TimestampSub, exp.TimestampDiff, exp.TimestampTrunc, exp.Date),
    *(exp.DatetimeAdd, exp.DatetimeSub, exp.DatetimeDiff, exp.DatetimeTrunc),
)
_JSON_STEPS = (exp.JSONExtract, exp.JSONExtractScalar, exp.JSONBExtract, exp.JSONBExtractScalar)
CLOCKS = (exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentDatetime, exp.Localtimestamp)
# Of an input's columns that only a `*` hands on.
_MOST_UNNAMED = 5


@dataclass(eq=False)
class Field:
    node: Node
    name: str
    type: SqlType | None
    # The kinds of value that the SQL treats it as, such as a date for text that is cast to one.
    kinds: list[str] = field(default_factory=list)
    # The strftime pattern that the SQL reads it by.
    pattern: str | None = None
    # Values on which a condition or a function turns.
    constants: list[str | Decimal | bool] = field(default_factory=list)
    json_paths: list[list[str]] = field(default_factory=list)
    # Those that it is compared with, and itself. They share this list.
    linked: list["Field"] = field(default_factory=list)
    # Whether rows are joined or grouped by it.
    is_key: bool = False
    is_computed: bool = False
    meets_clock: bool = False
    # From the project's data tests and constraints.
    is_unique: bool = False
    is_required: bool = False
    accepted: Sequence[object] = ()


def fields_of(
    tools: Tools, query: exp.Query, inputs: Mapping[Node, Sequence[TypedColumn]]
) -> list[Field]:
    """Return the columns that a query reads, by input and in each input's own order."""
    reader = _Reader(tools, query, inputs)
    for node in query.walk():
        reader.note(node)
    fields = reader.fields_read()
    _add_declared_rules(tools.project.nodes, fields)
    return fields


class _Reader:
    def __init__(
        self, tools: Tools, query: exp.Query, inputs: Mapping[Node, Sequence[TypedColumn]]
    ) -> None:
        self._query, self._dialect = query, tools.project.dialect
        self._tables = {
            relation_key(tools.renderer.relation_name(node), self._dialect): {
                column.name.lower(): Field(node, column.name, column.type) for column in columns
            }
            for node, columns in inputs.items()
        }
        for table in self._tables.values():
            for one in table.values():
                one.linked.append(one)
        self._lineage = Lineage(self._table)
        self._named: set[Field] = set()

    def fields_read(self) -> list[Field]:
        handed_on = list(map(self._table, self._lineage.tables_behind(self._query)))
        found = []
        for table in self._tables.values():
            unnamed = [one for one in table.values() if one not in self._named]
            is_output = any(table is other for other in handed_on)
            # Rows need a column, if only to be counted.
            extra = unnamed[: _MOST_UNNAMED if is_output else len(unnamed) == len(table)]
            found += [one for one in table.values() if one in self._named or one in extra]
        return found

    def note(self, node: exp.Expr) -> None:
        match node:
            case exp.Column() if not node.is_star:
                self._note_column(node)
            case exp.Join() if node.args.get("using"):
                for key in node.args["using"]:
                    self._link(list(self._using(node, key.name)))
            case exp.Between():
                self._compare(node.this, [node.args["low"], node.args["high"]])
            case exp.In():
                query = node.args.get("query")
                self._compare(node.this, query.unnest().selects if query else node.expressions)
            case exp.Case() if node.this:
                self._compare(node.this, [branch.this for branch in node.args["ifs"]])
            case exp.Like() | exp.ILike() if node.expression.is_string:
                example = node.expression.name.replace("%", "x").replace("\\", "")
                self._give(node.this, [example], "text")
            case exp.Nullif():
                self._compare(node.this, [node.expression])
            case _ if isinstance(node, _COMPARISONS):
                self._compare(node.this, [node.expression])
                self._compare(node.expression, [node.this])

    def _note_column(self, column: exp.Column) -> None:
        origin = self._lineage.of_expression(column)
        fields = self._fields(origin)
        self._named.update(fields)
        if not origin.is_complete:
            names = {part.name.lower() for part in column.parts}
            self._named.update(t[n] for t in self._tables.values() for n in names if n in t)
        for one in fields:
            one.is_key |= _is_grouped_by(column)
            if origin.is_plain_copy:
                _note_use(one, column)

    def _compare(self, value: exp.Expr, others: Sequence[exp.Expr]) -> None:
        origin = self._lineage.of_expression(value)
        fields = self._fields(origin)
        for other in others:
            theirs = self._lineage.of_expression(other)
            if len(fields) == len(self._fields(theirs)) == 1:
                self._link([*fields, *self._fields(theirs)])
            for one in fields:
                one.meets_clock |= any(
                    step.find(*CLOCKS) for step in (*theirs.steps, *origin.steps)
                )
            constants = [] if self._fields(theirs) else list(_constants_in(theirs.steps))
            for constant in constants:
                factors = [] if origin.is_plain_copy else list(_constants_in(origin.steps))
                kind = _kind_of(constant) if origin.is_plain_copy else None
                # With one field at the constant, these make a product or a sum of several equal it.
                neutral = [Decimal(1), Decimal(0)] * (
                    isinstance(constant, Decimal) and len(fields) > 1
                )
                self._give(value, [constant, *neutral, *_solutions(constant, factors)], kind)

    def _give(self, value: exp.Expr, constants: Sequence[str | Decimal], kind: str | None) -> None:
        for one in self._fields(self._lineage.of_expression(value)):
            one.constants += [c for c in constants if c not in one.constants]
            one.kinds += [kind] if kind else []

    def _link(self, fields: list[Field]) -> None:
        self._named.update(fields)
        group = list(dict.fromkeys(other for one in fields for other in one.linked))
        for one in group:
            one.linked, one.is_key = group, True

    def _using(self, join: exp.Join, name: str) -> Iterator[Field]:
        for source in sources_of(join.parent or join):
            column = exp.column(name, source.alias_or_name)
            column.parent = join
            yield from self._fields(self._lineage.of_expression(column))

    def _table(self, table: exp.Table | None) -> Mapping[str, Field] | None:
        return (
            self._tables.get(relation_key(table, self._dialect)) if table and table.name else None
        )

    def _fields(self, origin: Origin) -> list[Field]:
        found = ((self._table(table) or {}).get(name) for table, name in origin.inputs)
        return list(dict.fromkeys(filter(None, found)))


def _is_grouped_by(column: exp.Column) -> bool:
    select = column.parent_select
    clause = column.find_ancestor(exp.Group, exp.AggFunc, exp.Window, exp.Order, exp.Select)
    if isinstance(clause, exp.Select) and select:
        return bool(select.args.get("group") or select.args.get("distinct"))
    return isinstance(clause, exp.Group | exp.Window)


def _note_use(one: Field, column: exp.Expr) -> None:
    """Read what the functions around a column expect of it, from the nearest outward."""
    use = column.parent
    if isinstance(use, _JSON_STEPS) and column.arg_key == "this":
        one.kinds.append("json")
        one.json_paths.append(list(_json_path(use)))
    elif isinstance(use, exp.Cast):
        one.kinds.append("uuid" if use.is_type("uuid") else kind_of(use.to))
        one.is_computed = True
    elif isinstance(use, exp.StrToDate | exp.StrToTime):
        one.kinds.append("datetime")
        one.pattern = use.text("format")
    elif isinstance(use, _OF_DATES) or (isinstance(use, _ARITHMETIC) and use.find(exp.Interval)):
        one.kinds.append("date" if isinstance(use, _OF_DATES[:4]) else "datetime")
    elif isinstance(use, _OF_NUMBERS):
        one.kinds.append("integer")
        one.is_computed = True
        one.constants += [Decimal(-5)] if isinstance(use, exp.Abs) else []
    elif isinstance(use, exp.Connector | exp.Not | exp.Where) or (
        isinstance(use, exp.If) and column.arg_key == "this" and not (use.parent or use).this
    ):
        one.kinds.append("boolean")
    elif isinstance(use, exp.Paren | exp.Coalesce | exp.Nullif | exp.Trim | exp.Lower | exp.Upper):
        _note_use(one, use)
        one.constants += [" Mixed Case "] * isinstance(use, exp.Trim | exp.Lower | exp.Upper)
    elif isinstance(use, exp.DPipe | exp.Concat | exp.ConcatWs):
        one.kinds.append("text")
    elif isinstance(use, exp.Func):
        marks = (part.name for part in use.iter_expressions() if part.is_string)
        one.constants += [f"a{mark}b" for mark in marks if len(mark) == 1]


def _json_path(step: exp.Expr | None) -> Iterator[str]:
    while isinstance(step, _JSON_STEPS):
        key = step.expression
        if isinstance(key, exp.JSONPath):
            yield from (part.name for part in key.find_all(exp.JSONPathKey))
        else:
            yield from map(str.strip, (key.find(exp.Literal) or key).name.strip("{}").split(","))
        step = step.parent


def _constants_in(steps: Sequence[exp.Expr]) -> Iterator[str | Decimal]:
    for literal in (found for step in steps for found in step.find_all(exp.Literal)):
        if literal.is_string:
            yield literal.name
        else:
            yield Decimal(literal.name) * (-1 if isinstance(literal.parent, exp.Neg) else 1)


def _solutions(goal: str | Decimal, factors: Sequence[str | Decimal]) -> Iterator[Decimal]:
    """Yield the values that one step of arithmetic would bring to the goal."""
    for factor in factors[:3]:
        if isinstance(goal, Decimal) and isinstance(factor, Decimal):
            with suppress(ArithmeticError):
                yield from (goal * factor, goal + factor, goal - factor, round(goal / factor, 4))


def _kind_of(constant: str | Decimal) -> str:
    if isinstance(constant, Decimal):
        return "integer" if constant == int(constant) else "decimal"
    is_day = constant[:10].replace("-", "").isdigit() and constant[4:5] == constant[7:8] == "-"
    return "text" if not is_day else "date" if len(constant) == 10 else "datetime"


def _add_declared_rules(nodes: Mapping[str, Node], fields: Sequence[Field]) -> None:
    by_name = {(one.node.id, one.name.lower()): one for one in fields}
    for test in nodes.values():
        generic = test.entry.get("test_metadata") if test.kind == "test" else None
        name = str(test.entry.get("column_name")).strip('"`').lower()
        if generic and len(test.depends_on) == 1 and not test.config.get("where"):
            values = generic["kwargs"].get("values")
            _add_rule(by_name.get((test.depends_on[0], name)), generic["name"], values)
    for one in fields:
        for constraint in one.node.columns.get(one.name, {}).get("constraints") or ():
            _add_rule(one, constraint["type"], None)


def _add_rule(one: Field | None, rule: str, values: object) -> None:
    if one:
        one.is_unique |= rule in ("unique", "primary_key")
        one.is_required |= rule in ("not_null", "primary_key")
        if rule == "accepted_values" and isinstance(values, list):
            one.accepted = values
