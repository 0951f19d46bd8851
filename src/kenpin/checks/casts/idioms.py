"""Expressions that mean something other than what they compute."""

from sqlglot import exp

from kenpin.checks.casts.conversions import conversion_at, is_constant
from kenpin.sql.lineage import Lineage
from kenpin.sql.tree import (
    outputs_named,
    query_behind,
    source_of,
    sources_read,
)


def is_same_in_every_row(node: exp.Expr) -> bool:
    """Whether this is a constant, a name for one, or a subquery that ignores the row."""
    if isinstance(node, exp.Query):
        return not sources_read(node)
    source = source_of(node) if isinstance(node, exp.Column) else None
    query = query_behind(source) if source else None
    if not isinstance(query, exp.Select):
        return is_constant(node)
    ((_, output),) = outputs_named(query, node.name)
    return output is not None and is_same_in_every_row(output.unalias())


def is_round_trip(node: exp.Expr) -> bool:
    """Whether a comparison holds a cast against its own text, which only tests validity."""
    if not isinstance(node, exp.EQ | exp.NEQ | exp.NullSafeEQ | exp.NullSafeNEQ):
        return False
    if not all(side.find(exp.Column) for side in (node.left, node.right)):
        return False
    if len(sources_read(node)) != 1 or node.find(exp.Window, exp.Query, exp.AggFunc):
        return False
    if not any(map(conversion_at, node.walk())) and not node.find(exp.Cast):
        return False
    left, right = (
        {(id(source), name) for source, name in Lineage().of_expression(side).inputs}
        for side in (node.left, node.right)
    )
    return len(left) == 1 and left == right
