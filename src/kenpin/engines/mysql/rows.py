"""MySQL's types, and rows as SQL values and as the text that a server returns."""

from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pymysql.constants import FIELD_TYPE, FLAG

from kenpin.engines.arrow import INSTANT, decimal_type, unstorable, usual_type
from kenpin.engines.base import Column
from kenpin.engines.errors import QueryError
from kenpin.engines.values import outside_calendar, time_of_day
from kenpin.language import tr

_TYPES = {
    "tinyint(1)": pa.bool_(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "double": pa.float64(),
    "longtext": pa.string(),
    "longblob": pa.binary(),
    "date": pa.date32(),
    "time(6)": pa.time64("us"),
    "datetime(6)": pa.timestamp("us"),
    "timestamp(6)": INSTANT,
    "float": pa.float32(),
}
# For each type on the wire, its SQL type when signed and when not.
_WIRE_TYPES = {
    FIELD_TYPE.TINY: ("smallint", "smallint"),
    FIELD_TYPE.SHORT: ("smallint", "int"),
    FIELD_TYPE.YEAR: ("smallint", "smallint"),
    FIELD_TYPE.INT24: ("int", "int"),
    FIELD_TYPE.LONG: ("int", "bigint"),
    FIELD_TYPE.LONGLONG: ("bigint", "decimal(20,0)"),
    FIELD_TYPE.FLOAT: ("float", "float"),
    FIELD_TYPE.DOUBLE: ("double", "double"),
    FIELD_TYPE.DATE: ("date", "date"),
    FIELD_TYPE.TIME: ("time(6)", "time(6)"),
    FIELD_TYPE.DATETIME: ("datetime(6)", "datetime(6)"),
    FIELD_TYPE.TIMESTAMP: ("timestamp(6)", "timestamp(6)"),
    FIELD_TYPE.NULL: ("longtext", "longtext"),
}
_BINARY_CHARSET = 63
_STATEMENT_BYTES = 512 * 1024


def stored_type(arrow_type: pa.DataType) -> pa.DataType:
    usual = usual_type(arrow_type)
    # MySQL's JSON drops repeated keys.
    if usual == pa.json_():
        return pa.string()
    is_decimal = pa.types.is_decimal(usual) and usual.precision <= 65 and usual.scale <= 30
    if not is_decimal and usual not in _TYPES.values():
        raise unstorable("MySQL", arrow_type)
    return usual


def sql_type_for(stored: pa.DataType) -> str:
    if pa.types.is_decimal(stored):
        return f"decimal({stored.precision},{stored.scale})"
    return next(name for name, known in _TYPES.items() if known == stored)


def column_of(field: Any) -> Column:
    """Type a column from the server's description of a result."""
    is_unsigned = bool(field.flags & FLAG.UNSIGNED)
    if field.type_code == FIELD_TYPE.JSON:
        return Column(field.name, "json", pa.json_())
    if field.type_code in (FIELD_TYPE.NEWDECIMAL, FIELD_TYPE.DECIMAL):
        digits = field.length - bool(field.scale) - (not is_unsigned)
        arrow_type = decimal_type(min(max(digits, field.scale, 1), 76), field.scale)
        return Column(field.name, sql_type_for(arrow_type), arrow_type)
    if field.type_code == FIELD_TYPE.TINY and field.length == 1:
        sql_type = "tinyint(1)"
    elif field.type_code in _WIRE_TYPES:
        sql_type = _WIRE_TYPES[field.type_code][is_unsigned]
    else:
        sql_type = "longblob" if field.charsetnr == _BINARY_CHARSET else "longtext"
    return Column(field.name, sql_type, _TYPES.get(sql_type, pa.decimal128(20, 0)))


def batch_of(rows: Sequence[Sequence[Any]], columns: Sequence[Column]) -> pa.RecordBatch:
    arrays = []
    for values, column in zip(zip(*rows, strict=True), columns, strict=True):
        try:
            arrays.append(_parsed(values, column.arrow_type))
        except pa.ArrowInvalid as error:
            problem = tr(
                "MySQL returned a value that is not a valid {sql_type}: {error}",
                sql_type=column.sql_type,
                error=error,
            )
            raise QueryError(problem, column=column.name, fix=tr("Cast it to CHAR.")) from error
    return pa.RecordBatch.from_arrays(arrays, [column.name for column in columns])


def _parsed(values: Sequence[Any], arrow_type: pa.DataType) -> pa.Array:
    if pa.types.is_binary(arrow_type):
        return pa.array(values, arrow_type)
    texts = pa.array(values, pa.string())
    if arrow_type == INSTANT:
        return texts.cast(pa.timestamp("us")).cast(INSTANT)
    return time_of_day(texts) if pa.types.is_time(arrow_type) else texts.cast(arrow_type)


def unfit(array: pa.Array) -> pa.Array | None:
    if pa.types.is_floating(array.type):
        return pc.invert(pc.is_finite(array))
    return outside_calendar(array)


def as_values(batch: pa.RecordBatch) -> Iterator[str]:
    """Yield a batch as lists for INSERT ... VALUES, each small enough for one packet."""
    cells = [pc.fill_null(_literals(array), "null") for array in batch.columns]
    rows = pc.binary_join_element_wise(*cells, ",")
    step = max(1, _STATEMENT_BYTES * len(rows) // max(rows.nbytes, 1))
    for start in range(0, len(rows), step):
        yield "(" + "),(".join(rows[start : start + step].to_pylist()) + ")"


def _literals(array: pa.Array) -> pa.Array:
    if pa.types.is_binary(array.type):
        return pa.array([v if v is None else f"x'{v.hex()}'" for v in array.to_pylist()], "string")
    if pa.types.is_boolean(array.type) or pa.types.is_integer(array.type):
        return array.cast(pa.string())
    if array.type == INSTANT:
        array = array.cast(pa.timestamp("us"))
    elif array.type == pa.float32():
        # MySQL reads every number as a double first.
        array = array.cast(pa.float64())
    texts = array.cast(pa.string())
    if pa.types.is_string(array.type):
        texts = pc.replace_substring(pc.replace_substring(texts, "\\", "\\\\"), "'", "''")
    return pc.binary_join_element_wise("'", texts, "'", "")
