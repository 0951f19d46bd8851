"""Move a condition from an operator's output to its input."""

from collections.abc import Callable, Iterable, Mapping

from sqlglot import exp

from kenpin.sql.tree import bare, operands_of, sources_read
from kenpin.trace.queries import Condition, is_hash

_CANNOT_FAIL = (exp.Column, exp.Predicate, exp.Connector, exp.Not, exp.Paren)


def substituted(
    part: exp.Expr, outputs: Mapping[str, exp.Expr], fold: Callable[[str], str]
) -> exp.Expr:
    """Put each output's expression in place of its name."""

    def replace(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column) or node.table or fold(node.name) not in outputs:
            return node
        value = outputs[fold(node.name)].copy()
        return value if isinstance(value, exp.Column) else exp.Paren(this=value)

    return part.transform(replace)


def aliases_in(part: exp.Expr) -> set[str]:
    return {column.table for column in part.find_all(exp.Column) if column.table}


def reads_only(part: exp.Expr, alias: str) -> bool:
    """Whether a condition can be tested on one item of FROM alone."""
    is_correlated = any(query.find(exp.Column) for query in part.find_all(exp.Select))
    return aliases_in(part) <= {alias} and not is_correlated and not part.find(exp.TableColumn)


def unqualified(part: exp.Expr) -> exp.Expr:
    plain = part.copy()
    for column in plain.find_all(exp.Column):
        column.set("table", None)
    return plain


def cannot_fail(part: exp.Expr) -> bool:
    """Whether it only compares columns, so that no value can make it raise an error."""
    return all(
        isinstance(node, _CANNOT_FAIL) or is_hash(node) or not node.find(exp.Column)
        for node in part.walk()
    )


def after(first: Iterable[exp.Expr], later: Iterable[exp.Expr]) -> Condition:
    """Join two conditions, where a cast in the later may fail on rows that the first removes."""
    guards, parts = tuple(first), tuple(later)
    risky = [part for part in parts if guards and not cannot_fail(part)]
    if not risky:
        return (*guards, *parts)
    guarded = exp.Case(ifs=[exp.If(this=exp.and_(*guards), true=exp.and_(*risky))])
    return (*guards, *filter(cannot_fail, parts), guarded)


def any_of(conditions: list[Condition]) -> Condition:
    distinct = list(dict.fromkeys(conditions))
    if len(distinct) == 1 or not all(distinct):
        return min(distinct, key=len)
    return (exp.or_(*(exp.and_(*condition) for condition in distinct)),)


def filters_of(select: exp.Expr) -> list[exp.Expr]:
    return operands_of(select.args.get("where"), exp.And)


def equal_columns(select: exp.Select) -> Iterable[tuple[exp.Column, exp.Column]]:
    """Yield, both ways round, the pairs of columns that a SELECT's joins equate."""
    for join in select.args.get("joins") or ():
        for part in operands_of(join.args.get("on"), exp.And):
            if isinstance(part, exp.EQ) and len(sources_read(part)) == 2:
                left, right = bare(part.this), bare(part.expression)
                if isinstance(left, exp.Column) and isinstance(right, exp.Column):
                    yield from ((left, right), (right, left))
