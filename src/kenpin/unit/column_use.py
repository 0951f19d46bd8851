"""Which columns a query reads from a table whose columns nobody has declared."""

import re
from dataclasses import dataclass, field

from sqlglot import exp

from kenpin.sql.lineage import Lineage
from kenpin.sql.relations import RelationKey, relation_key
from kenpin.sql.tree import sources_of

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
    exp.DType.JSONB: (
        *(exp.JSONBExtract, exp.JSONBExtractScalar, exp.JSONBContainsTopKey),
        *(exp.JSONBContainsAnyTopKeys, exp.JSONBContainsAllTopKeys),
    ),
}


@dataclass
class Use:
    # With the type that a function around the column suggests, if one does.
    columns: dict[str, exp.DType | None] = field(default_factory=dict)
    # The same, in lower case, for a column that is used under another name.
    hints: dict[str, exp.DType] = field(default_factory=dict)
    # Whether a `*` hands the table's columns on to the query's readers.
    passes_on: bool = False


def use_of(table: RelationKey, query: exp.Query, dialect: str) -> Use:
    """Only a column that can come from nowhere else counts.

    >>> from kenpin.sql.parse import parse_query
    >>> sql = "with s as (select * from t) select a, s.b + 1 as c, c from s"
    >>> list(use_of(("t",), parse_query(sql, "duckdb"), "duckdb").columns)
    ['a', 'b']
    """
    lineage, use = Lineage(), Use()

    def is_it(origin: exp.Table | None) -> bool:
        return origin is not None and relation_key(origin, dialect) == table

    for column in query.find_all(exp.Column, bfs=False):
        origins, hint = [] if column.is_star else lineage.tables_with(column), _hint(column)
        if len(origins) == 1 and is_it(origins[0]) and (name := _stored_name(column)):
            use.columns[name] = use.columns.get(name) or hint
        elif hint and (origin := lineage.of_expression(column)).is_plain_copy:
            names = [name for source, name in origin.inputs if is_it(source)]
            use.hints |= dict.fromkeys(names if len(origin.inputs) == 1 else (), hint)
    for join in query.find_all(exp.Join):
        sources = sources_of(join.parent or join)
        for key in join.args.get("using") or () if len(sources) == 2 else ():
            if any(is_it(t) for one in sources for t in lineage.tables_behind(one, key.name)):
                use.columns.setdefault(key.name, None)
    # DuckDB's PIVOT statement reads all that it does not name.
    is_opaque = any(pivot.this for pivot in query.find_all(exp.Pivot))
    use.passes_on = is_opaque or any(map(is_it, lineage.tables_behind(query)))
    return use


def _stored_name(column: exp.Column) -> str | None:
    """None is for a whole row, a struct's field, and a word that only looks like a column."""
    select, aliases = column.parent_select, set()
    while select:
        aliases |= {source.alias_or_name.lower() for source in sources_of(select)}
        select = select.parent_select
    if column.table:
        return column.name if column.table.lower() in aliases else None
    return None if column.name.lower() in aliases else column.name


def _is_json_operand(column: exp.Column) -> bool:
    """Elsewhere the same functions take text too, and sqlglot then leaves this flag out."""
    call = column.parent
    if isinstance(call, exp.JSONExtract | exp.JSONExtractScalar):
        return column.arg_key == "this" and "only_json_types" in call.args
    name = call.name.lower() if isinstance(call, exp.Anonymous) else ""
    return name.startswith("jsonb_") and column.index == 0 and not re.search("build|agg", name)


def _hint(column: exp.Column) -> exp.DType | None:
    if _is_json_operand(column):
        return exp.DType.JSONB
    if isinstance(column.parent, exp.TryCast) and column.parent.is_type(
        *exp.DataType.TEMPORAL_TYPES
    ):
        return exp.DType.TEXT
    if column.arg_key == "this" or isinstance(column.parent, exp.Extract | exp.DateDiff):
        return next(
            (kind for kind, uses in _HINTS.items() if isinstance(column.parent, uses)), None
        )
    return None
