"""Whether the copies that a join makes of a row change the model's output."""

from collections.abc import Iterator

from sqlglot import exp

from kenpin.checks.rows.query import ResolvedQuery
from kenpin.checks.rows.ties import row_picks
from kenpin.sql.tree import all_in, is_aggregate, is_grouped, source_of

# A second, equal row changes none of these.
_IDEMPOTENT = (
    *(exp.Min, exp.Max, exp.AnyValue, exp.First, exp.Last, exp.ArgMax, exp.ArgMin),
    *(exp.LogicalAnd, exp.LogicalOr, exp.ApproxDistinct, exp.ArrayUniqueAgg),
    *(exp.FirstValue, exp.LastValue, exp.DenseRank),
)


def differences_that_matter(
    select: exp.Select, partner: list[exp.Expr], query: ResolvedQuery
) -> list[exp.Expr] | None:
    """Return the partner's columns in which copies must differ to change the output.

    None means that any copy changes it, and an empty list that none does.
    """
    columns: dict[exp.Expr, None] = {}
    waiting, seen = [select], set()
    for current in waiting:
        if id(current) in seen:
            continue
        seen.add(id(current))
        picks = [pick.node for pick in row_picks(current, query)]
        if any(_counts_copies(node, picks) for node in query.usage.nodes(current)):
            return None
        if picks:
            continue
        if (keys := _merging_keys(current)) is not None:
            columns |= dict.fromkeys(_read_from(partner, keys, query))
        elif readers := query.usage.readers(current):
            waiting += [reader.parent_select for reader in readers if reader.parent_select]
        else:
            return None
    return list(columns)


def _counts_copies(node: exp.Expr, picks: list[exp.Expr]) -> bool:
    if not (isinstance(node, exp.Window) or is_aggregate(node)) or all_in([node], picks):
        return False
    call = node
    while isinstance(call, exp.Window | exp.Filter | exp.IgnoreNulls | exp.WithinGroup):
        call = call.this
    # A window over groups sees no copies, and a named one has no function.
    is_over_groups = (
        isinstance(node, exp.Window) and node.parent_select and is_grouped(node.parent_select)
    )
    is_distinct = call.find(exp.Distinct) is not None
    return not (isinstance(call, (exp.Identifier, *_IDEMPOTENT)) or is_distinct or is_over_groups)


def _merging_keys(select: exp.Select) -> list[exp.Expr] | None:
    """Return the values by which a SELECT merges rows; None if it merges none."""
    outputs = [output for output in select.expressions if not any(map(is_aggregate, output.walk()))]
    if is_grouped(select):
        group = select.args.get("group")
        return [] if not group else outputs if group.args.get("all") else [group]
    holder = select.parent
    while isinstance(holder, exp.SetOperation | exp.Subquery):
        if holder.args.get("distinct"):
            return outputs
        holder = holder.parent
    return outputs if select.args.get("distinct") else None


def _read_from(
    sources: list[exp.Expr], keys: list[exp.Expr], query: ResolvedQuery
) -> Iterator[exp.Expr]:
    for key in keys:
        for step in query.lineage.of_expression(key).steps:
            for column in step.find_all(exp.Column):
                if (source := source_of(column)) and all_in([source], sources):
                    yield column
