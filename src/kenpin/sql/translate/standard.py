"""The SQL standard's syntax, which PostgreSQL and Spark share."""

from decimal import Decimal

from sqlglot import exp

from kenpin.language import tr
from kenpin.sql.translate.arithmetic import WIDE_DECIMAL, WIDE_PLACES, places_of
from kenpin.sql.translate.calls import Call
from kenpin.sql.translate.writer import Writer, in_long_sum

_TRIMS = {"LEADING": "ltrim", "TRAILING": "rtrim"}


class StandardWriter(Writer):
    special_syntax = ("ARRAY", "CAST", "EXTRACT", "POSITION", "SUBSTRING", "TRIM", "TRY_CAST")

    def prepare(self, select: exp.Select) -> None:
        """A cast column keeps its name."""
        super().prepare(select)
        for item in select.selects:
            inner = item
            while isinstance(inner, exp.Cast):
                inner = inner.this
            if isinstance(item, exp.Cast) and isinstance(inner, exp.Column):
                name_column(item, inner.name)

    def number(self, digits: str) -> str:
        if digits.isdigit():
            return digits
        if not 0 <= (number := Decimal(digits)) < 10**18 or places_of(number) > WIDE_PLACES:
            raise self.refusal(tr("number {digits}", digits=digits))
        return f"cast('{number:f}' as {WIDE_DECIMAL})"

    def call(self, name: str, *arguments: exp.Expr | None) -> str:
        return self.library.call(name, [self.sql(argument) for argument in arguments if argument])

    def on_sub(self, node: exp.Sub) -> str | None:
        """DuckDB's DATE - DATE is a bigint. In a long sum, only the first step is mended."""
        if in_long_sum(node) and isinstance(node.this, exp.Add | exp.Sub):
            return None
        self.read_strings_like([node.expression], self.sql(node.this))
        sides = self.operands([node.this, node.expression])
        return self.library.typed("-", " - ".join(sides), sides)

    def on_substring(self, node: exp.Substring) -> str:
        start = node.args.get("start") or exp.Literal.number(1)
        return self.call("substring", node.this, start, node.args.get("length"))

    def on_trim(self, node: exp.Trim) -> str:
        return self.call(
            _TRIMS.get(str(node.args.get("position")).upper(), "trim"), node.this, node.expression
        )

    def on_strposition(self, node: exp.StrPosition) -> str | None:
        return (
            None
            if node.args.get("position")
            else self.call("strpos", node.this, node.args["substr"])
        )

    def on_regexplike(self, node: exp.RegexpLike) -> str:
        return self.call("~", node.this, node.expression)

    def call_current_date(self, call: Call) -> str:
        return "current_date"

    def call_now(self, call: Call) -> str:
        return "current_timestamp"

    call_current_timestamp = call_now


def name_column(item: exp.Expr, name: str) -> None:
    item.replace(exp.alias_(item.copy(), name, quoted=True))
