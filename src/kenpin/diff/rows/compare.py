"""Compare two sides in one warehouse: columns, fingerprints, and rows only where those differ."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from kenpin.diff.rows.column_pair import Pair
from kenpin.diff.rows.explain import Explainer, Explanation
from kenpin.diff.rows.fingerprint import Fingerprinter, count_rows, differing_buckets
from kenpin.diff.rows.keys import KeyFinder
from kenpin.diff.rows.portable_types import portable_type
from kenpin.diff.rows.side import Side
from kenpin.diff.rules import Rules
from kenpin.engines import Column, OverBudgetError
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.load.provenance import is_provenance
from kenpin.results.diff import ColumnChange, NotCompared, TableDiff
from kenpin.sql.kinds import FLOATS


class MovingRowsError(KenpinError):
    """Two queries of one side gave different rows."""


def compare(name: str, before: Side, after: Side, rules: Rules) -> TableDiff:
    """Equal means the same columns, types and multiset of rows."""
    result = TableDiff(name, "same")
    provenance = filter(is_provenance, [*before.names, *after.names])
    reason = tr("says where a row was loaded from")
    rules = replace(rules, ignored={**dict.fromkeys(provenance, reason), **rules.ignored})
    changes = {change.name: change for change in _columns(before, after, rules)}
    unread = {**rules.volatile, **rules.ignored}
    result.not_compared = [NotCompared(column, reason) for column, reason in unread.items()]
    pairs = [
        _pair(change.name, before, after, rules)
        for change in changes.values()
        if change.type_before and change.type_after and change.name not in unread
    ]
    sides = (before, after)
    keys = KeyFinder(sides, pairs, rules.keys)
    scan = Fingerprinter(pairs, keys.likely())
    fingerprints = scan.take(before, 0), scan.take(after, 1)
    result.rows_before, result.rows_after = map(count_rows, fingerprints)
    if buckets := differing_buckets(*fingerprints):
        narrowed = [scan.narrow(side, index, buckets) for index, side in enumerate(sides)]
        try:
            is_one_row = result.rows_before == result.rows_after == 1
            pairing = keys.choose(scan.bucket_by, narrowed, is_one_row)
            found = _explain(result, Explainer(narrowed, pairs, pairing, rules.samples))
        except OverBudgetError as error:
            # The hashes have settled it, unless the floats may be within their tolerance.
            if result.rows_before == result.rows_after and any(pair.tolerance for pair in pairs):
                raise
            result.status, result.error = "different", error.problem
        else:
            for column, rows in found.columns.items():
                changes[column].values_changed, changes[column].rows = True, rows
    result.column_changes = [
        change
        for change in changes.values()
        if change.values_changed
        or change.type_changed
        or not change.type_before
        or not change.type_after
    ]
    result.columns = [change.name for change in result.column_changes]
    if result.columns or result.rows_added or result.rows_removed or result.rows_changed:
        result.status = "different"
    return result


def _columns(before: Side, after: Side, rules: Rules) -> Iterator[ColumnChange]:
    old = {column.name: column for column in before.declared}
    new = {column.name: column for column in after.declared}
    for name in {**new, **old}:
        if name in rules.ignored:
            continue
        types = [side[name].sql_type if name in side else None for side in (old, new)]
        change = ColumnChange(name, types[0], types[1])
        if name in old and name in new and before.type_system == after.type_system:
            # A Parquet column may have no type at all, and loads as text.
            change.type_changed = types[0] != types[1] and {*types} != {'"NULL"', "VARCHAR"}
        elif name in old and name in new:
            change.type_changed = not (
                _loads_as(old[name], new[name], after) or _loads_as(new[name], old[name], before)
            )
        yield change


def _loads_as(column: Column, other: Column, side: Side) -> bool:
    """Whether a load of one column into the other's engine makes the other's type, in any size."""
    if portable_type(column) == portable_type(other):
        return True
    with suppress(KenpinError):
        stored = side.source.stored_type(column.arrow_type)
        is_faithful = column.kind == replace(column, sql_type="").kind
        return is_faithful and portable_type(Column("", "", stored)) == portable_type(other)
    return False


def _pair(name: str, before: Side, after: Side, rules: Rules) -> Pair:
    pair = Pair.of(name, before, after)
    is_key = any(name in key.columns for key in rules.keys)
    if pair.kinds <= {*FLOATS} and name not in rules.exact and not is_key:
        return replace(pair, tolerance=rules.tolerance)
    return pair


def _explain(result: TableDiff, drill: Explainer) -> Explanation:
    found, pairing = drill.explain(), drill.pairing
    growth = (result.rows_after or 0) - (result.rows_before or 0)
    is_explained = found.added or found.removed or found.changed or found.tolerated
    if not is_explained or found.added - found.removed != growth:
        raise MovingRowsError(
            tr("the rows changed while they were being compared."),
            fix=tr(
                "Run it again when nothing is writing to them, or copy a changing view to a table."
            ),
        )
    result.rows_added, result.rows_removed = found.added, found.removed
    result.rows_changed, result.samples = found.changed, found.samples
    result.tolerated = found.tolerated
    result.key, result.key_origin = [pair.name for pair in pairing.key], pairing.origin
    if pairing.key and not pairing.is_unique:
        result.notes.append(
            tr("The key is not unique on both sides, so rows that share it are paired arbitrarily.")
        )
    return found
