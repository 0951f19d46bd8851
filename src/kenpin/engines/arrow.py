"""Arrow's types, as SQL engines have them."""

from collections.abc import Iterator

import pyarrow as pa

from kenpin.engines.errors import UnstorableError
from kenpin.language import tr

INSTANT = pa.timestamp("us", "UTC")


def unstorable(engine: str, arrow_type: pa.DataType) -> UnstorableError:
    return UnstorableError(
        tr(
            "{engine} has no type that keeps {arrow_type} values.",
            engine=engine,
            arrow_type=arrow_type,
        ),
        fix=tr("Declare the column as `string` or `json`, or write to a Parquet file."),
    )


def empty_batch(schema: pa.Schema) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([pa.nulls(0, part) for part in schema.types], schema=schema)


def parts_of(arrow_type: pa.DataType) -> Iterator[pa.DataType]:
    """Yield a type and every type inside it."""
    yield arrow_type
    if pa.types.is_dictionary(arrow_type):
        yield from parts_of(arrow_type.value_type)
    for index in range(arrow_type.num_fields):
        yield from parts_of(arrow_type.field(index).type)


def is_list(arrow_type: pa.DataType) -> bool:
    return isinstance(arrow_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType) and (
        not pa.types.is_map(arrow_type)
    )


def usual_type(arrow_type: pa.DataType) -> pa.DataType:
    """Return the one of a type's many Arrow spellings that SQL engines have.

    >>> print(usual_type(pa.uint8()), usual_type(pa.timestamp("ns", "Asia/Tokyo")))
    int16 timestamp[us, tz=UTC]
    """
    if pa.types.is_dictionary(arrow_type):
        return usual_type(arrow_type.value_type)
    if pa.types.is_timestamp(arrow_type):
        return INSTANT if arrow_type.tz else pa.timestamp("us")
    if pa.types.is_time(arrow_type):
        return pa.time64("us")
    if pa.types.is_decimal(arrow_type):
        return decimal_type(arrow_type.precision, arrow_type.scale)
    if pa.types.is_fixed_size_binary(arrow_type):
        return pa.binary()
    if isinstance(arrow_type, pa.JsonType):
        return pa.json_()
    return _USUAL.get(str(arrow_type), arrow_type)


_USUAL = {
    "null": pa.string(),
    "int8": pa.int16(),
    "uint8": pa.int16(),
    "uint16": pa.int32(),
    "uint32": pa.int64(),
    "uint64": pa.decimal128(20, 0),
    "halffloat": pa.float32(),
    "date64[ms]": pa.date32(),
    "large_string": pa.string(),
    "string_view": pa.string(),
    "large_binary": pa.binary(),
    "binary_view": pa.binary(),
    "extension<arrow.uuid>": pa.string(),
}


def decimal_type(precision: int, scale: int) -> pa.DataType:
    return (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale)


def storage_of(array: pa.Array) -> pa.Array:
    return array.storage if isinstance(array, pa.ExtensionArray) else array
