"""Find where DuckDB would convert a value by itself, and the engine would reject the SQL.

DuckDB's plan shows every conversion, whether in a comparison, a join, a CASE or a UNION.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import duckdb

from kenpin.engines.duckdb import DIALECT
from kenpin.sql.sized_types import sql_type
from kenpin.sql.types import NUMBERS

# A node of the plan, or a type in it.
_Json = dict[str, Any]

_PLAN = "select json_serialize_plan(?::varchar, optimize := false, skip_empty := true)"
_WRITTEN_CAST = re.compile(rb"cast(_to_type)?\(", re.IGNORECASE)


@dataclass(frozen=True)
class Coercion:
    # DuckDB's names for the types.
    source: str
    target: str
    # The column or the constant that is converted, for a message.
    near: str | None
    # The text, if it is a string literal.
    literal: str | None
    # For structs whose fields have other names: both lists of names.
    fields: tuple[list[str], list[str]] | None

    def is_among(self, allowed: Collection[tuple[str, str]]) -> bool:
        """`allowed` has pairs of families, in which `literal` is a string literal and `*` any."""
        source, target = _family(self.source), _family(self.target)
        if self.literal is not None and source != target:
            source = "literal"
            # DuckDB would round '1.5'.
            is_whole = re.fullmatch(r"\s*[+-]?\d+\s*", self.literal)
            if sql_type(self.target, DIALECT).kind == "integer" and not is_whole:
                return False
            # jsonb would put several values in its own order and spacing.
            if target == "json" and re.search("[,:]", self.literal):
                return False
        return source == target or any(
            pair in allowed for pair in ((source, target), (source, "*"), ("*", target))
        )


def coercions_in(db: duckdb.DuckDBPyConnection, sql: str) -> list[Coercion]:
    """Return the conversions that DuckDB adds to a query; none if it cannot plan it.

    The query may read tables, but no view: a cast is known for written by its place in the text.
    """
    text, found = sql.encode(), []

    def visit(node: _Json) -> _Json:
        if node.get("type") == "OPERATOR_CAST" and not _is_written(node, text):
            value, target = node["children"][0], node["return_type"]
            constant = value.get("value", {})
            source = value.get("return_type") or constant["type"]
            if source["id"] != "NULL":
                literal = (
                    constant.get("value", "") if constant and source["id"] == "VARCHAR" else None
                )
                fields = next(_other_fields(source, target), None)
                found.append(Coercion(_name(source), _name(target), _near(value), literal, fields))
        return node

    with suppress(RecursionError):
        json.loads(db.execute(_PLAN, [sql]).fetchall()[0][0], object_hook=visit)
    return found


def _is_written(cast: _Json, text: bytes) -> bool:
    """A cast that DuckDB adds has the place of its operand."""
    start, length = cast["query_location"], cast["query_location_length"]
    inner = cast["children"][0]
    is_own_place = (start, length) != (inner["query_location"], inner["query_location_length"])
    return is_own_place and start < len(text) and bool(_WRITTEN_CAST.match(text, start))


def _name(kind: _Json) -> str:
    """JSON is VARCHAR under another name."""
    return str((kind.get("type_info") or {}).get("alias") or kind["id"])


def _family(name: str) -> str:
    kind = sql_type(name, DIALECT).kind
    return "number" if kind in NUMBERS else name.lower() if kind == "other" else kind


def _other_fields(source: _Json, target: _Json) -> Iterator[tuple[list[str], list[str]]]:
    """DuckDB matches structs' fields by name, and the engines by position."""
    one, other = (side.get("type_info") or {} for side in (source, target))
    if "child_type" in one and "child_type" in other:
        yield from _other_fields(one["child_type"], other["child_type"])
    elif "child_types" in one and "child_types" in other:
        fields, other_fields = one["child_types"], other["child_types"]
        names = [field.get("first", "").lower() for field in fields]
        other_names = [field.get("first", "").lower() for field in other_fields]
        if names != other_names and all(names) and all(other_names):
            yield names, other_names
        for field, other_field in zip(fields, other_fields, strict=False):
            yield from _other_fields(field["second"], other_field["second"])


def _near(value: _Json) -> str | None:
    waiting = [value]
    for node in waiting:
        if node["type"] == "BOUND_REF" and re.fullmatch(r"\w+", node.get("alias", "")):
            return str(node["alias"])
        waiting += node.get("children", ())
    constant = value.get("value", {}).get("value")
    return repr(constant) if isinstance(constant, str) else None
