"""PostgreSQL's JSON operators, and the calls that need to know a JSON value from text."""

from sqlglot import exp

from kenpin.engines.postgres.translation.json import JSON_OPERAND
from kenpin.language import tr, translatable
from kenpin.sql.translate.calls import Call
from kenpin.sql.translate.standard import StandardWriter

_OPERATORS = {
    "jsonextract": "->",
    "jsonextractscalar": "->>",
    "jsonbextract": "#>",
    "jsonbextractscalar": "#>>",
    "jsonbcontainstopkey": translatable("has the key"),
    "jsonbcontainsanytopkeys": translatable("has any key"),
    "jsonbcontainsalltopkeys": translatable("has all keys"),
}
_BUILDERS = ("to_jsonb", "jsonb_build_array", "jsonb_build_object")


class PostgresJson(StandardWriter):
    def on_jsonextract(self, node: exp.Binary) -> str:
        key = node.expression
        if isinstance(key, exp.JSONPath):
            step = key.expressions[-1].this
            key = exp.Literal.string(step) if isinstance(step, str) else exp.Literal.number(step)
        return self.library.call(_OPERATORS[node.key], [self._json(node.this), self.sql(key)])

    on_jsonextractscalar = on_jsonbextract = on_jsonbextractscalar = on_jsonextract
    on_jsonbcontainstopkey = on_jsonbcontainsanytopkeys = on_jsonextract
    on_jsonbcontainsalltopkeys = on_jsonextract

    def on_arraycontainsall(self, node: exp.Binary) -> str:
        sides = [self._json(node.this), self._json(node.expression)]
        return self.library.call("@>", sides if node.key == "arraycontainsall" else sides[::-1])

    on_arraycontainedby = on_arraycontainsall

    def arguments(self, call: Call) -> list[str]:
        written = super().arguments(call)
        if call.name in _BUILDERS:
            return [part for value in written for part in (value, f"typeof({value})")]
        if call.name.startswith(("json_", "jsonb_")) and written:
            written[0] = self._json(call.arguments[0])
        return written

    def call_to_jsonb(self, call: Call, value: exp.Expr) -> str:
        return self.library.call(call.name, self.arguments(call))

    def aggregate_jsonb_agg(self, call: Call, value: exp.Expr) -> str:
        items = call.sql("list", self.sql(value))
        return self.library.call("to_jsonb", [items, f"typeof({items})"])

    def aggregate_jsonb_object_agg(self, call: Call, key: exp.Expr, value: exp.Expr) -> str:
        if call.distinct:
            raise self.refusal(tr("JSONB_OBJECT_AGG with DISTINCT"))
        keys, values = (call.sql("list", self.sql(part)) for part in (key, value))
        return self.library.call(call.name, [keys, values, f"typeof({values})"])

    def _json(self, node: exp.Expr) -> str:
        if node.is_string:
            return self.call("cast as jsonb", node)
        # An arrow's result is known to be JSON, and each check doubles the text.
        if isinstance(node.unnest(), exp.JSONExtract | exp.JSONBExtract):
            return self.sql(node)
        return self.library.typed(JSON_OPERAND, self.sql(node), [self.sql(node)])
