"""PostgreSQL's syntax as DuckDB's."""

from types import MappingProxyType

from sqlglot import exp

from kenpin.unit.on_duckdb import literal, quoted
from kenpin.unit.translate.calls import Call
from kenpin.unit.translate.library import POSTGRES
from kenpin.unit.translate.postgres.numbers import NUMERIC
from kenpin.unit.translate.standard import StandardWriter, name_column
from kenpin.unit.translate.writer import SAME_AGGREGATES, SAME_FUNCTIONS


class PostgresWriter(StandardWriter):
    dialect = "postgres"
    library = POSTGRES
    same_functions = SAME_FUNCTIONS | {
        name: name for name in ("greatest", "least", "random", "unnest")
    }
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

    def prepare(self, select: exp.Select) -> None:
        """A call's column takes the function's name."""
        super().prepare(select)
        for item in select.selects:
            call = item.this if isinstance(item, exp.Window) else item
            if isinstance(call, exp.Anonymous):
                name_column(item, call.name.lower())

    def on_bytestring(self, node: exp.ByteString) -> str | None:
        """An E'' string, of which sqlglot reads only the simple escapes."""
        return None if "\\" in node.name else literal(node.name)

    def cast(self, value: exp.Expr, to: exp.DataType, safe: bool) -> str:
        if to.is_type("interval") and value.is_string:
            return self.on_interval(exp.Interval(this=value.copy()))
        return super().cast(value, to, safe)

    def on_mul(self, node: exp.Mul) -> str | None:
        for span, count in ((node.this, node.expression), (node.expression, node.this)):
            if isinstance(span.unnest(), exp.Interval) or (
                isinstance(span.unnest(), exp.Cast) and span.unnest().is_type("interval")
            ):
                return f"({self.sql(span)} * {self.call('a multiple of an interval', count)})"
        return None

    def on_div(self, node: exp.Div) -> str:
        return self._divide(self.sql(node.this), self.sql(node.expression))

    def _divide(self, *sides: str) -> str:
        return self.library.call("/", [*sides, self.library.result_type("/", sides)])

    def on_collate(self, node: exp.Collate) -> str | None:
        return f'({self.sql(node.this)} collate "C")' if node.expression.name == "C" else None

    def on_pow(self, node: exp.Pow) -> str:
        return self.call("power", node.this, node.expression)

    def on_attimezone(self, node: exp.AtTimeZone) -> str:
        return self.call("at time zone", node.this, node.args["zone"])

    def on_extract(self, node: exp.Extract) -> str:
        part, value = node.name.lower(), self.sql(node.expression)
        text = self.library.call("extract", [literal(part), value, f"cast({value} as VARCHAR)"])
        return f"cast({text} as {NUMERIC if part in ('epoch', 'second') else 'HUGEINT'})"

    def call_date_part(self, call: Call, part: exp.Expr, value: exp.Expr) -> str:
        arguments = [self.sql(part), self.sql(value), f"cast({self.sql(value)} as VARCHAR)"]
        return self.library.call("date_part", arguments)

    def call_generate_series(self, call: Call, start: exp.Expr, *rest: exp.Expr) -> str:
        items = [self.sql(start)] + [
            self.on_interval(exp.Interval(this=item.copy()))
            if place and item.is_string
            else self.sql(item)
            for place, item in enumerate(rest)
        ]
        return self.library.typed(call.name, f"unnest(generate_series({', '.join(items)}))", items)

    def on_table(self, node: exp.Table) -> str | None:
        if not isinstance(node.this, exp.Anonymous):
            return None
        return self._rows_of(self.sql(node.this), node, node.this.name)

    def on_unnest(self, node: exp.Unnest) -> str | None:
        if len(node.expressions) > 1:
            return None
        rows = f"unnest({self.sql(node.expressions[0])})"
        return (
            self._rows_of(rows, node, "unnest")
            if isinstance(node.parent, exp.From | exp.Join)
            else rows
        )

    def _rows_of(self, function: str, node: exp.Expr, default_name: str) -> str:
        if node.args.get("offset") or node.args.get("ordinality") or node.args.get("joins"):
            raise self.refusal("WITH ORDINALITY")
        table = node.alias or default_name
        column = next(iter(node.alias_column_names), table)
        return f"(select {function} as {quoted(column)}) as {quoted(table)}"

    def on_lateral(self, node: exp.Lateral) -> str | None:
        if not isinstance(node.this, exp.Subquery):
            return None
        alias = node.args.get("alias")
        return self.sql(node.this) + (f" as {self.sql(alias)}" if alias else "")

    def on_bracket(self, node: exp.Bracket) -> str:
        return f"list_extract({self.sql(node.this)}, greatest({self.sql(node.expressions[0])}, 0))"

    def aggregate_avg(self, call: Call, value: exp.Expr) -> str:
        return self._divide(call.sql("sum", self.sql(value)), call.sql("count", self.sql(value)))
