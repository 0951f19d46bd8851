"""Typed columns as text, spelt as Embulk spells them."""

import json
import re
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.embulk.strftime import strftime
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.load.values.family import rewrite_where
from kenpin.load.values.numbers import without_exponent

# Java writes a double outside this range with an exponent.
_PLAIN_DOUBLES = (1e-3, 1e7)
_FORMAT, _ZONE = b"kenpin.format", b"kenpin.zone"
_FRACTION = re.compile(r"%(\d?)([LN])")
_TIME_OF_DAY = re.compile(r"%[-0_^]?[HkIlTXRrcsQ]")


@dataclass(frozen=True)
class TimeStyle:
    """How to write dates and times. Without a format, every digit is kept."""

    format: str | None = None
    zone: str = "UTC"


def mark_style(field: pa.Field, style: TimeStyle) -> pa.Field:
    """Note on a column how its times were read. The note follows it through the filters."""
    return field.with_metadata({_FORMAT: style.format or "", _ZONE: style.zone})


def input_format(field: pa.Field, times: pa.Array) -> str | None:
    """Return the format that a column was read in, with room for every digit that it read."""
    time_format = (field.metadata or {}).get(_FORMAT, b"").decode()
    fraction = _FRACTION.search(time_format)
    if fraction and pa.types.is_timestamp(times.type):
        digits = pc.utf8_length(pc.utf8_rtrim(strftime(times, "%N"), "0"))
        if (pc.max(digits).as_py() or 0) > int(fraction[1] or (3 if fraction[2] == "L" else 9)):
            return _FRACTION.sub("%N", time_format)
    return time_format or None


def output_style(field: pa.Field, time_format: str | None, zone: str | None) -> TimeStyle:
    """Choose how to write a column. With no zone set it is UTC, as in Embulk, but for a date.

    A date that was read as midnight in Tokyo would be the day before in UTC.
    """
    is_date = time_format is not None and not _TIME_OF_DAY.search(time_format)
    own_zone = (field.metadata or {}).get(_ZONE, b"UTC").decode() if is_date else "UTC"
    return TimeStyle(time_format, zone or own_zone)


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return one array that Arrow's kernels accept: JSON becomes its text."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return array.storage if isinstance(array, pa.ExtensionArray) else array


def to_text(column: pa.Array | pa.ChunkedArray, style: TimeStyle | None = None) -> pa.Array:
    """
    >>> to_text(pa.array([1.0, 1e10, None, 0.25])).to_pylist()
    ['1.0', '1.0E10', None, '0.25']
    """
    array = plain(column)
    if pa.types.is_temporal(array.type) and not pa.types.is_duration(array.type):
        return _times(array, style or TimeStyle())
    if pa.types.is_floating(array.type):
        return _doubles(array)
    if pa.types.is_nested(array.type):
        dumped = [json.dumps(value, ensure_ascii=False, default=str) for value in array.to_pylist()]
        return pc.if_else(array.is_valid(), pa.array(dumped, pa.string()), None)
    try:
        text = array.cast(pa.string())
    except pa.ArrowException:
        problem = tr("a column of type {type} cannot be written as text.", type=array.type)
        raise KenpinError(problem, fix=tr("Remove it with a filter, or write Parquet.")) from None
    if pa.types.is_decimal(array.type):
        # Arrow writes 0.0000001 as 1E-7.
        return rewrite_where(pc.match_substring(text, "E"), text, without_exponent)
    return text


def join_rows(fields: list[pa.Array], delimiter: str, line_end: str) -> str:
    """
    >>> join_rows([pa.array(["a", "b"]), pa.array(["1", None])], ",", ";")
    'a,1;b,;'
    """
    lines = pc.binary_join_element_wise(*fields, delimiter, null_handling="replace")
    return line_end.join([*lines.to_pylist(), ""])


def _times(times: pa.Array, style: TimeStyle) -> pa.Array:
    if pa.types.is_time(times.type):
        return pc.replace_substring_regex(times.cast(pa.string()), r"\.0+$", "")
    if pa.types.is_date(times.type):
        return strftime(times.cast(pa.timestamp("us")), style.format or "%F")
    whole = "%F %T.%9N" if times.type.unit == "ns" else "%F %T.%6N"
    if times.type.tz is None:
        return strftime(times, style.format or whole)
    return strftime(times, style.format or f"{whole} %z", style.zone)


def _doubles(numbers: pa.Array) -> pa.Array:
    text = pc.replace_substring_regex(numbers.cast(pa.string()), r"^-?\d+$", r"\0.0")
    size = pc.abs(numbers)
    low, high = _PLAIN_DOUBLES
    is_plain = pc.or_(pc.equal(size, 0), pc.and_(pc.greater_equal(size, low), pc.less(size, high)))
    return rewrite_where(pc.invert(is_plain), text, _with_exponent)


def _with_exponent(text: str) -> str:
    number = Decimal(text)
    if not number.is_finite():
        return str(number)
    digits, _, exponent = f"{number.normalize():E}".partition("E")
    return f"{digits if '.' in digits else digits + '.0'}E{int(exponent)}"
