"""A file's text in blocks: as UTF-8, or undecoded for a parser that can split it so.

In Shift JIS and UTF-8, no byte of a wide character is a comma, a quote or a line end. Splitting
first spares the columns of digits from being decoded, and they are most of a file.
"""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.load.batches import Tally
from kenpin.load.csv_tokens import Dialect
from kenpin.load.decoding import (
    NOT_CP932,
    UndecodableError,
    codec_name,
    decode_chunks,
    is_plain_ascii,
)
from kenpin.load.prefetch import prefetch
from kenpin.load.values.family import bytes_of

# Decoding holds the GIL, so small pieces keep the other stages from waiting.
_PIECES_IN_BLOCK = 100
_VALUES_SAMPLED = 1000
_LOWEST_SECOND_BYTE = "\x40"


class TextSource:
    def __init__(
        self, chunks: Iterator[bytes], block_bytes: int, encoding: str | None, tally: Tally
    ) -> None:
        self._blocks = prefetch(_whole_lines(chunks, block_bytes))
        self._block_bytes, self._encoding, self._tally = block_bytes, encoding, tally
        self._texts = decode_chunks(self._pieces(), encoding, tally)
        # Bytes that are read from the file, and how many of them are taken.
        self._block, self._taken = b"", 0
        self._is_at_line_start = False
        # Until the decoder has seen more than ASCII, it has not detected the encoding.
        self._awaits_detection = encoding is None
        self.is_at_end = False
        # What ended the text early.
        self.undecodable: UndecodableError | None = None

    def close(self) -> None:
        self._blocks.close()

    def read(self) -> bytes:
        """Return the next block as UTF-8."""
        parts, size = [], 0
        try:
            for text in self._texts:
                parts.append(text.encode())
                size += len(parts[-1])
                if size >= self._block_bytes:
                    return b"".join(parts)
        except UndecodableError as error:
            parts.append(error.text_before.encode())
            self.undecodable = error
        self.is_at_end = True
        return b"".join(parts)

    def _pieces(self) -> Iterator[bytes]:
        size = self._block_bytes // _PIECES_IN_BLOCK + 100
        while self._has_more():
            least = self._taken + size
            end = self._block.find(b"\n", least, least + size) + 1 or least
            piece, self._taken = self._block[self._taken : end], end
            self._is_at_line_start = piece.endswith(b"\n")
            self._awaits_detection = self._awaits_detection and is_plain_ascii(piece)
            yield piece
        self._is_at_line_start = False

    def _has_more(self) -> bool:
        if self._taken >= len(self._block):
            self._block, self._taken = next(self._blocks, b""), 0
        return bool(self._block)

    def splittable_codec(self, dialect: Dialect) -> str | None:
        """Name the encoding if the next bytes can be split before they are decoded."""
        if self.is_at_end or not self._is_at_line_start:
            return None
        codec = codec_name(self._encoding or str(self._tally.account.inferred["encoding"]))
        marks = dialect.delimiter + dialect.quote + (dialect.comment or "")
        is_splittable = codec == "utf-8" or (codec == "cp932" and max(marks) < _LOWEST_SECOND_BYTE)
        return codec if is_splittable else None

    def take_undecoded(self) -> bytes:
        """Return the next bytes, or none if only `read` can go on."""
        if not self._has_more() or (self._awaits_detection and not is_plain_ascii(self._block)):
            return b""
        # What was put back may be several blocks.
        data = self._block[self._taken : self._taken + 2 * self._block_bytes]
        self._taken += len(data)
        return data

    def put_back(self, data: bytes) -> None:
        self._block, self._taken = data + self._block[self._taken :], 0


def _whole_lines(chunks: Iterator[bytes], size: int) -> Iterator[bytes]:
    """Join chunks into blocks, which end at a line end where one is near."""
    parts: list[bytes] = []
    length = 0
    for chunk in chunks:
        length += len(chunk)
        if length < size:
            parts.append(chunk)
            continue
        end = chunk.rfind(b"\n") + 1 or len(chunk)
        yield b"".join([*parts, chunk[:end]])
        parts, length = [chunk[end:]], len(chunk) - end
    if length:
        yield b"".join(parts)


def decode_columns(table: pa.Table, codec: str) -> pa.Table | None:
    """Decode columns that were split from undecoded bytes. None if any bytes are bad."""
    try:
        columns = [_decode_column(column.combine_chunks(), codec) for column in table.columns]
    except (UnicodeError, pa.ArrowInvalid):
        return None
    return pa.table(columns, names=table.column_names)


def _decode_column(column: pa.Array, codec: str) -> pa.Array:
    if bytes_of(column).max(initial=0) < 0x80:
        return column
    if codec == "utf-8":
        column.validate(full=True)
        return column
    if len(column[:_VALUES_SAMPLED].unique()) * 2 < min(len(column), _VALUES_SAMPLED):
        repeated = column.dictionary_encode()
        return _decode_values(repeated.dictionary, codec).take(repeated.indices)
    return _decode_values(column, codec)


def _decode_values(column: pa.Array, codec: str) -> pa.Array:
    """Decode all the values in one call, with a zero byte between them."""
    values = column.view(pa.binary()).fill_null(b"")
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values), b"\0")
    text = joined[0].as_py().decode(codec)
    decoded = pc.split_pattern(pa.array([text.encode()]), b"\0").flatten().view(pa.string())
    if len(decoded) != len(column) or any(character in text for character in NOT_CP932):
        raise UnicodeError
    return pc.if_else(column.is_valid(), decoded, None) if column.null_count else decoded
