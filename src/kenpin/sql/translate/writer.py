"""Write one query as DuckDB SQL: what the engines' translations have in common."""

import inspect
import itertools
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar

from sqlglot import exp

from kenpin.language import tr
from kenpin.sql.parse import to_sql
from kenpin.sql.translate.calls import Call, parse_as_written, read_call
from kenpin.sql.translate.library import TEXT_LITERAL, Library, Untranslatable
from kenpin.sql.translate.quoting import TARGET_DIALECT, literal, quoted
from kenpin.sql.translate.statistics import SPREADS
from kenpin.sql.translate.unions import UnionColumn, columns_of

# Syntax that means the same in DuckDB, once its parts are translated.
_SAME = (
    *(exp.Select, exp.From, exp.Join, exp.Where, exp.Group, exp.Having, exp.Qualify, exp.Distinct),
    *(exp.Order, exp.Ordered, exp.Limit, exp.Offset, exp.Fetch, exp.LimitOptions, exp.WindowSpec),
    *(exp.With, exp.CTE, exp.Subquery, exp.Union, exp.Except, exp.Intersect, exp.Values, exp.Tuple),
    *(exp.Rollup, exp.Cube, exp.GroupingSets, exp.Table, exp.TableAlias, exp.Alias, exp.Column),
    *(exp.Identifier, exp.Star, exp.Dot, exp.Var, exp.Paren, exp.Null, exp.Boolean, exp.Case),
    *(exp.If, exp.And, exp.Or, exp.Not, exp.Is, exp.In, exp.Between, exp.Exists, exp.Any, exp.All),
    *(exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.NullSafeEQ, exp.NullSafeNEQ),
    *(exp.Add, exp.Sub, exp.Neg, exp.BitwiseAnd, exp.BitwiseOr, exp.Window),
    *(exp.CurrentDate, exp.CurrentTimestamp),
)
_OPERATORS = {"mul": "*", "div": "/", "mod": "%", "intdiv": "div", "dpipe": "||"}
# Where a number is a position or a count, not a value.
_COUNTING = (exp.Group, exp.Ordered, exp.Limit, exp.Offset, exp.Fetch, exp.WindowSpec)
_INTERVAL_UNITS = "year|quarter|month|week|day|hour|minute|second|millisecond|microsecond"
# Each operator whose type depends on its operands repeats them, so nesting doubles the text.
_MOST_ADDED_CHARACTERS = 300_000
_MOST_TYPED_TERMS = 4

SAME_FUNCTIONS = {name: name for name in ("coalesce", "nullif", "grouping")}
SAME_AGGREGATES = {
    name: name
    for name in (
        *("count", "min", "max", "row_number", "rank", "dense_rank", "percent_rank", "cume_dist"),
        *("ntile", "lag", "lead", "first_value", "last_value", "nth_value"),
    )
}


class Writer:
    """A method `on_<node's key>` or `call_<function>` returns SQL, or None for no change."""

    dialect: ClassVar[str]
    library: ClassVar[Library]
    # DuckDB's name for each function and aggregate that gives the same values there.
    same_functions: ClassVar[Mapping[str, str]]
    same_aggregates: ClassVar[Mapping[str, str]]
    # By the engine's type: DuckDB's, and the name of the cast in the library.
    types: ClassVar[Mapping[exp.DType, tuple[str, str]]]
    # Functions that sqlglot is to read by itself, as they have a syntax of their own.
    special_syntax: ClassVar[Sequence[str]]
    # The conversions that the engine makes by itself, as `Coercion.is_among` takes them.
    coercions: ClassVar[Collection[tuple[str, str]]]

    def __init__(self, source: str, database: str | None = None, lenient: bool = False) -> None:
        """What is written `lenient` serves to learn types, and is never run."""
        self._source, self._database, self._lenient = source, database, lenient
        self._numbers = itertools.count()
        # The node is kept, so that its id is not used again.
        self._written: dict[int, tuple[exp.Expr, str]] = {}

    def parse(self) -> exp.Query:
        return parse_as_written(self._source, self.dialect, tuple(self.special_syntax))

    def write(self, query: exp.Query) -> str:
        for select in list(query.find_all(exp.Select, bfs=False))[::-1]:
            self.prepare(select)
        tables = [table for table in query.find_all(exp.Table) if table.db]
        # Any other column of three parts, such as `e.device.name`, reaches into a struct.
        owners = {(table.db.lower(), table.name.lower()) for table in tables}
        columns = [
            c for c in query.find_all(exp.Column) if (c.db.lower(), c.table.lower()) in owners
        ]
        named: list[exp.Table | exp.Column] = [*tables, *columns]
        for node in named:
            schema = schema_for(list(filter(None, (node.catalog, node.db))), self._database)
            node.set("db", exp.to_identifier(schema, quoted=True))
            node.set("catalog", None)
        return self.sql(query)

    def prepare(self, select: exp.Select) -> None:
        """Change a SELECT before any of it is written."""
        select.set("hint", None)

    @classmethod
    def declared_type(cls, stored: exp.DataType) -> str:
        return stored.sql(cls.dialect)

    @classmethod
    def json_literal(cls, text: str, to: exp.DataType) -> str:
        """Return SQL for the value that a JSON column holds once this text is stored in it."""
        return f"cast({literal(text)} as JSON)"

    def sql(self, node: exp.Expr) -> str:
        if id(node) not in self._written:
            text = self._by_rule(node)
            if text is None:
                text = self.as_it_stands(node)
            if len(text) > _MOST_ADDED_CHARACTERS + 20 * len(self._source):
                raise self.refusal(tr("arithmetic that is nested this deeply"))
            self._written[id(node)] = (node, text)
        return self._written[id(node)][1]

    def written_as(self, node: exp.Expr, text: str) -> None:
        self._written[id(node)] = (node, text)

    def as_it_stands(self, node: exp.Expr) -> str:
        """Return a node's own syntax around its translated parts."""
        # A loop, as a long UNION ALL or AND is a deep tree.
        waiting = [node]
        while waiting:
            for child in list(waiting.pop().iter_expressions()):
                known = self._written.get(id(child))
                if (text := known[1] if known else self._by_rule(child)) is None:
                    waiting.append(child)
                else:
                    child.replace(exp.Var(this=text))
        return to_sql(node, TARGET_DIALECT)

    def refusal(self, what: str) -> Untranslatable:
        return Untranslatable(what, self.library.engine)

    def wrong_count(self, call: Call) -> Untranslatable:
        name, count = call.name.upper(), len(call.arguments)
        return self.refusal(tr("{function} with {count} arguments", function=name, count=count))

    def _by_rule(self, node: exp.Expr) -> str | None:
        try:
            rule: Callable[[Any], str | None] | None = getattr(self, f"on_{node.key}", None)
            if rule and (text := rule(node)) is not None:
                return text
            if (operator := _OPERATORS.get(node.key, "")) in self.library.functions:
                return self.library.call(operator, self.operands([node.this, node.expression]))
            if type(node) not in _SAME:
                raise self.refusal(f"`{node.sql(self.dialect)[:60]}`")
        except Untranslatable:
            if self._lenient and isinstance(node, exp.Condition):
                return "null"
            raise
        return None

    # Values

    def operands(self, nodes: Sequence[exp.Expr]) -> list[str]:
        """Write values that the engine brings to one type."""
        return list(map(self.sql, nodes))

    def string(self, node: exp.Expr) -> str | None:
        """Return a string literal's value, or None for any other node."""
        if not node.is_string and not isinstance(node, exp.RawString):
            return None
        return node.name

    def on_literal(self, node: exp.Literal) -> str:
        if (value := self.string(node)) is not None:
            return literal(value)
        return node.name if isinstance(node.parent, _COUNTING) else self.number(node.name)

    def on_rawstring(self, node: exp.RawString) -> str:
        return literal(node.name)

    def number(self, digits: str) -> str:
        raise NotImplementedError

    def on_interval(self, node: exp.Interval) -> str:
        if node.unit and not isinstance(node.unit, exp.IntervalSpan):
            amount, unit = self.interval_parts(node)
            return f"({amount} * interval '1 {unit}')"
        if node.unit or not re.fullmatch(rf"( ?-?\d+ ({_INTERVAL_UNITS})s?)+", node.name, re.I):
            raise self.refusal(f"`{node.sql(self.dialect)}`")
        return f"interval {literal(node.name)}"

    def interval_parts(self, node: exp.Expr) -> tuple[str, str]:
        unit = node.text("unit").lower().removesuffix("s")
        whole = not node.this.is_string or re.fullmatch(r"[+-]?\d+", node.name)
        if (
            not isinstance(node, exp.Interval)
            or not whole
            or unit not in _INTERVAL_UNITS.split("|")
        ):
            raise self.refusal(tr("`{text}` as an interval", text=node.sql(self.dialect)))
        return f"({node.name})" if node.this.is_string else self.sql(node.this), unit

    def on_like(self, node: exp.Like | exp.ILike, escape: str = "'\\'") -> str:
        patterns, joiner = [node.expression], " or "
        if isinstance(node.expression, exp.Any | exp.All):
            listed = node.expression.this.unnest()
            if (
                not isinstance(listed, exp.Tuple | exp.Array)
                or listed.find(exp.Query)
                or not listed.expressions
            ):
                raise self.refusal(tr("LIKE ANY or LIKE ALL on patterns that are not spelled out"))
            patterns, joiner = (
                listed.expressions,
                " or " if node.expression.key == "any" else " and ",
            )
        operator = f"{'not ' * bool(node.args.get('negate'))}{node.key}"
        tests = (
            f"{self.sql(node.this)} {operator} {self.sql(p)} escape {escape}" for p in patterns
        )
        return f"({joiner.join(tests)})"

    on_ilike = on_like

    def on_escape(self, node: exp.Escape) -> str | None:
        is_like = isinstance(node.this, exp.Like | exp.ILike)
        return self.on_like(node.this, self.sql(node.expression)) if is_like else None

    def on_eq(self, node: exp.Binary) -> str | None:
        """DuckDB takes two rows with a NULL in one place for equal."""
        if not any(
            isinstance(side, exp.Tuple | exp.Struct) for side in (node.this, node.expression)
        ):
            return None
        return f"({'not ' * (node.key == 'neq')}{self._rows_equal(node.this, node.expression)})"

    on_neq = on_eq

    def on_in(self, node: exp.In) -> str | None:
        if not isinstance(node.this, exp.Tuple | exp.Struct):
            return None
        if query := node.args.get("query"):
            return self._row_in(node.this, query.unnest())
        rows = node.expressions or [node.args["unnest"]]
        return f"({' or '.join(self._rows_equal(node.this, row) for row in rows)})"

    def _rows_equal(self, left: exp.Expr, right: exp.Expr) -> str:
        rows = [
            side.expressions for side in (left, right) if isinstance(side, exp.Tuple | exp.Struct)
        ]
        if len(rows) < 2 or len(rows[0]) != len(rows[1]):
            raise self.refusal(tr("comparison of a struct with one that is not spelled out"))
        pairs = (
            exp.EQ(this=exp.paren(value_of(one)), expression=exp.paren(value_of(other)))
            for one, other in zip(*rows, strict=True)
        )
        return f"({' and '.join(map(self.sql, pairs))})"

    def _row_in(self, row: exp.Expr, query: exp.Expr) -> str:
        if len(getattr(query, "selects", ())) != len(row.expressions) or query.args.get("kind"):
            raise self.refusal(tr("IN on structs"))
        names = [f"kenpin_{next(self._numbers)}" for _ in row.expressions]
        equal = self._rows_equal(row, exp.Tuple(expressions=list(map(exp.column, names))))
        rows = f"({self.sql(query)}) as kenpin_in({', '.join(names)})"
        found = f"exists (select 1 from {rows} where {equal}"
        return f"case when {found}) then true when {found} is null) then null else false end"

    def on_union(self, node: exp.SetOperation) -> None:
        for column in columns_of(node):
            self.unite(column)

    on_except = on_intersect = on_union

    def unite(self, column: UnionColumn) -> None:
        """Beside a string literal, DuckDB would make the whole column text."""
        if any(cell.is_string for cell in column.cells) and (
            sample := column.sample(lambda cell: cell.is_string or cell.key == "null", self.sql)
        ):
            self.read_strings_like(column.cells, sample)

    def read_strings_like(self, nodes: Sequence[exp.Expr], sample: str) -> None:
        """Give the string literals among these the sample's type, if the engine would."""
        for node in nodes:
            if node.is_string:
                self.written_as(node, self.library.typed(TEXT_LITERAL, self.sql(node), [sample]))

    def on_array(self, node: exp.Array) -> str:
        items = node.expressions
        if len(items) == 1 and isinstance(items[0], exp.Select | exp.SetOperation):
            return f"array({self.sql(items[0])})"
        return f"[{', '.join(self.operands(items))}]"

    def type_sql(self, kind: exp.DataType) -> str:
        if kind.is_type("array") and kind.expressions:
            return f"{self.type_sql(kind.expressions[0])}[]"
        if kind.is_type("struct") and all(isinstance(f, exp.ColumnDef) for f in kind.expressions):
            fields = (f"{quoted(f.name)} {self.type_sql(f.args['kind'])}" for f in kind.expressions)
            return f"STRUCT({', '.join(fields)})"
        if kind.this not in self.types:
            raise self.refusal(tr("type {type}", type=kind.sql(self.dialect)))
        return self.types[kind.this][0]

    def on_cast(self, node: exp.Cast) -> str:
        if node.args.get("format") or node.args.get("default"):
            raise self.refusal(tr("CAST with a FORMAT"))
        return self.cast(node.this, node.to, isinstance(node, exp.TryCast))

    on_trycast = on_cast

    def cast(self, value: exp.Expr, to: exp.DataType, safe: bool) -> str:
        stored = self.type_sql(to)
        if isinstance(value, exp.Null):
            return f"cast(null as {stored})"
        if to.is_type("array") and isinstance(value, exp.Array):
            items = (self.cast(item, to.expressions[0], safe) for item in value.expressions)
            return f"cast([{', '.join(items)}] as {stored})"
        sizes = [size.name for size in to.expressions]
        name = f"cast as {self.types[to.this][1]}" if to.this in self.types else ""
        if name not in self.library.functions or not self.library.functions[name].accepts(
            1 + len(sizes)
        ):
            raise self.refusal(tr("CAST to {type}", type=to.sql(self.dialect)))
        return self.library.call(name, [self.sql(value), *sizes], safe)

    # Calls

    def on_anonymous(self, node: exp.Expr) -> str | None:
        call = read_call(node, self)
        if call is None:
            return None
        name = call.name
        if rule := getattr(self, f"aggregate_{name}", None):
            return self._checked(rule, call)
        if name in SPREADS and name in self.library.functions:
            return self._checked(self._spread, call)
        if name in self.same_aggregates and not call.limit:
            return call.sql(self.same_aggregates[name], *self.aggregate_arguments(call))
        if call == Call(name, call.arguments, call.safe):
            if rule := getattr(self, f"call_{name}", None):
                return self._checked(rule, call)
            if name in self.same_functions:
                return f"{self.same_functions[name]}({', '.join(self.operands(call.arguments))})"
            if name in self.library.functions:
                return self.library_call(call, self.arguments(call))
        raise self.refusal(name.upper())

    on_window = on_filter = on_withingroup = on_ignorenulls = on_respectnulls = on_safefunc = (
        on_anonymous
    )

    def aggregate_sum(self, call: Call, value: exp.Expr) -> str:
        item = self.sql(value)
        # MIN has the items' own type, which SUM widens.
        return self.library.typed("sum", call.sql("sum", item), [call.sql("min", item)])

    def _spread(self, call: Call, value: exp.Expr) -> str:
        item = self.sql(value)
        values = call.without_nulls(item).sql("list", item)
        return self.library.call(call.name, [call.sql("min", item), values])

    def count_where(self, call: Call, condition: exp.Expr) -> str:
        return call.sql("count", f"case when {self.sql(condition)} then 1 end")

    def aggregate_arguments(self, call: Call) -> list[str]:
        return list(map(self.sql, call.arguments))

    def arguments(self, call: Call) -> list[str]:
        return list(map(self.sql, call.arguments))

    def library_call(self, call: Call, arguments: Sequence[str]) -> str:
        if not self.library.functions[call.name].accepts(len(arguments)):
            raise self.wrong_count(call)
        return self.library.call(call.name, arguments, call.safe)

    def _checked(self, rule: Callable[..., str], call: Call) -> str:
        try:
            inspect.signature(rule).bind(call, *call.arguments)
        except TypeError:
            raise self.wrong_count(call) from None
        return rule(call, *call.arguments)


def schema_for(owners: Sequence[str], database: str | None) -> str:
    """Return the one DuckDB schema that stands for a database's schema.

    >>> schema_for(["shop", "main"], "shop"), schema_for(["main"], "shop")
    ('shop.main', 'shop.main')
    """
    return ".".join([database or "", *owners][-2:])


def value_of(field: exp.Expr) -> exp.Expr:
    """Return a struct's field without its name."""
    value: exp.Expr = field.expression if isinstance(field, exp.PropertyEQ) else field.unalias()
    return value


def in_long_sum(node: exp.Add | exp.Sub) -> bool:
    """Say whether the run of + and - that holds this node is too long to give each step a type."""
    top: exp.Expr = node
    while isinstance(top.parent, exp.Add | exp.Sub):
        top = top.parent
    terms = 1
    while isinstance(top, exp.Add | exp.Sub):
        terms, top = terms + 1, top.this
    return terms > _MOST_TYPED_TERMS
