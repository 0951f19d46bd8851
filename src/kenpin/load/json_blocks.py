"""Parses a run of JSON objects with Arrow and NumPy, and declines anything else."""

import json
import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from kenpin.load.batches import Origin, RawBatch, RowSource
from kenpin.load.json_values import MAX_DEPTH, to_text
from kenpin.load.values.family import bytes_of, every, matching, some, spans

# Records that share few keys would fill this many cells, nearly all NULL.
MAX_CELLS = 2_000_000
_RECORDS_WORTH_SPLITTING = 1000

Places = NDArray[np.intp]
Flags = NDArray[np.bool_]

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
# The characters that a string cannot hold unescaped.
_NEEDED_ESCAPE = re.compile(r"\\u(00(?:[01].|22|5[cC]))")
_ORIGINS: dict[str, Origin] = {
    '"': "string",
    "t": "boolean",
    "f": "boolean",
    "{": "json",
    "[": "json",
}


class Parsed(NamedTuple):
    batches: list[RawBatch]
    characters: int


def parse_records(
    text: str, separator: str, line: int, longest: int, json_columns: Collection[str] = ()
) -> Parsed | None:
    r"""Return the whole objects that `text` starts with, as text columns. It starts on `line`.

    None leaves them to the scanner, which defines the meaning and explains each fault.

    >>> parsed = parse_records('{"a": 1.10}\n{"b": ["x,}", {}]}\n{"a"', "", 1, 99)
    >>> parsed.batches[0].table.to_pydict(), parsed.characters
    ({'a': ['1.10', None], 'b': [None, '["x,}",{}]']}, 30)
    """
    whole = text.encode()
    block = _Block.of_whole_records(whole, separator, line)
    if block is None:
        return None
    with ThreadPoolExecutor() as threads:
        batches = list(
            threads.map(lambda half: _batch(half, longest, json_columns), block.halves())
        )
    if not all(batches):
        return None
    left_over = whole[len(block.data) - len(separator) :]
    return Parsed(list(filter(None, batches)), len(text) - len(left_over.decode()))


def _batch(block: "_Block", longest: int, json_columns: Collection[str]) -> RawBatch | None:
    data, (starts, ends) = block.data, block.records
    if not block.is_valid() or (ends - starts).max() > longest:
        return None
    try:
        columns = _columns(block, json_columns)
    # Half of a surrogate pair.
    except UnicodeError:
        return None
    if not columns:
        return None
    line_ends = np.flatnonzero(block.codes == ord("\n"))
    lines = (block.line + np.searchsorted(line_ends, starts)).tolist()

    def sources() -> list[RowSource]:
        places = zip(lines, starts.tolist(), ends.tolist(), strict=True)
        return [RowSource(number, data[start:end].decode()) for number, start, end in places]

    table = pa.table({name: values for name, (values, _) in columns.items()})
    origins = {name: origins for name, (_, origins) in columns.items()}
    return RawBatch(table, sources, origins=origins, known_lines=lines)


@dataclass
class _Block:
    """Whole records, each followed by the separator, and the marks outside strings: []{}:,"""

    data: bytes
    separator: str
    line: int
    # For each byte.
    is_mark: Flags
    is_space: Flags
    # For each mark. Its level is how deep its own object or array lies; a record's is 1.
    places: Places
    marks: NDArray[np.uint8]
    levels: NDArray[np.int32]

    @classmethod
    def of_whole_records(cls, data: bytes, separator: str, line: int) -> "_Block | None":
        """Cut off a record that is not whole, or the end of the array that holds the records."""
        is_mark, is_space = _find_outside_strings(data)
        places = np.flatnonzero(is_mark)
        marks = np.frombuffer(data, np.uint8).take(places)
        closes = _is_closing(marks)
        steps = _is_opening(marks).view(np.int8) - closes.view(np.int8)
        levels = np.cumsum(steps, dtype=np.int32) + closes
        outer = np.flatnonzero(closes & (levels <= 1))
        record_ends = outer[np.logical_and.accumulate(levels[outer] == 1)]
        if not len(record_ends) or not data.startswith(b"{"):
            return None
        count, end = record_ends[-1] + 1, places[record_ends[-1]] + 1
        commas = np.frombuffer(separator.encode(), np.uint8)
        return cls(
            data[:end] + separator.encode(),
            separator,
            line,
            np.append(is_mark[:end], commas > 0),
            np.append(is_space[:end], commas == 0),
            np.append(places[:count], np.full(len(commas), end)),
            np.append(marks[:count], commas),
            np.append(levels[:count], np.zeros(len(commas), np.int32)),
        )

    def halves(self) -> list["_Block"]:
        """Split many records between two threads."""
        firsts = np.flatnonzero(_is_opening(self.marks) & (self.levels == 1))
        if len(firsts) < _RECORDS_WORTH_SPLITTING:
            return [self]
        cut = firsts[len(firsts) // 2]
        return [self._part(slice(0, cut), self.places[cut]), self._part(slice(cut, None), None)]

    def _part(self, marks: slice, end: int | None) -> "_Block":
        start = self.places[marks.start]
        return _Block(
            self.data[start:end],
            self.separator,
            self.line + int(np.count_nonzero(self.codes[:start] == ord("\n"))),
            self.is_mark[start:end],
            self.is_space[start:end],
            self.places[marks] - start,
            self.marks[marks],
            self.levels[marks],
        )

    @property
    def codes(self) -> NDArray[np.uint8]:
        return np.frombuffer(self.data, np.uint8)

    @cached_property
    def by_level(self) -> Places:
        return np.argsort(self.levels.astype(np.uint8), kind="stable")

    @cached_property
    def sorted_marks(self) -> NDArray[np.uint8]:
        return self.marks.take(self.by_level)

    @cached_property
    def records(self) -> tuple[Places, Places]:
        is_outer = self.levels == 1
        opens, closes = _is_opening(self.marks) & is_outer, _is_closing(self.marks) & is_outer
        return self.places[opens], self.places[closes] + 1

    def is_valid(self) -> bool:
        starts, separator = self.records[0], self.separator
        between = np.count_nonzero(self.levels == 0)
        if self.levels.max() >= MAX_DEPTH or between != len(separator) * len(starts):
            return False
        records = spans(self.data, starts, np.append(starts[1:], len(self.data)))
        containers = pa.array([self.sorted_marks[between:].tobytes()], pa.binary())
        return (
            bool((self.codes[starts] == ord("{")).all())
            and every(matching(records, f"{_TOKENS}{separator}{_SPACE}"))
            and every(matching(containers, _CONTAINERS))
        )

    def compact(self) -> tuple[bytes, Places]:
        """Return the text without its white space, and the marks' places in that."""
        if not self.is_space.any():
            return self.data, self.places
        kept = pa.array(~self.is_space)
        codes = pa.array(self.codes).filter(kept).to_numpy()
        is_mark = pa.array(self.is_mark.view(np.uint8)).filter(kept).to_numpy().view(np.bool_)
        return codes.tobytes(), np.flatnonzero(is_mark)


# Only one bit tells a square bracket from a brace.
def _is_opening(marks: NDArray[np.uint8]) -> Flags:
    return np.asarray(marks | 0x20 == ord("{"))


def _is_closing(marks: NDArray[np.uint8]) -> Flags:
    return np.asarray(marks | 0x20 == ord("}"))


def _find_outside_strings(data: bytes) -> tuple[Flags, Flags]:
    """Tell which bytes are marks, and which are white space."""
    if b"\\" in data:
        data = data.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    codes = np.frombuffer(data, np.uint8)
    is_outside = ~_odd_so_far(codes == ord('"'))
    is_mark = _is_opening(codes) | _is_closing(codes) | (codes == ord(":")) | (codes == ord(","))
    return is_mark & is_outside, (codes <= ord(" ")) & is_outside


def _odd_so_far(flags: Flags) -> Flags:
    """Do what `logical_xor.accumulate` does, 64 flags at a time.

    >>> _odd_so_far(np.array([False, True, False, True])).tolist()
    [False, True, True, False]
    """
    packed = np.packbits(flags, bitorder="little")
    words = np.append(packed, np.zeros(-len(packed) % 8, np.uint8)).view("<u8")
    for shift in (1, 2, 4, 8, 16, 32):
        words ^= words << shift
    words[1:] ^= np.negative(np.bitwise_xor.accumulate(words[:-1] >> 63))
    return np.unpackbits(words.view(np.uint8), count=len(flags), bitorder="little").view(np.bool_)


def _columns(
    block: _Block, json_columns: Collection[str]
) -> dict[str, tuple[pa.Array, set[Origin]]] | None:
    """Split valid records into columns. None if an object, at any depth, repeats a key."""
    (data, places), order = block.compact(), block.by_level
    colons = np.flatnonzero(block.marks == ord(":"))
    keys = spans(data, places[colons - 1] + 2, places[colons] - 1).dictionary_encode()
    spelled = _unescaped(keys.dictionary.cast(pa.string())).dictionary_encode()
    key_at = np.zeros(len(places), np.int32)
    key_at[colons] = spelled.indices.to_numpy()[keys.indices.to_numpy()]
    # From here on, a colon is known by its place in `order`.
    members = np.flatnonzero(block.sorted_marks == ord(":"))
    # Objects are numbered in that order too, so the records come first.
    objects = (
        np.cumsum(block.sorted_marks == ord("{"), dtype=np.int32)[members].astype(np.int64) - 1
    )
    key_of = key_at[order[members]]
    pairs = np.sort(objects * len(spelled.dictionary) + key_of)
    if (pairs[1:] == pairs[:-1]).any():
        return None
    records = len(block.records[0])
    outer = members[: np.searchsorted(objects, records)]
    named = pa.array(key_of[: len(outer)]).dictionary_encode()
    if len(named.dictionary) * records > MAX_CELLS:
        return None
    values = spans(data, places[order[outer]] + 1, places[order[outer + 1]]).cast(pa.string())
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
    if "json" in origins:
        values = _respelled(values)
    if "string" in origins:
        is_string = pc.starts_with(values, '"').fill_null(False)
        inside = pc.binary_slice(values.filter(is_string).cast(pa.binary()), 1, -1)
        values = pc.replace_with_mask(values, is_string, _unescaped(inside.view(pa.string())))
    return values, origins


def _respelled(values: pa.Array) -> pa.Array:
    r"""Spell the strings inside JSON values as `to_text` does, with only the escapes they need.

    >>> print(_respelled(pa.array([r'["\u3042\/\u000a\\u0041"]']))[0])
    ["あ/\n\\u0041"]
    """
    if not (bytes_of(values.drop_null()) == ord("\\")).any():
        return values
    # No control character stands in JSON, so these two can part values and hide backslashes.
    text = pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values.fill_null("")), "\0")
    hidden = text[0].as_py().replace("\\\\", "\1\1").replace("\\/", "/")
    hidden = _NEEDED_ESCAPE.sub(
        lambda escape: to_text(chr(int(escape[1], 16)))[1:-1].replace("\\", "\1"), hidden
    )
    halves = hidden.encode("raw_unicode_escape").decode("raw_unicode_escape")
    plain = halves.encode("utf-16", "surrogatepass").decode("utf-16").replace("\1", "\\")
    respelled = pc.split_pattern(pa.array([plain]), "\0").values
    return pc.if_else(values.is_valid(), respelled, None)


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
