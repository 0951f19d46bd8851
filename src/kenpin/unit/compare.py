"""Compare two sets of rows: order does not count, duplicates do, and NULL equals NULL."""

import json
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from kenpin.results.tests import DifferingRow, RowDiff
from kenpin.sql.exact_values import as_text, shown
from kenpin.sql.sized_types import SqlType
from kenpin.unit.runner import TypedColumn

Row = Sequence[Any]
_Key = tuple[Hashable, ...]

# Finding each row's nearest partner takes the square of this.
_MOST_ROWS_PAIRED = 200


@dataclass(frozen=True)
class Misfit:
    """An expected value that the model's column cannot hold, and so equals nothing in it."""

    text: str


@dataclass(frozen=True)
class Display:
    sort_by: str | None = None
    headers: tuple[str, str] = ("diff", "count")
    trailing_space: str = " "


def compare(
    columns: Sequence[TypedColumn], actual: Sequence[Row], expected: Sequence[Row], display: Display
) -> RowDiff | None:
    """Return the rows that differ, or None. Both sides hold values of the columns' types.

    >>> diff = compare([TypedColumn("a", None)], [[1], [1]], [[1]], Display())
    >>> [(row.side, row.count, row.values) for row in diff.rows]
    [('-', 1, ['1']), ('+', 2, ['1'])]
    """
    rows: dict[_Key, Row] = {}

    def counted(side: Sequence[Row]) -> Counter[_Key]:
        keys = [tuple(map(_key, row, (column.type for column in columns))) for row in side]
        rows.update(zip(keys, side, strict=True))
        return Counter(keys)

    wanted, found = counted(expected), counted(actual)
    if wanted == found:
        return None
    names = [column.name for column in columns]
    missing = [key for key in wanted if wanted[key] != found[key]]
    extra = [key for key in found if wanted[key] != found[key]]
    pairs = _pair(missing, extra)
    for name, *direction in reversed(_sort_fields(display.sort_by)):
        if (folded := name.strip('"`')) in (known := [name.lower() for name in names]):
            index = known.index(folded)
            pairs.sort(key=lambda pair: _order(pair, index), reverse="desc" in direction)
    differing = []
    for old, new in pairs:
        both = zip(names, old, new, strict=True) if old and new else ()
        marked = [name for name, one, other in both if one != other]
        if old is not None:
            differing.append(DifferingRow("-", wanted[old], _cells(rows[old], display), marked))
        if new is not None:
            differing.append(DifferingRow("+", found[new], _cells(rows[new], display), marked))
    return RowDiff(names, differing, len(expected), len(actual), display.headers)


def _key(value: Any, of: SqlType | None) -> Hashable:
    parts = [part for _, part in of.parts] if of else []
    match value:
        case str() if of and of.kind == "json":
            return ("json", _key(json.loads(value, parse_float=Decimal), None))
        case bool():
            # Python takes True for 1.
            return ("boolean", value)
        case float() | Decimal() if value != value:
            return ("NaN",)
        case datetime() if value.tzinfo:
            return value.astimezone(UTC)
        case Mapping() | tuple() if of and of.kind == "struct":
            fields = value.values() if isinstance(value, Mapping) else value
            return tuple(map(_key, fields, parts))
        case list() if of and of.kind == "map":
            # Arrow gives a map as pairs.
            return _key(dict(value), None)
        case Mapping():
            return frozenset((_key(name, None), _key(item, None)) for name, item in value.items())
        case list() | tuple():
            return tuple(_key(item, parts[0] if parts else None) for item in value)
    key: Hashable = value
    return key


def _pair(missing: list[_Key], extra: list[_Key]) -> list[tuple[_Key | None, _Key | None]]:
    """Put each expected row beside the model's row that is most like it."""
    likeness = sorted(
        (-sum(one == other for one, other in zip(old, new, strict=True)), left, right)
        for left, old in enumerate(missing[:_MOST_ROWS_PAIRED])
        for right, new in enumerate(extra[:_MOST_ROWS_PAIRED])
    )
    partners: dict[int, _Key] = {}
    alone = dict(enumerate(extra))
    for _, left, right in likeness:
        if left not in partners and right in alone:
            partners[left] = alone.pop(right)
    return [
        *((old, partners.get(left)) for left, old in enumerate(missing)),
        *((None, new) for new in alone.values()),
    ]


def _sort_fields(sort_by: str | None) -> list[list[str]]:
    return [field.split() for field in (sort_by or "").lower().split(",") if field.strip()]


def _order(pair: tuple[_Key | None, _Key | None], index: int) -> tuple[int, Any]:
    value = (pair[0] or pair[1] or ())[index]
    if isinstance(value, int | float | Decimal):
        return 0, value
    return (2, "") if value is None else (1, as_text(value))


def _cells(row: Row, display: Display) -> list[str | None]:
    return [None if value is None else _cell(value, display) for value in row]


def _cell(value: object, display: Display) -> str:
    if isinstance(value, Misfit):
        return value.text
    if not isinstance(value, str):
        return shown(value)
    kept = value.rstrip(" ")
    text = kept + display.trailing_space * (len(value) - len(kept))
    return shown(text) if text != text.strip() or text in ("", "NULL") else text
