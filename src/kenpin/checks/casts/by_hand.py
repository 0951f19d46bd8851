"""Safe casts that are spelled by hand: a pattern test before a cast, or a pattern that takes
the digits out of a text."""

import re
from dataclasses import dataclass

from sqlglot import exp

from kenpin.sql.lineage import Lineage
from kenpin.sql.tree import bare, fill, is_inside, operands_of
from kenpin.sql.types import NUMBERS, kind_of

_PATTERN_TESTS = (
    *(exp.RegexpLike, exp.RegexpILike, exp.RegexpFullMatch),
    *(exp.SimilarTo, exp.Like, exp.ILike, exp.Glob),
)
_VALIDITY_TEST = re.compile(r"pg_input_is_valid|is_?(numeric|number|date|valid\w*)", re.IGNORECASE)
# These tidy a value, and take no part out of it.
_CLEANERS = (
    *(exp.Trim, exp.Lower, exp.Upper, exp.Nullif, exp.Coalesce, exp.Normalize),
    *(exp.Replace, exp.RegexpReplace, exp.Translate),
)
_PARSERS = (exp.StrToDate, exp.StrToTime, exp.ToNumber, exp.ParseNumeric, exp.Date, exp.Timestamp)
_DIGIT = r"0-9|\\d|\[:digit:\]"
_ALL_BUT_DIGITS = re.compile(rf"(\\D|\[\^.*({_DIGIT}).*\])[+*]?")
# What is left of a pattern that looks for a number and nothing else.
_NUMBER_PARTS = re.compile(
    r"\[(?:\[:digit:\]|[^]A-Ze-za-c])*\]|\\[ds.+-]|\{[\d,]+\}|\(\?:|[-+*?(),.^$| ]"
)

_WIDE, _NARROW = (
    "０１２３４５６７８９．，－−＋（）￥\\＄￡￦％\t\u00a0\u3000",
    "0123456789.,--+()¥¥$£₩%   ",
)
_DIGITS = "(([0-9]{1,3}(,[0-9]{3})+|[0-9]+)([.][0-9]+)?|[.][0-9]+)"
_SIGN, _CURRENCY, _UNIT = "[-+△▲]? *", "[¥$€£₩]? *", " *[円$€£%]?"
# The loader's numbers, as a pattern that every engine takes.
_NUMBER = (
    f"^ *(({_SIGN}{_CURRENCY}|{_CURRENCY}{_SIGN}){_DIGITS}{_UNIT}"
    f"|{_CURRENCY}[(]{_CURRENCY}{_DIGITS}{_UNIT}[)]|[$€£]? *{_DIGITS}-) *$"
)
_MINUS = "-△▲("


@dataclass(frozen=True)
class Guard:
    subject: exp.Expr
    # True for a row that fails the pattern, and so gets NULL or a constant.
    fails: exp.Expr


def guard_of(node: exp.Expr) -> Guard | None:
    """
    >>> guard_of(exp.maybe_parse("CASE WHEN x LIKE '__' THEN CAST(x AS INT) END")).fails.sql()
    "CASE WHEN x LIKE '__' THEN FALSE ELSE TRUE END"
    """
    if isinstance(node, exp.Case) and not node.this:
        branches = [(case.this, case.args["true"]) for case in node.args["ifs"]]
        default = node.args.get("default") or exp.null()
    elif isinstance(node, exp.If) and not isinstance(node.parent, exp.Case):
        branches, default = [(node.this, node.args["true"])], node.args.get("false") or exp.null()
    else:
        return None
    results = [*(result for _, result in branches), default]
    subject, failing = None, dict[int, list[exp.Expr]]()
    for index, (condition, result) in enumerate(branches):
        for part in operands_of(condition, exp.And):
            if (tested := _tested(part, True)) and _converts(result, tested, node):
                others = [one for one in operands_of(condition, exp.And) if not _reads(one, tested)]
                is_meant = exp.and_(*others) if others else exp.true()
                subject = tested
                failing.setdefault(len(branches), []).append(is_meant)
        for part in operands_of(condition, exp.Or):
            later = results[index + 1 :]
            if (tested := _tested(part, False)) and any(_converts(x, tested, node) for x in later):
                subject = tested
                failing.setdefault(index, []).append(part)
    if subject is None:
        return None
    outcomes = [
        _unless_recovered(exp.or_(*failing[index]), result) if index in failing else exp.false()
        for index, result in enumerate(results)
    ]
    ifs = [exp.If(this=case[0].copy(), true=outcomes[index]) for index, case in enumerate(branches)]
    return Guard(subject, exp.Case(ifs=ifs, default=outcomes[-1]))


def _unless_recovered(fails: exp.Expr, fallback: exp.Expr) -> exp.Expr:
    if not fallback.find(exp.Column):
        return fails
    return fill(":fails AND :fallback IS NULL", fails=fails, fallback=fallback)


def _tested(condition: exp.Expr, passes: bool) -> exp.Expr | None:
    """Return the value whose passing, or failing, a pattern test is what a condition says."""
    test, is_negated = bare(condition), False
    while isinstance(test, exp.Not):
        test, is_negated = bare(test.this), not is_negated
    connector = exp.Or if passes else exp.And
    if isinstance(test, connector) and not is_negated:
        found = [_tested(part, passes) for part in operands_of(test, connector)]
        return next(filter(None, found), None)
    if isinstance(test, exp.Anonymous) and _VALIDITY_TEST.fullmatch(test.name) and test.expressions:
        return _uncleaned(test.expressions[0]) if is_negated != passes else None
    if not isinstance(test, _PATTERN_TESTS):
        return None
    is_match = is_negated == bool(test.args.get("negate"))
    # A match of '[^0-9]' is a failed test; one of 'N/A' names the text that means no value.
    seeks_strays = re.search(r"\[\^|\\D|[aA]-[zZ]", test.expression.name) is not None
    return _uncleaned(test.this) if is_match == passes or (is_match and seeks_strays) else None


def _uncleaned(value: exp.Expr) -> exp.Expr:
    while isinstance(value, (exp.Paren, *_CLEANERS)) or _is_cast_to(value, ("text",)):
        value = value.this
    return value


def _is_cast_to(node: exp.Expr | None, kinds: tuple[str, ...]) -> bool:
    return isinstance(node, exp.Cast) and kind_of(node.to) in kinds


def _is_parser(node: exp.Expr | None) -> bool:
    is_cast = isinstance(node, exp.Cast) and kind_of(node.to) != "text"
    return is_cast or isinstance(node, _PARSERS)


def _converts(result: exp.Expr, subject: exp.Expr, case: exp.Expr) -> bool:
    """Whether a branch converts the value, or hands it to a cast of the whole CASE."""
    holder = case.parent
    while isinstance(holder, exp.Paren):
        holder = holder.parent
    if _is_parser(holder) and _uncleaned(result) == subject:
        return True
    return any(_is_parser(node) and _uncleaned(node.this) == subject for node in result.walk())


def _reads(condition: exp.Expr, subject: exp.Expr) -> bool:
    return any(node == subject for node in condition.walk())


def digit_patterns(query: exp.Expr) -> list[exp.Expr]:
    """Return the calls that take the digits from a text, to be converted to a number."""
    found = {id(node): node for node in query.walk() if digits_of(node)}
    if not found:
        return []
    lineage = Lineage()
    converted = {
        id(node)
        for cast in query.find_all(exp.Cast, exp.ToNumber)
        if isinstance(cast, exp.ToNumber) or _is_cast_to(cast, NUMBERS)
        for step in lineage.of_expression(cast.this).steps
        for node in step.walk(prune=lambda node: isinstance(node, exp.Length | exp.Predicate))
    }
    return [node for key, node in found.items() if key in converted]


def digits_of(node: exp.Expr) -> tuple[exp.Expr, bool] | None:
    """Return the text that a call takes digits from, and whether all of it must be a number.

    >>> digits_of(exp.maybe_parse("REGEXP_EXTRACT(x, '^[0-9]+$')"))[1]
    True
    >>> digits_of(exp.maybe_parse("REGEXP_EXTRACT(x, 'No[.]([0-9]+)', 1)"))
    """
    if isinstance(node, exp.RegexpReplace):
        is_removed = not (new := node.args.get("replacement")) or not (new.name or new.this)
        is_strip = is_removed and _ALL_BUT_DIGITS.fullmatch(node.expression.name)
        return (node.this, False) if is_strip else None
    if isinstance(node, exp.RegexpExtract | exp.RegexpSubstr):
        text, pattern = node.this, node.expression.name
    elif isinstance(node, exp.Substring) and (start := node.args.get("start")):
        text, pattern = node.this, start.name
    elif isinstance(node, exp.Bracket) and (call := bare(node.this)).name.lower() == "regexp_match":
        text, pattern = call.expressions[0], call.expressions[1].name
    else:
        return None
    # Several groups of digits, or a fixed number of them, are parts of a code.
    is_one_number = len(re.findall(r"\((?!\?)[\[\\][^()]*\)", pattern)) < 2 and re.search(
        "[+*]", pattern
    )
    if not (is_one_number and re.search(_DIGIT, pattern)) or _NUMBER_PARTS.sub("", pattern):
        return None
    return text, pattern.startswith("^") and pattern.endswith("$")


def changed_number_tests(node: exp.Expr, text: exp.Expr, result: exp.Expr) -> list[exp.Expr]:
    """Return the tests that a whole text is one number, and that the result is another."""
    before, after = (
        fill("TRANSLATE(:text, :wide, :narrow)", text=each, wide=_WIDE, narrow=_NARROW)
        for each in (text, result)
    )
    is_signed = not _reads_sign_apart(node, text)
    differ = fill(
        "CASE WHEN REGEXP_LIKE(:after, :number) THEN :old <> :new / :scale ELSE TRUE END",
        after=after,
        number=_NUMBER,
        old=_value(before, is_signed),
        new=_value(after, is_signed),
        scale=_divisor(node),
    )
    return [
        fill(":text <> COALESCE(:result, '')", text=text, result=result),
        fill("REGEXP_LIKE(:before, :number)", before=before, number=_NUMBER),
        differ,
    ]


def _value(number: exp.Expr, is_signed: bool) -> exp.Expr:
    size = fill(
        "CAST(TRANSLATE(:n, :other, '') AS DOUBLE)", n=number, other=f"{_MINUS}+),¥$€£₩円% "
    )
    signed = "CASE WHEN REGEXP_LIKE(:n, :minus) THEN -1 ELSE 1 END * :size"
    return fill(signed, n=number, minus=f"[{_MINUS}]", size=size) if is_signed else size


def _reads_sign_apart(node: exp.Expr, text: exp.Expr) -> bool:
    """Whether the SELECT looks for a minus in the same text, to put it back."""
    columns = {column.name for column in text.find_all(exp.Column)}
    select = node.parent_select
    return any(
        columns & {column.name for column in holder.find_all(exp.Column)}
        for literal in (select.find_all(exp.Literal, exp.RawString) if select else ())
        if re.search(r"[△▲(]|(?<!\w)-|-(?!\w)", literal.name) and not is_inside(literal, node)
        if (holder := literal.find_ancestor(exp.Predicate, exp.Func, exp.Case))
        if not digits_of(holder)
    )


def _divisor(node: exp.Expr) -> exp.Expr:
    """12.50 may be stripped to 1250, and divided by 100."""
    while isinstance(node.parent, exp.Cast | exp.Paren | exp.Nullif | exp.Coalesce):
        node = node.parent
    division = node.parent
    is_scaled = isinstance(division, exp.Div) and division.this is node
    if division and is_scaled and re.fullmatch(r"10{1,4}(\.0*)?", division.expression.name):
        return exp.Literal.number(division.expression.name)
    return exp.Literal.number(1)
