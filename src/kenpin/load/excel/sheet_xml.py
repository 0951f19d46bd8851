"""Parses the XML of a worksheet and of its shared strings.

Expat defines the meaning. A block of rows that a pattern shows to be regular goes round it,
through NumPy.
"""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import IO, NamedTuple, NoReturn
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kenpin.language import tr
from kenpin.load.excel.workbook import Cells, Flags, Integers, Merge, UnreadableWorkbook
from kenpin.load.values.family import some, spans

# The first block holds what comes before the rows, so Expat has to parse it.
_FIRST_BYTES = 32 << 10
BLOCK_BYTES = 2 << 20
_ROW_END = re.compile(rb"(?s:.*)(</(\w+:|)row>)")
_ADDRESS = re.compile(r"\$?([A-Za-z]{1,3})\$?(\d{1,7})")
_MERGE = re.compile(rb"""mergeCell\s[^<>]*?\bref\s*=\s*["']([$\w]+):([$\w]+)["']""")

_ATTRIBUTES = r'(?: [\w:]+="[^"<>]*")*'
_TEXT = r"[^<]*"
_FORMULA = f"<f{_ATTRIBUTES}(?: ?/>|>{_TEXT}</f>)"
_VALUE = f'<v>{_TEXT}</v>|<v ?/>|<is><t(?: xml:space="preserve")?>{_TEXT}</t></is>'
_CELL = rf'<c r="[A-Z]{{1,3}}[1-9]\d*"{_ATTRIBUTES}(?: ?/>|>(?:{_FORMULA})?(?:{_VALUE})?</c>)'
_ROW = rf'<row r="[1-9]\d{{0,6}}"{_ATTRIBUTES}(?: ?/>|>(?:\s*{_CELL})*\s*</row>)'
_REGULAR_ROWS = rf"\A(?:\s*{_ROW})+\z"


class XmlCells(NamedTuple):
    # The text is a cell's value, or the index of a shared string, or empty.
    cells: Cells
    # The attributes `t` and `s`.
    types: pa.Array
    styles: Integers
    is_formula: Flags


def read_cells(stream: IO[bytes]) -> Iterator[XmlCells]:
    parser, rest, size = _SheetParser(), b"", _FIRST_BYTES
    while chunk := stream.read(size):
        block, size = rest + chunk, BLOCK_BYTES
        row_end = _ROW_END.match(block)
        cut = row_end.end() if row_end else len(block)
        block, rest = block[:cut], block[cut:]
        if row_end and parser.is_between_rows and (cells := _parse_regular(block, row_end[2])):
            parser.row = int(cells.cells.rows[-1])
            yield cells
        else:
            yield parser.parse(block, row_end.start(1) if row_end else None)
    yield parser.parse(rest, None, is_last=True)


def read_merges(stream: IO[bytes]) -> list[Merge]:
    """Find the merged ranges, which follow the rows, without parsing those."""
    merges, rest = [], b""
    while chunk := stream.read(BLOCK_BYTES):
        block, _, rest = (rest[-_FIRST_BYTES:] + chunk).rpartition(b">")
        merges += [
            Merge(*_place(first.decode()), *_place(last.decode()))
            for first, last in _MERGE.findall(block)
        ]
    return merges


def read_shared_strings(stream: IO[bytes]) -> pa.Array:
    parser, arrays = _StringParser(), []
    while chunk := stream.read(BLOCK_BYTES):
        parser.expat.Parse(chunk)
        arrays.append(pa.array(parser.strings, pa.string()))
        parser.strings.clear()
    parser.expat.Parse(b"", True)
    return pa.concat_arrays([*arrays, pa.array(parser.strings, pa.string())])


def _place(address: str) -> tuple[int, int]:
    match = _ADDRESS.fullmatch(address)
    if not match:
        raise UnreadableWorkbook(tr("`{address}` is not a cell's address", address=address[:20]))
    return int(match[2]), _column_of(match[1])


@lru_cache(maxsize=1 << 14)
def _column_of(letters: str) -> int:
    earlier = _column_of(letters[:-1]) + 1 if letters[:-1] else 0
    return earlier * 26 + ord(letters[-1].upper()) - ord("A")


def _refuse_doctype(*_: object) -> NoReturn:
    raise UnreadableWorkbook(tr("its XML has a DOCTYPE"))


class _TextParser:
    """Gathers the text of a string or a value, without the reading that Excel keeps for kanji."""

    def __init__(
        self, start: Callable[[str, dict[str, str]], None], end: Callable[[str], None]
    ) -> None:
        self._start, self._end = start, end
        self._pieces: list[str] = []
        self._is_phonetic = False
        self.expat = expat.ParserCreate()
        self.expat.buffer_text = True
        self.expat.StartDoctypeDeclHandler = _refuse_doctype
        self.expat.StartElementHandler, self.expat.EndElementHandler = self._open, self._close

    def _open(self, name: str, attributes: dict[str, str]) -> None:
        name = name.rpartition(":")[2]
        if name in ("t", "v") and not self._is_phonetic:
            self.expat.CharacterDataHandler = self._pieces.append
        elif name == "rPh":
            self._is_phonetic = True
        else:
            if name == "is":
                self._pieces.clear()
            self._start(name, attributes)

    def _close(self, name: str) -> None:
        name = name.rpartition(":")[2]
        if name in ("t", "v"):
            self.expat.CharacterDataHandler = None
        elif name == "rPh":
            self._is_phonetic = False
        else:
            self._end(name)

    def take_text(self) -> str:
        text = "".join(self._pieces)
        self._pieces.clear()
        return text


class _StringParser(_TextParser):
    def __init__(self) -> None:
        super().__init__(lambda name, attributes: None, self._end_string)
        self.strings: list[str] = []

    def _end_string(self, name: str) -> None:
        if name == "si":
            self.strings.append(self.take_text())


class _SheetParser(_TextParser):
    def __init__(self) -> None:
        super().__init__(self._start_element, self._end_element)
        self.row, self._column = 0, -1
        self.is_between_rows = self._is_in_data = self._is_formula = False
        self._attributes: dict[str, str] = {}
        self._cells: list[tuple[int, int, str, str, int, bool]] = []
        # How many of those are in rows that have ended, and where the last such row ended.
        self._finished = self._row_ended_at = self._bytes_parsed = 0

    def _start_element(self, name: str, attributes: dict[str, str]) -> None:
        if name == "c":
            self._attributes, self._is_formula = attributes, False
            self._pieces.clear()
        elif name == "f":
            self._is_formula = True
        elif name == "row" and self._is_in_data:
            self.row, self._column = int(attributes.get("r", self.row + 1)), -1
        elif name == "sheetData":
            self._is_in_data = True

    def _end_element(self, name: str) -> None:
        if name == "c" and self._is_in_data:
            given = self._attributes.get
            address = given("r")
            row, self._column = _place(address) if address else (self.row, self._column + 1)
            cell = (self.take_text(), given("t", "n"), int(given("s") or 0), self._is_formula)
            self._cells.append((row, self._column, *cell))
        elif name == "row" and self._is_in_data:
            self._finished, self._row_ended_at = len(self._cells), self.expat.CurrentByteIndex
        elif name == "sheetData":
            self._is_in_data = False

    def parse(self, block: bytes, last_row_end: int | None, is_last: bool = False) -> XmlCells:
        """Return the rows that end in this block. `last_row_end` is where its last tag starts."""
        self.expat.Parse(block, is_last)
        self.is_between_rows = self._row_ended_at - self._bytes_parsed == last_row_end
        self._bytes_parsed += len(block)
        finished, self._cells = self._cells[: self._finished], self._cells[self._finished :]
        self._finished = 0
        rows, columns, text, types, styles, is_formula = (
            zip(*finished, strict=True) if finished else [()] * 6
        )
        return XmlCells(
            Cells(
                np.array(rows, np.int64), np.array(columns, np.int64), pa.array(text, pa.string())
            ),
            pa.array(types, pa.string()),
            np.array(styles, np.int64),
            np.array(is_formula, np.bool_),
        )


def _parse_regular(block: bytes, prefix: bytes) -> XmlCells | None:
    if prefix:
        block = block.replace(b"<" + prefix, b"<").replace(b"</" + prefix, b"</")
    if not pc.match_substring_regex(pa.array([block], pa.binary()), _REGULAR_ROWS)[0].as_py():
        return None
    tags = _Tags(block)
    row_tags, cell_tags = tags.named(b"r"), tags.named(b"c")
    rows, row_digits = tags.numbers_at(tags.starts[row_tags] + len('<row r="'), b"0", 10, 7)
    row_of_cell = np.searchsorted(row_tags, cell_tags) - 1
    address = tags.starts[cell_tags] + len('<c r="')
    columns, letters = tags.numbers_at(address, b"@", 26, 3)
    quote = address + letters + row_digits[row_of_cell]
    if not len(cell_tags) or (tags.bytes[quote] != ord('"')).any():
        return None
    # Few cells differ in the attributes that follow their address.
    attributes = tags.slices(quote, tags.starts[cell_tags + 1]).dictionary_encode()
    given = [
        dict(re.findall(r' (\w+)="(.*?)"', each)) for each in attributes.dictionary.to_pylist()
    ]
    is_formula = tags.initials[cell_tags + 1] == ord("f")
    return XmlCells(
        Cells(rows[row_of_cell], columns - 1, _values(tags, cell_tags)),
        pa.array([each.get("t", "n") for each in given]).take(attributes.indices),
        np.array([int(each.get("s") or 0) for each in given])[attributes.indices.to_numpy()],
        is_formula,
    )


class _Tags:
    """The tags of a regular block, which their first letters tell apart."""

    def __init__(self, block: bytes) -> None:
        self._block, self.bytes = block, np.frombuffer(block, np.uint8)
        self.starts = np.flatnonzero(self.bytes == ord("<"))
        self.initials = self.bytes[self.starts + 1]

    def named(self, initial: bytes) -> Integers:
        return np.flatnonzero(self.initials == ord(initial))

    def numbers_at(
        self, places: Integers, zero: bytes, base: int, longest: int
    ) -> tuple[Integers, Integers]:
        """Read the digits or letters at each place. Return the numbers, and their lengths."""
        numbers, lengths = np.zeros((2, len(places)), np.int64)
        for _ in range(longest):
            # Below `zero`, a byte wraps round to a large one.
            digits = self.bytes[places + lengths] - np.uint8(ord(zero))
            goes_on = digits <= base
            if not goes_on.any():
                break
            numbers = np.where(goes_on, numbers * base + digits, numbers)
            lengths += goes_on
        return numbers, lengths

    def slices(self, starts: Integers, ends: Integers) -> pa.Array:
        return spans(self._block, starts, ends).cast(pa.string())


def _values(tags: _Tags, cell_tags: Integers) -> pa.Array:
    value_tags = np.flatnonzero((tags.initials == ord("v")) | (tags.initials == ord("t")))
    opening, ends = tags.starts[value_tags], tags.starts[value_tags + 1]
    is_bare = tags.bytes[opening + 2] == ord(">")
    # An empty <v/> is shorter than either opening tag, and so gives no text.
    lengths = np.where(is_bare, len("<v>"), len('<t xml:space="preserve">'))
    text = tags.slices(np.minimum(opening + lengths, ends), ends)
    is_escaped = pc.match_substring_regex(text, r"[&\r]")
    if some(is_escaped):
        listed = "</t><t>".join(text.filter(is_escaped).to_pylist())
        parsed = [each.text for each in ElementTree.fromstring(f"<all><t>{listed}</t></all>")]
        text = pc.replace_with_mask(text, is_escaped, pa.array(parsed, pa.string()))
    if len(value_tags) == len(cell_tags):
        return text
    indices = np.full(len(cell_tags), -1)
    indices[np.searchsorted(cell_tags, value_tags) - 1] = np.arange(len(value_tags))
    return text.take(pa.array(indices, mask=indices < 0)).fill_null("")
