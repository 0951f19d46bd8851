"""BigQuery's PIVOT and UNPIVOT, as the grouping and the union that they stand for."""

import re

from sqlglot import exp

from kenpin.engines.bigquery.translation.library import BIGQUERY
from kenpin.language import tr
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


def as_union(source: exp.Expr) -> exp.Expr:
    """Take a table or a subquery whose one operator is an UNPIVOT."""
    rows = source.copy()
    (unpivot,) = rows.args.pop("pivots")
    (listed,), (values,) = unpivot.args["fields"], unpivot.expressions
    groups = [_parts(group.unalias()) for group in listed.expressions]
    used = dict.fromkeys(column.name for group in groups for column in group)
    selects = []
    for group, columns in zip(listed.expressions, groups, strict=True):
        if len(columns) != len(_parts(values)):
            raise Untranslatable(tr("UNPIVOT of lists of different lengths"), BIGQUERY.engine)
        label = group.args.get("alias") or exp.Literal.string("_".join(c.name for c in columns))
        select = exp.select(
            exp.Star(except_=[exp.column(name, quoted=True) for name in used]),
            *(c.as_(v.name, quoted=True) for c, v in zip(columns, _parts(values), strict=True)),
            label.as_(listed.this.name, quoted=True),
        ).from_(rows.copy())
        filled = exp.or_(*(column.is_(exp.Null()).not_() for column in columns))
        selects.append(select if unpivot.args.get("include_nulls") else select.where(filled))
    whole = exp.union(*selects, distinct=False) if selects[1:] else selects[0]
    return exp.Subquery(this=whole, alias=unpivot.args.get("alias"))


def _parts(node: exp.Expr) -> list[exp.Expr]:
    return node.expressions if isinstance(node, exp.Tuple) else [node.unnest()]


def _name(prefix: str, value: exp.Expr) -> str:
    name = value.alias or (value.name if isinstance(value, exp.Literal) else "")
    if not re.fullmatch(r"\w+", name) or (name[0].isdigit() and value.is_string):
        raise Untranslatable(
            tr("PIVOT on {value} with no alias", value=value.sql("bigquery")), BIGQUERY.engine
        )
    return f"{prefix}_{name}" if prefix or name[0].isdigit() else name
