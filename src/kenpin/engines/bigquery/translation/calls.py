"""BigQuery's function calls as DuckDB's."""

import re
from collections.abc import Sequence
from dataclasses import replace

from sqlglot import exp

from kenpin.engines.bigquery.translation.library import BIGQUERY
from kenpin.language import tr
from kenpin.sql.translate.calls import Call
from kenpin.sql.translate.quoting import literal
from kenpin.sql.translate.writer import SAME_AGGREGATES, SAME_FUNCTIONS, Writer

_KINDS = ("date", "datetime", "time", "timestamp")
# Where a function takes a bare word, such as MONTH.
_WORD_AT = {
    **{f"{kind}_diff": 2 for kind in _KINDS},
    **{f"{kind}_trunc": 1 for kind in _KINDS},
    "last_day": 1,
    "normalize": 1,
}
_DATED = re.compile(
    r"(date|datetime|time|timestamp)_(add|sub|diff|trunc)|format_(date|datetime|time|timestamp)"
)
_OF_LIKE_NUMBERS = ("div", "mod", "safe_add", "safe_subtract", "safe_multiply", "safe_divide")


class BigQueryCalls(Writer):
    dialect = "bigquery"
    library = BIGQUERY
    special_syntax = ("ARRAY", "CAST", "EXTRACT", "SAFE_CAST", "STRUCT")
    same_functions = SAME_FUNCTIONS | {"ifnull": "coalesce", "rand": "random"}
    same_aggregates = SAME_AGGREGATES | {
        "logical_and": "bool_and",
        "logical_or": "bool_or",
        "max_by": "arg_max_null",
        "min_by": "arg_min_null",
    }

    def arguments(self, call: Call) -> list[str]:
        if call.name in _OF_LIKE_NUMBERS:
            return self.operands(call.arguments)
        written = []
        for place, argument in enumerate(call.arguments):
            dated = _DATED.fullmatch(call.name)
            if _WORD_AT.get(call.name) == place:
                written.append(literal(_word(argument)))
            elif isinstance(argument, exp.Interval):
                amount, unit = self.interval_parts(argument)
                written += [amount, literal(unit)]
            elif dated and argument.is_string and place in ((1,) if dated[3] else (0, 1)):
                kind = exp.DataType.build(dated[1] or dated[3], dialect=self.dialect)
                written.append(self.cast(argument, kind, safe=False))
            else:
                written.append(self.sql(argument))
        if self._lenient and call.name.endswith("_diff") and written[1:]:
            # The two must be of one type, which DuckDB's plan shows only where they meet.
            written[0] = f"coalesce({written[0]}, {written[1]})"
        return written

    def library_call(self, call: Call, arguments: Sequence[str]) -> str:
        return super().library_call(
            replace(call, safe=call.safe or call.name.startswith("safe_")), arguments
        )

    def aggregate_arguments(self, call: Call) -> list[str]:
        if call.name in ("lag", "lead") and len(call.arguments) == 3:
            self.operands(call.arguments[::2])
        return super().aggregate_arguments(call)

    def on_extract(self, node: exp.Extract) -> str:
        value, part = node.expression, _word(node.this)
        sides = (value.this, value.args["zone"]) if isinstance(value, exp.AtTimeZone) else (value,)
        moment, *zone = map(self.sql, sides)
        if part in ("date", "datetime", "time"):
            return self.library.call(part, [moment, *zone])
        return self.library.call("extract", [moment, literal(part), *zone])

    def on_currentdatetime(self, node: exp.CurrentDatetime) -> str:
        return "cast(current_timestamp as TIMESTAMP)"

    def call_current_timestamp(self, call: Call) -> str:
        return "current_timestamp"

    def call_current_date(self, call: Call, *zone: exp.Expr) -> str:
        return self.library.call(
            call.name.removeprefix("current_"), ["current_timestamp", *map(self.sql, zone)]
        )

    call_current_datetime = call_current_date

    def call_generate_uuid(self, call: Call) -> str:
        return "cast(uuid() as VARCHAR)"

    def call_greatest(self, call: Call, *values: exp.Expr) -> str:
        return self._unless_null(call.name, self.operands(values))

    call_least = call_greatest

    def call_array_concat(self, call: Call, *arrays: exp.Expr) -> str:
        return self._unless_null("list_concat", list(map(self.sql, arrays)))

    def _unless_null(self, function: str, arguments: list[str]) -> str:
        present = " and ".join(f"({argument}) is not null" for argument in arguments)
        return f"case when {present} then {function}({', '.join(arguments)}) end"

    def call_array_reverse(self, call: Call, array: exp.Expr) -> str:
        return f"list_reverse({self.sql(array)})"

    def call_error(self, call: Call, message: exp.Expr) -> str:
        return f"error({self.sql(message)})"

    def call_to_json_string(self, call: Call, value: exp.Expr) -> str:
        return self.library.call(call.name, [self.sql(value), f"typeof({self.sql(value)})"])

    def call_json_query(self, call: Call, text: exp.Expr, path: exp.Expr) -> str:
        arguments = [self.sql(text), self.sql(path), f"typeof({self.sql(text)})"]
        return self.library.call(call.name, arguments)

    def call_json_query_array(self, call: Call, text: exp.Expr, *path: exp.Expr) -> str:
        items = self.library_call(call, self.arguments(call))
        return self.library.typed("json_query_array", items, [self.sql(text)])

    call_json_extract, call_json_extract_array = call_json_query, call_json_query_array

    # Both engines match with RE2.
    def call_regexp_contains(self, call: Call, text: exp.Expr, pattern: exp.Expr) -> str:
        return f"regexp_matches({self.sql(text)}, {self.sql(pattern)})"

    def call_regexp_replace(
        self, call: Call, text: exp.Expr, pattern: exp.Expr, new: exp.Expr
    ) -> str:
        return f"regexp_replace({', '.join(map(self.sql, (text, pattern, new)))}, 'g')"

    def call_regexp_extract(self, call: Call, text: exp.Expr, pattern: exp.Expr) -> str:
        return f"list_extract({self._matches(call, text, pattern)}, 1)"

    call_regexp_substr = call_regexp_extract

    def call_regexp_extract_all(self, call: Call, text: exp.Expr, pattern: exp.Expr) -> str:
        return self.library.call(call.name, [self._matches(call, text, pattern)])

    def _matches(self, call: Call, text: exp.Expr, pattern: exp.Expr) -> str:
        source = self.string(pattern)
        bare = re.sub(r"\\.|\[\^?\]?(\\.|\[:\w+:\]|[^\]])*\]", "", source or "")
        groups = len(re.findall(r"\((?!\?)|\(\?P?<", bare))
        if source is None or groups > 1:
            raise self.refusal(tr("{function} with this pattern", function=call.name.upper()))
        return f"regexp_extract_all({self.sql(text)}, {literal(source)}, {groups})"

    def aggregate_avg(self, call: Call, value: exp.Expr) -> str:
        return self.library.call(
            "/", [self.aggregate_sum(call, value), call.sql("count", self.sql(value))]
        )

    aggregate_countif = Writer.count_where

    def aggregate_any_value(self, call: Call, value: exp.Expr) -> str:
        if not isinstance(value, exp.HavingMax):
            return call.sql("any_value", self.sql(value))
        function = self.same_aggregates["max_by" if value.args["max"] else "min_by"]
        return call.sql(function, self.sql(value.this), self.sql(value.expression))

    def aggregate_percentile_cont(self, call: Call, value: exp.Expr, share: exp.Expr) -> str:
        if call.respect_nulls:
            raise self.refusal(tr("PERCENTILE_CONT with RESPECT NULLS"))
        item = self.sql(value)
        known = call.without_nulls(item)
        arguments = [known.sql("min", item), self.sql(share), known.sql("list", item)]
        return self.library.call(call.name, arguments)

    def aggregate_array_agg(self, call: Call, value: exp.Expr) -> str:
        item = self.sql(value)
        items = (call.without_nulls(item) if call.ignore_nulls else call).sql("list", item)
        return f"list_slice({items}, 1, {call.limit})" if call.limit else items

    def aggregate_array_concat_agg(self, call: Call, array: exp.Expr) -> str:
        return f"flatten({self.aggregate_array_agg(replace(call, ignore_nulls=True), array)})"

    def aggregate_string_agg(self, call: Call, value: exp.Expr, by: exp.Expr | None = None) -> str:
        items = self.aggregate_array_agg(replace(call, ignore_nulls=True), value)
        return self.library.call("array_to_string", [items, self.sql(by) if by else "','"])


def word_of(call: exp.Anonymous) -> exp.Expr | None:
    """Return the argument that looks like a column but is a keyword, if there is one."""
    place = _WORD_AT.get(call.name.lower(), len(call.expressions))
    return call.expressions[place] if place < len(call.expressions) else None


def _word(node: exp.Expr) -> str:
    """Return a date part, such as `month` or `week(monday)`."""
    return node.sql("bigquery", comments=False).lower()
