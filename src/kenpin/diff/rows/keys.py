"""The columns that say which row before is which row after."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kenpin.diff.rows.column_pair import Pair, hash_of
from kenpin.diff.rows.portable_types import ORDERED
from kenpin.diff.rows.side import ROW, Side
from kenpin.diff.rules import Key
from kenpin.engines.hashing import hashing_of
from kenpin.language import translatable
from kenpin.sql.kinds import FLOATS

_KEY_NAME = re.compile(r"(^|_)(id|key|code|no|uuid)$|(?-i:[a-z]I[Dd])$|コード|番号|ＩＤ", re.I)
_GUESS_ROWS = 2_000
_SAMPLE_ROWS = 20_000
_MOST_CANDIDATES = 8
_MOST_COLUMNS = 4
_MOST_VERIFIED = 3

Keys = Sequence[Sequence[Pair]]


class Pairing(NamedTuple):
    key: Sequence[Pair] = ()
    # None where nothing pairs the rows.
    origin: str | None = None
    is_unique: bool = False


@dataclass(frozen=True)
class KeyFinder:
    sides: Sequence[Side]
    pairs: Sequence[Pair]
    declared: Sequence[Key]

    def likely(self) -> Sequence[Pair]:
        """Guess the key from a few rows, where a query costs nothing."""
        if not self.sides[0].warehouse.engine.in_process:
            return ()
        keys = [given.key for given in self._given()] or _candidates(self.pairs)
        return next(iter(_unique(self.sides[:1], keys[:1], f"limit {_GUESS_ROWS}")), ())

    def choose(self, guess: Sequence[Pair], narrowed: Sequence[Side], is_one_row: bool) -> Pairing:
        """Take the first declared key that is compared, else find one that is unique.

        `narrowed` has every row whose `guess` is that of a row that differs.
        """

        def is_unique(key: Sequence[Pair]) -> bool:
            return bool(_unique(narrowed if key == guess else self.sides, [key]))

        for given in self._given():
            return given._replace(is_unique=is_unique(given.key))
        if is_one_row and not any(_KEY_NAME.search(pair.name) for pair in self.pairs):
            return Pairing((), translatable("the only row"), True)
        keys = _candidates(self.pairs)
        if self.sides[0].warehouse.engine.bills_by_scan:
            found = iter(_unique(self.sides, keys))
        else:
            keys = _unique(self.sides, keys, f"limit {_SAMPLE_ROWS}")[:_MOST_VERIFIED]
            found = filter(is_unique, keys)
        return next((Pairing(key, translatable("found"), True) for key in found), Pairing())

    def _given(self) -> Iterator[Pairing]:
        by_name = {pair.name: pair for pair in self.pairs}
        for names, origin in self.declared:
            if by_name.keys() >= set(names):
                yield Pairing([by_name[name] for name in names], origin)


def _candidates(pairs: Sequence[Pair]) -> Keys:
    usable = [pair for pair in pairs if pair.kinds <= ORDERED - {*FLOATS}]
    named = [pair for pair in usable if _KEY_NAME.search(pair.name)][:_MOST_CANDIDATES]
    # A summary's groups come first, and identify its rows better than a count that is unique.
    leading = [usable[:size] for size in range(1, min(len(usable), _MOST_COLUMNS) + 1)]
    others = [pair for pair in usable[1:_MOST_CANDIDATES] if pair.kinds == {"text"}]
    candidates = [
        *([pair] for pair in named),
        *([named[:_MOST_COLUMNS]] if len(named) > 1 else []),
        *leading,
        *([pair] for pair in others),
    ]
    distinct = {tuple(pair.name for pair in key): key for key in candidates}
    # A key of every column would leave nothing to change, unless it is the only one.
    return [key for key in distinct.values() if len(key) < max(len(pairs), 2)]


def _unique(sides: Sequence[Side], keys: Keys, limit: str = "") -> Keys:
    for index, side in enumerate(sides):
        if not keys:
            break
        hashing = hashing_of(side.warehouse)
        hashes = ", ".join(f"{hash_of(hashing, key, index)} as k{n}" for n, key in enumerate(keys))
        repeats = ", ".join(f"count(*) - count(distinct k{n}) as r{n}" for n in range(len(keys)))
        (row,) = side.fetch(
            f"select {repeats} from (select {hashes} from {side.rows} as {ROW} {limit}) as hashes"
        )
        keys = [key for n, key in enumerate(keys) if row[f"r{n}"] == 0]
    return keys
