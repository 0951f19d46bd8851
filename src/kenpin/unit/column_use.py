"""Which columns a query reads from a table whose columns nobody has declared."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

from kenpin.sql.relations import RelationKey, relation_key

# Functions that engines refuse on an untyped NULL, or that tell text from numbers.
_HINTS: dict[exp.DType, tuple[type[exp.Expr], ...]] = {
    exp.DType.TIMESTAMPNTZ: (exp.TimestampTrunc, exp.DatetimeTrunc, exp.Hour, exp.Minute),
    exp.DType.DATE: (
        exp.DateAdd,
        exp.DateDiff,
        exp.DateSub,
        exp.DateTrunc,
        exp.Day,
        exp.DayOfWeek,
        exp.Extract,
        exp.LastDay,
        exp.Month,
        exp.Quarter,
        exp.TimeToStr,
        exp.Week,
        exp.Year,
    ),
    exp.DType.TEXT: (
        *(exp.Left, exp.Length, exp.Like, exp.Lower, exp.Replace, exp.Right, exp.Split),
        *(exp.StrToDate, exp.StrToTime, exp.Substring, exp.Trim, exp.Upper),
    ),
}


@dataclass
class Use:
    # With the type that a function around the column suggests, if one does.
    columns: dict[str, exp.DType | None] = field(default_factory=dict)
    # Whether a `*` hands the table's columns on to the query's readers.
    passes_on: bool = False


def use_of(table: RelationKey, query: exp.Query, dialect: str) -> Use:
    """Only a column that can come from nowhere else counts.

    >>> from kenpin.sql.parse import parse_query
    >>> sql = "with s as (select * from t) select a, s.b + 1 as c, c from s"
    >>> list(use_of(("t",), parse_query(sql, "duckdb"), "duckdb").columns)
    ['a', 'b']
    """
    scopes = _scopes(query)
    use = Use()

    def is_it(origin: exp.Table | None) -> bool:
        return origin is not None and relation_key(origin, dialect) == table

    for scope in scopes:
        for column in scope.find_all(exp.Column):
            origins = list(_origins_of(column, scope))
            if len(origins) == 1 and is_it(origins[0]):
                use.columns[column.name] = use.columns.get(column.name) or _hint(column)
        for join in scope.expression.args.get("joins") or ():
            for name in (key.name for key in join.args.get("using") or ()):
                sources = _sources(scope).values()
                if len(sources) == 2 and any(
                    is_it(origin) for source in sources for origin in _origins(source, name)
                ):
                    use.columns.setdefault(name, None)
    use.passes_on = not scopes or any(map(is_it, _origins(scopes[-1], "")))
    return use


def output_names(query: exp.Query) -> list[str]:
    """Return the names that a query spells out, looking through `select *` from its own parts."""

    def names(source: exp.Expr | Scope) -> Iterator[str]:
        if isinstance(source, Scope):
            for select in _selects(source):
                if select.is_star:
                    for inner in _starred(select, _first(source)):
                        yield from names(inner)
                elif select.output_name:
                    yield select.output_name

    scopes = _scopes(query)
    return list(dict.fromkeys(names(scopes[-1]))) if scopes else []


def _scopes(query: exp.Query) -> list[Scope]:
    # sqlglot's scopes fail an assertion on DuckDB's PIVOT statement.
    if any(pivot.this for pivot in query.find_all(exp.Pivot)):
        return []
    try:
        return traverse_scope(query)
    except SqlglotError:
        return []


def _origins_of(column: exp.Column, scope: Scope) -> Iterator[exp.Table | None]:
    sources = _sources(scope)
    if column.is_star or (column.name.lower() in sources and not column.table):
        return
    if column.table:
        if source := sources.get(column.table.lower()):
            yield from _origins(source, column.name)
    # In a subquery, a bare name may be the outer query's.
    elif not scope.is_subquery and not _may_be_alias(column, scope):
        for source in sources.values():
            yield from _origins(source, column.name)


def _origins(source: exp.Expr | Scope, name: str) -> Iterator[exp.Table | None]:
    """Yield each table that this column may come from, and None where a query spells it out."""
    if not isinstance(source, Scope) or not isinstance(source.expression, exp.Query):
        yield source if isinstance(source, exp.Table) and source.name else None
    elif name and name.lower() in (select.output_name.lower() for select in _selects(source)):
        yield None
    else:
        for select in _selects(source):
            if select.is_star:
                for inner in _starred(select, _first(source)):
                    yield from _origins(inner, name)


def _first(scope: Scope) -> Scope:
    while branches := scope.set_operation_scopes:
        scope = branches[0]
    return scope


def _selects(scope: Scope) -> list[exp.Expr]:
    return list(getattr(_first(scope).expression, "selects", ()))


def _sources(scope: Scope) -> dict[str, exp.Expr | Scope]:
    return {name.lower(): source for name, (_, source) in scope.selected_sources.items()}


def _starred(star: exp.Expr, scope: Scope) -> list[exp.Expr | Scope]:
    alias = star.table.lower() if isinstance(star, exp.Column) else ""
    return [source for name, source in _sources(scope).items() if alias in ("", name)]


def _may_be_alias(column: exp.Column, scope: Scope) -> bool:
    for select in _selects(scope):
        if any(inner is column for inner in select.find_all(exp.Column)):
            return False
        if select.alias.lower() == column.name.lower():
            return True
    return False


def _hint(column: exp.Column) -> exp.DType | None:
    if isinstance(column.parent, exp.TryCast) and column.parent.is_type(
        *exp.DataType.TEMPORAL_TYPES
    ):
        return exp.DType.TEXT
    if column.arg_key == "this" or isinstance(column.parent, exp.Extract | exp.DateDiff):
        return next(
            (kind for kind, uses in _HINTS.items() if isinstance(column.parent, uses)), None
        )
    return None
