"""Take out of a query what rests on columns of unknown type, so that the rest can be checked."""

from sqlglot import exp

# A value's type matters no further than these.
_BOUNDS = (
    *(exp.Cast, exp.Connector, exp.Not, exp.Struct, exp.PropertyEQ, exp.Alias, exp.Select),
    *(exp.Where, exp.Having, exp.Qualify, exp.Join, exp.Group, exp.Ordered),
    *(exp.Unnest, exp.Table, exp.Lateral),
)
_TABLE_PLACES = (exp.From, exp.Join, exp.Lateral, exp.SetOperation, exp.CTE)


def erase_unsure(query: exp.Query, unsure: frozenset[str]) -> frozenset[str]:
    """Put NULL for each value that reads such a column; return those of the result's names.

    It goes by name alone, and so may erase too much, never too little.

    >>> from kenpin.sql.parse import parse_query
    >>> query = parse_query("select a + 1 as b, cast(a as int) as a from t where b = c", "duckdb")
    >>> set(erase_unsure(query, frozenset("a"))), query.sql()
    ({'b'}, 'SELECT NULL AS b, CAST(NULL AS INT) AS a FROM t WHERE TRUE')
    """
    made: set[str] = set()
    erased: dict[int, exp.Expr] = {}
    waiting = list(query.find_all(exp.Column))
    while hit := [c for c in waiting if _is_named(c, unsure | made)]:
        waiting = [c for c in waiting if not _is_named(c, unsure | made)]
        for value in map(_whole_value, hit):
            erased[id(value)] = value
            made.update(name.lower() for name in _names_of(value))
    remade = {alias.alias.lower() for alias in query.find_all(exp.Alias)}
    for value in erased.values():
        if isinstance(value.parent, exp.Ordered | exp.Group):
            # A constant there would be read as a position.
            value.replace(exp.Anonymous(this="coalesce", expressions=[exp.Null()]))
        elif isinstance(value.parent, exp.Select) and value.arg_key == "expressions":
            value.replace(exp.alias_(exp.Null(), value.output_name or "value", quoted=True))
        else:
            value.replace(exp.true() if _is_test(value) else exp.Null())
    return (unsure - remade) | made


def _is_named(column: exp.Column, names: frozenset[str]) -> bool:
    return not column.is_star and any(part.name.lower() in names for part in column.parts)


def _is_test(node: exp.Expr) -> bool:
    return isinstance(node, exp.Predicate) and not isinstance(node, exp.Any | exp.All)


def _whole_value(node: exp.Expr) -> exp.Expr:
    """Return the widest expression whose type may follow from this one's."""
    while (parent := node.parent) and not _is_test(node):
        if (select := _select_listing(node)) and _is_value(select):
            assert select.parent
            node = select.parent
        elif isinstance(parent, exp.Unnest) and isinstance(parent.parent, exp.In):
            node = parent
        elif isinstance(parent, _BOUNDS):
            break
        else:
            node = parent
    return node


def _select_listing(node: exp.Expr) -> exp.Select | None:
    item = node.parent if isinstance(node.parent, exp.Alias) else node
    is_listed = isinstance(item.parent, exp.Select) and item.arg_key == "expressions"
    return item.parent_select if is_listed else None


def _is_value(select: exp.Select) -> bool:
    around = select.parent
    while isinstance(around, exp.Subquery):
        around = around.parent
    return around is not None and not isinstance(around, _TABLE_PLACES)


def _names_of(value: exp.Expr) -> list[str]:
    """Return the names by which other parts of the query can read a value."""
    parent, select = value.parent, _select_listing(value)
    if _is_test(value) or parent is None:
        return []
    names = [parent.alias_or_name] if isinstance(parent, exp.Alias | exp.PropertyEQ) else []
    owners = [parent, parent.parent] if isinstance(parent, exp.Unnest | exp.Table) else [parent]
    if select:
        names.append(value.output_name)
        whole: exp.Expr = select
        while isinstance(whole.parent, exp.SetOperation | exp.Subquery | exp.CTE):
            whole = whole.parent
            names += whole.alias_column_names
            if isinstance(whole, exp.SetOperation):
                place = (parent if isinstance(parent, exp.Alias) else value).index or 0
                names += [item.output_name for item in whole.selects[place : place + 1]]
    for owner in owners:
        if isinstance(owner, exp.Unnest | exp.Table | exp.Lateral):
            names += [owner.alias, *owner.alias_column_names]
    return list(filter(None, names))
