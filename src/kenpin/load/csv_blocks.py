"""Parses a block of regular delimited text with Arrow, and declines any other."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from kenpin.load.csv_tokens import Dialect

_STAND_IN_DELIMITER = b"\x1f"
_CUTS_TRIED = 1000


def find_cut(data: bytes, before: int, quote: bytes) -> int:
    """Return a line's end that is likely to end a record too, or 0."""
    line_end = b"\n" if data.rfind(b"\n", 0, before) >= 0 else b"\r"
    cut = last = data.rfind(line_end, 0, before) + 1
    if data[cut - 1 : cut + 1] == b"\r\n":
        return 0
    if not quote or quote not in data:
        return cut
    quotes = _count_before(data, quote, cut)
    for _ in range(_CUTS_TRIED):
        if quotes % 2 == 0 and cut:
            return cut
        earlier = data.rfind(line_end, 0, max(0, cut - 1)) + 1
        quotes -= data.count(quote, earlier, cut)
        cut = earlier
    return last


def count_lines(data: bytes) -> int:
    text = np.frombuffer(data, np.uint8)
    ends = text == ord("\n")
    if b"\r" in data:
        is_lone_return = text == ord("\r")
        is_lone_return[:-1] &= ~ends[1:]
        ends |= is_lone_return
    return int(np.count_nonzero(ends))


def _count_before(data: bytes, mark: bytes, end: int) -> int:
    """Count several times faster than `bytes.count`, and let other threads run."""
    if len(mark) > 1:
        return data.count(mark, 0, end)
    return int(np.count_nonzero(np.frombuffer(data, np.uint8, end) == mark[0]))


def parse_block(data: bytes, dialect: Dialect, names: list[str]) -> tuple[pa.Table, int] | None:
    """Return whole lines as text columns, and how many lines they were.

    A blank line is a row of NULLs. None means that only the tokenizer can be trusted here:
    Arrow passes over bad quoting in silence, and knows no comments or escapes inside quotes.
    """
    delimiter, quote = dialect.delimiter.encode(), dialect.quote.encode()
    has_quotes = bool(quote) and quote in data
    if data.startswith(b"\xef\xbb\xbf") or not _has_plain_lines(data, dialect):
        return None
    if has_quotes and not _has_plain_quotes(data, dialect):
        return None
    if len(delimiter) > 1:
        if _STAND_IN_DELIMITER in data:
            return None
        data, delimiter = data.replace(delimiter, _STAND_IN_DELIMITER), _STAND_IN_DELIMITER
    try:
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(
                delimiter=delimiter.decode(),
                quote_char=dialect.quote if has_quotes else False,
                double_quote=True,
                escape_char=False,
                newlines_in_values=has_quotes,
                ignore_empty_lines=False,
            ),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                check_utf8=False,
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if dialect.trim:
        trimmed = [pc.ascii_trim(column, " ") for column in table.columns]
        table = pa.table([pc.if_else(pc.equal(c, ""), None, c) for c in trimmed], names=names)
    return table, count_lines(data) if has_quotes else table.num_rows


def _has_plain_lines(data: bytes, dialect: Dialect) -> bool:
    if dialect.comment:
        comment = dialect.comment.encode()
        if data.startswith(comment) or b"\n" + comment in data or b"\r" + comment in data:
            return False
    if dialect.line_end == "CRLF":
        return data.count(b"\r") == data.count(b"\n") == data.count(b"\r\n")
    return dialect.line_end is None or (b"\r" if dialect.line_end == "LF" else b"\n") not in data


def _has_plain_quotes(data: bytes, dialect: Dialect) -> bool:
    marks = (dialect.delimiter + dialect.quote).encode()
    has_escapes = dialect.escape not in ("", dialect.quote) and dialect.escape.encode() in data
    if len(marks) > 2 or dialect.trim or has_escapes:
        return False
    if _quotes_pair_up(data, *marks):
        return True
    delimiter, quote = (f"\\x{byte:02x}" for byte in marks)
    quoted = f"{quote}(?:[^{quote}]|{quote}{quote})*{quote}"
    bare = rf"[^{quote}{delimiter}\r\n][^{delimiter}\r\n]*"
    pattern = rf"\A(?:(?:{quoted}|{bare})?[{delimiter}\r\n])*\z"
    offsets = pa.py_buffer(bytes(8) + len(data).to_bytes(8, "little"))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, pa.py_buffer(data)])
    return bool(pc.match_substring_regex(whole, pattern)[0].as_py())


def _quotes_pair_up(data: bytes, delimiter: int, quote: int) -> bool:
    """Tell quickly that each quote is at the edge of a field, or doubled inside one."""
    text = np.frombuffer(data, np.uint8)
    places = np.flatnonzero(text == quote)
    is_edge = np.zeros(256, bool)
    is_edge[[delimiter, quote, *b"\r\n"]] = True
    if len(places) % 2 or data[-1] not in b"\r\n":
        return False
    # Before the first byte stands the last, a line end.
    return bool(is_edge[text[places[::2] - 1]].all() and is_edge[text[places[1::2] + 1]].all())
