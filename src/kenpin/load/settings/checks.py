"""What shows that a file is whole: its totals, its trailer, its footer and its last line end."""

from decimal import Decimal
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator

from kenpin.language import tr
from kenpin.load.settings.base import Settings, Texts


class RecordType(Settings):
    starts_with: str = ""
    # In a fixed-width file, where they are not the details'.
    widths: list[PositiveInt] | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_bare_mark(cls, given: object) -> object:
        return {"starts_with": given} if isinstance(given, str | int) else given


class HeaderRecord(RecordType):
    # The fields, counted from 1, that are added to each detail below it.
    carry: list[PositiveInt] = []


class TrailerRecord(RecordType):
    # The field that counts the details, and the field that holds each column's sum.
    count: PositiveInt | None = None
    sums: dict[str, PositiveInt] = {}


class CheckSettings(Settings):
    totals: Literal["check", "require", "keep"] = "check"
    total_tolerance: Decimal = Field(default=Decimal(0), ge=0)
    # Labels of totals beyond the usual ones.
    total_labels: Texts = []
    # The columns that must add up; by default, those that did in the source's earlier files.
    total_columns: Texts | None = None

    # Text that the lines of `skip_footer_lines` always hold.
    footer_text: str | None = Field(default=None, min_length=1)
    # By default, its absence is a warning if the source's earlier files had one.
    last_line_end: Literal["require", "ignore"] | None = None

    header_record: HeaderRecord | None = None
    detail_record: RecordType | None = None
    trailer_record: TrailerRecord | None = None
    end_record: RecordType | None = None

    @property
    def has_record_types(self) -> bool:
        return bool(self.detail_record or self.trailer_record)

    @model_validator(mode="after")
    def _check_record_types(self) -> Self:
        if self.detail_record is None:
            if self.header_record or self.end_record:
                raise ValueError(tr("`header_record` and `end_record` need `detail_record`."))
            return self
        kinds = (self.header_record, self.trailer_record, self.end_record)
        if not all(kind.starts_with for kind in kinds if kind):
            raise ValueError(tr("with `detail_record`, each type of record needs `starts_with`."))
        return self
