"""A type with its size and its parts: enough to say whether a value fits it."""

from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from sqlglot import exp

from kenpin.sql.types import TypeKind, kind_of, limit_of, parse_type


@dataclass(frozen=True)
class SqlType:
    # As the engine spells it.
    sql: str
    # An untranslated type is the warehouse's, with no exact match offline. It can only be NULL.
    # A padded one, such as char(2), is like text only for a value that fills it.
    kind: TypeKind | Literal["untranslated", "padded"]
    # The most decimal places, digits of a second, or characters.
    limit: int | None = None
    # A struct's fields; or, with no names, an array's element or a map's key and value.
    parts: tuple[tuple[str, "SqlType"], ...] = ()
    # As the project spells it, where that is another way.
    declared: str | None = field(default=None, compare=False, repr=False)


@cache
def sql_type(sql: str, dialect: str) -> SqlType:
    """
    >>> sql_type("DECIMAL(9,2)[]", "duckdb").parts[0][1]
    SqlType(sql='DECIMAL(9, 2)', kind='decimal', limit=2, parts=())
    """
    return _reduce(parse_type(sql, dialect), sql, dialect)


def _reduce(parsed: exp.DataType, sql: str, dialect: str) -> SqlType:
    kind = kind_of(parsed)
    if kind in ("array", "struct", "map"):
        inner = [
            (part.name, part.args["kind"]) if isinstance(part, exp.ColumnDef) else ("", part)
            for part in parsed.expressions
        ]
        parts = tuple((name, _reduce(of, of.sql(dialect), dialect)) for name, of in inner)
        return SqlType(sql, kind if parts else "other", parts=parts)
    # Only the engine can read these from text: Python has no nanoseconds and no currency.
    if kind in ("timetz", "binary") or parsed.is_type("timestamp_ns", "money"):
        return SqlType(sql, "other")
    return SqlType(sql, kind, limit_of(parsed))
