"""How Spark hashes a row for `kenpin diff`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import pyarrow as pa

from kenpin.engines.base import Column
from kenpin.engines.hashing import Hashing
from kenpin.sql.kinds import NESTED, kind_of_arrow


class SparkHashing(Hashing):
    text_type = "string"
    double_type = "double"
    datetime_type = "timestamp_ntz"
    total_type = "decimal(38, 0)"
    written_as: ClassVar = {
        "binary": "hex({0})",
        **dict.fromkeys(NESTED, "to_json({0}, map('ignoreNullFields', 'false'))"),
    }
    # Spark would restate a filter on a row's hash for every subset of the renamed columns.
    settings = ("set spark.sql.constraintPropagation.enabled = false",)

    def parts(self, value: str, column: Column) -> list[str]:
        if column.sql_type.lower() == "variant":
            return self.text_parts(f"to_json({value})")
        return self._parts(value, column.arrow_type, 0)

    def _parts(self, value: str, type_: pa.DataType, depth: int) -> list[str]:
        # xxhash64 skips a NULL, and runs the items of neighbouring arrays together.
        is_null, item = f"{value} is null", f"item{depth}"
        if pa.types.is_struct(type_):
            fields = (
                self._parts(f"{value}.`{field.name.replace('`', '``')}`", field.type, depth)
                for field in type_
            )
            return [is_null, *(part for field in fields for part in field)]
        if pa.types.is_map(type_):
            entry = self.hash(self._parts(item, type_.field(0).type, depth + 1))
            hashes = f"array_sort(transform(map_entries({value}), {item} -> {entry}))"
            return [is_null, f"size({value})", hashes]
        if pa.types.is_nested(type_):
            entry = self.hash(self._parts(item, type_.value_type, depth + 1))
            return [is_null, f"size({value})", f"transform({value}, {item} -> {entry})"]
        if kind_of_arrow(type_) in ("text", "json"):
            # A collation would fold case.
            return [is_null, f"cast({self.text(value)} as binary)"]
        return [is_null, value]

    def hash(self, parts: Sequence[str]) -> str:
        return f"xxhash64({', '.join(parts)})"

    def survives_as_double(self, value: str, column: Column) -> str:
        # Spark does not read `10.0` as an integer.
        is_whole = column.kind == "integer"
        exact = replace(column, sql_type=self.total_type) if is_whole else column
        return super().survives_as_double(value, exact)


HASHING = SparkHashing()
