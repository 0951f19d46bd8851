"""SQL for hashing values so that only equal ones hash alike. Each engine has its own."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import ClassVar

import pyarrow as pa

from kenpin.engines.base import Column, Warehouse
from kenpin.engines.catalog import all_engines
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.sql.kinds import TypeKind

WITHOUT_NEGATIVE_ZERO = "case when {0} = 0 then 0 else {0} end"


class Hashing(ABC):
    """In each template, `{0}` is a value."""

    # The engine's own names for these types.
    text_type = "text"
    double_type = "double precision"
    datetime_type = "timestamp"
    # Holds the sum of any number of hashes.
    total_type: str
    # What to hash, for a type whose values would not do as they are.
    hashed_as: ClassVar[Mapping[TypeKind, Sequence[str]]] = {}
    # A value's text, for a type that has no cast to it.
    written_as: ClassVar[Mapping[TypeKind, str]] = {}
    # Reads a double's text as an exact number, or as NULL. `{type}` is that number's type.
    exact_number = "try_cast({0} as {type})"
    # Statements to run before the query that explains a difference.
    settings: tuple[str, ...] = ()

    def parts(self, value: str, column: Column) -> list[str]:
        """Return expressions whose hash tells this value from every other of its type."""
        return [part.format(value) for part in self.hashed_as.get(column.kind, ["{0}"])]

    @abstractmethod
    def hash(self, parts: Sequence[str]) -> str:
        """Return a 64-bit integer, never NULL."""

    def total(self, hash_: str) -> str:
        """Sum hashes. Under XOR, two equal rows would cancel."""
        return f"sum(cast({hash_} as {self.total_type}))"

    def text(self, value: str, column: Column | None = None) -> str:
        template = self.written_as.get(column.kind) if column else None
        return template.format(value) if template else f"cast({value} as {self.text_type})"

    def text_parts(self, text: str) -> list[str]:
        return self.parts(text, Column("", self.text_type, pa.string()))

    def double(self, value: str) -> str:
        return f"cast({value} as {self.double_type})"

    def number_text(self, value: str) -> str:
        """Write an exact number the same way whatever its scale."""
        text = self.text(value)
        trimmed = f"regexp_replace(regexp_replace({text}, '0+$', ''), '[.]$', '')"
        # Some types leave out the zero before the point.
        digits = f"case when {text} like '%.%' then {trimmed} else {text} end"
        return f"regexp_replace(regexp_replace({digits}, '^0', ''), '^-0', '-')"

    def survives_as_double(self, value: str, column: Column) -> str:
        """Whether an exact number is still itself after being a double."""
        again = self.exact_number.format(self.text(self.double(value)), type=column.sql_type)
        return f"{again} = {value}"


def hashing_of(warehouse: Warehouse) -> Hashing:
    """Return the `HASHING` of the engine's own `hashing.py`."""
    if (module := warehouse.engine.module("hashing")) is None:
        able = ", ".join(engine.title for engine in all_engines() if engine.module("hashing"))
        raise KenpinError(
            tr("kenpin cannot compare tables in {title}.", title=warehouse.engine.title),
            fix=tr("It compares files, and tables in these engines: {able}.", able=able),
        )
    hashing: Hashing = module.HASHING
    return hashing
