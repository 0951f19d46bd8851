"""The `filters` section. Each filter maps one batch of rows to another."""

import json
from collections.abc import Iterable
from typing import Annotated, Any, Literal, Self

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, field_validator, model_validator

from kenpin.embulk.conversion import convert, type_of
from kenpin.embulk.java_formats import TimeFormat
from kenpin.embulk.parsers import DEFAULT_TIMESTAMP_FORMAT, TypeName
from kenpin.embulk.rename_rules import RenameRule
from kenpin.embulk.settings import BY_TYPE, Settings, one_of_two_error
from kenpin.embulk.text import plain
from kenpin.embulk.zones import Zone
from kenpin.errors import DataError, KenpinError, suggest
from kenpin.language import tr
from kenpin.load.settings.values import ColumnSpec
from kenpin.load.types import ColumnType, Kind, type_name
from kenpin.load.values.column import convert_text


def require_columns(names: Iterable[str], available: list[str], setting: str) -> None:
    for name in names:
        if name not in available:
            problem = tr(
                "`{setting}` names a column `{name}`, and there is none.",
                setting=setting,
                name=name,
            )
            raise KenpinError(problem, fix=suggest(name, available))


class Rename(Settings):
    type: Literal["rename"]
    columns: dict[str, str] = Field(default={})
    rules: list[RenameRule] = Field(default=[])

    def apply(self, rows: pa.Table) -> pa.Table:
        require_columns(self.columns, rows.column_names, "rename")
        names = [self.columns.get(name, name) for name in rows.column_names]
        for rule in self.rules:
            names = rule.rename(names)
        return rows.rename_columns(names)


class RemoveColumns(Settings):
    type: Literal["remove_columns"]
    remove: list[str] | None = None
    keep: list[str] | None = None
    accept_unmatched_columns: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.remove is None) == (self.keep is None):
            raise one_of_two_error("remove", "keep")
        return self

    def apply(self, rows: pa.Table) -> pa.Table:
        listed = self.keep or self.remove or []
        if not self.accept_unmatched_columns:
            require_columns(listed, rows.column_names, "remove_columns")
        return _select(rows, listed, keep=self.keep is not None)


class ColumnItem(Settings):
    name: str
    src: str | None = None
    default: Any = None
    type: TypeName | None = None
    format: TimeFormat | None = None
    timezone: Zone | None = None
    date: str | None = None

    @field_validator("name", "src")
    @classmethod
    def _refuse_json_path(cls, name: str | None) -> str | None:
        if name and name.startswith(("$.", "$[")):
            raise ValueError(
                tr("JSON paths are not supported. Use the json parser's `element_at`.")
            )
        return name


class ColumnFilter(Settings):
    type: Literal["column"]
    columns: list[ColumnItem] = Field(default=[])
    add_columns: list[ColumnItem] = Field(default=[])
    drop_columns: list[ColumnItem] = Field(default=[])
    default_timezone: Zone = "UTC"
    default_timestamp_format: TimeFormat = DEFAULT_TIMESTAMP_FORMAT
    default_date: str = "1970-01-01"

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.columns and self.drop_columns:
            raise one_of_two_error("columns", "drop_columns")
        for item in self.add_columns:
            if item.src is None and (item.type is None or item.default is None):
                raise ValueError(
                    tr(
                        "the new column `{name}` needs `src`, or `type` and `default`.",
                        name=item.name,
                    )
                )
        return self

    def apply(self, rows: pa.Table) -> pa.Table:
        dropped = [item.name for item in self.drop_columns]
        require_columns(dropped, rows.column_names, "drop_columns")
        result = rows.select([]) if self.columns else _select(rows, dropped, keep=False)
        for item in self.columns:
            is_new = item.type and item.default is not None and item.name not in rows.column_names
            source = item.src or (None if is_new else item.name)
            result = self._append(result, item, source, rows)
        for item in self.add_columns:
            result = self._append(result, item, item.src, rows)
        return result

    def _append(
        self, result: pa.Table, item: ColumnItem, source: str | None, rows: pa.Table
    ) -> pa.Table:
        column = self._column(item, source, rows)
        marks = rows.schema.field(rows.column_names.index(source)).metadata if source else None
        return result.append_column(pa.field(item.name, column.type, metadata=marks), column)

    def _column(self, item: ColumnItem, source: str | None, rows: pa.Table) -> pa.Array:
        if source is None:
            value = self._default(item, ColumnType.parse(str(item.type)))
            return value.take(pa.repeat(0, len(rows)))
        require_columns([source], rows.column_names, "column")
        column = rows.column(rows.column_names.index(source))
        if item.type is None and item.default is None:
            return column
        column_type = type_of(column.type)
        if not column_type or (item.type and ColumnType.parse(item.type).kind != column_type.kind):
            raise KenpinError(
                tr(
                    "it is a {type}, and the column filter does not convert.",
                    type=type_name(column.type),
                ),
                column=source,
                fix=tr("Set its type under `in`, or remove `type` from the filter."),
            )
        if item.default is None:
            return column
        default = convert(self._default(item, column_type), column.type, item.name)
        return pc.coalesce(plain(column), plain(default)[0]).cast(column.type)

    def _default(self, item: ColumnItem, column_type: ColumnType) -> pa.Array:
        is_instant = column_type.kind is Kind.TIMESTAMP
        reading = ColumnSpec(
            type=column_type,
            format=item.format or (self.default_timestamp_format if is_instant else None),
            timezone=(item.timezone or self.default_timezone) if is_instant else None,
            default_date=item.date or self.default_date,
        )
        value = item.default
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        try:
            return convert_text(pa.array([text]), item.name, reading)
        except DataError as error:
            problem = tr("the default cannot be used: {problem}", problem=error.problem)
            fix = tr("Correct it in the column filter.")
            raise KenpinError(problem, column=item.name, fix=fix) from None


def _select(rows: pa.Table, listed: list[str], *, keep: bool) -> pa.Table:
    names = rows.column_names
    return rows.select([index for index, name in enumerate(names) if (name in listed) == keep])


Filter = Annotated[Rename | RemoveColumns | ColumnFilter, BY_TYPE]
