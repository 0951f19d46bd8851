"""PostgreSQL's syntax as DuckDB's."""

from types import MappingProxyType

from sqlglot import exp

from kenpin.engines.postgres.translation.json import array_items
from kenpin.engines.postgres.translation.library import POSTGRES
from kenpin.engines.postgres.translation.numbers import NUMERIC
from kenpin.engines.postgres.translation.row_sets import PostgresRowSets
from kenpin.language import tr, translatable
from kenpin.sql.translate.calls import Call
from kenpin.sql.translate.library import Unsure
from kenpin.sql.translate.quoting import literal
from kenpin.sql.translate.standard import name_column
from kenpin.sql.translate.writer import SAME_AGGREGATES, SAME_FUNCTIONS

_INTERVAL_ARGUMENTS = {
    **{f"{unit}s": unit for unit in ("year", "month", "week", "day", "hour")},
    "mins": "minute",
    "secs": "second",
}


class PostgresWriter(PostgresRowSets):
    dialect = "postgres"
    library = POSTGRES
    same_functions = SAME_FUNCTIONS | {name: name for name in ("greatest", "least", "random")}
    same_aggregates = SAME_AGGREGATES | {
        **{name: name for name in ("array_agg", "bool_and", "bool_or", "string_agg")},
        "every": "bool_and",
    }
    types = MappingProxyType(
        {
            exp.DType.SMALLINT: ("INTEGER", "smallint"),
            exp.DType.INT: ("INTEGER", "integer"),
            exp.DType.BIGINT: ("BIGINT", "bigint"),
            exp.DType.DECIMAL: (NUMERIC, "numeric"),
            exp.DType.DOUBLE: ("DOUBLE", "double precision"),
            exp.DType.TEXT: ("VARCHAR", "text"),
            exp.DType.VARCHAR: ("VARCHAR", "text"),
            exp.DType.BOOLEAN: ("BOOLEAN", "boolean"),
            exp.DType.JSON: ("JSON", "json"),
            exp.DType.JSONB: ("JSON", "jsonb"),
            exp.DType.UUID: ("UUID", "uuid"),
            exp.DType.DATE: ("DATE", "date"),
            exp.DType.TIME: ("TIME", "time"),
            exp.DType.TIMESTAMP: ("TIMESTAMP", "timestamp"),
            exp.DType.TIMESTAMPTZ: ("TIMESTAMPTZ", "timestamptz"),
            exp.DType.INTERVAL: ("INTERVAL", "interval"),
        }
    )
    coercions = frozenset(
        {("literal", "*"), ("date", "datetime"), ("date", "instant"), ("datetime", "instant")}
    )

    @classmethod
    def declared_type(cls, stored: exp.DataType) -> str:
        return "numeric" if stored.is_type("decimal", "int128") else super().declared_type(stored)

    @classmethod
    def json_literal(cls, text: str, to: exp.DataType) -> str:
        return cls.library.call(
            "cast as json" if to.is_type("json") else "cast as jsonb", [literal(text)]
        )

    def prepare(self, select: exp.Select) -> None:
        """A call's column takes the function's name."""
        for item in select.selects:
            call = item.this if isinstance(item, exp.Window) else item
            if isinstance(call, exp.Anonymous):
                name_column(item, call.name.lower())
        super().prepare(select)

    def on_bytestring(self, node: exp.ByteString) -> str | None:
        """An E'' string, of which sqlglot reads only the simple escapes."""
        return None if "\\" in node.name else literal(node.name)

    def cast(self, value: exp.Expr, to: exp.DataType, safe: bool) -> str:
        if to.is_type("interval") and value.is_string:
            return self.on_interval(exp.Interval(this=value.copy()))
        if to.is_type("interval"):
            return f"cast({self.call(translatable('the text of an interval'), value)} as INTERVAL)"
        if to.is_type("array") and not isinstance(value, exp.Array | exp.Null):
            return self._array_cast(value, to)
        return super().cast(value, to, safe)

    def _array_cast(self, value: exp.Expr, to: exp.DataType) -> str:
        if value.is_string:
            try:
                items = list(map(exp.Literal.string, array_items(value.name)))
            except Unsure:
                raise self.refusal(tr("array {value}", value=value.sql(self.dialect))) from None
            return self.cast(exp.Array(expressions=items), to, safe=False)
        each = exp.column(f"kenpin_{next(self._numbers)}")
        item = self.cast(each, to.expressions[0], safe=False)
        return f"list_transform({self.sql(value)}, lambda {each.name}: {item})"

    def on_mul(self, node: exp.Mul) -> str | None:
        for span, count in ((node.this, node.expression), (node.expression, node.this)):
            if isinstance(span.unnest(), exp.Interval) or (
                isinstance(span.unnest(), exp.Cast) and span.unnest().is_type("interval")
            ):
                times = self.call(translatable("a multiple of an interval"), count)
                return f"({self.sql(span)} * {times})"
        return None

    def on_div(self, node: exp.Div) -> str:
        return self._divide(self.sql(node.this), self.sql(node.expression))

    def _divide(self, *sides: str) -> str:
        return self.library.call("/", [*sides, self.library.result_type("/", sides)])

    def on_collate(self, node: exp.Collate) -> str | None:
        return f'({self.sql(node.this)} collate "C")' if node.expression.name == "C" else None

    def on_pow(self, node: exp.Pow) -> str:
        return self.call("power", node.this, node.expression)

    def on_dpipe(self, node: exp.DPipe) -> str:
        """A jsonb would arrive as text, and only its type tells. A `||` inside is text already."""
        sides = (node.this, node.expression)
        types = (f"typeof({self.sql(s)})" for s in sides if not isinstance(s.unnest(), exp.DPipe))
        return self.library.call("||", [*map(self.sql, sides), *types])

    def on_regexpilike(self, node: exp.RegexpILike) -> str:
        return self.call("~*", node.this, node.expression)

    def call_age(self, call: Call, first: exp.Expr, second: exp.Expr | None = None) -> str:
        sides = [self.sql(first), self.sql(second)] if second else ["current_date", self.sql(first)]
        return f"cast({self.library.call('age', sides)} as INTERVAL)"

    def call_make_interval(self, call: Call, *parts: exp.Expr) -> str:
        units = [_INTERVAL_ARGUMENTS.get(part.name.lower()) for part in parts]
        if not parts or not all(units) or not all(isinstance(part, exp.Kwarg) for part in parts):
            raise self.refusal(tr("MAKE_INTERVAL with these arguments"))
        counts = (
            self.call(translatable("a multiple of an interval"), part.expression) for part in parts
        )
        return "(" + " + ".join(map("{} * interval '1 {}'".format, counts, units)) + ")"

    def call_timezone(self, call: Call, zone: exp.Expr, value: exp.Expr) -> str:
        return self.call("at time zone", value, zone)  # not a message

    def on_attimezone(self, node: exp.AtTimeZone) -> str:
        return self.call("at time zone", node.this, node.args["zone"])  # not a message

    def on_extract(self, node: exp.Extract) -> str:
        part, value = node.name.lower(), self.sql(node.expression)
        text = self.library.call("extract", [literal(part), value, f"cast({value} as VARCHAR)"])
        return f"cast({text} as {NUMERIC if part in ('epoch', 'second') else 'HUGEINT'})"

    def call_date_part(self, call: Call, part: exp.Expr, value: exp.Expr) -> str:
        arguments = [self.sql(part), self.sql(value), f"cast({self.sql(value)} as VARCHAR)"]
        return self.library.call("date_part", arguments)

    def on_bracket(self, node: exp.Bracket) -> str:
        return f"list_extract({self.sql(node.this)}, greatest({self.sql(node.expressions[0])}, 0))"

    def aggregate_avg(self, call: Call, value: exp.Expr) -> str:
        return self._divide(call.sql("sum", self.sql(value)), call.sql("count", self.sql(value)))

    def aggregate_percentile_cont(self, call: Call, share: exp.Expr, value: exp.Expr) -> str:
        return self.library.call(call.name, [self._in_order(call, value), self.sql(share)])

    def aggregate_percentile_disc(self, call: Call, share: exp.Expr, value: exp.Expr) -> str:
        values = self._in_order(call, value)
        place = self.library.call(call.name, [f"len({values})", self.sql(share)])
        return f"list_extract({values}, {place})"

    def _in_order(self, call: Call, value: exp.Expr) -> str:
        return call.without_nulls(self.sql(value)).sql("list", self.sql(value))
