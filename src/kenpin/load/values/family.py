"""What the kinds of value have in common: evidence that grows, and a way to read that follows."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_FULL_WIDTH = dict(
    zip("０１２３４５６７８９，．－−＋／：　（）", "0123456789,.--+/: ()", strict=True)
)


class Reading(NamedTuple):
    """How a column's text is read. When it changes, the rows so far are read again."""

    type: pa.DataType
    # The decimal mark, or the order of day and month.
    variant: str = ""


class Doubt(NamedTuple):
    """Why values are not read as their family, and what settles that. Both are sentences."""

    reason: str
    fix: str = ""


class NumberHints(NamedTuple):
    """What the rest of the file says about a column's numbers."""

    # For values such as 1,234 that read either way; None if the file leaves it open.
    decimal_mark: str | None = "."
    # Whether "1,2" may be a list rather than a number.
    commas_may_separate: bool = True
    # Whether some value shows the decimal mark, as opposed to its being the usual one.
    is_mark_shown: bool = False


# Converts the values just observed. A value that does not fit becomes NULL.
Convert = Callable[[Reading], pa.Array]


class Family(ABC):
    """The evidence that one column's values are numbers, or times, and so on."""

    # Whether every value so far is spelled as one of this family.
    holds = True
    # The strptime format that reads every value so far.
    format: str | None = None

    def observe_plain(self, text: pa.Array) -> Convert | None:
        """Take a batch quickly if it is spelled the usual way and tells nothing new."""
        return None

    @abstractmethod
    def observe(self, text: pa.Array) -> Convert:
        """Take a batch that has been through `tidy`."""

    @abstractmethod
    def matches(self, text: pa.Array) -> pa.Array:
        """Tell which tidy values belong here, without taking them as evidence."""

    @abstractmethod
    def reading(self, hints: NumberHints) -> Reading | Doubt: ...

    def explain(self, value: str) -> Doubt | None:
        """Say why a value does not fit a declared type, if the type's name does not say it."""
        return None

    def advice(self, value: str) -> str:
        """Say which declaration would read a value that inference does not, if any would."""
        return ""

    def remarks(self) -> list[str]:
        """Say what reading did to the values' spelling or precision."""
        return []


def tidy(text: pa.Array, keep_padding: bool) -> pa.Array:
    """Make full-width digits and signs plain, drop padding, and make blanks NULL.

    Trailing spaces mark a fixed-width code, so inference keeps them.
    """
    if not every(pc.string_is_ascii(text)) and some(
        matching(text, f"(?s).*[{''.join(_FULL_WIDTH)}].*")
    ):
        for wide, narrow in _FULL_WIDTH.items():
            text = pc.replace_substring(text, wide, narrow)
    text = (pc.ascii_ltrim if keep_padding else pc.ascii_trim)(text, " \t")
    return null_where(pc.equal(pc.binary_length(text), 0), text)


def matching(text: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(text, rf"\A(?:{pattern})\z")


def matching_with(text: pa.Array, clue: bytes, pattern: str) -> pa.Array | None:
    """Return which values match a rare pattern with the two bytes `clue`; None if none does."""
    data, (first, second) = bytes_of(text), clue
    # A column of digits is the usual one, and this is the fastest look at it.
    if data.max(initial=0) < first:
        return None
    starts = data[:-1] == first
    if not starts.any() or not (starts & (data[1:] == second)).any():
        return None
    matches = matching(text, pattern)
    return matches if some(matches) else None


def all_match(text: pa.Array, pattern: str) -> bool:
    r"""Tell whether every value matches an ASCII pattern, in one pass over them all.

    >>> all_match(pa.array(["1", None, "23"]), r"\d+"), all_match(pa.array(["1\n2"]), r"\d+")
    (True, False)
    """
    values = text.drop_null().cast(pa.binary())
    if (bytes_of(values) == ord("\n")).any():
        return False
    lines = pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values), b"\n")
    return not len(values) or every(matching(lines, rf"(?:{pattern})(?:\n(?:{pattern}))*"))


def longest_whole_number(text: pa.Array) -> int | None:
    """Return the most digits, if every value is only digits with no leading zero.

    >>> [longest_whole_number(pa.array(["120", None, other])) for other in ("0", "07", "", "-1")]
    [3, None, None, None]
    """
    values = text.drop_null()
    data, lengths = bytes_of(values), pc.binary_length(values).to_numpy()
    # Below 0, a byte wraps round to a large one.
    if not len(values) or not lengths.all() or (data - ord("0")).max() > 9:
        return None
    starts = np.frombuffer(values.buffers()[1], np.int32, len(values), values.offset * 4)
    has_leading_zero = (data.take(starts - starts[0]) == ord("0")) & (lengths > 1)
    return None if has_leading_zero.any() else int(lengths.max())


def all_shaped_like(text: pa.Array, example: str) -> bool:
    """Tell whether every value differs from an ASCII example only in its digits.

    >>> [all_shaped_like(pa.array([value, None]), "1-23") for value in ("4-56", "45-6", "4-5")]
    [True, False, False]
    """
    if set(pc.min_max(pc.binary_length(text)).as_py().values()) != {len(example)}:
        return False
    lowest = np.frombuffer(re.sub(r"\d", "0", example).encode(), np.uint8)
    span = np.where(lowest == ord("0"), 9, 0).astype(np.uint8)
    # Below its lowest, a byte wraps round to a large one.
    return bool((bytes_of(text.drop_null()).reshape(-1, len(example)) - lowest <= span).all())


def bytes_of(text: pa.Array) -> NDArray[np.uint8]:
    """Return the bytes of an array with no NULLs, end to end."""
    _, offsets, data = text.buffers()
    if not len(text) or data is None:
        return np.zeros(0, np.uint8)
    ends = np.frombuffer(offsets, np.int32, text.offset + len(text) + 1)
    return np.frombuffer(data, np.uint8)[ends[text.offset] : ends[-1]]


def spans(data: bytes, starts: NDArray[np.intp], ends: NDArray[np.intp]) -> pa.Array:
    """Return pieces of `data`, which must be in order and not overlap, as a binary array.

    >>> spans(b"abcde", np.array([0, 3]), np.array([2, 4])).to_pylist()
    [b'ab', b'd']
    """
    offsets = np.append(np.column_stack([starts, ends]), len(data)).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    with_gaps = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)
    return with_gaps.take(np.arange(0, len(with_gaps), 2))


def every(mask: pa.Array) -> bool:
    """Tell whether a mask is true wherever it is not NULL."""
    return bool(mask.false_count == 0)


def some(mask: pa.Array) -> bool:
    return bool(mask.true_count)


def null_where(mask: pa.Array, values: pa.Array) -> pa.Array:
    return pc.if_else(mask, pa.nulls(len(values), values.type), values) if some(mask) else values


def null_unless(mask: pa.Array, values: pa.Array) -> pa.Array:
    return null_where(pc.invert(mask), values)


def rewrite_where(mask: pa.Array, text: pa.Array, rewrite: Callable[[str], str]) -> pa.Array:
    """Apply a Python function to the few values that need it, once for each distinct one."""
    if not some(mask):
        return text
    encoded = text.filter(mask).dictionary_encode()
    rewritten = pa.array(map(rewrite, encoded.dictionary.to_pylist()), pa.string())
    return pc.replace_with_mask(text, mask.fill_null(False), rewritten.take(encoded.indices))
