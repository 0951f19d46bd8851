"""Which expressions convert a value: casts, parsers, TRY() and their hand-made likes."""

import re
from dataclasses import dataclass
from typing import Literal

from sqlglot import exp

from kenpin.checks.casts.by_hand import digit_patterns, digits_of, guard_of
from kenpin.engines import engine_for
from kenpin.sql.tree import bare
from kenpin.sql.types import kind_of

# Functions that give NULL for what they cannot convert.
_LENIENT_NAME = re.compile(
    r"(try|safe)_?(as|cast|convert|make|parse|strptime|to|ip_from).*|lax_.*", re.IGNORECASE
)
# BigQuery's SAFE. prefix goes with any function; these are the ones that convert.
_SAFE_PARSER = re.compile(
    r"(parse_\w+|from_\w+|st_geogfrom\w+|date\w*_from_\w+|timestamp_(seconds|millis|micros)|"
    r"date|datetime|time|timestamp|int64|float64|bool|string)\(",
    re.IGNORECASE,
)
PARSERS = (
    exp.ParseJSON,
    exp.StrToDate,
    exp.StrToTime,
    exp.StrToUnix,
    exp.ToBinary,
    exp.ToBoolean,
    exp.ToDouble,
    exp.ToNumber,
    exp.TsOrDsToDate,
    exp.TsOrDsToTime,
    exp.TsOrDsToTimestamp,
)
_STRUCT_PARSERS = ("from_csv", "from_xml", "json_transform")
# These take a number from any text, and skip the digits that do not fit.
_NUMBER_PARSERS = (exp.ParseNumeric, exp.ParseBignumeric, exp.ToNumber)


@dataclass(frozen=True)
class Conversion:
    number: int
    # As the author wrote it, but for case and spacing.
    expression: str
    # Whether a value that it cannot convert becomes NULL.
    lenient: bool
    # False for the cast that an INSERT makes.
    is_written: bool = True
    # A `guard` is a CASE that tests a pattern before it casts; `digits` takes them from a text.
    form: Literal["call", "guard", "digits"] = "call"
    # A plain CAST, which is counted as if it were lenient.
    raises: bool = False


def tag_conversions(query: exp.Expr, dialect: str, counts_failures: bool = False) -> None:
    """Tag each conversion, so that copies of it are known too."""
    digits = {id(node) for node in digit_patterns(query)}
    counts_failures &= engine_for(dialect).casts.has_safe_twin
    found = 0
    for node in query.walk(bfs=False):
        form: Literal["call", "guard", "digits"] = "call"
        lenient, raises = _is_lenient(node, dialect), False
        if id(node) in digits or guard_of(node):
            form, lenient = "digits" if id(node) in digits else "guard", True
        elif lenient is None or not operands(node):
            continue
        elif not lenient and isinstance(node, exp.Cast):
            lenient = raises = counts_failures and _failure_shows(node)
            if not raises and _keeps_every_text(node.to, dialect):
                continue
        shown = node.parent if isinstance(node.parent, exp.Try) else node
        found += 1
        written = shown.sql(dialect, comments=False)
        node.meta["conversion"] = Conversion(found, written, lenient, form=form, raises=raises)


def _failure_shows(cast: exp.Cast) -> bool:
    """A NULL in its place could be excused, by a fallback or as a test. An error cannot."""
    is_scalar = kind_of(cast.to) not in ("text", "array", "struct", "map")
    return is_scalar and not cast.find_ancestor(exp.Coalesce, exp.Is, exp.Count, exp.Lambda)


def conversion_at(node: exp.Expr) -> Conversion | None:
    conversion: Conversion | None = node.meta_get("conversion")
    return conversion


def operands(node: exp.Expr) -> list[exp.Expr]:
    """Return what a conversion reads from the row; nothing if it converts a constant."""
    if (conversion := conversion_at(node)) and conversion.form != "call":
        guard, digits = guard_of(node), digits_of(node)
        return [guard.subject] if guard else [digits[0]] if digits else []
    call = node.this if isinstance(node, exp.SafeFunc) else node
    if isinstance(call, exp.Try):
        return _read_under_try(call.this)
    arguments = call.expressions if isinstance(call, exp.Anonymous) else [call.args.get("this")]
    if isinstance(call, exp.DateFromParts | exp.TimestampFromParts | exp.TimeFromParts):
        return [part for part in call.iter_expressions() if not is_constant(part)]
    return [part for part in arguments[:1] if part is not None and not is_constant(part)]


def is_constant(node: exp.Expr) -> bool:
    return not any(
        isinstance(
            inner, exp.Identifier | exp.Star | exp.Columns | exp.PositionalColumn | exp.Window
        )
        for inner in node.walk(prune=lambda inner: isinstance(inner, exp.DataType))
    )


def parses_fields(node: exp.Expr) -> bool:
    """Whether this turns text into a struct, with NULL in each field that does not convert."""
    is_named = isinstance(node, exp.Anonymous) and node.name.lower() in _STRUCT_PARSERS
    return is_named or isinstance(node, exp.FromJson)


def _is_lenient(node: exp.Expr, dialect: str) -> bool | None:
    """Return None for what is no conversion."""
    if parses_fields(node):
        return True
    if isinstance(node, exp.Try):
        return True if _is_lenient(bare(node.this), dialect) is None else None
    if isinstance(node, exp.SafeFunc):
        return True if _SAFE_PARSER.match(node.this.sql(dialect)) else None
    if not isinstance(node, exp.Func) or isinstance(node.parent, exp.SafeFunc):
        return None
    if _LENIENT_NAME.fullmatch(node.name if isinstance(node, exp.Anonymous) else node.sql_name()):
        return not (isinstance(node, exp.Cast) and _is_plain_text(node.to))
    if not isinstance(node, (exp.Cast, *PARSERS, *_NUMBER_PARSERS)):
        return None
    if node.args.get("safe") or engine_for(dialect).casts.failure_gives_null or _is_tried(node):
        # sqlglot puts these inside Spark's date functions, where the author wrote none.
        is_implied = isinstance(node, exp.TsOrDsToDate) and node.meta_get("line") is None
        return None if is_implied else True
    return False if isinstance(node, (exp.Cast, *_NUMBER_PARSERS)) else None


def _is_tried(node: exp.Expr) -> bool:
    parent = node.parent
    while isinstance(parent, exp.Paren):
        parent = parent.parent
    return isinstance(parent, exp.Try)


def _read_under_try(node: exp.Expr) -> list[exp.Expr]:
    """Return the text that each conversion reads, and any other column."""
    if isinstance(node, exp.Column | exp.Identifier | exp.Query):
        return [node]
    if isinstance(node, (exp.Cast, *PARSERS)):
        inner = node.this
        return _read_under_try(inner) if inner.find(exp.Cast, *PARSERS) else operands(node)
    return [part for child in node.iter_expressions() for part in _read_under_try(child)]


def _is_plain_text(target: exp.DataType) -> bool:
    return kind_of(target) == "text" and not target.expressions


def _keeps_every_text(target: exp.DataType, dialect: str) -> bool:
    if kind_of(target) == "text":
        return not (engine_for(dialect).casts.cuts_text and target.expressions)
    return kind_of(target) in ("boolean", "json") or target.is_type(exp.DType.UUID)
