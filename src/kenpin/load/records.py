"""A row of a delimited file or a sheet, held as Python values."""

from dataclasses import dataclass
from functools import cached_property


@dataclass
class Record:
    line: int
    # None is a blank field; "" is a quoted empty one.
    fields: list[str | None]
    # As the file has it, less the line end.
    text: str
    lines: int = 1
    is_comment: bool = False
    # What is wrong with its quotes or its length.
    fault: str | None = None
    # False for a file's last line if it has no line end.
    is_ended: bool = True

    @cached_property
    def filled(self) -> list[str]:
        return [stripped for field in self.fields if field and (stripped := field.strip())]

    def cell(self, index: int) -> str:
        return (self.fields[index] or "").strip() if index < len(self.fields) else ""
