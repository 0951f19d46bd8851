"""BigQuery's PIVOT, as the grouping that it stands for."""

import re

from sqlglot import exp

from kenpin.engines.bigquery.translation.library import BIGQUERY
from kenpin.sql.translate.library import Untranslatable


def as_grouping(source: exp.Expr) -> exp.Expr:
    """Take a table or a subquery whose one operator is a PIVOT."""
    rows = source.copy()
    (pivot,) = rows.args.pop("pivots")
    (wanted,) = pivot.args["fields"]
    used = {
        column.name
        for part in (*pivot.expressions, wanted.this)
        for column in part.find_all(exp.Column)
    }
    cells: list[exp.Expr] = [
        exp.Star(except_=[exp.column(name, quoted=True) for name in sorted(used)])
    ]
    for value in wanted.expressions:
        is_it = exp.NullSafeEQ(this=wanted.this, expression=value.unalias())
        for total in pivot.expressions:
            only = exp.Filter(this=total.unalias().copy(), expression=exp.Where(this=is_it.copy()))
            cells.append(only.as_(_name(total.alias, value), quoted=True))
    select = exp.Select(expressions=cells, group=exp.Group(all=True)).from_(rows, copy=False)
    return exp.Subquery(this=select, alias=pivot.args.get("alias"))


def _name(prefix: str, value: exp.Expr) -> str:
    name = value.alias or (value.name if isinstance(value, exp.Literal) else "")
    if not re.fullmatch(r"\w+", name) or (name[0].isdigit() and value.is_string):
        raise Untranslatable(f"PIVOT on {value.sql('bigquery')} with no alias", BIGQUERY.engine)
    return f"{prefix}_{name}" if prefix or name[0].isdigit() else name
