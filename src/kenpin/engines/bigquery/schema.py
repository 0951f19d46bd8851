"""BigQuery's types, and its rules for names."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import pyarrow as pa
import pyarrow.compute as pc
from google.cloud.bigquery import SchemaField

from kenpin.engines.arrow import INSTANT, is_list, unstorable, usual_type
from kenpin.engines.base import Column
from kenpin.engines.errors import UnstorableError
from kenpin.engines.fitting import ALL_BUT_KEY_COLONS
from kenpin.engines.values import outside_calendar
from kenpin.errors import KenpinError, suggest
from kenpin.language import tr

NUMERIC = pa.decimal128(38, 9)
BIGNUMERIC = pa.decimal256(76, 38)
_TYPES = {
    "BOOL": pa.bool_(),
    "INT64": pa.int64(),
    "FLOAT64": pa.float64(),
    "NUMERIC": NUMERIC,
    "BIGNUMERIC": BIGNUMERIC,
    "STRING": pa.string(),
    "BYTES": pa.binary(),
    "DATE": pa.date32(),
    "TIME": pa.time64("us"),
    "DATETIME": pa.timestamp("us"),
    "TIMESTAMP": INSTANT,
}
_READ_ONLY_TYPES = {"JSON": pa.json_(), "INTERVAL": pa.month_day_nano_interval()}
# The API's names, where SQL has others.
_SQL_NAMES = {"BOOLEAN": "BOOL", "INTEGER": "INT64", "FLOAT": "FLOAT64", "RECORD": "STRUCT"}
_API_NAMES = {sql: api for api, sql in _SQL_NAMES.items()}
_RESERVED_PREFIXES = (
    "_TABLE_",
    "_FILE_",
    "_PARTITION",
    "_ROW_TIMESTAMP",
    "__ROOT__",
    "_COLIDENTIFIER",
    "_CHANGE_SEQUENCE_NUMBER",
    "_CHANGE_TYPE",
    "_CHANGE_TIMESTAMP",
)
_LONGEST_NAME = 300


def quote(identifier: str) -> str:
    return "`" + identifier.replace("\\", "\\\\").replace("`", "\\`").replace("\n", "\\n") + "`"


def check_name(name: str) -> None:
    """Apply the rules for what BigQuery calls flexible column names."""
    for character in name:
        category = unicodedata.category(character)
        if not (
            category.startswith(("L", "N", "M", "Pc", "Pd"))
            or character in "&%=+:'<>#|"
            or character.isspace()
        ):
            raise UnstorableError(
                tr("BigQuery allows no `{character}` in a column's name.", character=character),
                fix=tr("Rename the column."),
            )
    if name.upper().startswith(_RESERVED_PREFIXES):
        raise UnstorableError(
            tr("BigQuery reserves names with this prefix."), fix=tr("Rename the column.")
        )
    if len(name) > _LONGEST_NAME:
        raise UnstorableError(
            tr("BigQuery allows {longest_name} characters in a name.", longest_name=_LONGEST_NAME),
            fix=tr("Rename the column."),
        )


def stored_type(arrow_type: pa.DataType) -> pa.DataType:
    usual = usual_type(arrow_type)
    if is_list(usual) and not is_list(usual.value_type):
        return pa.list_(stored_type(usual.value_type))
    if pa.types.is_struct(usual) and usual.num_fields:
        for part in usual:
            check_name(part.name)
        return pa.struct([(part.name, stored_type(part.type)) for part in usual])
    if pa.types.is_decimal(usual):
        return NUMERIC if usual.scale <= NUMERIC.scale else BIGNUMERIC
    if pa.types.is_integer(usual):
        return pa.int64()
    if pa.types.is_floating(usual):
        return pa.float64()
    # BigQuery's JSON drops repeated keys and rounds long numbers.
    if usual == pa.json_():
        return pa.string()
    if usual not in _TYPES.values():
        raise unstorable("BigQuery", arrow_type)
    return usual


def unfit(array: pa.Array) -> pa.Array | None:
    """BigQuery makes a NULL array an empty one, and has no NULL inside an array."""
    if is_list(array.type):
        elements = array.flatten()
        inner = unfit(elements)
        bad = elements.is_null() if inner is None else pc.or_kleene(elements.is_null(), inner)
        owners = pc.list_parent_indices(array).filter(bad)
        return pc.or_(array.is_null(), pc.is_in(pa.array(range(len(array))), owners))
    if pa.types.is_struct(array.type):
        found = None
        for part in array.flatten():
            if (inner := unfit(part)) is not None:
                found = inner if found is None else pc.or_kleene(found, inner)
        return None if found is None else pc.and_kleene(found, array.is_valid())
    return outside_calendar(array)


def field_for(name: str, stored: pa.DataType) -> SchemaField:
    mode = "REPEATED" if is_list(stored) else "NULLABLE"
    element = stored.value_type if is_list(stored) else stored
    if pa.types.is_struct(element):
        parts = [field_for(part.name, part.type) for part in element]
        return SchemaField(name, "RECORD", mode, fields=parts)
    kind = next(kind for kind, known in _TYPES.items() if known == element)
    return SchemaField(name, _API_NAMES.get(kind, kind), mode)


def declared_field(field: SchemaField, sql_type: str, is_required: bool) -> SchemaField:
    """Return a field with a type that the user has spelled, such as NUMERIC(9, 2)."""
    match = re.fullmatch(r"(\w+)\s*(?:\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\))?", sql_type.strip())
    kind = _SQL_NAMES.get(match[1].upper(), match[1].upper()) if match else sql_type
    if not match or kind not in [*_TYPES, "JSON"]:
        problem = tr("kenpin cannot load `{sql_type}` on BigQuery.", sql_type=sql_type)
        raise KenpinError(problem, column=field.name, fix=suggest(kind, [*_TYPES, "JSON"]))
    sizes = ("precision", "scale") if "NUMERIC" in kind else ("maxLength", "")
    return SchemaField.from_api_repr(
        {
            "name": field.name,
            "type": _API_NAMES.get(kind, kind),
            "mode": "REQUIRED" if is_required else "NULLABLE",
        }
        | {name: size for name, size in zip(sizes, match.groups()[1:], strict=True) if size}
    )


def can_stand_for(kept: SchemaField, new: SchemaField) -> bool:
    """Whether a table's column is the new one but for its size, or as JSON is for text."""
    was, now = _column_of(kept).arrow_type, _column_of(new).arrow_type
    return bool(was == now or (was, now) == (pa.json_(), pa.string()))


def with_description_of(kept: SchemaField, new: SchemaField) -> SchemaField:
    described = {"description": kept.description} if kept.description else {}
    return SchemaField.from_api_repr(new.to_api_repr() | described)


def has_policies(fields: Iterable[SchemaField]) -> bool:
    """Whether a policy guards a column, or a part of one."""
    return any(
        (field.policy_tags and field.policy_tags.names)
        or field.to_api_repr().get("dataPolicies")
        or has_policies(field.fields)
        for field in fields
    )


def shape_of(fields: Iterable[SchemaField]) -> list[tuple[Column, str]]:
    """Return what must be the same in two tables for a copy job to append one to the other."""
    return [(_column_of(field), field.mode) for field in fields]


def as_amendment(found: Sequence[SchemaField], wanted: Sequence[SchemaField]) -> list[SchemaField]:
    """Return `wanted`, less what BigQuery refuses of a table that exists: a stricter mode."""
    modes = {field.name.lower(): field.mode for field in found}
    return [
        SchemaField.from_api_repr(
            field.to_api_repr() | {"mode": modes.get(field.name.lower(), field.mode)}
        )
        for field in wanted
    ]


def conversion(name: str, source: str, target: str) -> tuple[str, str | None]:
    """Return SQL that converts a value, and the condition on which that would change it."""
    if source == target:
        return name, None
    if target == "JSON":
        # PARSE_JSON fails on a number that it would round, but drops a repeated key.
        parsed = f"safe.parse_json({name})"
        keys, kept_keys = (
            f"regexp_replace({text}, r'{ALL_BUT_KEY_COLONS}', '')"
            for text in (name, f"to_json_string({parsed})")
        )
        changed = f"{name} is not null and ({parsed} is null or {keys} <> {kept_keys})"
        return f"parse_json({name})", changed
    if source == "JSON":
        return f"if({name} is null, null, to_json_string({name}))", None
    # CAST takes no size, and storing in a sized column rounds.
    unsized, plain_source = (re.sub(r"\([\d, ]+\)", "", text) for text in (target, source))
    kept = f"safe_cast({name} as {unsized})"
    if scale := re.fullmatch(r"(?:BIG)?NUMERIC\(\d+, (\d+)\)", target):
        kept = f"round({kept}, {scale[1]})"
    changed = f"safe_cast({kept} as {plain_source}) is distinct from {name}"
    return f"cast({name} as {unsized})", changed


def columns_of(fields: Iterable[SchemaField]) -> list[Column]:
    return [_column_of(field) for field in fields]


def _column_of(field: SchemaField) -> Column:
    kind = str(field.field_type).upper()
    sql_type = _SQL_NAMES.get(kind, kind)
    arrow_type = (_TYPES | _READ_ONLY_TYPES).get(sql_type, pa.string())
    if sql_type == "STRUCT":
        parts = columns_of(field.fields)
        sql_type = f"STRUCT<{', '.join(f'{quote(p.name)} {p.sql_type}' for p in parts)}>"
        arrow_type = pa.struct([(part.name, _inside(part.arrow_type)) for part in parts])
    elif sql_type == "RANGE":
        bound = field.range_element_type.element_type
        sql_type = f"RANGE<{bound}>"
        arrow_type = pa.struct([("start", _TYPES[bound]), ("end", _TYPES[bound])])
    elif field.precision is not None:
        sql_type += f"({field.precision}, {field.scale or 0})"
    elif field.max_length is not None:
        sql_type += f"({field.max_length})"
    if field.mode == "REPEATED":
        return Column(field.name, f"ARRAY<{sql_type}>", pa.list_(_inside(arrow_type)))
    return Column(field.name, sql_type, arrow_type)


def _inside(arrow_type: pa.DataType) -> pa.DataType:
    return pa.string() if arrow_type == pa.json_() else arrow_type
