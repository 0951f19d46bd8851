"""Each engine's SQL for hashing values, so that only equal values hash alike."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar

import duckdb
import pyarrow as pa

from kenpin.diff.rows.type_families import Family, family_of
from kenpin.engines import Column, Warehouse
from kenpin.errors import KenpinError

_WITHOUT_NEGATIVE_ZERO = "case when {0} = 0 then 0 else {0} end"


class Engine(ABC):
    """In each template, `{0}` is a value."""

    # The engine's own names for these types.
    text_type = "text"
    double_type = "double precision"
    datetime_type = "timestamp"
    # Holds the sum of any number of hashes.
    total_type: str
    # What to hash, for a type whose values would not do as they are.
    hashed_as: ClassVar[Mapping[Family, Sequence[str]]] = {}
    # A value's text, for a type that has no cast to it.
    written_as: ClassVar[Mapping[Family, str]] = {}
    # Reads a double's text as an exact number, or as NULL. `{type}` is that number's type.
    exact_number = "try_cast({0} as {type})"
    # Statements to run before the query that explains a difference.
    settings: tuple[str, ...] = ()

    def parts(self, value: str, column: Column) -> list[str]:
        """Return expressions whose hash tells this value from every other of its type."""
        return [part.format(value) for part in self.hashed_as.get(family_of(column), ["{0}"])]

    @abstractmethod
    def hash(self, parts: Sequence[str]) -> str:
        """Return a 64-bit integer, never NULL."""

    def total(self, hash_: str) -> str:
        """Sum hashes. Under XOR, two equal rows would cancel."""
        return f"sum(cast({hash_} as {self.total_type}))"

    def text(self, value: str, column: Column | None = None) -> str:
        template = self.written_as.get(family_of(column)) if column else None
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


class DuckDB(Engine):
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


class PostgreSQL(Engine):
    total_type = "numeric"
    hashed_as: ClassVar = {
        Family.FLOAT: [_WITHOUT_NEGATIVE_ZERO],
        Family.DECIMAL: ["trim_scale({0})"],
    }
    exact_number = "{0}::numeric"

    def parts(self, value: str, column: Column) -> list[str]:
        if column.sql_type in ("json", "json[]"):
            return [f"cast({value} as {column.sql_type.replace('json', 'jsonb')})"]
        return super().parts(value, column)

    def hash(self, parts: Sequence[str]) -> str:
        # A row's text quotes its fields, and writes NULL and '' apart.
        return f"('x' || left(md5(row({', '.join(parts)})::text), 16))::bit(64)::bigint"


class BigQuery(Engine):
    text_type = "string"
    double_type = "float64"
    datetime_type = "datetime"
    total_type = "bignumeric"
    hashed_as: ClassVar = {
        Family.FLOAT: [_WITHOUT_NEGATIVE_ZERO],
        Family.DECIMAL: ["cast({0} as string)"],
        # JSON's null and SQL's are written alike.
        Family.JSON: ["{0} is null", "{0}"],
    }
    _AS_JSON = "if({0} is null, null, to_json_string({0}))"
    written_as: ClassVar = {
        Family.BINARY: "to_hex({0})",
        Family.JSON: _AS_JSON,
        Family.NESTED: _AS_JSON,
    }
    exact_number = "safe_cast({0} as bignumeric)"

    def hash(self, parts: Sequence[str]) -> str:
        fields = ", ".join(f"{part} as f{index}" for index, part in enumerate(parts))
        return f"farm_fingerprint(to_json_string(struct({fields})))"

    def text(self, value: str, column: Column | None = None) -> str:
        if column and column.sql_type == "GEOGRAPHY":
            return self._AS_JSON.format(value)
        return super().text(value, column)


class Spark(Engine):
    text_type = "string"
    double_type = "double"
    datetime_type = "timestamp_ntz"
    total_type = "decimal(38, 0)"
    written_as: ClassVar = {
        Family.BINARY: "hex({0})",
        Family.NESTED: "to_json({0}, map('ignoreNullFields', 'false'))",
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
        if family_of(Column("", "", type_)) in (Family.TEXT, Family.JSON):
            # A collation would fold case.
            return [is_null, f"cast({self.text(value)} as binary)"]
        return [is_null, value]

    def hash(self, parts: Sequence[str]) -> str:
        return f"xxhash64({', '.join(parts)})"

    def survives_as_double(self, value: str, column: Column) -> str:
        # Spark does not read `10.0` as an integer.
        is_whole = family_of(column) is Family.INTEGER
        exact = replace(column, sql_type=self.total_type) if is_whole else column
        return super().survives_as_double(value, exact)


_ENGINES = {"duckdb": DuckDB(), "postgres": PostgreSQL(), "bigquery": BigQuery(), "spark": Spark()}


def engine_of(warehouse: Warehouse) -> Engine:
    if warehouse.dialect not in _ENGINES:
        raise KenpinError(
            f"kenpin cannot compare tables in {warehouse.capabilities.engine}.",
            fix="It compares them in DuckDB, PostgreSQL, BigQuery and Spark, and as files.",
        )
    return _ENGINES[warehouse.dialect]
