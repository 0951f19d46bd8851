"""Questions about a query's shape, and ways to make new queries from its parts."""

from collections.abc import Iterator
from functools import cache

from sqlglot import exp, parse_one

from kenpin.sql.relations import find_cte, put_in_place

# DuckDB's aggregates that sqlglot takes for plain functions.
_OTHER_AGGREGATES = frozenset(
    "arbitrary arg_max_null arg_max_nulls_last arg_min_null arg_min_nulls_last bitstring_agg "  # noqa: SIM905
    "entropy favg fsum geomean histogram kahan_sum kurtosis_pop mad mean product "
    "reservoir_quantile sem sumkahan wavg weighted_avg".split()
)
CALL_WRAPPERS = (exp.Filter, exp.WithinGroup, exp.IgnoreNulls, exp.RespectNulls)


def fill(template: str, **parts: exp.Expr | str | int) -> exp.Expr:
    """Return a template with copies of the parts in place of its `:names`.

    >>> fill(":a * LENGTH(:b)", a=parse_one("1 + 2"), b="it's").sql()
    "(1 + 2) * LENGTH('it''s')"
    """
    tree = exp.paren(_parsed(template))
    for place in list(tree.find_all(exp.Placeholder)):
        part = exp.convert(parts[place.name], copy=True)
        is_operation = isinstance(part, exp.Binary | exp.Unary | exp.Predicate | exp.AtTimeZone)
        place.replace(exp.Paren(this=part) if is_operation else part)
    filled: exp.Expr = tree.this.pop()
    return filled


@cache
def _parsed(template: str) -> exp.Expr:
    return parse_one(template)


def own_nodes(node: exp.Expr) -> Iterator[exp.Expr]:
    """Walk an expression without entering its subqueries."""
    return node.walk(prune=lambda inner: isinstance(inner, exp.Query))


def operands_of(node: exp.Expr | None, connector: type[exp.Connector]) -> list[exp.Expr]:
    """
    >>> [part.sql() for part in operands_of(parse_one("(a AND b) AND (c OR d)"), exp.And)]
    ['a', 'b', 'c OR d']
    """
    found, waiting = [], [node] if node else []
    while waiting:
        part = waiting.pop()
        if isinstance(part, exp.Paren | exp.Where | exp.Having | exp.Qualify):
            waiting.append(part.this)
        elif isinstance(part, connector):
            waiting += [part.right, part.left]
        else:
            found.append(part)
    return found


def bare(node: exp.Expr) -> exp.Expr:
    while isinstance(node, exp.Paren | exp.Alias):
        node = node.this
    return node


def unqualified_sql(node: exp.Expr, dialect: str) -> str:
    """Write an expression for a message, without the tables and quotes that qualifying adds."""
    plain = node.transform(lambda x: exp.column(x.name) if isinstance(x, exp.Column) else x)
    return plain.sql(dialect, comments=False)


def null_test(node: exp.Expr) -> tuple[exp.Expr, bool] | None:
    """Return what a condition tests for NULL, and whether it holds when that is NULL."""
    node = bare(node)
    if isinstance(node, exp.Not):
        inner = null_test(node.this)
        return inner and (inner[0], not inner[1])
    is_test = isinstance(node, exp.Is | exp.NullSafeEQ | exp.NullSafeNEQ)
    if is_test and isinstance(node.expression, exp.Null):
        return bare(node.this), not (node.args.get("negate") or isinstance(node, exp.NullSafeNEQ))
    return None


def is_aggregate(node: exp.Expr) -> bool:
    """Whether this is a call that merges rows, as opposed to a window's function."""
    call = node
    while isinstance(call, CALL_WRAPPERS):
        call = call.this
    if not isinstance(call, exp.AggFunc) and not (
        isinstance(call, exp.Anonymous) and call.name.lower() in _OTHER_AGGREGATES
    ):
        return False
    while isinstance(node.parent, CALL_WRAPPERS) and node.arg_key == "this":
        node = node.parent
    return not (isinstance(node.parent, exp.Window) and node.arg_key == "this")


def spans_rows(node: exp.Expr) -> bool:
    """Whether an expression holds an aggregate or a window."""
    return any(isinstance(inner, exp.Window) or is_aggregate(inner) for inner in own_nodes(node))


def is_grouped(select: exp.Select) -> bool:
    return bool(select.args.get("group") or select.args.get("having")) or any(
        is_aggregate(node) for output in select.expressions for node in own_nodes(output)
    )


def branches(query: exp.Expr) -> list[exp.Expr]:
    """Return the SELECTs of a set operation, left to right; of any other query, itself."""
    found, waiting = [], [query]
    while waiting:
        part = waiting.pop()
        if isinstance(part, exp.Subquery):
            waiting.append(part.this)
        elif isinstance(part, exp.SetOperation):
            waiting += [part.expression, part.this]
        else:
            found.append(part)
    return found


def is_by_name(query: exp.Expr) -> bool:
    return bool(query.unnest().args.get("by_name"))


def output_names(query: exp.Expr) -> list[str]:
    selects = branches(query) if is_by_name(query) else branches(query)[:1]
    names = [output.output_name or "*" for select in selects for output in select.expressions]
    return list(dict.fromkeys(names)) if is_by_name(query) else names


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


def sources_of(select: exp.Expr) -> list[exp.Expr]:
    """Return the items of a SELECT's FROM clause, in order."""
    clauses = [select.args.get("from_"), *(select.args.get("joins") or [])]
    return [clause.this for clause in clauses if clause] + (select.args.get("laterals") or [])


def query_behind(source: exp.Expr) -> exp.Expr | None:
    """Return the CTE or subquery that an item of FROM reads, if it is one."""
    if isinstance(source, exp.Table):
        cte = find_cte(source)
        return cte.this.unnest() if cte else None
    inner = source.this if isinstance(source, exp.Lateral) else source
    is_query = isinstance(inner, exp.Subquery) and isinstance(inner.unnest(), exp.Query)
    return inner.unnest() if is_query else None


def source_of(column: exp.Column | exp.TableColumn) -> exp.Expr | None:
    """Return the item of FROM that a qualified column, or a whole row, belongs to."""
    alias = column.table if isinstance(column, exp.Column) else column.name
    select = column.parent_select if alias else None
    while select is not None:
        for source in sources_of(select):
            if source.alias_or_name == alias and not is_inside(column, source):
                return source
        select = select.parent_select
    return None


def sources_read(node: exp.Expr) -> list[exp.Expr]:
    """Return the items of FROM, outside this expression, whose columns it reads."""
    columns = (found for found in node.walk() if isinstance(found, exp.Column | exp.TableColumn))
    sources = {id(source): source for source in map(source_of, columns) if source is not None}
    return [source for source in sources.values() if not is_inside(source, node)]


def is_inside(node: exp.Expr, ancestor: exp.Expr) -> bool:
    current: exp.Expr | None = node
    while current is not None and current is not ancestor:
        current = current.parent
    return current is not None


def all_in(nodes: list[exp.Expr], others: list[exp.Expr]) -> bool:
    """`in` would compare nodes by value."""
    return {id(node) for node in nodes} <= {id(other) for other in others}


def rows_from(sources: list[exp.Expr], conditions: list[exp.Expr]) -> exp.Select:
    """Return a SELECT with no outputs yet, that joins these items of FROM as the author does."""
    select = exp.Select()
    for source in sources:
        if source is sources[0]:
            select.set("from_", exp.From(this=source.copy()))
        elif isinstance(source.parent, exp.Join):
            select.append("joins", source.parent.copy())
        else:
            select.append("laterals", source.copy())
    return select.where(*(condition.copy() for condition in conditions), copy=False)


def put_query(table: exp.Table, query: exp.Query) -> None:
    """Put a query in a table's place, marked as `given`: its rows are that table's."""
    query.meta.update(given=True, label=table.name)
    put_in_place(table, exp.Subquery(this=query))


def aliased(query: exp.Expr, name: str) -> exp.Subquery:
    return exp.Subquery(this=query, alias=exp.TableAlias(this=exp.to_identifier(name)))


def with_ctes(select: exp.Select, place: exp.Expr) -> exp.Select:
    """Give a new SELECT the CTEs that are visible at a place in another query."""
    child = place
    while (node := child.parent) is not None:
        visible: exp.With | None = None
        if isinstance(node, exp.With):
            assert child.index is not None
            ctes = node.expressions[: child.index + bool(node.recursive)]
            visible = exp.With(expressions=[cte.copy() for cte in ctes], recursive=node.recursive)
        elif node.args.get("with_") is not None and node.args["with_"] is not child:
            visible = node.args["with_"].copy()
        if visible and visible.expressions:
            if select.args.get("with_"):
                select = exp.select("*").from_(aliased(select, "kenpin_inner"), copy=False)
            select.set("with_", visible)
        child = node
    return select
