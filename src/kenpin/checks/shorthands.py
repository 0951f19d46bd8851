"""Shorthands that some engines have, written out in the plain SQL that the audit follows."""

from sqlglot import exp
from sqlglot.dialects import Dialect

from kenpin.checks.casts.conversions import conversion_at
from kenpin.checks.casts.losses import is_text
from kenpin.engines import Warehouse
from kenpin.sql.parse import to_sql
from kenpin.sql.tree import with_ctes

_ELEMENT = "kenpin_element"


def unchain_calls(query: exp.Expr, dialect: str) -> None:
    """
    >>> query = exp.maybe_parse("select t.x.trim().try_strptime('%Y'), lib.f(x)", dialect="duckdb")
    >>> unchain_calls(query, "duckdb"); query.sql("duckdb")
    "SELECT TRY_STRPTIME(TRIM(t.x), '%Y'), lib.f(x)"
    """
    functions = Dialect.get_or_raise(dialect).parser_class.FUNCTIONS
    for dot in reversed(list(query.find_all(exp.Dot))):
        call, subject = dot.expression, dot.this
        if not isinstance(call, exp.Anonymous) or isinstance(dot.parent, exp.Table):
            continue
        parts = list(subject.flatten()) if isinstance(subject, exp.Dot) else [subject]
        if all(isinstance(part, exp.Identifier) for part in parts):
            name = call.name.upper()
            is_built_in = name in functions or name.startswith(("LIST_", "TRY_"))
            if not is_built_in or len(parts) > 2 or parts[-1].name.lower() == "main":
                continue
            subject = exp.Column(this=parts[-1], table=parts[0] if parts[1:] else None)
        dot.replace(exp.func(call.name, subject, *call.expressions, dialect=dialect, copy=False))


def expand_columns(query: exp.Expr, warehouse: Warehouse) -> None:
    """List the outputs that each COLUMNS() stands for; the engine says which they are."""
    for select in list(query.find_all(exp.Select)):
        outputs = []
        for output in select.expressions:
            stars = [star for star in output.find_all(exp.Columns) if star.parent_select is select]
            if not stars or any(star.args.get("unpack") for star in stars):
                outputs.append(output)
                continue
            read, named = (_names(part, select, warehouse) for part in (stars[0], output))
            for column, name in zip(read, named, strict=True):
                one = exp.paren(output.unalias())
                for star in list(one.find_all(exp.Columns)):
                    star.replace(exp.column(column, quoted=True))
                outputs.append(exp.alias_(one.this, name, quoted=True))
        select.set("expressions", outputs)


def _names(output: exp.Expr, select: exp.Select, warehouse: Warehouse) -> list[str]:
    alone = exp.select(output.copy())
    alone.set("from_", select.args["from_"].copy())
    alone.set("joins", [join.copy() for join in select.args.get("joins") or []])
    sql = to_sql(with_ctes(alone, output), warehouse.dialect)
    return [found.name for found in warehouse.describe(sql)]


def cast_lists_by_element(query: exp.Expr) -> None:
    """TRY_CAST('[1, x]' AS INT[]) is [1, NULL]: each element is a cast of its own."""
    waiting = list(query.find_all(exp.Cast))
    while waiting:
        cast = waiting.pop()
        conversion, operand = conversion_at(cast), cast.this
        if conversion is None or operand.type == cast.to:
            continue
        if cast.to.is_type(exp.DType.ARRAY) and not cast.to.expressions[0].is_type("text"):
            element = exp.to_identifier(_ELEMENT)
            each = type(cast)(this=element, to=cast.to.expressions[0].copy())
            each.meta["conversion"] = conversion
            items = operand
            if is_text(operand):
                items = type(cast)(this=operand, to=exp.DataType.build("ARRAY<TEXT>"))
                items.meta["conversion"] = conversion
                element.type = exp.DataType.build("TEXT")
            elif operand.is_type(exp.DType.ARRAY) and operand.type.expressions:
                element.type = operand.type.expressions[0]
            body = exp.Lambda(this=each, expressions=[exp.to_identifier(_ELEMENT)], colon=True)
            cast.replace(exp.Transform(this=items, expression=body))
            waiting.append(each)
