"""A SQL type, reduced to what decides which values it holds."""

from sqlglot.errors import SqlglotError
from sqlglot.expressions import DataType, DType

from kenpin.sql.kinds import MOMENTS, NUMBERS, TypeKind

__all__ = ["MOMENTS", "NUMBERS", "TypeKind", "kind_of", "limit_of", "parse_type"]

_TYPES: dict[TypeKind, set[DType]] = {
    "boolean": {DType.BOOLEAN},
    "integer": DataType.INTEGER_TYPES - {DType.BIT}
    | {DType.SMALLSERIAL, DType.SERIAL, DType.BIGSERIAL},
    "decimal": DataType.REAL_TYPES - {DType.FLOAT, DType.DOUBLE, DType.UDOUBLE},
    "float": {DType.FLOAT},
    "double": {DType.DOUBLE, DType.UDOUBLE},
    "text": DataType.TEXT_TYPES | {DType.BPCHAR, DType.TINYTEXT, DType.MEDIUMTEXT, DType.LONGTEXT},
    "binary": {DType.BINARY, DType.VARBINARY, DType.BLOB, DType.MEDIUMBLOB, DType.LONGBLOB},
    "date": {DType.DATE, DType.DATE32},
    "time": {DType.TIME},
    "timetz": {DType.TIMETZ},
    "datetime": {DType.DATETIME, DType.DATETIME2, DType.DATETIME64, DType.SMALLDATETIME}
    | {DType.TIMESTAMP, DType.TIMESTAMPNTZ}
    | {DType.TIMESTAMP_S, DType.TIMESTAMP_MS, DType.TIMESTAMP_NS},
    "instant": {DType.TIMESTAMPTZ, DType.TIMESTAMPLTZ},
    "json": {DType.JSON, DType.JSONB},
    "array": {DType.ARRAY},
    "struct": {DType.STRUCT},
    "map": {DType.MAP},
}
_KINDS = {member: kind for kind, members in _TYPES.items() for member in members}
_SECOND_DIGITS = {DType.TIMESTAMP_S: 0, DType.TIMESTAMP_MS: 3, DType.TIMESTAMP_NS: 9}


def parse_type(sql: str, dialect: str) -> DataType:
    """Return a type as an engine spells it; one that cannot be read is UNKNOWN."""
    try:
        return DataType.build(sql, dialect=dialect, udt=True)
    except (SqlglotError, ValueError):
        return DataType(this=DType.UNKNOWN)


def kind_of(type_: DataType | None) -> TypeKind:
    """
    >>> [kind_of(parse_type("timestamp", dialect)) for dialect in ("postgres", "bigquery")]
    ['datetime', 'instant']
    """
    return _KINDS.get(type_.this, "other") if type_ else "other"


def limit_of(type_: DataType) -> int | None:
    """Return the decimal places, digits of a second, or characters that a type says it keeps.

    >>> spellings = ["numeric(9, 2)", "numeric(9)", "numeric", "varchar(5)", "time(3)"]
    >>> [limit_of(parse_type(spelling, "postgres")) for spelling in spellings]
    [2, 0, None, 5, 3]
    """
    sizes = [int(size.name) for size in type_.expressions if size.name.isdigit()]
    if kind_of(type_) == "decimal" and sizes:
        return sizes[1] if sizes[1:] else 0
    return sizes[0] if sizes else _SECOND_DIGITS.get(type_.this)
