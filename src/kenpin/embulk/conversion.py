"""Gives a typed column another type, as `column_options` ask, or fails: no value changes."""

import io
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from kenpin.embulk.strftime import TICKS_PER_SECOND
from kenpin.embulk.text import TimeStyle, to_text
from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.settings.values import ColumnSpec
from kenpin.load.types import ColumnType, Kind, type_name
from kenpin.load.values.column import convert_text
from kenpin.samples import engine_message, quotation, shown
from kenpin.sql.exact_cast import exact_cast, first_misfit

_NUMBERS = (Kind.LONG, Kind.DECIMAL, Kind.DOUBLE)
_TIMES = (Kind.DATE, Kind.TIME, Kind.DATETIME, Kind.TIMESTAMP)
_WALL_CLOCK = "%Y-%m-%d %H:%M:%S.%N"


def type_of(arrow_type: pa.DataType) -> ColumnType | None:
    """Return the type of a config that holds this one's values, if there is one.

    >>> print(type_of(pa.int16()), type_of(pa.binary()))
    long None
    """
    if pa.types.is_integer(arrow_type):
        return ColumnType(Kind.LONG)
    if pa.types.is_floating(arrow_type):
        return ColumnType(Kind.DOUBLE)
    if pa.types.is_time(arrow_type):
        return ColumnType(Kind.TIME)
    try:
        return ColumnType.parse(type_name(arrow_type))
    except ValueError:
        return None


def convert(
    column: pa.Array | pa.ChunkedArray,
    target: pa.DataType,
    name: str,
    style: TimeStyle | None = None,
) -> pa.Array:
    """Return a column in the target type. `style` applies where one side is a time."""
    values = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    converted = exact_cast(values, target)
    if converted is not None:
        return converted
    source = type_of(values.type)
    if pa.types.is_floating(target) and source and source.kind in _NUMBERS:
        return _narrowed(values, target, name)
    return _through_text(values, target, name, style or TimeStyle())


def _through_text(values: pa.Array, target: pa.DataType, name: str, style: TimeStyle) -> pa.Array:
    source, wanted = type_of(values.type), type_of(target)
    if pa.types.is_nested(target):
        return _parse_json(to_text(values), target, name)
    if wanted is None:
        problem = tr(
            "a {type} cannot become a {target}.",
            type=type_name(values.type),
            target=type_name(target),
        )
        raise DataError(problem, column=name, fix=tr("Choose another type for it."))
    text, time_format = _spell(values, source.kind if source else None, wanted.kind, style)
    if wanted.kind is Kind.STRING:
        return text.cast(target)
    reading = ColumnSpec(
        type=wanted,
        format=time_format if wanted.kind in _TIMES else None,
        timezone=style.zone if wanted.kind is Kind.TIMESTAMP else None,
    )
    try:
        read = convert_text(text, name, reading)
    except DataError as error:
        error.fix = tr("Give the column a type that holds the value, under `column_options`.")
        if source and source.kind in _TIMES:
            error.fix = tr(
                "This is the time in {zone}. Set the column's `timezone` under `column_options`, "
                "or a `timestamp_format` with only the parts to keep.",
                zone=style.zone,
            )
        raise
    if source and source.kind is Kind.STRING and wanted.kind in _NUMBERS:
        _refuse_respelt_numbers(text, read, name)
    return _narrowed(read, target, name)


def _refuse_respelt_numbers(text: pa.Array, numbers: pa.Array, name: str) -> None:
    """A parser's declared type may drop a code's zeros or round. A table's type may not."""
    changed = text.filter(pc.match_substring_regex(text, r"^\s*[-+]?0\d")).to_pylist()[:1]
    if pa.types.is_floating(numbers.type):
        is_long = pc.match_substring_regex(text, r"^[-+]?(\.?\d){16,}([eE][-+]?\d+)?$")
        pairs = zip(*(each.filter(is_long).to_pylist() for each in (text, numbers)), strict=True)
        changed += [spelt for spelt, number in pairs if Decimal(spelt) != Decimal(repr(number))]
    if changed:
        problem = tr(
            "{changed} would lose digits as a {type}.",
            changed=quotation(changed[0]),
            type=type_name(numbers.type),
        )
        fix = tr("Keep the column as text, or give it a number's type in the parser.")
        raise DataError(problem, column=name, value=changed[0], fix=fix)


def _narrowed(values: pa.Array, target: pa.DataType, name: str) -> pa.Array:
    if (narrowed := exact_cast(values, target)) is not None:
        return narrowed
    value = to_text(first_misfit(values, lambda part: exact_cast(part, target) is not None))[
        0
    ].as_py()
    problem = tr(
        "{value} does not fit {target} exactly.", value=shown(value), target=type_name(target)
    )
    raise DataError(problem, column=name, value=value, fix=tr("Give the column a wider type."))


def _spell(
    values: pa.Array, source: Kind | None, wanted: Kind, style: TimeStyle
) -> tuple[pa.Array, str | None]:
    """Return the values as text that the wanted type is read from, and its time format."""
    if source is Kind.TIMESTAMP and wanted in _NUMBERS:
        places = len(str(TICKS_PER_SECOND[values.type.unit])) - 1
        ticks = values.cast(pa.int64()).cast(pa.decimal128(38, 0))
        return to_text(ticks.view(pa.decimal128(38, places))), None
    if source in _NUMBERS and wanted is Kind.TIMESTAMP:
        seconds = exact_cast(values, pa.decimal128(38, 9))
        return to_text(values if seconds is None else seconds), "%s.%N"
    if source is Kind.BOOLEAN and wanted in _NUMBERS:
        return to_text(values.cast(pa.int8())), None
    if source in _TIMES and wanted in _TIMES and source is not Kind.TIME:
        # A format that the user wrote says which parts to keep.
        is_narrowing = wanted in (Kind.DATE, Kind.TIME)
        time_format = (style.format if is_narrowing else None) or _WALL_CLOCK
        is_same_kind = source is wanted is Kind.TIMESTAMP
        time_format += " %z" if is_same_kind else ""
        return to_text(values, TimeStyle(time_format, style.zone)), time_format
    return to_text(values, style), style.format


def _parse_json(text: pa.Array, target: pa.DataType, name: str) -> pa.Array:
    if not len(text):
        return pa.array([], target)
    records = "".join(f'{{"v":{value}}}\n' for value in text.fill_null("null").to_pylist()).encode()
    options = pyarrow.json.ParseOptions(
        explicit_schema=pa.schema({"v": target}),
        newlines_in_values=True,
        unexpected_field_behavior="error",
    )
    try:
        whole = pyarrow.json.ReadOptions(block_size=len(records))
        parsed = pyarrow.json.read_json(io.BytesIO(records), whole, options)["v"].combine_chunks()
        if len(parsed) != len(text):
            raise pa.ArrowInvalid(tr("a value is not one JSON document"))
    except pa.ArrowException as error:
        fix = tr("List every key, with its type, under the column's `fields`.")
        raise DataError(
            tr(
                "its JSON does not fit {target}: {error}",
                target=target,
                error=engine_message(str(error)),
            ),
            column=name,
            fix=fix,
        ) from None
    return parsed
