"""Types as every engine has them."""

import re
from enum import Enum, auto

import pyarrow as pa

from kenpin.engines import Column


class Family(Enum):
    BOOLEAN = auto()
    INTEGER = auto()
    DECIMAL = auto()
    FLOAT = auto()
    TEXT = auto()
    BINARY = auto()
    DATE = auto()
    TIME = auto()
    DATETIME = auto()
    INSTANT = auto()
    JSON = auto()
    NESTED = auto()
    OTHER = auto()


EXACT_NUMBERS = {Family.INTEGER, Family.DECIMAL}
MOMENTS = {Family.DATE, Family.DATETIME, Family.INSTANT}
# Every engine can sort these.
ORDERED = {*EXACT_NUMBERS, *MOMENTS, Family.BOOLEAN, Family.FLOAT, Family.TEXT, Family.TIME}

# These may reach Arrow as text.
_LONG_NUMBER = re.compile(r"(numeric|bignumeric|u?hugeint|bignum|varint)(\([\d, ]+\))?", re.I)
_TESTS = {
    Family.BOOLEAN: pa.types.is_boolean,
    Family.INTEGER: pa.types.is_integer,
    Family.DECIMAL: pa.types.is_decimal,
    Family.FLOAT: pa.types.is_floating,
    Family.TEXT: lambda type_: type_ in (pa.string(), pa.large_string(), pa.string_view()),
    Family.BINARY: lambda type_: "binary" in str(type_) and not type_.num_fields,
    Family.DATE: pa.types.is_date,
    Family.TIME: pa.types.is_time,
    Family.DATETIME: lambda type_: pa.types.is_timestamp(type_) and not type_.tz,
    Family.INSTANT: pa.types.is_timestamp,
    Family.JSON: lambda type_: isinstance(type_, pa.JsonType),
    Family.NESTED: pa.types.is_nested,
}


def family_of(column: Column) -> Family:
    if _LONG_NUMBER.fullmatch(column.sql_type):
        return Family.DECIMAL
    return _family(column.arrow_type)


def _family(arrow_type: pa.DataType) -> Family:
    return next((family for family, test in _TESTS.items() if test(arrow_type)), Family.OTHER)


def portable_type(column: Column) -> object:
    """Return the same for two types that the loader maps to each other, whatever their sizes."""
    family = family_of(column)
    return _shape(column.arrow_type) if family in (Family.NESTED, Family.OTHER) else family


def _shape(arrow_type: pa.DataType) -> object:
    if pa.types.is_struct(arrow_type):
        return {field.name: _shape(field.type) for field in arrow_type}
    if pa.types.is_nested(arrow_type):
        return [_shape(arrow_type.field(index).type) for index in range(arrow_type.num_fields)]
    family = _family(arrow_type)
    return str(arrow_type) if family is Family.OTHER else family
