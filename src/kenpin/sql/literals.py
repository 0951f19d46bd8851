"""Python values and names as SQL, so that users' text stays text."""

import math
from datetime import date, datetime, time
from decimal import Decimal

from sqlglot import exp

from kenpin.language import tr
from kenpin.sql.parse import SqlError, to_sql


def literal(value: object) -> exp.Expr:
    """Return a value as an expression of the nearest SQL type.

    >>> literal([date(2023, 7, 13), None]).sql("duckdb")
    "[CAST('2023-07-13' AS DATE), NULL]"
    """
    match value:
        case None:
            return exp.Null()
        case bool():
            return exp.Boolean(this=value)
        case str():
            return exp.Literal.string(value)
        case float() | Decimal() if not math.isfinite(value):
            spelling = "NaN" if math.isnan(value) else f"{'-' if value < 0 else ''}Infinity"
            return _typed(spelling, exp.DType.DOUBLE)
        case Decimal():
            return exp.Literal.number(format(value, "f"))
        case int() | float():
            return exp.Literal.number(repr(value))
        case datetime():
            kind = exp.DType.TIMESTAMPTZ if value.tzinfo else exp.DType.TIMESTAMPNTZ
            return _typed(value.isoformat(" "), kind)
        case date():
            return _typed(value.isoformat(), exp.DType.DATE)
        case time():
            return _typed(value.isoformat(), exp.DType.TIME)
        case bytes():
            return exp.Unhex(this=exp.Literal.string(value.hex()))
        case list() | tuple():
            return exp.Array(expressions=[literal(item) for item in value])
    raise SqlError(tr("{value!r} cannot be written as SQL.", value=value))


def literal_sql(value: object, dialect: str) -> str:
    r"""
    >>> print(literal_sql("it's", "duckdb"), literal_sql("it's", "bigquery"))
    'it''s' 'it\'s'
    """
    return to_sql(literal(value), dialect)


def _typed(text: str, kind: exp.DType) -> exp.Expr:
    return exp.Cast(this=exp.Literal.string(text), to=exp.DataType(this=kind))
