"""The conditions under which one conversion loses or changes the value in a row.

Each is a list of tests, cheapest first; a later one runs only where the earlier ones hold.
"""

from dataclasses import dataclass
from typing import Literal

from sqlglot import exp
from sqlglot.expressions import DataType, DType

from kenpin.checks.casts.by_hand import changed_number_tests, digits_of, guard_of
from kenpin.checks.casts.conversions import conversion_at, operands, parses_fields
from kenpin.engines import engine_for
from kenpin.sql.tree import fill
from kenpin.sql.types import MOMENTS, NUMBERS, kind_of, limit_of

LossKind = Literal["nulled", "altered"]

BLANKS = " \t\r\n\u00a0\u3000"
# The digits that every float of the type holds.
_FLOAT_DIGITS = {"float": 6, "double": 15}

_HAS_EXPONENT = "(:text LIKE '%e%' OR :text LIKE '%E%')"
_DIGITS = "TRIM(TRANSLATE(REGEXP_REPLACE({}, '[eE][-+]?[0-9]+', ''), :other, ''), '0')"
_NOT_DIGITS = '+-.,_"$¥€£' + BLANKS
_TIME_OF_DAY = "^[^:]*[0-9]:[0-9][0-9:.]* *"
_NO_OFFSET = _TIME_OF_DAY + '([-+]0[0:]*|[zZ]|UTC|utc|GMT|Etc/UTC|[aA][mM]{})?[ "]*$'


@dataclass(frozen=True)
class Reading:
    """What the SQL goes on to take from a value, which decides what counts as a loss."""

    kind: LossKind
    # The author rounds it to this many decimal places.
    places: int | None = None
    # Only its day matters.
    by_day: bool = False
    # Only this field of the struct matters.
    field: str | None = None


def may_lose(node: exp.Expr, dialect: str) -> bool:
    kinds: tuple[LossKind, ...] = ("nulled", "altered")
    return hides_fields(node, dialect) or any(
        loss_tests(node, Reading(kind), dialect) for kind in kinds
    )


def may_fail(node: exp.Expr) -> bool:
    """Whether a plain cast or a parser can raise an error, as far as its types are known."""
    if not isinstance(node, exp.Cast):
        return is_text(node.this) is not False
    given, wanted = kind_of(node.this.type), kind_of(node.to)
    is_widened = given == "boolean" or (given in NUMBERS and wanted in ("float", "boolean"))
    return not (is_widened or _always_fits(node) or (given in MOMENTS and wanted in MOMENTS))


def hides_fields(node: exp.Expr, dialect: str) -> bool:
    """Whether a cast may lose single fields of a struct, which its result does not show."""
    if parses_fields(node):
        return True
    if not isinstance(node, exp.Cast) or _always_fits(node):
        return False
    conversion = conversion_at(node)
    is_nested = kind_of(node.to) in engine_for(dialect).casts.hides_nulls_in
    return is_nested and bool((conversion and conversion.lenient) or is_text(node.this))


def loss_tests(node: exp.Expr, reading: Reading, dialect: str) -> list[exp.Expr]:
    """Return no tests where this conversion cannot have that kind of loss."""
    return _nulled(node, dialect) if reading.kind == "nulled" else _altered(node, reading, dialect)


def text_read(node: exp.Expr, dialect: str) -> exp.Expr:
    """Return what a conversion reads, as text."""
    first, *others = (as_text(operand, dialect) for operand in operands(node))
    for other in others:
        first = fill(":first || ', ' || :other", first=first, other=other)
    return first


def is_text(operand: exp.Expr) -> bool | None:
    """Return None where only the engine knows."""
    if operand.type is None or operand.is_type(DType.UNKNOWN, DType.USERDEFINED):
        return None
    return kind_of(operand.type) in ("text", "json") or operand.is_type(DType.ENUM)


def as_text(operand: exp.Expr, dialect: str) -> exp.Expr:
    if operand.is_type(*DataType.TEXT_TYPES):
        return operand.copy()
    is_nested = kind_of(operand.type) in ("json", "array", "struct", "map")
    function = engine_for(dialect).syntax.nested_text_function
    if function and (is_nested or operand.is_type(DType.BINARY, DType.VARBINARY)):
        return exp.Anonymous(this=function, expressions=[operand.copy()])
    return fill("CAST(:operand AS TEXT)", operand=operand)


def _result(node: exp.Expr) -> exp.Expr:
    if isinstance(node.parent, exp.Dot | exp.NetFunc) and isinstance(node, exp.Anonymous):
        # A function's schema is above it in the tree.
        node = node.parent
    is_tried = node.find_ancestor(exp.Try, exp.Select)
    return exp.Try(this=node.copy()) if isinstance(is_tried, exp.Try) else node.copy()


def _nulled(node: exp.Expr, dialect: str) -> list[exp.Expr]:
    conversion = conversion_at(node)
    if not conversion or not conversion.lenient or _always_fits(node):
        return []
    if conversion.raises:
        fails = fill(":result IS NULL AND :given IS NOT NULL", result=node, given=node.this)
        return [fails] if may_fail(node) else []
    tests: list[exp.Expr]
    if conversion.form == "guard":
        if (guard := guard_of(node)) is None:
            return []
        tests = [guard.fails]
    elif conversion.form == "digits":
        # Only a pattern that the whole text must match is a test of it.
        if not (digits := digits_of(node)) or not digits[1]:
            return []
        tests = [fill("COALESCE(:result, '') = ''", result=node)]
    elif isinstance(node, exp.Try):
        # NULL only on an error, not where the expression itself gives NULL.
        tests = [exp.Try(this=fill(":tried IS NULL", tried=node.this)).is_(exp.null())]
    else:
        tests = [fill(":result IS NULL", result=_result(node))]
    for operand in operands(node):
        text = as_text(operand, dialect)
        tests.append(fill("TRIM(:text, :blanks) <> ''", text=text, blanks=BLANKS))
        is_filled = """:text NOT IN ('null', '""')"""
        if kind_of(operand.type) == "json":
            tests.append(fill(is_filled, text=text))
        elif engine_for(dialect).syntax.json_passes_for_text:
            kind = exp.Typeof(this=operand.copy())
            tests.append(fill(f"{is_filled} OR :kind <> 'JSON'", text=text, kind=kind))
    return tests


def _always_fits(node: exp.Expr) -> bool:
    if not isinstance(node, exp.Cast):
        return False
    operand, target = node.this, node.to
    if kind_of(target) == "text":
        return not operand.is_type(DType.BINARY, DType.VARBINARY)
    if kind_of(operand.type) in MOMENTS:
        return target.is_type(DType.DATE, DType.TIMESTAMP, DType.TIMESTAMPNTZ, DType.TIMESTAMPTZ)
    if kind_of(operand.type) in NUMBERS and target.is_type(DType.DOUBLE):
        return True
    if operand.is_type(DType.TINYINT, DType.SMALLINT, DType.INT) and target.is_type(DType.BIGINT):
        return True
    return operand.type is not None and operand.type.sql() == target.sql()


def _altered(node: exp.Expr, reading: Reading, dialect: str) -> list[exp.Expr]:
    conversion = conversion_at(node)
    if conversion and conversion.form == "digits":
        digits = digits_of(node)
        is_part = digits and not digits[1]
        return changed_number_tests(node, text_read(node, dialect), node) if is_part else []
    # It skips what its format has no place for, as the sign of △300.
    if isinstance(node, exp.ToNumber):
        result = fill("CAST(:result AS TEXT)", result=_result(node))
        tests = changed_number_tests(node, text_read(node, dialect), result)
        return [*tests, fill(":result IS NOT NULL", result=result)]
    target = _target(node)
    if target is None or (known := is_text(operand := operands(node)[0])) is False:
        return []
    if _refuses_to_alter(node, target, dialect):
        return []
    if kind_of(target) in NUMBERS:
        templates = _number_tests(target, reading, dialect)
    elif kind_of(target) in MOMENTS:
        templates = _time_tests(target, reading, dialect)
    elif kind_of(target) == "text" and limit_of(target) and engine_for(dialect).casts.cuts_text:
        templates = ["RTRIM(:text) <> RTRIM(CAST(:result AS TEXT))"]
    else:
        return []
    if not templates:
        return []
    parts = {"text": as_text(operand, dialect), "result": _result(node)}
    tests = [fill(template, other=_NOT_DIGITS, **parts) for template in templates]
    return tests if known else [_is_text_at_run_time(operand, dialect), *tests]


def _refuses_to_alter(node: exp.Expr, target: DataType, dialect: str) -> bool:
    """Whether the engine raises an error where others would round, so that no scan is needed."""
    conversion = conversion_at(node)
    is_plain = not (conversion and conversion.lenient and not conversion.raises)
    return is_plain and kind_of(target) in engine_for(dialect).casts.exact_kinds


def _target(node: exp.Expr) -> DataType | None:
    call = node.this if isinstance(node, exp.SafeFunc) else node
    if isinstance(call, exp.Cast):
        return call.to
    if isinstance(call, exp.ParseNumeric):
        return DataType.build("DECIMAL(38, 0)")
    return None


def _is_text_at_run_time(operand: exp.Expr, dialect: str) -> exp.Expr:
    name = engine_for(dialect).syntax.type_function
    return fill(
        "LOWER(CAST(:type AS TEXT)) IN ('character varying', 'json', 'string', 'text', 'varchar')",
        type=exp.Anonymous(this=name, expressions=[operand.copy()]),
    )


def _number_tests(target: DataType, reading: Reading, dialect: str) -> list[str]:
    """A number is the same if its significant digits are, however it is spelled."""
    digits = _DIGITS.format(":text")
    differ = f"{digits} <> {_DIGITS.format('CAST(:result AS TEXT)')}"
    if held := _FLOAT_DIGITS.get(kind_of(target)):
        # Every double is inexact far behind the point; that counts only once it reaches cents.
        is_exact = kind_of(target) == "float" and reading.places is None
        matters = "TRUE" if is_exact else f"ABS(:result) >= 1e{held - 2} AND NOT {_HAS_EXPONENT}"
        out_of_range = ":result = 0 OR ABS(:result) > 1.7976931348623e308"
        return [
            f"LENGTH(:text) > {held} OR {_HAS_EXPONENT}",
            f"{out_of_range} OR ({matters} AND LENGTH({digits}) > {held})",
            f"{differ} AND REGEXP_LIKE(:text, '[1-9]')",
        ]
    scale = _scale(target, dialect)
    if scale is None or (scale and reading.places is not None and reading.places <= scale):
        return []
    has_fraction = ":text LIKE '%.%'"
    if scale:
        has_fraction += f" AND LENGTH(:text) - STR_POSITION(:text, '.') > {scale}"
    return [f"({has_fraction}) OR :text LIKE '%e-%' OR :text LIKE '%E-%'", differ]


def _scale(target: DataType, dialect: str) -> int | None:
    """Return the decimal places that a type keeps; None if it keeps all."""
    if kind_of(target) == "integer":
        return 0
    if (declared := limit_of(target)) is not None:
        return declared
    rules = engine_for(dialect).casts
    return rules.big_decimal_places if target.is_type(DType.BIGDECIMAL) else rules.decimal_places


def _time_tests(target: DataType, reading: Reading, dialect: str) -> list[str]:
    faults: list[tuple[str, str]] = []
    kind, rules = kind_of(target), engine_for(dialect).casts
    is_clock = kind in ("time", "timetz")
    if rules.reads_short_years and not is_clock:
        # 23-07-13 is read as the year 23.
        is_short = "SUBSTRING(:text, 3, 1) IN ('-', '/')"
        faults.append((is_short, is_short))
    if kind == "date":
        if not reading.by_day:
            faults.append(("LENGTH(:text) > 10", "REGEXP_LIKE(:text, '[0-9][ T]+[0:.]*[1-9]')"))
    else:
        kept = 6 if (declared := limit_of(target)) is None else declared
        is_long = f"LENGTH(:text) - STR_POSITION(:text, '.') > {kept}"
        has_more = f"REGEXP_LIKE(:text, ':[0-9]+[.][0-9]{{{kept}}}0*[1-9]')"
        faults.append((f":text LIKE '%.%' AND {is_long}", has_more))
    is_instant = rules.timestamp_is_instant and target.is_type("timestamp")
    if kind in ("datetime", "time") and not is_instant:
        plain = _NO_OFFSET.format("" if rules.skips_pm else "|[pP][mM]")
        has_suffix = (
            "(LENGTH(:text) <> 19 OR SUBSTRING(:text, 17, 1) <> ':') AND :text NOT LIKE '%Z'"
        )
        has_zone = f"REGEXP_LIKE(:text, '{_TIME_OF_DAY}[-+A-Za-z]')"
        faults.append((has_suffix, f"{has_zone} AND NOT REGEXP_LIKE(:text, '{plain}')"))
    if is_clock and not reading.by_day:
        faults.append(("LENGTH(:text) > 10", "REGEXP_LIKE(:text, '[0-9]{4}[-/][0-9]+[-/]')"))
    if not faults:
        return []
    cheap, exact = (
        " OR ".join(f"({test})" for test in tests) for tests in zip(*faults, strict=True)
    )
    return [cheap, exact, ":result IS NOT NULL"]
