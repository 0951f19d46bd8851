"""The types that a loaded column can have."""

import re
from dataclasses import dataclass
from enum import StrEnum

import pyarrow as pa

from kenpin.errors import suggest
from kenpin.language import tr

MAX_DECIMAL_DIGITS = 38


class Kind(StrEnum):
    BOOLEAN = "boolean"
    LONG = "long"
    DECIMAL = "decimal"
    DOUBLE = "double"
    STRING = "string"
    DATE = "date"
    TIME = "time"
    # A wall-clock time, with no zone.
    DATETIME = "datetime"
    # An instant.
    TIMESTAMP = "timestamp"
    JSON = "json"


_SYNONYMS = {
    "bool": Kind.BOOLEAN,
    "int": Kind.LONG,
    "integer": Kind.LONG,
    "bigint": Kind.LONG,
    "int64": Kind.LONG,
    "numeric": Kind.DECIMAL,
    "float": Kind.DOUBLE,
    "float64": Kind.DOUBLE,
    "text": Kind.STRING,
    "varchar": Kind.STRING,
    "timestamptz": Kind.TIMESTAMP,
}
_SPELLING = re.compile(r"(\w+)\s*(?:\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\))?")


@dataclass(frozen=True)
class ColumnType:
    kind: Kind
    # A decimal without them takes its scale from the data.
    precision: int | None = None
    scale: int | None = None

    @classmethod
    def parse(cls, text: str) -> "ColumnType":
        """Read a type as a config spells it.

        >>> print(ColumnType.parse("NUMERIC(9, 2)"), ColumnType.parse("bigint"))
        decimal(9,2) long
        """
        match = _SPELLING.fullmatch(text.strip().lower())
        names = {**{kind.value: kind for kind in Kind}, **_SYNONYMS}
        if not match or match[1] not in names:
            raise ValueError(
                tr(
                    "`{text}` is not a type. {suggestion}",
                    text=text,
                    suggestion=suggest(text, list(Kind)),
                )
            )
        kind = names[match[1]]
        if match[2] is None:
            return cls(kind)
        precision, scale = int(match[2]), int(match[3] or 0)
        if kind is not Kind.DECIMAL:
            raise ValueError(tr("`{text}` takes no size. Write `{kind}`.", text=text, kind=kind))
        if not max(scale, 1) <= precision <= MAX_DECIMAL_DIGITS:
            raise ValueError(
                tr(
                    "`{text}` needs scale <= precision <= {limit}.",
                    text=text,
                    limit=MAX_DECIMAL_DIGITS,
                )
            )
        return cls(kind, precision, scale)

    def __str__(self) -> str:
        if self.precision is None:
            return self.kind.value
        return f"{self.kind.value}({self.precision},{self.scale})"

    @property
    def arrow(self) -> pa.DataType:
        if self.kind is Kind.DECIMAL:
            return pa.decimal128(self.precision or MAX_DECIMAL_DIGITS, self.scale or 0)
        return _ARROW_TYPES[self.kind]


_ARROW_TYPES = {
    Kind.BOOLEAN: pa.bool_(),
    Kind.LONG: pa.int64(),
    Kind.DOUBLE: pa.float64(),
    Kind.STRING: pa.string(),
    Kind.DATE: pa.date32(),
    Kind.TIME: pa.time64("us"),
    Kind.DATETIME: pa.timestamp("us"),
    Kind.TIMESTAMP: pa.timestamp("us", "UTC"),
    Kind.JSON: pa.json_(),
}


def is_text(arrow_type: pa.DataType) -> bool:
    return arrow_type in (pa.string(), pa.large_string(), pa.string_view())


def type_name(arrow_type: pa.DataType) -> str:
    """Spell an Arrow type as a config does, or as Arrow does where a config cannot.

    >>> type_name(pa.decimal128(9, 2)), type_name(pa.timestamp("ns")), type_name(pa.int32())
    ('decimal(9,2)', 'datetime', 'int32')
    """
    if pa.types.is_decimal(arrow_type):
        return f"decimal({arrow_type.precision},{arrow_type.scale})"
    if pa.types.is_timestamp(arrow_type):
        return Kind.TIMESTAMP.value if arrow_type.tz else Kind.DATETIME.value
    if is_text(arrow_type):
        return Kind.STRING.value
    names = (kind.value for kind, known in _ARROW_TYPES.items() if known == arrow_type)
    return next(names, str(arrow_type))
