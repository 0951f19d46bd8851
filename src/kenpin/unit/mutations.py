"""Small changes to a query, of the kind that a slip would make and a good test would notice."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property, lru_cache

from sqlglot import exp

from kenpin.sql.parse import parse_query, to_sql
from kenpin.sql.tree import operands_of

# The CTE, the text before and after, and which of several such in that CTE.
MutantKey = tuple[str, str, str, int]

_SWAPS: dict[type[exp.Expr], type[exp.Expr]] = {
    exp.GT: exp.GTE,
    exp.GTE: exp.GT,
    exp.LT: exp.LTE,
    exp.LTE: exp.LT,
    exp.EQ: exp.NEQ,
    exp.NEQ: exp.EQ,
    exp.And: exp.Or,
    exp.Or: exp.And,
    exp.Add: exp.Sub,
    exp.Sub: exp.Add,
    exp.Mul: exp.Div,
    exp.Div: exp.Mul,
    exp.Sum: exp.Max,
    exp.Avg: exp.Max,
    exp.Min: exp.Max,
    exp.Max: exp.Min,
    exp.Lag: exp.Lead,
    exp.Lead: exp.Lag,
    exp.Greatest: exp.Least,
    exp.Least: exp.Greatest,
    exp.LogicalAnd: exp.LogicalOr,
    exp.LogicalOr: exp.LogicalAnd,
    exp.Floor: exp.Ceil,
    exp.Ceil: exp.Floor,
}
# Each is replaced by its first argument.
_DROPPED_CALLS = (exp.Coalesce, exp.Nullif, exp.Lower, exp.Upper, exp.Trim, exp.Abs, exp.Round)
# Where a number is a value, not a size or a position.
_NUMBER_PLACES = (exp.Binary, exp.Between, exp.Case, exp.If, exp.Coalesce, exp.Neg)
_FILTERS = (exp.Where, exp.Having, exp.Qualify)
_LONGEST_LABEL = 70


@dataclass(frozen=True)
class Mutant:
    key: MutantKey
    # In the compiled SQL.
    line: int | None
    _query: exp.Query = field(repr=False)
    _old: exp.Expr = field(repr=False)
    _new: exp.Expr = field(repr=False)
    _dialect: str

    @cached_property
    def sql(self) -> str:
        if self._old is self._query:
            return to_sql(self._new, self._dialect)
        self._old.replace(self._new)
        try:
            return to_sql(self._query, self._dialect)
        finally:
            self._new.replace(self._old)


@lru_cache(maxsize=8)
def mutants_of(sql: str, dialect: str) -> Mapping[MutantKey, Mutant]:
    """Raises SqlError for SQL that cannot be read.

    >>> for mutant in mutants_of("select sum(a) from t where a > b", "duckdb").values():
    ...     print(mutant.sql)
    SELECT MAX(a) FROM t WHERE a > b
    SELECT SUM(a) FROM t WHERE a >= b
    SELECT SUM(a) FROM t WHERE TRUE
    """
    query, found = parse_query(sql, dialect), {}
    seen = Counter[tuple[str, str, str]]()
    for node in list(query.walk(bfs=False, prune=_may_never_end)):
        for new in _changes(node):
            cte = node.find_ancestor(exp.CTE)
            name = (cte.alias if cte else "", _label(node, dialect), _label(new, dialect))
            seen[name] += 1
            key = (*name, seen[name])
            found[key] = Mutant(key, _line_of(node), query, node, new, dialect)
    return dict(sorted(found.items(), key=lambda pair: pair[1].line or 0))


def _may_never_end(node: exp.Expr) -> bool:
    """A recursive CTE might not stop without one of its conditions."""
    is_recursive = isinstance(node.parent, exp.With) and node.parent.recursive
    return is_recursive and isinstance(node.this, exp.Union)


def _changes(node: exp.Expr) -> Iterator[exp.Expr]:
    reads_data = isinstance(node, exp.Condition) and node.find(exp.Column, exp.Star, exp.Window)
    if reads_data and type(node) in _SWAPS and not _is_repeated_in_group_by(node):
        yield _SWAPS[type(node)](**node.copy().args)
    if reads_data and isinstance(node, _DROPPED_CALLS) and not _is_repeated_in_group_by(node):
        yield exp.paren(node.this) if isinstance(node.this, exp.Binary) else node.this.copy()
    if reads_data and (neutral := _neutral_for(node)):
        yield neutral
    match node:
        case exp.Literal() if node.is_number and _is_a_value(node):
            yield exp.Literal.number(format(Decimal(node.name) + 1, "f"))
        case exp.Literal() | exp.Column() if _is_else_or_choice(node):
            yield exp.Null()
        case exp.Between():
            value, low, high = (node.args[part] for part in ("this", "low", "high"))
            yield exp.paren(exp.and_(value > low, value <= high))
            yield exp.paren(exp.and_(value >= low, value < high))
        case exp.In() | exp.Is() | exp.Like() | exp.ILike() | exp.Exists() if reads_data:
            yield exp.paren(exp.not_(node))
        case exp.Count(this=exp.Distinct(expressions=[only])):
            yield exp.Count(this=only.copy())
        case exp.Count() if not isinstance(node.parent, exp.Window | exp.Filter):
            yield exp.Least(this=node.copy(), expressions=[exp.Literal.number(1)])
        case _:
            yield from _changed_clauses(node)


def _changed_clauses(node: exp.Expr) -> Iterator[exp.Expr]:
    match node:
        case exp.Join() if node.kind in ("", "INNER", "OUTER") and _has_condition(node):
            yield _with(node, side=None if node.side in ("LEFT", "RIGHT") else "LEFT", kind=None)
        case exp.Select() if node.args.get("distinct"):
            yield _with(node, distinct=None)
        case exp.Union() if not isinstance(node.parent, exp.Union):
            yield _with(node, distinct=not node.args.get("distinct"))
        case exp.Window() if node.args.get("partition_by"):
            yield _with(node, partition_by=None)
        case exp.Ordered() if _order_matters(node):
            yield _with(node, desc=not node.args.get("desc"))


def _neutral_for(node: exp.Expr) -> exp.Expr | None:
    """Return what takes a condition's place if it is dropped; None for any other node."""
    around = node.parent
    if isinstance(around, exp.If) and node.arg_key == "this":
        return exp.false()
    while isinstance(around, exp.Paren):
        around = around.parent
    if operands_of(node, exp.And) != [node] or isinstance(node, exp.Or):
        return None
    if isinstance(around, exp.Or):
        return exp.false()
    return exp.true() if isinstance(around, (*_FILTERS, exp.And)) else None


def _is_else_or_choice(node: exp.Expr) -> bool:
    """Say whether it is a CASE's ELSE, or the value after WHEN in `CASE x WHEN`."""
    around = node.parent
    if _is_repeated_in_group_by(node) or not isinstance(around, exp.Case | exp.If):
        return False
    is_choice = isinstance(around.parent, exp.Case) and around.parent.this
    return node.arg_key in ("default", "false") or bool(is_choice and node.arg_key == "this")


def _is_a_value(number: exp.Literal) -> bool:
    around = number.parent
    if not isinstance(around, _NUMBER_PLACES) or _is_repeated_in_group_by(number):
        return False
    return not isinstance(around, exp.Predicate) or bool(around.find(exp.Column, exp.Func))


def _is_repeated_in_group_by(node: exp.Expr) -> bool:
    return isinstance(node.find_ancestor(exp.Group, exp.Select), exp.Group)


def _has_condition(join: exp.Join) -> bool:
    return bool(join.args.get("on") or join.args.get("using"))


def _order_matters(key: exp.Ordered) -> bool:
    """A test does not compare the order of rows."""
    owner = key.parent and key.parent.parent
    if not isinstance(owner, exp.Query):
        return True
    return bool(owner.args.get("limit") or owner.args.get("distinct"))


def _with(node: exp.Expr, **changes: object) -> exp.Expr:
    changed = node.copy()
    for name, value in changes.items():
        changed.set(name, value)
    return changed


def _label(node: exp.Expr, dialect: str) -> str:
    match node:
        case exp.Join():
            return f"{node.side or 'INNER'} JOIN {node.this.alias_or_name}"
        case exp.Select():
            return "SELECT DISTINCT" if node.args.get("distinct") else "SELECT"
        case exp.Union():
            return "UNION" if node.args.get("distinct") else "UNION ALL"
        case exp.Ordered():
            return f"{_label(node.this, dialect)} {'DESC' if node.args.get('desc') else 'ASC'}"
    text = node.sql(dialect, comments=False)
    if len(text) <= _LONGEST_LABEL:
        return text
    # The change is at the top, so its parts are what can be cut.
    short = node.copy()
    for part in list(short.iter_expressions()):
        part.replace(exp.Var(this=_cut(part.sql(dialect, comments=False), _LONGEST_LABEL // 2)))
    return _cut(short.sql(dialect, comments=False), 2 * _LONGEST_LABEL)


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length // 2]}...{text[-length // 2 :]}"


def _line_of(node: exp.Expr) -> int | None:
    start = node.expression if isinstance(node, exp.Union) else node
    if isinstance(node, exp.Select):
        start = node.expressions[0]
    return min((part.meta["line"] for part in start.walk() if "line" in part.meta), default=None)
