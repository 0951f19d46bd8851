"""Parses a run of JSON objects with Arrow and NumPy, and declines anything else."""

import json
from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kenpin.load.batches import Origin, RawBatch, RowSource
from kenpin.load.json_values import MAX_DEPTH, to_text
from kenpin.load.values.family import bytes_of, every, matching, rewrite_where, some, spans

# Records that share few keys would fill this many cells, nearly all NULL.
MAX_CELLS = 2_000_000

Places = NDArray[np.intp]

# A pattern cannot count brackets, so this one checks only what may follow what.
_SPACE = r"[ \t\r\n]*"
_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9A-Fa-f]{4})*"'
_SCALAR = rf"{_STRING}|-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?|true|false|null"
_KEY = f"{_SPACE}{_STRING}{_SPACE}:"
_ITEM = (
    rf"(?:{_SPACE}(?:\[|\{{{_KEY}))*{_SPACE}(?:{_SCALAR}|\{{{_SPACE}\}}|\[{_SPACE}\])"
    rf"(?:{_SPACE}[\]}}])*{_SPACE}"
)
_TOKENS = f"{_ITEM}(?:,(?:{_KEY})?{_ITEM})*"
# Sorted by depth, the marks of each object and array stand together.
_CONTAINERS = r"(?:\{(?::(?:,:)*)?\}|\[,*\])*"
_ORIGINS: dict[str, Origin] = {
    '"': "string",
    "t": "boolean",
    "f": "boolean",
    "{": "json",
    "[": "json",
}


class Parsed(NamedTuple):
    batch: RawBatch
    characters: int


def parse_records(
    text: str, separator: str, line: int, longest: int, json_columns: Collection[str] = ()
) -> Parsed | None:
    r"""Return the whole objects that `text` starts with, as text columns. It starts on `line`.

    None leaves them to the scanner, which defines the meaning and explains each fault.

    >>> parsed = parse_records('{"a": 1.10}\n{"b": ["x,}", {}]}\n{"a"', "", 1, 99)
    >>> parsed.batch.table.to_pydict(), parsed.characters
    ({'a': ['1.10', None], 'b': [None, '["x,}",{}]']}, 30)
    """
    whole = text.encode()
    block = _Block(whole).whole_records()
    if block is None or not block.is_valid(separator):
        return None
    data, (starts, ends) = block.data, block.records
    if (ends - starts).max() > longest:
        return None
    try:
        holds_json = bool(json_columns) or block.levels.max() > 1
        columns = _columns(block.compact(with_plain_escapes=holds_json), json_columns)
    except UnicodeEncodeError:
        return None
    if not columns:
        return None
    lines = (line + np.searchsorted(np.flatnonzero(block.codes == ord("\n")), starts)).tolist()

    def sources() -> list[RowSource]:
        places = zip(lines, starts.tolist(), ends.tolist(), strict=True)
        return [RowSource(number, data[start:end].decode()) for number, start, end in places]

    table = pa.table({name: values for name, (values, _) in columns.items()})
    origins = {name: origins for name, (_, origins) in columns.items()}
    batch = RawBatch(table, sources, origins=origins, known_lines=lines)
    return Parsed(batch, len(text) - len(whole[len(data) :].decode()))


class _Block:
    """JSON text, with the places of what stands outside its strings."""

    def __init__(self, data: bytes, found: tuple[Places, Places, Places] | None = None) -> None:
        self.data, self.codes = data, np.frombuffer(data, np.uint8)
        # Brackets, braces, colons and commas; white space; the quotes round each string.
        self.places, self.spaces, self.quotes = found or _find_outside_strings(data)
        self.marks = self.codes[self.places]
        # Of two brackets, only one bit tells a square one from a brace.
        self.opens = (self.marks | 0x20) == ord("{")
        self.closes = (self.marks | 0x20) == ord("}")

    @cached_property
    def levels(self) -> NDArray[np.int32]:
        """How deep each mark's own object or array lies. A record's is 1."""
        steps = self.opens.view(np.int8) - self.closes.view(np.int8)
        levels: NDArray[np.int32] = np.cumsum(steps, dtype=np.int32) + self.closes
        return levels

    @cached_property
    def by_level(self) -> Places:
        return np.argsort(self.levels.astype(np.uint8), kind="stable")

    @cached_property
    def records(self) -> tuple[Places, Places]:
        is_outer = self.levels == 1
        return self.places[self.opens & is_outer], self.places[self.closes & is_outer] + 1

    def whole_records(self) -> "_Block | None":
        """Cut off a record that is not whole, or the end of the array that holds the records."""
        is_outside = np.logical_or.accumulate(self.closes & (self.levels < 1))
        last = np.flatnonzero(self.closes & (self.levels == 1) & ~is_outside)
        if not len(last) or not self.data.startswith(b"{"):
            return None
        end = self.places[last[-1]] + 1
        places, spaces, quotes = (
            each[: np.searchsorted(each, end)] for each in (self.places, self.spaces, self.quotes)
        )
        return _Block(self.data[:end], (places, spaces, quotes))

    def is_valid(self, separator: str) -> bool:
        starts = self.records[0]
        between = np.count_nonzero(self.levels == 0)
        if self.levels.max() >= MAX_DEPTH or between != len(separator) * (len(starts) - 1):
            return False
        padded = self.data + separator.encode()
        records = spans(padded, starts, np.append(starts[1:], len(padded)))
        containers = pa.array([self.marks[self.by_level[between:]].tobytes()], pa.binary())
        return (
            bool((self.codes[starts] == ord("{")).all())
            and every(matching(records, f"{_TOKENS}{separator}{_SPACE}"))
            and every(matching(containers, _CONTAINERS))
        )

    def compact(self, with_plain_escapes: bool) -> "_Block":
        """Drop the white space, and spell strings as `to_text` does."""
        if with_plain_escapes and (b"\\u" in self.data or b"\\/" in self.data):
            return _Block(self._respelled()).compact(with_plain_escapes=False)
        if not len(self.spaces):
            return self
        places = self.places - np.searchsorted(self.spaces, self.places)
        none = self.spaces[:0]
        block = _Block(np.delete(self.codes, self.spaces).tobytes(), (places, none, none))
        block.levels, block.by_level = self.levels, self.by_level
        return block

    def _respelled(self) -> bytes:
        backslashes = np.flatnonzero(self.codes == ord("\\"))
        escaped = np.unique(np.searchsorted(self.quotes, backslashes))
        cuts = np.column_stack([self.quotes[escaped - 1] + 1, self.quotes[escaped]]).ravel()
        pieces = spans(self.data, np.append(0, cuts), np.append(cuts, len(self.data)))
        is_string = pa.array(np.arange(len(pieces)) % 2 == 1)
        text = _unescaped(pieces.filter(is_string).cast(pa.string()))
        needs_escapes = pc.match_substring_regex(text, r'["\\\x00-\x1f]')
        text = rewrite_where(needs_escapes, text, lambda each: to_text(each)[1:-1])
        return bytes_of(pc.replace_with_mask(pieces, is_string, text.cast(pa.binary()))).tobytes()


def _find_outside_strings(data: bytes) -> tuple[Places, Places, Places]:
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    codes = np.frombuffer(data, np.uint8)
    is_wanted = codes <= ord(" ")
    for mark in b'"{}[]:,':
        is_wanted |= codes == mark
    places = np.flatnonzero(is_wanted)
    found = codes[places]
    is_quote, is_space = found == ord('"'), found <= ord(" ")
    is_outside = ~(np.logical_xor.accumulate(is_quote) | is_quote)
    marks, spaces = (np.compress(is_outside & each, places) for each in (~is_space, is_space))
    return marks, spaces, np.compress(is_quote, places)


def _columns(
    block: _Block, json_columns: Collection[str]
) -> dict[str, tuple[pa.Array, set[Origin]]] | None:
    """Split compact records into columns. None if an object, at any depth, repeats a key."""
    places, order = block.places, block.by_level
    is_colon = block.marks == ord(":")
    colons = np.flatnonzero(is_colon)
    keys = spans(block.data, places[colons - 1] + 2, places[colons] - 1).dictionary_encode()
    spelled = _unescaped(keys.dictionary.cast(pa.string())).dictionary_encode()
    key_at = np.zeros(len(places), np.int64)
    key_at[colons] = spelled.indices.to_numpy()[keys.indices.to_numpy()]
    # From here on, a colon is known by its place in `order`.
    members = np.flatnonzero(is_colon[order])
    objects, key_of = np.cumsum(block.opens[order])[members] - 1, key_at[order[members]]
    pairs = np.sort(objects * len(spelled.dictionary) + key_of)
    if (pairs[1:] == pairs[:-1]).any():
        return None
    records = len(block.records[0])
    outer = members[: np.searchsorted(objects, records)]
    named = pa.array(key_of[: len(outer)]).dictionary_encode()
    if len(named.dictionary) * records > MAX_CELLS:
        return None
    values = spans(block.data, places[order[outer]] + 1, places[order[outer + 1]]).cast(pa.string())
    # For each key and record, which of the values is its.
    cells = np.full((len(named.dictionary), records), -1)
    cells[named.indices.to_numpy(), objects[: len(outer)]] = np.arange(len(outer))
    names = spelled.dictionary.take(named.dictionary).to_pylist()
    return {
        name: _column(values.take(pa.array(each, mask=each < 0)), name in json_columns)
        for name, each in zip(names, cells, strict=True)
    }


def _column(values: pa.Array, is_json: bool) -> tuple[pa.Array, set[Origin]]:
    initials = set(pc.utf8_slice_codeunits(values, 0, 1).unique().to_pylist()) - {None}
    if "n" in initials:
        values = pc.if_else(pc.equal(values, "null"), None, values)
    origins = {"json" if is_json else _ORIGINS.get(each, "number") for each in initials - {"n"}}
    if "string" in origins:
        is_string = pc.starts_with(values, '"').fill_null(False)
        inside = pc.binary_slice(values.filter(is_string).cast(pa.binary()), 1, -1)
        values = pc.replace_with_mask(values, is_string, _unescaped(inside.view(pa.string())))
    return values, origins


def _unescaped(strings: pa.Array) -> pa.Array:
    """Return the text that stands between the quotes of each string."""
    is_escaped = pc.greater_equal(pc.find_substring(strings, "\\"), 0)
    if not some(is_escaped):
        return strings
    escaped = strings.filter(is_escaped).dictionary_encode()
    distinct = pa.ListArray.from_arrays([0, len(escaped.dictionary)], escaped.dictionary)
    listed = pc.binary_join(distinct, '","')[0].as_py()
    text = pa.array(json.loads(f'["{listed}"]'), pa.string())
    return pc.replace_with_mask(strings, is_escaped, text.take(escaped.indices))
