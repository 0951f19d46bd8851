"""Which stored columns an expression is made from."""

from sqlglot import exp

from kenpin.checks.casts.conversions import conversion_at, is_constant
from kenpin.checks.tree import (
    branches,
    is_by_name,
    output_names,
    query_behind,
    source_of,
    sources_read,
)


def outputs_named(query: exp.Expr, name: str) -> list[tuple[exp.Expr, exp.Expr | None]]:
    """Return each branch of a query, with the expression that it gives that column."""
    names = output_names(query)
    found: list[tuple[exp.Expr, exp.Expr | None]] = []
    for branch in branches(query):
        own_names = output_names(branch) if is_by_name(query) else names
        position = next((own_names.index(n) for n in (name, "*") if n in own_names), None)
        if position is not None and position < len(branch.expressions):
            found.append((branch, branch.expressions[position]))
        else:
            found.append((branch, None))
    return found


def stored_columns(node: exp.Expr) -> list[tuple[exp.Expr, str]]:
    """Return each column's table, or other item of FROM, and its name."""
    found: dict[tuple[int, str], tuple[exp.Expr, str]] = {}
    seen: set[tuple[int, str]] = set()
    waiting = [node]
    while waiting:
        for column in waiting.pop().find_all(exp.Column, bfs=False):
            source = source_of(column)
            if source is None or (key := (id(source), column.name)) in seen:
                continue
            seen.add(key)
            if (query := query_behind(source)) is not None:
                waiting += [output for _, output in outputs_named(query, column.name) if output]
            elif sources_read(source):
                waiting.append(source)
            else:
                found[key] = source, column.name
    return list(found.values())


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
        {(id(source), name) for source, name in stored_columns(side)}
        for side in (node.left, node.right)
    )
    return len(left) == 1 and left == right
