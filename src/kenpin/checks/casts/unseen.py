"""Conversions that the audit cannot look into. Each makes its model `unchecked`."""

from collections.abc import Iterator

from sqlglot import exp

from kenpin.checks.casts.conversions import conversion_at, is_constant
from kenpin.checks.table_counts import rows_of
from kenpin.engines import Warehouse, engine_for
from kenpin.language import tr
from kenpin.sql.tree import bare, unqualified_sql
from kenpin.sql.types import MOMENTS, NUMBERS, kind_of

_COMPARISONS = (
    *(exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.GT, exp.GTE, exp.LT, exp.LTE),
    *(exp.Between, exp.In),
)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Mod, exp.Sum, exp.Avg)
# Options of a file reader with which it skips or cuts the rows that it cannot read.
_SKIPPING = {"ignore_errors": "true", "store_rejects": "true", "strict_mode": "false"}
# Prefixes of functions that are built in, though they look like a schema's.
_BUILT_IN = ("aead", "ai", "hll_count", "keys", "kll_quantiles", "ml", "net", "obj", "safe")


def skipping_readers(query: exp.Expr) -> Iterator[str]:
    for table in query.walk(prune=lambda node: bool(node.meta_get("given"))):
        if isinstance(table, exp.Table) and isinstance(table.this, exp.Func):
            for option in table.this.find_all(exp.EQ, exp.PropertyEQ):
                name, value = option.this.name.lower(), option.expression.sql().strip("'").lower()
                if _SKIPPING.get(name) == {"1": "true", "0": "false"}.get(value, value):
                    yield (
                        tr(
                            "A file is read with {name} = {value}, so rows that do not fit are "
                            "lost before the audit can see them.",
                            name=name,
                            value=value,
                        )
                    )


def needs_types(query: exp.Expr, dialect: str) -> bool:
    """Whether, once its columns have types, a query may show a hidden conversion."""
    converts = engine_for(dialect).casts.converts_text_implicitly
    return any(
        _is_unknown_call(node)
        or (converts and isinstance(node, (*_COMPARISONS, *_ARITHMETIC)) and _may_mix(node))
        or (converts and isinstance(node, exp.Join) and node.args.get("using"))
        for node in query.walk(prune=lambda node: bool(node.meta_get("given")))
    )


def implicit_casts(query: exp.Expr, dialect: str) -> Iterator[str]:
    """Takes a resolved query."""
    if not engine_for(dialect).casts.converts_text_implicitly:
        return
    for node in query.find_all(*_COMPARISONS, *_ARITHMETIC):
        sides = [bare(side) for side in node.iter_expressions()]
        text = next(filter(_is_stored_text, sides), None)
        others = NUMBERS if isinstance(node, _ARITHMETIC) else (*NUMBERS, *MOMENTS)
        if text and (len(sides) == 1 or any(kind_of(side.type) in others for side in sides)):
            yield (
                tr(
                    "The engine converts the text {name} with no CAST, in {expression}. Write the "
                    "CAST, so that it can be audited.",
                    name=text.name or text.sql(dialect),
                    expression=unqualified_sql(node, dialect),
                )
            )


def calls_over_text(query: exp.Expr) -> list[str]:
    """Return the names of the functions that a resolved query gives text, and sqlglot lacks."""
    names = []
    for node in filter(_is_unknown_call, query.walk()):
        if any(map(_is_stored_text, node.expressions)):
            schema = node.parent.this if isinstance(node.parent, exp.Dot) else None
            parts = [part.name for part in schema.find_all(exp.Identifier)] if schema else []
            names.append(".".join([*parts, node.name]).lower())
    return list(dict.fromkeys(names))


class StoredFunctions:
    """The functions that users have made, looked up once."""

    def __init__(self) -> None:
        self._names: set[str] | None = None

    def reasons(self, calls: list[str], warehouse: Warehouse) -> list[str]:
        return [
            tr(
                "The stored function {call} is given text, and the audit cannot see what it loses.",
                call=call,
            )
            for call in calls
            if self._is_stored(call, warehouse)
        ]

    def _is_stored(self, call: str, warehouse: Warehouse) -> bool:
        schema, _, name = call.rpartition(".")
        if (sql := engine_for(warehouse.dialect).stored_functions_query) is None:
            return bool(schema) and schema not in _BUILT_IN
        if self._names is None:
            self._names = {row[0].rpartition(".")[2].lower() for row in rows_of(warehouse, sql)}
        return name in self._names


def _is_unknown_call(node: exp.Expr) -> bool:
    return isinstance(node, exp.Anonymous) and not conversion_at(node) and not is_constant(node)


def _may_mix(node: exp.Expr) -> bool:
    return not is_constant(node) and not any(side.is_string for side in node.iter_expressions())


def _is_stored_text(node: exp.Expr) -> bool:
    """sqlglot's guess at a function's type is not sure enough, unless its argument is text too."""
    while isinstance(node, exp.Paren | exp.Trim | exp.Replace | exp.Nullif | exp.Substring):
        node = node.this
    return isinstance(node, exp.Column) and kind_of(node.type) == "text"
