"""How every diff ends."""

from collections.abc import Iterable, Sequence

from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.results import Outcome
from kenpin.results.diff import TableDiff
from kenpin.results.lineage import LineageNode

_FALSE_SAME = translatable(
    '"same" rests on a 64-bit hash of every row. The chance of a false "same" is about 1 in 10^19 '
    "a table, and 1 in 10^10 for the text that DuckDB hashes worst."
)


def outcome_of(
    tables: Iterable[TableDiff],
    notes: Sequence[str] = (),
    lineage: list[LineageNode] | None = None,
    base: str | None = None,
) -> Outcome:
    """Wherever a table is the same, say how sure that is."""
    tables = list(tables)
    caveats = [tr(_FALSE_SAME)] if any(table.status == "same" for table in tables) else []
    outcome = Outcome("diff", tables=tables, notes=[*notes, *caveats], lineage=lineage, base=base)
    # Unlike a table that no two builds agree on, these may hide a real change.
    if names := [table.model for table in tables if table.status == "unchecked" and table.error]:
        problem = tr(
            "The scan budget ran out before these were compared: {names}.", names=", ".join(names)
        )
        outcome.errors.append(KenpinError(problem, fix=tr("Raise it with --scan-budget.")))
    return outcome
