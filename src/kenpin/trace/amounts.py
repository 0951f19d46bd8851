"""Count rows and total a column, whether it holds numbers or their text."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from sqlglot import exp

from kenpin.engines import Column
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.results.trace import Cause, CauseKind
from kenpin.sql.kinds import FLOATS, NUMBERS
from kenpin.sql.tree import fill

# Each hands on the value of its first argument, perhaps changed.
_OF_FIRST = (
    *(exp.Paren, exp.Cast, exp.Try, exp.ToNumber, exp.Neg, exp.Abs, exp.Round, exp.Floor, exp.Ceil),
    *(
        exp.Trunc,
        exp.Trim,
        exp.Replace,
        exp.RegexpReplace,
        exp.Translate,
        exp.Normalize,
        exp.Nullif,
    ),
    *(exp.Sum, exp.Min, exp.Max, exp.AnyValue, exp.First, exp.Last, exp.Filter, exp.IgnoreNulls),
)
_OF_ANY = (
    *(exp.Coalesce, exp.Greatest, exp.Least),
    *(exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.SafeDivide),
)
# Characters beyond the second list's length are removed.
_WRITTEN, _PLAIN = "０１２３４５６７８９．－−▲△,，¥￥$円 　", "0123456789.----"
_NUMBER = "^[-+]?([0-9]{1,28}([.][0-9]*)?|[.][0-9]+)$"


@dataclass(frozen=True)
class Total:
    rows: int = 0
    amount: Decimal = Decimal(0)

    @classmethod
    def of(cls, rows: Any, amount: Any) -> "Total":
        # A sum of floats is noise beyond this many digits.
        exact = Decimal(f"{amount:.13g}" if isinstance(amount, float) else amount or 0)
        if not exact.is_finite():
            raise KenpinError(tr("The column holds NaN or an infinity, so it has no total."))
        return cls(int(rows or 0), exact)

    def __add__(self, other: "Total") -> "Total":
        return Total(self.rows + other.rows, self.amount + other.amount)

    def __neg__(self) -> "Total":
        return Total(-self.rows, -self.amount)

    def __sub__(self, other: "Total") -> "Total":
        return self + -other

    def because(self, kind: CauseKind, text: str) -> Cause:
        return Cause(kind, self.rows, self.amount, text)


def can_total(column: Column) -> bool:
    return column.kind in (*NUMBERS, "text")


def as_number(value: exp.Expr, column: Column) -> exp.Expr:
    """Text counts as a reader of the file would count it, so that a cast's loss shows."""
    if column.kind in FLOATS:
        return exp.cast(value, exp.DType.DOUBLE)
    if column.kind != "text":
        return value
    plain = exp.Translate(this=value, from_=exp.convert(_WRITTEN), to=exp.convert(_PLAIN))
    is_number = exp.RegexpLike(this=plain.copy(), expression=exp.convert(_NUMBER))
    return fill("CASE WHEN :ok THEN CAST(:text AS DECIMAL(38, 9)) END", ok=is_number, text=plain)


def carried_column(value: exp.Expr) -> exp.Column | None:
    """Return the one column whose amounts an expression hands on, if there is such a one."""
    found, waiting = set[exp.Column](), [value]
    while waiting:
        node = waiting.pop()
        if isinstance(node, exp.Column):
            found.add(node)
        elif isinstance(node, exp.Case):
            waiting += filter(None, [*node.args["ifs"], node.args.get("default")])
        elif isinstance(node, exp.If):
            waiting += filter(None, [node.args.get("true"), node.args.get("false")])
        elif isinstance(node, _OF_FIRST):
            waiting.append(node.this)
        elif isinstance(node, _OF_ANY):
            waiting += node.iter_expressions()
        elif node.find(exp.Column, exp.AggFunc, exp.Query):
            return None
    return found.pop() if len(found) == 1 else None
