"""PostgreSQL's types, and rows in the CSV that COPY writes."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from kenpin.engines.arrow import INSTANT, decimal_type, empty_batch, unstorable, usual_type
from kenpin.engines.base import Column
from kenpin.engines.errors import QueryError
from kenpin.engines.values import outside_calendar, time_of_day
from kenpin.language import tr

# Where two share an Arrow type, `stage` uses the first. jsonb would drop repeated keys.
_TYPES = {
    "boolean": pa.bool_(),
    "smallint": pa.int16(),
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "real": pa.float32(),
    "double precision": pa.float64(),
    "text": pa.string(),
    "bytea": pa.binary(),
    "date": pa.date32(),
    "time without time zone": pa.time64("us"),
    "timestamp without time zone": pa.timestamp("us"),
    "timestamp with time zone": INSTANT,  # not a message
    "json": pa.json_(),
    "jsonb": pa.json_(),
}
_LONGEST_DECIMAL = 76


def sql_type_for(arrow_type: pa.DataType) -> str:
    usual = usual_type(arrow_type)
    if pa.types.is_decimal(usual):
        return f"numeric({usual.precision},{usual.scale})"
    for name, known in _TYPES.items():
        if known == usual:
            return name
    raise unstorable("PostgreSQL", arrow_type)


def column_of(name: str, sql_type: str) -> Column:
    """Type a column from `format_type`'s text. Arrays, ranges and the like are read as text."""
    if size := re.fullmatch(r"numeric\((\d+),(\d+)\)", sql_type):
        precision, scale = int(size[1]), int(size[2])
        if scale <= precision <= _LONGEST_DECIMAL:
            return Column(name, sql_type, decimal_type(precision, scale))
    if re.fullmatch(r"numeric(\(.*\))?", sql_type):
        return Column(name, sql_type, pa.decimal128(38, 9), unsized=True)
    return Column(name, sql_type, _TYPES.get(re.sub(r"\(\d+\)", "", sql_type), pa.string()))


def unfit(array: pa.Array) -> pa.Array | None:
    if pa.types.is_string(array.type):
        # Searching the one buffer is many times faster than searching each value.
        data = array.buffers()[2]
        return pc.match_substring(array, "\0") if data and b"\0" in data.to_pybytes() else None
    return outside_calendar(array)


def read_csv(path: Path, columns: Sequence[Column], longest_row: int) -> Iterator[pa.RecordBatch]:
    """Yield the rows that COPY wrote below a header line."""

    def texts() -> Iterator[pa.RecordBatch]:
        names = [str(number) for number in range(len(columns))]
        block_size = max(4 * 1024 * 1024, 2 * longest_row)
        with csv.open_csv(
            path,
            csv.ReadOptions(column_names=names, skip_rows=1, block_size=block_size),
            csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        ) as reader:
            yield from reader

    types = [column.arrow_type for column in columns]
    # A row's end alone makes one byte, so a longest row of 0 means that there is none.
    if longest_row:
        for number, arrow_type in _fitted_types(texts(), columns).items():
            types[number] = arrow_type
    schema = pa.schema(zip([column.name for column in columns], types, strict=True))
    if not longest_row:
        yield empty_batch(schema)
        return
    for batch in texts():
        try:
            arrays = [_parsed(*pair) for pair in zip(batch.columns, types, strict=True)]
        except pa.ArrowInvalid as error:
            problem = tr(
                "PostgreSQL returned a value that kenpin cannot hold: {error}", error=error
            )
            raise QueryError(problem, fix=tr("Cast its column to text.")) from error
        yield pa.RecordBatch.from_arrays(arrays, schema=schema)


def _fitted_types(
    texts: Iterator[pa.RecordBatch], columns: Sequence[Column]
) -> dict[int, pa.DataType]:
    """Size each unsized numeric, and keep as text a column with `infinity` or the like."""
    doubtful = [
        number
        for number, column in enumerate(columns)
        if pa.types.is_decimal(column.arrow_type) or pa.types.is_temporal(column.arrow_type)
    ]
    digits = {number: (0, 0) for number in doubtful if columns[number].unsized}
    as_text = set()
    for batch in texts if doubtful else ():
        for number in doubtful:
            values = batch[number]
            if pc.any(pc.match_substring_regex(values, r"[a-zA-Z]|^24:|^\d{5,}-")).as_py():
                as_text.add(number)
            elif number in digits:
                parts = pc.extract_regex(values, r"^-?0*(?P<whole>\d*)\.?(?P<fraction>\d*)$")
                whole, fraction = (pc.max(pc.binary_length(p)).as_py() for p in parts.flatten())
                before = digits[number]
                digits[number] = max(before[0], whole or 0), max(before[1], fraction or 0)
    fitted = {
        number: decimal_type(38 if whole + scale <= 38 else _LONGEST_DECIMAL, scale)
        if whole + scale <= _LONGEST_DECIMAL
        else pa.string()
        for number, (whole, scale) in digits.items()
    }
    return fitted | dict.fromkeys(as_text, pa.string())


def _parsed(texts: pa.Array, arrow_type: pa.DataType) -> pa.Array:
    if pa.types.is_boolean(arrow_type):
        return pc.equal(texts, "t")
    if pa.types.is_binary(arrow_type):
        return pa.array(
            [text and bytes.fromhex(text[2:]) for text in texts.to_pylist()], arrow_type
        )
    if pa.types.is_time(arrow_type):
        return time_of_day(texts)
    return texts.cast(arrow_type)
