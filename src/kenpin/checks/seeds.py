"""Compares a seed's table with its file: dbt guesses the types, and the engine rounds to them."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa

from kenpin.checks import advice
from kenpin.checks.casts.losses import BLANKS, LossKind
from kenpin.checks.model import AuditedModel
from kenpin.checks.protocol import Check, Verdict, Visit
from kenpin.engines import Column
from kenpin.language import tr, translatable
from kenpin.load.values.numbers import amounts
from kenpin.results.audit import Finding
from kenpin.sql.types import NUMBERS, limit_of, parse_type

_SAMPLES = 5
# dbt reads `null` as no value, and DuckDB may take apostrophes for quotes.
_NO_VALUE = ("", "null", "''")
_LEADING_ZERO = re.compile(r"[-+]?0\d")
_FIX = translatable(
    "Give the column a type that holds its values under the seed's `column_types`, such as text "
    "for a code, and build the seed with --full-refresh."
)
_HOOKED = translatable(
    "Its table differs from its file in {names}, which its post-hook may have done on purpose."
)


class Seeds(Check):
    name = "seeds"
    stage = "after_build"

    def applies_to(self, model: AuditedModel) -> bool:
        return model.kind == "seed"

    def inspect(self, visit: Visit) -> Verdict:
        relation, warehouse = visit.model.relation, visit.warehouse
        if relation is None or not (columns := warehouse.columns(relation)):
            return Verdict()
        table = warehouse.query(f"select * from {warehouse.scan(relation)} as t")
        # As dbt's --empty leaves it.
        if not table.num_rows:
            return Verdict()
        written = self._read(visit)
        declared = {name.lower() for name in visit.node.config.get("column_types") or ()}
        findings = []
        for column, stored in zip(columns, table.columns, strict=True):
            if texts := written.get(column.name.lower()):
                seed = _SeedColumn(column, texts, stored, warehouse.dialect)
                lost = seed.losses(column.name.lower() in declared, visit.is_fresh)
                findings += _findings(visit.model, column, lost, texts.total())
        if visit.node.config.get("post-hook") and findings:
            names = ", ".join(dict.fromkeys(str(finding.column) for finding in findings))
            findings = [visit.model.unchecked(tr(_HOOKED, names=names), advice.for_unchecked([]))]
        return Verdict(findings)

    def _read(self, visit: Visit) -> dict[str, Counter[str]]:
        """Split the file as dbt does, and count each column's values."""
        node = visit.node
        file = Path(node.entry.get("root_path") or self.run.root or "") / node.path
        with file.open(encoding="utf-8-sig", newline="") as text:
            header, *rows = csv.reader(text, delimiter=node.config.get("delimiter") or ",")
        return {
            name.strip().lower(): Counter(row[place] for row in rows if place < len(row))
            for place, name in enumerate(header)
        }


class _SeedColumn:
    """Rows have no order in a table, so the two sides are compared as bags of values."""

    def __init__(
        self, column: Column, texts: Counter[str], stored: pa.ChunkedArray, dialect: str
    ) -> None:
        self._kind = column.kind
        self._limit = limit_of(parse_type(column.sql_type, dialect))
        self._texts = Counter(
            {text: n for text, n in texts.items() if text.strip(BLANKS).lower() not in _NO_VALUE}
        )
        self._stored = stored.drop_null()

    def losses(self, is_declared: bool, is_fresh: bool) -> dict[LossKind, Counter[str]]:
        """The file of a table that is not fresh may have been edited, so only its type can tell."""
        if self._kind in NUMBERS:
            numbers = self._numbers()
            changed = self._missing(self._as_held(numbers), _as_number(self._kind))
            if not is_fresh:
                changed = Counter({t: n for t, n in changed.items() if self._cuts(numbers[t])})
            # Declaring a number says that 007 is 7, as a cast does.
            codes = [] if is_declared else [t for t in numbers if _LEADING_ZERO.match(t.strip())]
            changed |= Counter({text: self._texts[text] for text in codes})
        elif not is_fresh:
            return {}
        elif self._kind == "text":
            changed = self._missing({text: text.strip() for text in self._texts}, str.strip)
        elif self._kind in ("date", "datetime"):
            moments = {text: moment for text in self._texts if (moment := _moment(text))}
            changed = self._missing(moments, lambda value: _moment(value.isoformat()))
        else:
            changed = Counter()
        is_nulled = is_fresh and self._texts.total() - len(self._stored) >= changed.total()
        return {"nulled" if is_nulled else "altered": changed}

    def _numbers(self) -> dict[str, Decimal]:
        """dbt drops a percent sign, and keeps the figure."""
        plain = amounts(pa.array([text.replace("%", "") for text in self._texts], pa.string()))
        spelled = zip(self._texts, plain.to_pylist(), strict=True)
        return {text: Decimal(number) for text, number in spelled if number is not None}

    def _as_held(self, numbers: dict[str, Decimal]) -> dict[str, Hashable]:
        """A double is inexact far behind the point, which counts only once it reaches cents."""
        if self._kind != "double":
            return dict(numbers)
        return {
            text: Decimal(repr(float(number))) if abs(number) < 10**13 else number
            for text, number in numbers.items()
        }

    def _cuts(self, number: Decimal) -> bool:
        if self._kind in ("float", "double"):
            return number != _as_number(self._kind)(float(number))
        places = 0 if self._kind == "integer" else self._limit
        return places is not None and number.scaleb(places) % 1 != 0

    def _missing(self, meant: Mapping[str, Hashable], key: Callable[..., Hashable]) -> Counter[str]:
        """Return the texts whose meaning the table lacks, or has fewer times than the file."""
        held = Counter[Hashable]()
        counts = self._stored.value_counts()
        for value, count in zip(*(part.to_pylist() for part in counts.flatten()), strict=True):
            held[key(value)] += count
        missing = Counter[str]()
        for text, meaning in meant.items():
            found = min(self._texts[text], held[meaning])
            held[meaning] -= found
            missing[text] = self._texts[text] - found
        return +missing


def _as_number(kind: str) -> Callable[[object], Decimal]:
    if kind == "float":
        # The shortest text that gives the same single-precision number.
        return lambda value: Decimal(pa.scalar(value, pa.float32()).cast(pa.string()).as_py())
    return lambda value: Decimal(str(value))


def _moment(text: str) -> datetime | None:
    """A time with an offset is the same only as the same instant in UTC."""
    try:
        moment = datetime.fromisoformat(text.strip())
    except ValueError:
        return None
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _findings(
    model: AuditedModel, column: Column, lost: dict[LossKind, Counter[str]], total: int
) -> list[Finding]:
    tolerance, findings = model.settings.for_column(column.name), []
    accepted = {value.strip(BLANKS) for value in tolerance.accept_values}
    for kind, all_texts in lost.items():
        texts = Counter({t: n for t, n in all_texts.items() if t.strip(BLANKS) not in accepted})
        severity = model.severity(column.name, kind)
        if severity is None or texts.total() / total <= tolerance.accept_share:
            continue
        finding = Finding(
            model.name,
            column.name,
            kind,
            severity,
            rows=texts.total(),
            total_rows=total,
            samples=[text for text, _ in texts.most_common(_SAMPLES)] if tolerance.samples else [],
            file=model.file,
            expression=tr("text loaded into {type}", type=column.sql_type),
            fix=tr(_FIX),
        )
        listed = finding.samples if len(texts) <= _SAMPLES else []
        findings.append(advice.add_acceptance(finding, model, listed))
    return findings
