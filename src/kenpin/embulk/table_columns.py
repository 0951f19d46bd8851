"""Gives rows the types of the table that they go into, as Embulk's database outputs do."""

from dataclasses import dataclass, field, replace

import pyarrow as pa

from kenpin.embulk.conversion import convert, type_of
from kenpin.embulk.filters import require_columns
from kenpin.embulk.parsers import names_an_instant
from kenpin.embulk.source import ConfigUse
from kenpin.embulk.text import output_style
from kenpin.engines.fitting import without_constraints
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.load.spec import column_key
from kenpin.load.types import MAX_DECIMAL_DIGITS, Kind
from kenpin.sql.kinds import arrow_type_of
from kenpin.sql.types import kind_of, limit_of, parse_type


def arrow_type_for(sql_type: str, dialect: str) -> pa.DataType | None:
    """Return the type to deliver for a column of this SQL type; None leaves that to the engine.

    >>> [str(arrow_type_for(each, "postgres")) for each in ("NUMERIC(9,2) NOT NULL", "int[]")]
    ['decimal128(9, 2)', 'None']
    >>> print(arrow_type_for("time(3) with time zone", "postgres"))
    None
    """
    parsed = parse_type(without_constraints(sql_type), dialect)
    kind, sizes = kind_of(parsed), [int(n.name) for n in parsed.expressions if n.name.isdigit()]
    if kind == "decimal":
        is_held = sizes and 0 < sizes[0] <= MAX_DECIMAL_DIGITS
        return pa.decimal128(sizes[0], limit_of(parsed)) if is_held else None
    if parsed.is_type("tinyint") and sizes == [1]:
        return pa.bool_()
    return None if kind == "binary" else arrow_type_of(kind)


@dataclass
class ColumnRule:
    """One column's `column_options`."""

    # The types that the values take, one after the other.
    value_type: pa.DataType | None = None
    column_type: pa.DataType | None = None
    time_format: str | None = None
    zone: str | None = None


@dataclass
class TableColumns:
    context: ConfigUse
    rules: dict[str, ColumnRule]
    default_zone: str | None
    default_format: str
    # The types of an existing table's columns that stay, by `column_key`.
    existing: dict[str, pa.DataType] = field(default_factory=dict)

    def apply(self, rows: pa.Table) -> pa.Table:
        require_columns(self.rules, rows.column_names, "out.column_options")
        return pa.table(list(map(self._fit, rows.schema, rows.columns)), names=rows.column_names)

    def _fit(self, source: pa.Field, values: pa.Array) -> pa.Array:
        rule = self.rules.get(source.name, ColumnRule())
        final = self.existing.get(column_key(source.name), rule.column_type)
        for target in (rule.value_type, final):
            if target is not None and target != values.type:
                values = self._convert(source, values, target, rule)
        return values

    def _convert(
        self, source: pa.Field, values: pa.Array, target: pa.DataType, rule: ColumnRule
    ) -> pa.Array:
        if pa.types.is_null(target):
            return pa.nulls(len(values), values.type)
        own, wanted = (
            each.kind if each else None for each in (type_of(values.type), type_of(target))
        )
        zone, time_format = rule.zone or self.default_zone, rule.time_format
        if zone is None:
            self._check_without_zone(source.name, own, wanted, time_format)
        if own is Kind.TIMESTAMP and wanted is Kind.STRING:
            is_finer = values.type.unit == "ns"
            time_format = time_format or self.default_format.replace(
                "%6N", "%9N" if is_finer else "%6N"
            )
        shown_as = time_format or ("%F" if wanted is Kind.DATE else None)
        style = replace(output_style(source, shown_as, zone), format=time_format)
        return convert(values, target, source.name, style)

    def _check_without_zone(
        self, name: str, own: Kind | None, wanted: Kind | None, time_format: str | None
    ) -> None:
        fix = tr("Set `default_timezone` under `out`, such as Asia/Tokyo.")
        if own in (Kind.DATETIME, Kind.DATE) and wanted is Kind.TIMESTAMP:
            problem = tr("its times have no zone, and the table's column holds instants.")
            raise KenpinError(problem, column=name, fix=fix)
        if names_an_instant(time_format or ""):
            return
        if (own, wanted) == (Kind.STRING, Kind.TIMESTAMP):
            note = tr("Times with no zone are read as UTC in `{name}`. {fix}", name=name, fix=fix)
        elif (own, wanted) == (Kind.TIMESTAMP, Kind.DATETIME):
            note = tr(
                "The table's `{name}` keeps no zone, and gets the times in UTC. {fix}",
                name=name,
                fix=fix,
            )
        else:
            return
        if note not in self.context.notes:
            self.context.notes.append(note)
