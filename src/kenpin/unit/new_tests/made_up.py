"""Made-up rows: plain values, keys that sometimes match, and the values that conditions turn on."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import zip_longest
from random import Random
from typing import Any
from uuid import UUID

from kenpin.project import Node
from kenpin.sql.exact_values import as_text, fit, plain
from kenpin.sql.sized_types import SqlType
from kenpin.sql.translate.arithmetic import SURE_DIGITS
from kenpin.sql.types import NUMBERS
from kenpin.unit.new_tests.fields import Field

# Values are as YAML holds them.
Row = dict[str, Any]
Rows = dict[Node, list[Row]]

# What a column of text, or of unknown type, may turn out to hold.
KINDS = ("text", "integer", "date", "datetime", "boolean", "json", "uuid")
_DATED = ("date", "datetime", "instant")
_START = datetime(2024, 1, 15, 10, 30)
# Later than any clock, so that "in the last 30 days" stays true.
_FAR_FUTURE = datetime(2099, 1, 15, 10, 30)
_NULL_SHARE = 0.08


def yaml_value(value: Any) -> Any:
    """
    >>> [yaml_value(value) for value in (Decimal("1.50"), 0.1 + 0.2, date(2024, 1, 2))]
    [1.5, '0.30000000000000004', '2024-01-02']
    """
    match value:
        case Decimal() | float():
            number = Decimal(str(value))
            is_short = number.is_finite() and len(plain(number)) <= SURE_DIGITS
            return float(value) if is_short else as_text(value)
        case date() | time() | UUID():
            return str(value)
    return value


class Values:
    """The values that one field can take."""

    def __init__(self, field: Field, place: int) -> None:
        self.field, self._place = field, place
        self.options = _kinds_for(field)
        self.use(self.options[0])

    def use(self, kind: str | None) -> None:
        """With no kind, it is always NULL."""
        self.kind = kind
        constants = [constant for one in self.field.linked for constant in one.constants]
        # The constants themselves come before their neighbours.
        found = [value for ring in zip_longest(*map(self._around, constants)) for value in ring]
        if kind in _DATED and any(one.meets_clock for one in self.field.linked):
            found.insert(0, _FAR_FUTURE.date() if kind == "date" else _FAR_FUTURE)
        stored = (self._stored(value) for value in found)
        self.special = list(dict.fromkeys(value for value in stored if value is not None))

    def nth(self, n: int) -> Any:
        """Linked fields give the same values."""
        field = self.field
        if field.accepted and not field.is_unique:
            return field.accepted[(n - 1) % len(field.accepted)]
        # Apart from its neighbours' values, so that two columns cannot be swapped unnoticed.
        count = n + 10 * self._place
        if field.type and field.type.parts:
            return _nested(field.type, field.name, n)
        if self.kind == "json":
            # Each key is missing from some of the documents.
            paths = [path for at, path in enumerate(field.json_paths) if n == 1 or (n + at) % 3]
            return json.dumps(_document(paths, n) if paths else {})
        value = self._stored(_plain(self.kind, field.linked[0].name, n, count))
        if value is None and self.kind and field.type:
            return self._stored(str(n).zfill(field.type.limit or 0) if self.kind == "text" else n)
        return value

    def amount(self, random: Random) -> Any:
        number = Decimal(random.randint(2, 49) * random.choice((1, 10, 10, 100)))
        limit = self.field.type.limit if self.field.type and self.kind == "decimal" else None
        if self.kind != "integer" and random.random() < 0.3:
            number += Decimal("0.125" if limit is None or limit > 2 else "0.25")
        return self._stored(int(number) if self.kind == "integer" else number)

    def _around(self, constant: str | Decimal | bool) -> Iterator[Any]:
        if isinstance(constant, Decimal) and self.kind in NUMBERS:
            number = int(constant) if self.kind == "integer" else constant
            yield from (number, number + 1, number - 1)
        elif self.kind in _DATED:
            yield from _moments_around(constant, self.kind, self._place)
        elif self.kind == "text" and isinstance(constant, str):
            yield constant
        elif self.kind == "json":
            yield json.dumps(_document(self.field.json_paths, yaml_value(constant)))

    def _stored(self, value: Any) -> Any:
        """Return a value as the column would hold it, or None if it cannot."""
        to = self.field.type
        if value is None or not to:
            return yaml_value(value)
        if isinstance(value, date) and self.field.pattern:
            value = value.strftime(self.field.pattern)
        with suppress(ValueError):
            if to.kind != "padded" or len(as_text(value)) == to.limit:
                return yaml_value(fit(value, to))
        return None


class RowMaker:
    def __init__(self, fields: Sequence[Field], inputs: Sequence[Node]) -> None:
        self._random = Random(0)
        leaders = list(dict.fromkeys(field.linked[0] for field in fields))
        self.values = [Values(field, leaders.index(field.linked[0]) % 9) for field in fields]
        self._tables = {node: [v for v in self.values if v.field.node is node] for node in inputs}

    def plain_rows(self) -> Rows:
        return {
            node: [{v.field.name: v.nth(1) for v in values}]
            for node, values in self._tables.items()
        }

    def fresh(self, size: int) -> Rows:
        """Each field has a favourite value, so that rows get past several conditions at once."""
        random = self._random
        keys, is_first = random.randint(2, max(2, size // 2)), random.random() < 0.5
        favourites = {
            v: random.choice(v.special[: 2 if is_first else None]) for v in self.values if v.special
        }
        rows: Rows = {node: [] for node in self._tables}
        for node, values in self._tables.items():
            count = random.randint(max(1, size // 2), size)
            for n in range(1, count + 1):
                row = {v.field.name: self._draw(v, n, keys, favourites.get(v)) for v in values}
                rows[node].append(row)
        return self._keeping_rules(rows)

    def varied(self, base: Rows, edits: float) -> Rows:
        """Return these rows with a share of their values changed, and near copies of them added."""
        random, rows = self._random, {}
        for node, values in self._tables.items():
            own, size = base[node] or self.fresh(2)[node], len(base[node])
            copies = [random.choice(own) for _ in range(random.randint(2, 8))]
            rows[node] = [self._edited(row, values, size, edits) for row in base[node]] + [
                self._edited(row, values, size + 2, random.choice((0.0, 0.2, 0.4)))
                for row in copies
            ]
        return self._keeping_rules(rows)

    def _edited(self, row: Row, values: list[Values], size: int, share: float) -> Row:
        changed = (v for v in values if self._random.random() < share)
        count = self._random.randint(1, size + 2)
        return row | {v.field.name: self._draw(v, count, size + 1, None) for v in changed}

    def _draw(self, values: Values, n: int, keys: int, favourite: Any) -> Any:
        random, field = self._random, values.field
        if not field.is_required and random.random() < _NULL_SHARE:
            return None
        if values.special and random.random() < 0.75:
            use_favourite = favourite is not None and random.random() < 0.5
            return favourite if use_favourite else random.choice(values.special)
        if field.is_key or values.kind == "boolean":
            return values.nth(random.randint(1, keys))
        if field.is_computed and values.kind in NUMBERS:
            return values.amount(random) or values.nth(n)
        return values.nth(n)

    def _keeping_rules(self, rows: Rows) -> Rows:
        """A unique field's repeated values are replaced by ones that are still free."""
        for values in (v for v in self.values if v.field.is_unique):
            name, table, seen = values.field.name, rows[values.field.node], []
            for row in table:
                if row[name] is not None and row[name] in seen:
                    free = map(values.nth, range(1, 2 * len(table) + 1))
                    taken = [other[name] for other in table]
                    row[name] = next((value for value in free if value not in taken), None)
                seen.append(row[name])
        return rows


def _kinds_for(field: Field) -> list[str]:
    """Return the kinds of value to try, the likeliest first."""
    kind = field.type.kind if field.type else None
    if field.type and kind in ("other", "untranslated"):
        return ["uuid" if field.type.sql.lower() == "uuid" else "nothing"]
    if kind and kind not in ("text", "padded"):
        return [kind]
    typed = [one.type.kind for one in field.linked if one.type and one.type.kind != "text"]
    used = [kind for one in field.linked for kind in one.kinds if kind != "other"]
    is_text = "text" in used or any(one.type and one.type.kind == "text" for one in field.linked)
    # dbt casts a value to the real type, and more types take a number than a word.
    plainest = "text" if is_text else "integer"
    return list(dict.fromkeys([*(k for k in used if k != "text"), *typed, plainest, *KINDS]))


def _plain(kind: str | None, name: str, n: int, count: int) -> Any:
    moment = _START + timedelta(days=count - 1)
    values: Mapping[str | None, Any] = {
        **dict.fromkeys(NUMBERS, count),
        **dict.fromkeys(("text", "padded"), f"{name}_{n}"),
        **dict.fromkeys(("datetime", "instant"), moment),
        "date": moment.date(),
        "time": time(n % 24, 30),
        "boolean": n % 2 == 1,
        "uuid": str(UUID(int=count)),
    }
    return values.get(kind)


def _moments_around(constant: str | Decimal | bool, kind: str, place: int) -> Iterator[date]:
    """A number is taken for a distance from the field's first plain value."""
    units = ["days"] if kind == "date" else ["days", "hours", "minutes", "seconds"]
    with suppress(ValueError, OverflowError):
        if isinstance(constant, str):
            start, steps = datetime.fromisoformat(constant), [timedelta(n) for n in (0, 1, -1)]
        else:
            start = _START + timedelta(days=10 * place)
            sizes = (int(constant) + n for n in (0, 1, -1))
            steps = [timedelta(), *(timedelta(**{unit: n}) for n in sizes for unit in units)]
        for step in steps:
            yield (start + step).date() if kind == "date" else start + step


def _nested(of: SqlType, name: str, n: int) -> Any:
    if of.kind == "array":
        return [_nested(of.parts[0][1], name, n + step) for step in range(2)]
    if of.kind == "struct":
        return {part: _nested(kind, part, n) for part, kind in of.parts}
    return yaml_value(_plain(of.kind, name, n, n))


def _document(paths: Sequence[Sequence[str]], leaf: object) -> object:
    """
    >>> _document([["a", "b"], ["a"], ["c"]], 1)
    {'a': {'b': 1}, 'c': 1}
    """
    keys = dict.fromkeys(path[0] for path in paths if path)
    inner = {key: _document([p[1:] for p in paths if p and p[0] == key], leaf) for key in keys}
    return inner or leaf
