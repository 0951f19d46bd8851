"""The text of each value in an export."""

import json
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.types import is_text
from kenpin.load.values.family import rewrite_where
from kenpin.load.values.numbers import without_exponent

_BINARY: tuple[Callable[[pa.DataType], bool], ...] = (
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_binary_view,
    pa.types.is_fixed_size_binary,
)


def plain_values(values: pa.Array, column: str, file: str) -> pa.Array:
    """Return numbers, booleans, dates and times as they are, and anything else as text."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    own_type = values.type
    if any(is_kind(own_type) for is_kind in _BINARY):
        raise DataError(
            tr("this column holds bytes, which a spreadsheet cannot."),
            file=file,
            column=column,
            fix=tr("Convert it to text, or leave it out."),
        )
    if _is_off_the_calendar(values):
        raise DataError(
            tr("this column holds a date outside the years 1 to 9999, such as infinity."),
            file=file,
            column=column,
            fix=tr("Convert it to text, or replace that date."),
        )
    if own_type == pa.uuid():
        return pa.array([each and str(each) for each in values.to_pylist()], pa.string())
    if isinstance(own_type, pa.BaseExtensionType):
        return plain_values(values.storage, column, file)
    if pa.types.is_nested(own_type):
        return pa.array(map(_json_text, values.to_pylist()), pa.string())
    is_textual = is_text(own_type) or pa.types.is_null(own_type) or pa.types.is_duration(own_type)
    return values.cast(pa.string()) if is_textual else values


def _is_off_the_calendar(values: pa.Array) -> bool:
    if not (pa.types.is_date(values.type) or pa.types.is_timestamp(values.type)):
        return False
    try:
        pc.min_max(values).as_py()
    except OverflowError:
        return True
    # Nanoseconds, which Python lacks, reach only from 1677 to 2262.
    except ValueError:
        return False
    return False


def _json_text(value: object) -> str | None:
    return None if value is None else json.dumps(value, ensure_ascii=False, default=str)


def as_text(values: pa.Array) -> pa.Array:
    """Spell plain values with every digit.

    >>> as_text(pa.array(["1e-8"]).cast(pa.decimal128(9, 8))).to_pylist()
    ['0.00000001']
    >>> as_text(pa.array([0, 1500], pa.timestamp("ms", "UTC"))).to_pylist()
    ['1970-01-01 00:00:00Z', '1970-01-01 00:00:01.500Z']
    """
    text = values.cast(pa.string())
    if pa.types.is_decimal(values.type):
        return rewrite_where(pc.match_substring(text, "E"), text, without_exponent)
    if pa.types.is_timestamp(values.type) or pa.types.is_time(values.type):
        # Excel shows a time with a fraction as minutes and seconds only.
        return pc.replace_substring_regex(text, r"\.0+([-+Z]|$)", r"\1")
    return text
