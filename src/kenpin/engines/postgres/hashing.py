"""How PostgreSQL hashes a row for `kenpin diff`."""

from collections.abc import Sequence
from typing import ClassVar

from kenpin.engines.base import Column
from kenpin.engines.hashing import WITHOUT_NEGATIVE_ZERO, Hashing
from kenpin.sql.kinds import FLOATS


class PostgreSQLHashing(Hashing):
    total_type = "numeric"
    hashed_as: ClassVar = {
        **dict.fromkeys(FLOATS, (WITHOUT_NEGATIVE_ZERO,)),
        "decimal": ["trim_scale({0})"],
    }
    exact_number = "{0}::numeric"

    def parts(self, value: str, column: Column) -> list[str]:
        if column.sql_type in ("json", "json[]"):
            return [f"cast({value} as {column.sql_type.replace('json', 'jsonb')})"]
        return super().parts(value, column)

    def hash(self, parts: Sequence[str]) -> str:
        # A row's text quotes its fields, and writes NULL and '' apart.
        return f"('x' || left(md5(row({', '.join(parts)})::text), 16))::bit(64)::bigint"


HASHING = PostgreSQLHashing()
