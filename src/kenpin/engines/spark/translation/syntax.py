"""Spark's syntax as DuckDB's."""

from types import MappingProxyType

from sqlglot import exp

from kenpin.engines.spark.translation.library import SPARK
from kenpin.sql.translate.arithmetic import WIDE_DECIMAL, WIDE_PLACES
from kenpin.sql.translate.calls import Call
from kenpin.sql.translate.quoting import quoted
from kenpin.sql.translate.standard import StandardWriter
from kenpin.sql.translate.writer import SAME_AGGREGATES, SAME_FUNCTIONS

_COMPARISONS = {"eq": "=", "neq": "<>", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}
_EXTRACTED = ("year", "quarter", "month", "day", "hour", "minute", "dayofweek")
_WHOLE_DAYS = ("year", "month", "week", "day")


class SparkWriter(StandardWriter):
    dialect = "spark"
    library = SPARK
    same_functions = SAME_FUNCTIONS | {
        **{name: name for name in ("greatest", "least")},
        **dict.fromkeys(("nvl", "ifnull"), "coalesce"),
        "explode": "unnest",
    }
    same_aggregates = SAME_AGGREGATES | {
        **dict.fromkeys(("bool_and", "every"), "bool_and"),
        "bool_or": "bool_or",
        "max_by": "arg_max_null",
        "min_by": "arg_min_null",
    }
    types = MappingProxyType(
        {
            exp.DType.INT: ("INTEGER", "int"),
            exp.DType.BIGINT: ("BIGINT", "bigint"),
            exp.DType.DECIMAL: (WIDE_DECIMAL, "decimal"),
            exp.DType.DOUBLE: ("DOUBLE", "double"),
            exp.DType.TEXT: ("VARCHAR", "string"),
            exp.DType.VARCHAR: ("VARCHAR", "string"),
            exp.DType.BOOLEAN: ("BOOLEAN", "boolean"),
            exp.DType.DATE: ("DATE", "date"),
            exp.DType.TIMESTAMPTZ: ("TIMESTAMPTZ", "timestamp"),
            exp.DType.TIMESTAMPNTZ: ("TIMESTAMP", "timestamp_ntz"),
        }
    )
    coercions = frozenset(
        {("literal", "*"), ("text", "*"), ("*", "text"), ("boolean", "number")}
        | {("date", "datetime"), ("date", "instant"), ("datetime", "instant")}
    )

    def number(self, digits: str) -> str:
        return f"cast('{digits}' as DOUBLE)" if "e" in digits.lower() else super().number(digits)

    def on_cast(self, node: exp.Cast) -> str:
        name = f"try cast as {self.types.get(node.to.this, ('', ''))[1]}"  # not a message
        if isinstance(node, exp.TryCast) and name in self.library.functions:
            return self.call(name, node.this)
        return self.cast(node.this, node.to, safe=False)

    on_trycast = on_cast

    def on_eq(self, node: exp.Binary) -> str:
        return self.call(_COMPARISONS[node.key], node.this, node.expression)

    on_neq = on_lt = on_lte = on_gt = on_gte = on_eq

    def on_between(self, node: exp.Between) -> str:
        low, high = node.args["low"], node.args["high"]
        return f"({self.call('>=', node.this, low)} and {self.call('<=', node.this, high)})"

    def on_in(self, node: exp.In) -> str | None:
        if not node.expressions or isinstance(node.this, exp.Tuple):
            return super().on_in(node)
        return self.library.call("in", [self.sql(part) for part in (node.this, *node.expressions)])

    def on_add(self, node: exp.Add | exp.Sub) -> str | None:
        """A date stays a date when whole days are added."""
        span = node.expression
        if not isinstance(span, exp.Interval) or self.interval_parts(span)[1] not in _WHOLE_DAYS:
            return None
        shifted = f"{self.sql(node.this)} {'+' if node.key == 'add' else '-'} {self.sql(span)}"
        return self.library.typed("+ INTERVAL", shifted, [self.sql(node.this)])

    def on_sub(self, node: exp.Sub) -> str | None:
        is_shift = isinstance(node.expression, exp.Interval)
        return self.on_add(node) if is_shift else super().on_sub(node)

    def on_div(self, node: exp.Div | exp.Mul) -> str:
        sides = self.operands([node.this, node.expression])
        return self.library.call("/" if node.key == "div" else "*", [*sides, _places_kept(node)])

    on_mul = on_div

    def on_extract(self, node: exp.Extract) -> str | None:
        return (
            self.call(part, node.expression) if (part := node.name.lower()) in _EXTRACTED else None
        )

    def on_bracket(self, node: exp.Bracket) -> str | None:
        if node.expressions[0].is_string:
            return None
        return (
            f"list_extract({self.sql(node.this)}, greatest({self.sql(node.expressions[0])} + 1, 0))"
        )

    def on_lateral(self, node: exp.Lateral) -> str | None:
        columns = node.alias_column_names
        if not node.args.get("view") or node.this.name.lower() != "explode" or len(columns) != 1:
            return None
        explode, table = self.sql(node.this), quoted(node.alias or columns[0])
        rows = f"(select {explode} as {quoted(columns[0])}) as {table}"
        return f" {'left' if node.args.get('outer') else 'inner'} join {rows} on true"

    def call_ltrim(self, call: Call, text: exp.Expr) -> str:
        """With two arguments, the characters would come first."""
        return self.call(call.name, text)

    call_rtrim = call_ltrim

    def call_nvl2(self, call: Call, value: exp.Expr, given: exp.Expr, absent: exp.Expr) -> str:
        return f"if(({self.sql(value)}) is null, {self.sql(absent)}, {self.sql(given)})"

    def call_assert_true(self, call: Call, condition: exp.Expr) -> str:
        return f"case when {self.sql(condition)} then null else error('ASSERT_TRUE failed') end"

    def call_named_struct(self, call: Call, *parts: exp.Expr) -> str:
        pairs = zip(parts[::2], parts[1::2], strict=False)
        fields = (f"{quoted(name.name)} := {self.sql(value)}" for name, value in pairs)
        return f"struct_pack({', '.join(fields)})"

    def aggregate_avg(self, call: Call, value: exp.Expr) -> str:
        whole: exp.Expr = value.find_ancestor(exp.Anonymous) or value
        while isinstance(whole.parent, exp.Window | exp.Filter) and whole.arg_key == "this":
            whole = whole.parent
        count = call.sql("count", self.sql(value))
        return self.library.call(
            "avg", [self.aggregate_sum(call, value), count, _places_kept(whole)]
        )

    aggregate_count_if = StandardWriter.count_where

    def aggregate_collect_list(self, call: Call, value: exp.Expr) -> str:
        return f"coalesce({call.without_nulls(self.sql(value)).sql('list', self.sql(value))}, [])"


def _places_kept(node: exp.Expr) -> str:
    """Return how many decimal places the ROUND or CAST directly around a node keeps."""
    while isinstance(node.parent, exp.Paren):
        node = node.parent
    around, places = node.parent, str(WIDE_PLACES)
    if isinstance(around, exp.Anonymous) and around.name.lower() == "round" and node.index == 0:
        places = around.expressions[1].sql() if around.expressions[1:] else "0"
    elif (
        isinstance(around, exp.Cast) and around.to.is_type("decimal") and around.to.expressions[1:]
    ):
        places = around.to.expressions[1].name
    return places if places.isdigit() else str(WIDE_PLACES)
