"""Parses a run of flat JSON records with Arrow and NumPy, and declines anything else."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kenpin.load.batches import Origin, RawBatch, RowSource

# Records that share few keys would fill this many cells, nearly all NULL.
MAX_CELLS = 2_000_000

_SPACE = r"[ \t\r\n]*"
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9A-Fa-f]{4})*"'
_SCALAR = rf"(?:{_STRING}|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|true|false|null)"
_MEMBER = f"{_SPACE}{_STRING}{_SPACE}:{_SPACE}{_SCALAR}{_SPACE}"
_RECORD = rf"\{{{_MEMBER}(?:,{_MEMBER})*\}}"
_ORIGINS: dict[str, Origin] = {'"': "string", "t": "boolean", "f": "boolean"}


def parse_flat_records(text: str, separator: str, line: int, longest: int) -> RawBatch | None:
    r"""Return objects that hold only scalars as text columns. `text` starts on `line`.

    None leaves them to the scanner, which defines the meaning and explains each fault.

    >>> parse_flat_records('{"a": 1.10}\n{"b": "x,}"}', "", 1, 99).table.to_pydict()
    {'a': ['1.10', None], 'b': [None, 'x,}']}
    """
    data = text.encode()
    pattern = rf"\A{_RECORD}(?:{_SPACE}{separator}{_SPACE}{_RECORD})*\z"
    if not pc.match_substring_regex(pa.array([data], pa.binary()), pattern)[0].as_py():
        return None
    places = _punctuation(data)
    marks = np.frombuffer(data, np.uint8)[places]
    starts, ends = places[marks == ord("{")], places[marks == ord("}")] + 1
    # Each token is a mark and what follows it: a colon and a value, or else a key.
    buffers = [None, pa.py_buffer(places.astype(np.int32)), pa.py_buffer(data)]
    tokens = pa.Array.from_buffers(pa.string(), len(places) - 1, buffers)
    colons = np.flatnonzero(marks == ord(":"))
    keys = _bare(tokens.take(colons - 1)).dictionary_encode()
    if (ends - starts).max() > longest or len(keys.dictionary) * len(starts) > MAX_CELLS:
        return None
    # For each key and record, the token that holds its value.
    cells = np.full((len(keys.dictionary), len(starts)), -1)
    cells[keys.indices.to_numpy(), np.cumsum(marks == ord("{"))[colons] - 1] = colons
    try:
        names = _unquoted(keys.dictionary).to_pylist()
        columns = [_column(_bare(tokens.take(pa.array(each, mask=each < 0)))) for each in cells]
    except UnicodeEncodeError:
        return None
    is_key_repeated = np.count_nonzero(cells >= 0) < len(colons) or len(set(names)) < len(names)
    if is_key_repeated:
        return None

    def sources() -> list[RowSource]:
        lines = line + np.cumsum(np.frombuffer(data, np.uint8) == ord("\n"))[starts]
        spans = zip(lines.tolist(), starts.tolist(), ends.tolist(), strict=True)
        return [RowSource(number, data[start:end].decode()) for number, start, end in spans]

    values, origins = zip(*columns, strict=True)
    table = pa.table(list(values), names=names)
    return RawBatch(table, sources, origins=dict(zip(names, origins, strict=True)))


def _punctuation(data: bytes) -> NDArray[np.intp]:
    """Return where braces, colons and commas stand outside strings."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    codes = np.frombuffer(data, np.uint8)
    is_mark = codes == ord('"')
    for mark in b"{}:,":
        is_mark |= codes == mark
    places = np.flatnonzero(is_mark)
    is_quote = codes[places] == ord('"')
    is_in_string = np.logical_xor.accumulate(is_quote) | is_quote
    return np.compress(~is_in_string, places)


def _bare(tokens: pa.Array) -> pa.Array:
    return pc.ascii_trim(tokens, "{:, \t\r\n")


def _column(values: pa.Array) -> tuple[pa.Array, set[Origin]]:
    initials = set(pc.utf8_slice_codeunits(values, 0, 1).unique().to_pylist()) - {None}
    if "n" in initials:
        values = pc.if_else(pc.equal(values, "null"), None, values)
    if '"' in initials:
        values = _unquoted(values)
    return values, {_ORIGINS.get(initial, "number") for initial in initials - {"n"}}


def _unquoted(values: pa.Array) -> pa.Array:
    """Return the text of each string, and any other value as it is spelled."""
    # Only an escaped string has a quote inside it.
    text = pc.ascii_trim(values, '"')
    is_escaped = pc.greater_equal(pc.find_substring(values, "\\"), 0).fill_null(False)
    if not is_escaped.true_count:
        return text
    escaped = values.filter(is_escaped)
    listed = pc.binary_join(pa.ListArray.from_arrays([0, len(escaped)], escaped), ",")[0]
    return pc.replace_with_mask(text, is_escaped, pa.array(json.loads(f"[{listed}]"), pa.string()))
