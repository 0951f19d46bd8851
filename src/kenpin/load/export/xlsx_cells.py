"""How each column goes into a sheet. One that Excel would round or shift goes in as text."""

import re
from datetime import date
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kenpin.language import tr
from kenpin.load.export.values import as_text
from kenpin.load.values.family import every, rewrite_where, some

TEXT_FORMAT = "@"
_EXCELS_DIGITS = 15
_MOST_DECIMAL_PLACES = 30
_DAY = 86_400_000
_SERIAL_OF_1970 = 25_569
# Before March 1900, programs disagree about which day a number is.
_FIRST_DAY, _LAST_DAY = ((day - date(1970, 1, 1)).days for day in (date(1900, 3, 1), date.max))
# XML has no place for these characters. Excel decodes _xHHHH_, so text like that is escaped too.
_UNFIT = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_MAY_BE_UNFIT = r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]|_x"


class CellXml(NamedTuple):
    # The attribute `t`, and each value's elements. NULL is no cell.
    cell_type: str
    content: pa.Array


def reason_for_text(values: pa.Array, name: str) -> str | None:
    """Return a note on why these plain values cannot be Excel's own numbers or dates."""
    own_type = values.type
    if pa.types.is_floating(own_type) and not every(pc.is_finite(values)):
        return tr(
            "column {name} is text in the workbook, since Excel has no NaN or infinity.", name=name
        )
    if pa.types.is_integer(own_type) or pa.types.is_decimal(own_type):
        digits = pc.ascii_trim(pc.replace_substring(as_text(values), ".", ""), "-0")
        if some(pc.greater(pc.binary_length(digits), _EXCELS_DIGITS)):
            return tr(
                "column {name} is text in the workbook, since Excel keeps only 15 digits.",
                name=name,
            )
    if pa.types.is_timestamp(own_type) and own_type.tz:
        return tr(
            "column {name} is text in the workbook, since Excel has no time zones.", name=name
        )
    if pa.types.is_temporal(own_type):
        if some(pc.match_substring_regex(as_text(values), r"\.\d{3}0*[1-9]")):
            return tr(
                "column {name} is text in the workbook, since Excel keeps only milliseconds.",
                name=name,
            )
        days = _milliseconds(values.drop_null()).to_numpy() // _DAY
        if ((days < _FIRST_DAY) | (days > _LAST_DAY)).any():
            return tr(
                "column {name} is text in the workbook, since it has dates that Excel lacks.",
                name=name,
            )
    return None


def number_format(own_type: pa.DataType) -> str:
    if pa.types.is_integer(own_type):
        # Under the general format, Excel shows and saves 13 digits as 4.90123E+12.
        return "0"
    if pa.types.is_decimal(own_type):
        return f"0.{'0' * min(own_type.scale, _MOST_DECIMAL_PLACES)}".rstrip(".")
    if pa.types.is_date(own_type):
        return r"yyyy\-mm\-dd"
    if pa.types.is_timestamp(own_type):
        return r"yyyy\-mm\-dd\ hh:mm:ss"
    if pa.types.is_time(own_type):
        return "hh:mm:ss"
    return TEXT_FORMAT if own_type == pa.string() else "General"


def cell_xml(values: pa.Array) -> CellXml:
    own_type = values.type
    if own_type == pa.string():
        opening = '<is><t xml:space="preserve">'
        return CellXml("inlineStr", _between(opening, _escaped(values), "</t></is>"))
    if pa.types.is_boolean(own_type):
        return CellXml("b", pc.if_else(values, "<v>1</v>", "<v>0</v>"))
    if pa.types.is_temporal(own_type):
        start = 0 if pa.types.is_time(own_type) else _SERIAL_OF_1970 * _DAY
        values = pc.divide(pc.add(_milliseconds(values), start).cast(pa.float64()), float(_DAY))
    return CellXml("n", _between("<v>", as_text(values), "</v>"))


def _milliseconds(values: pa.Array) -> pa.Array:
    if pa.types.is_time(values.type):
        return values.cast(pa.time32("ms")).cast(pa.int32()).cast(pa.int64())
    return values.cast(pa.timestamp("ms")).cast(pa.int64())


def _escaped(text: pa.Array) -> pa.Array:
    r"""
    >>> _escaped(pa.array(["<a> & \r\x01 _x000D_"])).to_pylist()
    ['&lt;a&gt; &amp; &#13;_x0001_ _x005F_x000D_']
    """
    text = rewrite_where(
        pc.match_substring_regex(text, _MAY_BE_UNFIT),
        text,
        lambda each: _UNFIT.sub(lambda unfit: f"_x{ord(unfit[0]):04X}_", each),
    )
    for mark, entity in (("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("\r", "&#13;")):
        text = pc.replace_substring(text, mark, entity)
    return text


def _between(opening: str, text: pa.Array, closing: str) -> pa.Array:
    return pc.binary_join_element_wise(opening, text, closing, "")


def shown_width(values: pa.Array) -> float:
    """Guess the width of the widest value. A date or a number that does not fit shows as ###."""
    text = as_text(values).fill_null("")
    # A character of three bytes is about two columns wide.
    widths = (pc.binary_length(text).to_numpy() + pc.utf8_length(text).to_numpy()) / 2
    return float(np.max(widths, initial=0))
