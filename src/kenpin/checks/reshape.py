"""Rewrite a query so that an extra column changes none of its rows."""

from sqlglot import exp

from kenpin.checks.casts.conversions import conversion_at, is_constant
from kenpin.engines import engine_for
from kenpin.language import tr
from kenpin.sql.parse import SqlError
from kenpin.sql.relations import find_cte
from kenpin.sql.tree import (
    aliased,
    branches,
    is_aggregate,
    output_names,
    own_nodes,
    query_behind,
    sources_of,
    sources_read,
)

# The parts of a SELECT that marks are followed through, or that hold no value.
_FOLLOWED = frozenset(
    {"with_", "expressions", "from_", "joins", "laterals", "where", "group", "having", "qualify"}
    | {"windows", "distinct", "order", "sort", "cluster", "distribute", "limit", "offset"}
)


class ConversionFinder:
    """Tells whether a query holds a conversion, or reads a CTE or an outer row that does."""

    def __init__(self) -> None:
        self._known: dict[int, tuple[exp.Expr, bool]] = {}

    def __call__(self, query: exp.Expr) -> bool:
        if id(query) not in self._known:
            self._known[id(query)] = query, False
            reaches = any(map(self._converts, query.walk())) or self._is_given_one(query)
            self._known[id(query)] = query, reaches
        return self._known[id(query)][1]

    def _is_given_one(self, query: exp.Expr) -> bool:
        outer = [] if isinstance(query.parent, exp.CTE) else sources_read(query)
        return any(map(self, filter(None, map(query_behind, outer))))

    def _converts(self, node: exp.Expr) -> bool:
        cte = find_cte(node) if isinstance(node, exp.Table) else None
        return self(cte.this) if cte else conversion_at(node) is not None


def is_wrapper(select: exp.Expr) -> bool:
    """Whether this SELECT was put around one of the author's, and only passes its columns on."""
    return bool(select.meta_get("wrapper"))


def is_isolated(select: exp.Expr) -> bool:
    """Whether marks cannot leave this wrapper, and are counted in the rows that it reads."""
    return bool(select.meta_get("isolated"))


def reshape(query: exp.Expr, dialect: str) -> exp.Select:
    """Return a wrapper around the rewritten query."""
    query = query.unnest().pop()
    if not any(query.args.get(clause) for clause in ("limit", "distinct")):
        query.set("order", None)
    root = _wrap(query)
    root.set("with_", query.args["with_"].pop() if query.args.get("with_") else None)
    reaches = ConversionFinder()
    queries = root.find_all(exp.Select, exp.SetOperation)
    for inner in [inner for inner in queries if inner is not root and reaches(inner)]:
        _refuse_the_unknown(inner, reaches, dialect)
        if _must_keep_its_columns(inner):
            _wrap(inner).meta["isolated"] = True
        elif _is_in_expression(inner):
            _wrap(inner)
        _spell_out_grouping(inner)
        if not engine_for(dialect).syntax.matches_grouped_expressions:
            _aggregate_repeated_keys(inner)
    if engine_for(dialect).casts.has_safe_twin:
        # The probe reaches rows that the model filters out first; it must not fail on them.
        for cast in list(root.find_all(exp.Cast)):
            if not (is_constant(cast.this) or cast.find_ancestor(exp.Try)):
                lenient = cast.replace(exp.TryCast(**cast.args))
                lenient.meta.update(cast.meta)
    return root


def _wrap(query: exp.Expr) -> exp.Select:
    names = output_names(query)
    outputs: list[exp.Expr] = (
        [exp.Star()]
        if "*" in names
        else [exp.column(name, "kenpin_rows", quoted=True) for name in names]
    )
    wrapper = exp.Select(expressions=outputs)
    wrapper.meta["wrapper"] = True
    query.replace(wrapper)
    wrapper.set("from_", exp.From(this=aliased(query, "kenpin_rows")))
    for branch in branches(query):
        # BigQuery's SELECT AS STRUCT.
        if isinstance(branch, exp.Select) and branch.args.get("kind"):
            wrapper.set("kind", branch.args["kind"])
            branch.set("kind", None)
    return wrapper


def _holder(query: exp.Expr) -> exp.Expr | None:
    parent = query.parent
    while isinstance(parent, exp.Subquery):
        parent = parent.parent
    return parent


def _is_in_expression(query: exp.Expr) -> bool:
    holder = _holder(query)
    if isinstance(holder, exp.Join):
        return query.find_ancestor(exp.Subquery) is holder.args.get("on")
    return not isinstance(holder, exp.CTE | exp.From | exp.Lateral | exp.SetOperation)


def _must_keep_its_columns(query: exp.Expr) -> bool:
    holder = _holder(query)
    if isinstance(holder, exp.Except | exp.Intersect):
        return True
    return isinstance(query, exp.Select) and isinstance(holder, exp.Union) and _recurs(holder)


def _recurs(union: exp.Expr) -> bool:
    while isinstance(holder := _holder(union), exp.Union):
        union = holder
    return isinstance(holder, exp.CTE) and any(
        find_cte(table) is holder for table in union.find_all(exp.Table)
    )


def _spell_out_grouping(query: exp.Expr) -> None:
    """Turn DISTINCT, UNION and GROUP BY ALL into GROUP BY over the author's columns."""
    if (group := query.args.get("group")) and group.args.get("all") and not group.expressions:
        keys = [
            output.unalias().copy()
            for output in query.expressions
            if not is_constant(output)
            and not any(is_aggregate(n) or isinstance(n, exp.Window) for n in own_nodes(output))
        ]
        query.set("group", exp.Group(expressions=keys) if keys else None)
    distinct = query.args.get("distinct")
    if not distinct or isinstance(query, exp.Except | exp.Intersect):
        return
    if isinstance(query, exp.Union):
        if _recurs(query):
            return
        if isinstance(query.parent, exp.Union) and query.parent.meta_get("was_distinct"):
            query.set("distinct", False)
            query.meta["was_distinct"] = True
            return
        query.meta["was_distinct"] = True
    elif distinct.args.get("on"):
        return
    if "*" in output_names(query):
        raise SqlError(tr("The columns under a DISTINCT or UNION could not be listed."))
    query.set("distinct", False if isinstance(query, exp.Union) else None)
    wrapper = _wrap(query)
    wrapper.set("group", exp.Group(expressions=[key.copy() for key in wrapper.expressions]))
    if query.args.get("limit"):
        for clause in ("order", "limit", "offset"):
            wrapper.set(clause, query.args.get(clause))
            query.set(clause, None)
        by_value = {output.unalias(): output.output_name for output in query.expressions}
        for ordered in wrapper.find_all(exp.Ordered):
            if ordered.parent_select is wrapper and ordered.this in by_value:
                ordered.set("this", exp.column(by_value[ordered.this], quoted=True))


def _aggregate_repeated_keys(query: exp.Expr) -> None:
    """BigQuery's HAVING takes a key by its alias, but not written out as it is by now."""
    group = query.args.get("group")
    keys = [key for key in group.expressions if not isinstance(key, exp.Column)] if group else []
    for clause in filter(None, map(query.args.get, ("having", "qualify")) if keys else []):
        outside = clause.walk(prune=lambda node: node in keys or is_aggregate(node))
        for key in [node for node in outside if node in keys and not is_constant(node)]:
            key.replace(exp.AnyValue(this=key.copy()))


def _refuse_the_unknown(query: exp.Expr, reaches: ConversionFinder, dialect: str) -> None:
    """No conversion may be skipped just because its place was not foreseen."""
    if not isinstance(query, exp.Select):
        return
    for clause, part in query.args.items():
        if part and clause not in _FOLLOWED and clause not in ("kind", "hint", "locks", "sample"):
            raise SqlError(
                tr("Casts cannot be followed through {syntax}.", syntax=clause.rstrip("_").upper())
            )
    for node in query.walk(prune=lambda node: node is not query and isinstance(node, exp.Select)):
        if isinstance(node, exp.Columns | exp.PositionalColumn) and (
            node.find_ancestor(exp.Cast, exp.Try) or any(map(reaches, sources_of(query)))
        ):
            raise SqlError(
                tr("Casts cannot be followed through {syntax}.", syntax=node.sql(dialect))
            )
        if isinstance(node, exp.Table | exp.Subquery) and node.args.get("joins") and reaches(node):
            raise SqlError(tr("Casts cannot be followed through a join in parentheses."))
