"""How DuckDB hashes a row for `kenpin diff`."""

import re
from collections.abc import Sequence

import duckdb

from kenpin.engines.base import Column
from kenpin.engines.hashing import Hashing


class DuckDBHashing(Hashing):
    text_type = "varchar"
    double_type = "double"

    # hash() is one-to-one for these. It confuses 128-bit numbers such as 0 and -1.
    _ONE_WORD = re.compile(
        r"BOOLEAN|U?(TINYINT|SMALLINT|INTEGER|BIGINT)|FLOAT|DOUBLE|DATE|TIME(_NS)?"
        r"|TIMESTAMP( WITH TIME ZONE|(TZ)?_[NM]?S)?|DECIMAL\((\d|1[0-8]),\d+\)"
    )

    def parts(self, value: str, column: Column) -> list[str]:
        return self._parts(value, column.sql_type, 0)

    def _parts(self, value: str, sql_type: str, depth: int) -> list[str]:
        if self._ONE_WORD.fullmatch(sql_type):
            return [value]
        if sql_type == "JSON":
            # Normalising sorts the keys, but rounds numbers to doubles.
            long_numbers = f"regexp_extract_all({value}, '[0-9][0-9.]{{15,}}')"
            listed = f"array_to_string(list_sort({long_numbers}), ' ')"
            return self.text_parts(f"json_normalize({value}) || {listed}")
        if sql_type == "VARIANT":
            as_json = self._parts(f"cast({value} as json)", "JSON", depth)
            return [*as_json, *self.text_parts(f"variant_typeof({value})")]
        if sql_type.endswith("]") or sql_type.startswith(("STRUCT(", "TUPLE(", "MAP(", "UNION(")):
            return self._nested_parts(value, duckdb.sqltype(sql_type), depth)
        # hash() reads text in 8-byte words, and changes to the last bytes of two words cancel one
        # time in 256. Moved along by 4 bytes, they no longer do. A collation would fold case.
        text = self.text(value)
        return [f"{text} collate c", f"('....' || {text}) collate c"]

    def _nested_parts(
        self, value: str, type_: "duckdb.sqltypes.DuckDBPyType", depth: int
    ) -> list[str]:
        item = f"item{depth}"
        children = [str(child) for _, child in type_.children]

        def inner(child: str, index: int) -> list[str]:
            return self._parts(child, children[index], depth + 1)

        if type_.id in ("list", "array"):
            hashes = f"list_transform({value}, lambda {item}: {self.hash(inner(item, 0))})"
            # hash() takes an empty list for NULL.
            return [f"len({value})", hashes]
        if type_.id == "map":
            entry = self.hash([*inner(f"{item}['key']", 0), *inner(f"{item}['value']", 1)])
            hashes = f"list_transform(map_entries({value}), lambda {item}: {entry})"
            return [f"cardinality({value})", f"list_sort({hashes})"]
        if type_.id == "union":
            return [f"union_tag({value})", *self.text_parts(value)]
        fields = (inner(f"struct_extract_at({value}, {i + 1})", i) for i in range(len(children)))
        return [f"{value} is null", *(part for field in fields for part in field)]

    def hash(self, parts: Sequence[str]) -> str:
        # The last part is only XORed in, which a sum could undo; the outer hash mixes it.
        return f"hash(hash({', '.join(parts)}))"

    def total(self, hash_: str) -> str:
        return f"sum({hash_})"


HASHING = DuckDBHashing()
