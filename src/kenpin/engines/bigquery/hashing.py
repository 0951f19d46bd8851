"""How BigQuery hashes a row for `kenpin diff`."""

from collections.abc import Sequence
from typing import ClassVar

from kenpin.engines.base import Column
from kenpin.engines.hashing import WITHOUT_NEGATIVE_ZERO, Hashing
from kenpin.sql.kinds import FLOATS, NESTED


class BigQueryHashing(Hashing):
    text_type = "string"
    double_type = "float64"
    datetime_type = "datetime"
    total_type = "bignumeric"
    hashed_as: ClassVar = {
        **dict.fromkeys(FLOATS, (WITHOUT_NEGATIVE_ZERO,)),
        "decimal": ["cast({0} as string)"],
        # JSON's null and SQL's are written alike.
        "json": ["{0} is null", "{0}"],
    }
    _AS_JSON = "if({0} is null, null, to_json_string({0}))"
    written_as: ClassVar = {
        "binary": "to_hex({0})",
        "json": _AS_JSON,
        **dict.fromkeys(NESTED, _AS_JSON),
    }
    exact_number = "safe_cast({0} as bignumeric)"

    def hash(self, parts: Sequence[str]) -> str:
        fields = ", ".join(f"{part} as f{index}" for index, part in enumerate(parts))
        return f"farm_fingerprint(to_json_string(struct({fields})))"

    def text(self, value: str, column: Column | None = None) -> str:
        if column and column.sql_type == "GEOGRAPHY":
            return self._AS_JSON.format(value)
        return super().text(value, column)


HASHING = BigQueryHashing()
