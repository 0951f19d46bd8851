"""Finds the rows whose label says that they are totals."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.load.values.family import bytes_of, matching

# Python and Arrow both read these patterns.
_GAP = "[ \t　]*"
_OPEN, _CLOSE = "[ \t　【\\[<＜〈《(（*＊=■◆●-]*", "[ \t　】\\]>＞〉》)）*＊=■◆●:：-]*"
_REMARK = f"(?:{_GAP}[(（][^)）]*[)）])?"
_SUBTOTAL = f"[小中]{_GAP}計|sub[- ]?totals?|zwischensumme"
_TOTAL = f"(?:[総總]{_GAP})?合{_GAP}計(?:金?額)?|[総總]{_GAP}計|grand{_GAP}totals?|gesamtsumme"
_WORD = "計|totals?|summe|gesamt"
_CERTAIN = f"{_OPEN}(?:.*({_SUBTOTAL})|.*({_TOTAL})|({_WORD})){_REMARK}{_CLOSE}"
# 東京計 and "Total North" are totals, but 時計 and "Total Recall" are not.
_POSSIBLE = f"{_OPEN}(?:(.+)計|(.+) total|(?:total|summe) (.+)|(?:合計|小計)(.+)){_REMARK}{_CLOSE}"
_LONGEST_LABEL = 60
# Each label holds one of these, which are found much faster than the patterns.
_KANJI_TRACE, _LATIN_TRACES = "計".encode(), "(?i)total|summe|gesamt"


class Label(NamedTuple):
    # What labels of one kind share, such as 小計. It is "" where the label may be an ordinary name.
    word: str
    is_subtotal: bool = False
    # What it is the total of, such as 東京 in 東京計.
    subject: str = ""


def read_label(cell: str, own_labels: Sequence[str] = ()) -> Label | None:
    """
    >>> read_label("【合　計】").word, read_label("東京計").subject, read_label("計測器")
    ('合計', '東京', None)
    """
    if cell.strip() in own_labels:
        return Label(cell.strip())
    if len(cell) > _LONGEST_LABEL:
        return None
    if match := re.fullmatch(_CERTAIN, cell, re.IGNORECASE):
        word = "".join(next(filter(None, match.groups())).lower().split())
        return Label(word, is_subtotal=bool(match[1]))
    match = re.fullmatch(_POSSIBLE, cell, re.IGNORECASE)
    return Label("", subject=next(filter(None, match.groups())).strip()) if match else None


def labelled_cells(column: pa.Array, own_labels: Sequence[str]) -> tuple[pa.Array, pa.Array] | None:
    """Tell which cells are certainly labels and which possibly; None if none is either."""
    if not own_labels and not _has_traces(column):
        return None
    certain = matching(column, f"(?i){_CERTAIN}")
    if own_labels:
        own = pc.is_in(pc.utf8_trim_whitespace(column), pa.array(own_labels, pa.string()))
        certain = pc.or_(certain, own)
    return certain.fill_null(False), matching(column, f"(?i){_POSSIBLE}").fill_null(False)


def _has_traces(column: pa.Array) -> bool:
    data = bytes_of(column)
    if not len(data) or data.max() < ord("A"):
        return False
    if ((data[:-1] == _KANJI_TRACE[1]) & (data[1:] == _KANJI_TRACE[2])).any():
        return True
    # Each of the Latin words has an L or an M. The mask hides the case and their difference.
    if not ((data | 0x21) == ord("m")).any():
        return False
    whole = pa.Array.from_buffers(
        pa.large_binary(), 1, [None, pa.array([0, len(data)]).buffers()[1], pa.py_buffer(data)]
    )
    return bool(pc.match_substring_regex(whole, _LATIN_TRACES)[0].as_py())
