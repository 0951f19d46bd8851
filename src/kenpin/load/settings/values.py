"""The columns, and how their text becomes values."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    field_validator,
    model_validator,
)

from kenpin.language import tr
from kenpin.load.settings.base import Settings, Texts
from kenpin.load.types import ColumnType


def _as_type(value: object) -> ColumnType:
    return value if isinstance(value, ColumnType) else ColumnType.parse(str(value))


_Type = Annotated[ColumnType, PlainValidator(_as_type), PlainSerializer(str)]


class ColumnSpec(Settings):
    type: _Type | None = None
    # The name that it is loaded under.
    rename: str | None = Field(default=None, min_length=1)
    # A Ruby-style strptime format.
    format: str | None = None
    timezone: str | None = None
    # YYYY-MM-DD: fills the parts of a date that `format` lacks.
    default_date: str | None = None
    # Added to the load's own.
    null_markers: Texts = []
    # JSON: a pointer to the value, in place of the key of the column's name.
    element_at: str | None = None


class ValueSettings(Settings):
    columns: dict[str, ColumnSpec] = {}
    # `position`, as in Embulk: `columns` lists every column in order, and names them.
    match_columns: Literal["name", "position"] = "name"
    types: Literal["infer", "text"] = "infer"
    null_markers: Texts = []
    # Off, a blank field is empty text, as under Embulk's null_string.
    blank_is_null: bool = True
    decimal_mark: Literal[".", ","] | None = None
    timezone: str | None = None

    @field_validator("columns", mode="before")
    @classmethod
    def _expand_bare_types(cls, columns: object) -> object:
        if not isinstance(columns, Mapping):
            return columns
        return {
            name: {"type": column} if isinstance(column, str) else column
            for name, column in columns.items()
        }

    @model_validator(mode="after")
    def _check_matching(self) -> Self:
        if self.match_columns == "position" and not self.columns:
            raise ValueError(tr("`match_columns: position` needs `columns`."))
        return self
