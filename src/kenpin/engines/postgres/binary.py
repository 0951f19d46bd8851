"""Arrow rows in COPY's binary format, which the server takes in half the time of CSV.

A row is its number of fields, then each field's length (-1 for NULL) and bytes, all big-endian.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kenpin.engines.arrow import storage_of

_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)
_TRAILER = b"\xff\xff"
# PostgreSQL counts from 2000-01-01, and Arrow from 1970-01-01.
_EPOCH_DAYS = 10_957
_EPOCH_MICROSECONDS = _EPOCH_DAYS * 86_400_000_000
_NEGATIVE = 0x4000


def encode(batches: Iterable[pa.RecordBatch]) -> Iterator[bytes | memoryview]:
    """Yield a whole COPY stream. Each column must have exactly its table column's type."""
    yield _HEADER
    for batch in batches:
        if not batch.num_rows:
            continue
        parts = [batch.num_columns.to_bytes(2)]
        for array in map(storage_of, batch.columns):
            values = _values(array)
            lengths = pc.fill_null(pc.binary_length(values), -1).to_numpy()
            parts += [_as_binary(lengths.astype(">i4")), values]
        rows = pc.binary_join_element_wise(*parts, b"", null_handling="replace")
        _, offsets, data = rows.buffers()
        yield memoryview(data).cast("B")[: np.frombuffer(offsets, np.int32)[len(rows)]]
    yield _TRAILER


def _values(array: pa.Array) -> pa.Array:
    kind = array.type
    if pa.types.is_string(kind) or pa.types.is_binary(kind):
        return array.view(pa.binary())
    if pa.types.is_decimal(kind):
        fields = _numerics(array)
    elif pa.types.is_boolean(kind):
        fields = _words(array.cast(pa.int8()), "i1")
    else:
        # A float's bits travel as an integer's do.
        words = _words(array, f"i{kind.byte_width}")
        if pa.types.is_date(kind):
            words = words - _EPOCH_DAYS
        elif pa.types.is_timestamp(kind):
            words = words - _EPOCH_MICROSECONDS
        fields = words.astype(f">i{kind.byte_width}")
    return _as_binary(fields, array)


def _numerics(array: pa.Array) -> Any:
    """A numeric is its digit count, weight, sign and scale, then its digits in base 10,000."""
    scale = array.type.scale
    is_negative = _words(array, "i4")[:, -1] < 0
    limbs = [limb.astype(np.uint64) for limb in _words(pc.abs(array), "u4").T]
    # Digits are aligned at the decimal point, so the last may stand for fewer than four places.
    divisor, digits = 10 ** (scale % 4 or 4), []
    while limbs:
        remainder = np.zeros(len(array), np.uint64)
        while limbs and not limbs[-1].any():
            limbs.pop()
        for place in reversed(range(len(limbs))):
            dividend = (remainder << np.uint64(32)) | limbs[place]
            limbs[place] = dividend // divisor
            remainder = dividend - limbs[place] * divisor
        digits.append(remainder * (10_000 // divisor))
        divisor = 10_000
    fields = np.empty((len(array), 4 + len(digits)), ">i2")
    fields[:, :4] = len(digits), len(digits) - 1 - (scale + 3) // 4, 0, scale
    fields[is_negative, 2] = _NEGATIVE
    for place, digit in enumerate(reversed(digits), 4):
        fields[:, place] = digit
    return fields


def _words(array: pa.Array, word: str) -> Any:
    """Return an array's memory as one row of machine words a value."""
    width = array.type.byte_width
    memory = array.buffers()[1].slice(array.offset * width, len(array) * width)
    return np.frombuffer(memory, word).reshape(len(array), -1)


def _as_binary(fields: Any, like: pa.Array | None = None) -> pa.Array:
    """Return each row's bytes as one value, NULL wherever `like` is."""
    count = len(fields)
    offsets = np.arange(count + 1, dtype=np.int32) * (fields.nbytes // count)
    validity = None
    if like is not None and like.null_count:
        validity = np.packbits(like.is_valid().to_numpy(zero_copy_only=False), bitorder="little")
    parts = validity, offsets, fields.reshape(-1).view(np.uint8)
    buffers = [None if part is None else pa.py_buffer(part) for part in parts]
    return pa.Array.from_buffers(pa.binary(), count, buffers)
