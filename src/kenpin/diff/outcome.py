"""How every diff ends."""

from collections.abc import Iterable, Sequence

from kenpin.results import Outcome
from kenpin.results.diff import TableDiff
from kenpin.results.lineage import LineageNode

_FALSE_SAME = (
    '"same" rests on a 64-bit hash of every row. The chance of a false "same" is about 1 in 10^19 '
    "a table, and 1 in 10^10 for the text that DuckDB hashes worst."
)


def outcome_of(
    tables: Iterable[TableDiff], notes: Sequence[str] = (), lineage: list[LineageNode] | None = None
) -> Outcome:
    """Wherever a table is the same, say how sure that is."""
    tables = list(tables)
    caveats = [] if all(table.failed for table in tables) else [_FALSE_SAME]
    return Outcome("diff", tables=tables, notes=[*notes, *caveats], lineage=lineage)
