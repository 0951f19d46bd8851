"""Questions about a `Select` operator, and queries over its joined rows."""

from collections.abc import Callable, Mapping, Sequence

from sqlglot import exp

from kenpin.sql.tree import is_aggregate, own_nodes, sources_of
from kenpin.trace.operators import Select
from kenpin.trace.queries import column_named, table_for

_PRESENT = "kenpin_present"


def outputs_of(select: Select, fold: Callable[[str], str]) -> dict[str, exp.Expr]:
    return {fold(output.alias_or_name): output.unalias() for output in select.tree.expressions}


def has_aggregate(node: exp.Expr) -> bool:
    return any(map(is_aggregate, own_nodes(node)))


def unnests(node: exp.Expr) -> bool:
    """Whether an output, such as `unnest(tags)`, makes any number of rows out of one."""
    return any(isinstance(n, exp.Explode | exp.ExplodingGenerateSeries) for n in own_nodes(node))


def group_keys(tree: exp.Select) -> list[exp.Expr]:
    group, outputs = tree.args.get("group"), [one.unalias() for one in tree.expressions]
    if group and group.args.get("all"):
        keys = [output for output in outputs if not has_aggregate(output)]
    else:
        named = {output.alias: output.unalias() for output in tree.expressions}
        keys = [
            outputs[int(key.name) - 1]
            if key.is_int
            else named.get(key.name, key)
            if isinstance(key, exp.Column) and not key.table
            else key
            for key in (group.expressions if group else ())
        ]
    return [key for key in keys if key.find(exp.Column)]


def join_clauses(tree: exp.Select) -> list[exp.Expr]:
    return [*(tree.args.get("joins") or ()), *(tree.args.get("laterals") or ())]


def joined_rows(
    tree: exp.Select, clauses: Sequence[exp.Expr], marked: Mapping[str, str]
) -> exp.Select:
    """Return a SELECT with no outputs yet, over the first item of FROM and these joins.

    `marked` has, by alias, what to read in an input's place. `is_present` can tell for these
    whether an outer join found a row.
    """
    rows = exp.Select(from_=tree.args["from_"].copy())
    for clause in clauses:
        rows.append("joins" if isinstance(clause, exp.Join) else "laterals", clause.copy())
    for item in sources_of(rows):
        if isinstance(item, exp.Table) and item.alias in marked:
            ref = f"(select t.*, 1 as {_PRESENT} from {marked[item.alias]})"
            item.replace(table_for(ref, item.args["alias"].this))
    return rows


def is_present(alias: str) -> exp.Expr:
    return column_named(_PRESENT, alias).is_(exp.null()).not_()
