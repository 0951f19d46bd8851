"""One scan that sums a table's row hashes, whatever the order of its rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kenpin.diff.rows.column_pair import Pair, hash_of
from kenpin.diff.rows.side import ROW, Side
from kenpin.engines.hashing import hashing_of

# Rows are summed in buckets, so that a second look can skip the buckets that are equal.
_BUCKETS = 4096

# Each bucket's number of rows and sum of hashes.
Fingerprint = dict[int, tuple[int, str]]


@dataclass(frozen=True)
class Fingerprinter:
    pairs: Sequence[Pair]
    # The columns that choose a row's bucket, if not all. A key is quicker to look for again.
    bucket_by: Sequence[Pair] = ()

    def take(self, side: Side, index: int) -> Fingerprint:
        hashing = hashing_of(side.warehouse)
        fields = f"{hash_of(hashing, self.pairs, index)} as h"
        fields += f", {hash_of(hashing, self.bucket_by, index)} as k" if self.bucket_by else ""
        buckets = side.fetch(
            f"select {'k' if self.bucket_by else 'h'} & {_BUCKETS - 1} as bucket, "
            f"count(*) as size, {hashing.text(hashing.total('h'))} as total "
            f"from (select {fields} from {side.rows} as {ROW}) as hashes group by 1"
        )
        return {row["bucket"]: (row["size"], row["total"]) for row in buckets}

    def narrow(self, side: Side, index: int, buckets: Sequence[int]) -> Side:
        """Keep the rows of these buckets, unless that is most of them."""
        if len(buckets) > _BUCKETS // 2:
            return side
        chooser = hash_of(hashing_of(side.warehouse), self.bucket_by or self.pairs, index)
        wanted = f"({chooser} & {_BUCKETS - 1}) in ({', '.join(map(str, buckets))})"
        return replace(side, rows=f"(select * from {side.rows} as {ROW} where {wanted})")


def count_rows(fingerprint: Fingerprint) -> int:
    return sum(size for size, _ in fingerprint.values())


def differing_buckets(before: Fingerprint, after: Fingerprint) -> list[int]:
    return sorted({bucket for bucket, _ in before.items() ^ after.items()})
