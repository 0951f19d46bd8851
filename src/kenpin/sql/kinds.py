"""The one model of types: which kind of value a type holds.

`kind_of_arrow` is for Arrow's types, and `sql.types.kind_of` for those that SQL spells.
"""

from collections.abc import Callable
from typing import Literal

import pyarrow as pa

TypeKind = Literal[
    "boolean",
    "integer",
    "decimal",
    "float",
    "double",
    "text",
    "binary",
    "date",
    "time",
    "timetz",
    # A wall-clock time, with no zone.
    "datetime",
    "instant",
    "json",
    "array",
    "struct",
    "map",
    "other",
]
EXACT_NUMBERS: tuple[TypeKind, ...] = ("integer", "decimal")
FLOATS: tuple[TypeKind, ...] = ("float", "double")
NUMBERS: tuple[TypeKind, ...] = (*EXACT_NUMBERS, *FLOATS)
MOMENTS: tuple[TypeKind, ...] = ("date", "time", "timetz", "datetime", "instant")
NESTED: tuple[TypeKind, ...] = ("array", "struct", "map")

_BINARIES = (pa.binary(), pa.large_binary(), pa.binary_view())
# The first that holds decides.
_ARROW_TESTS: dict[TypeKind, Callable[[pa.DataType], bool]] = {
    "boolean": pa.types.is_boolean,
    "integer": pa.types.is_integer,
    "decimal": pa.types.is_decimal,
    "double": pa.types.is_float64,
    "float": pa.types.is_floating,
    "text": lambda type_: type_ in (pa.string(), pa.large_string(), pa.string_view()),
    "binary": lambda type_: type_ in _BINARIES or pa.types.is_fixed_size_binary(type_),
    "date": pa.types.is_date,
    "time": pa.types.is_time,
    "datetime": lambda type_: pa.types.is_timestamp(type_) and not type_.tz,
    "instant": pa.types.is_timestamp,
    "json": lambda type_: isinstance(type_, pa.JsonType),
    "map": pa.types.is_map,
    "struct": pa.types.is_struct,
    "array": lambda type_: pa.types.is_nested(type_) and not pa.types.is_union(type_),
}
_WIDEST: dict[TypeKind, pa.DataType] = {
    "boolean": pa.bool_(),
    "integer": pa.int64(),
    "decimal": pa.decimal128(38, 9),
    "float": pa.float64(),
    "double": pa.float64(),
    "text": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "time": pa.time64("us"),
    "datetime": pa.timestamp("us"),
    "instant": pa.timestamp("us", "UTC"),
    "json": pa.json_(),
}


def kind_of_arrow(arrow_type: pa.DataType) -> TypeKind:
    """
    >>> [kind_of_arrow(each) for each in (pa.uint8(), pa.timestamp("s", "UTC"), pa.null())]
    ['integer', 'instant', 'other']
    """
    return next((kind for kind, test in _ARROW_TESTS.items() if test(arrow_type)), "other")


def arrow_type_of(kind: TypeKind) -> pa.DataType | None:
    """Return the usual Arrow type of a kind; None where the kind alone does not tell."""
    return _WIDEST.get(kind)
