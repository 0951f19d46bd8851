"""Find the tables that a query reads, and put others in their place."""

from collections.abc import Iterator, Mapping

from sqlglot import exp
from sqlglot.dialects import Dialect
from sqlglot.errors import SqlglotError

from kenpin.language import tr
from kenpin.sql.parse import SqlError

# A table's parts, outermost first, in the case by which the engine compares them.
RelationKey = tuple[str, ...]


def relation_key(relation: str | exp.Table, dialect: str) -> RelationKey:
    """Return what two spellings of one relation have in common.

    >>> relation_key('"Shop"."main"."ORDERS"', "duckdb")
    ('shop', 'main', 'orders')
    >>> relation_key("`my-project.shop.Orders`", "bigquery")
    ('my-project', 'shop', 'Orders')
    """
    table = _to_table(relation, dialect) if isinstance(relation, str) else relation.copy()
    normalize = Dialect.get_or_raise(dialect).normalize_identifier
    return tuple(normalize(part).name for part in table.parts)


def tables_read(query: exp.Expr) -> Iterator[exp.Table]:
    """Yield each mention of a stored table or view: no CTE and no table function."""
    for table in query.find_all(exp.Table):
        if isinstance(table.this, exp.Identifier | exp.Dot) and find_cte(table) is None:
            yield table


def find_cte(table: exp.Table) -> exp.CTE | None:
    """Return the CTE that a table's name stands for at its place in the query, if any."""
    if table.db or not isinstance(table.this, exp.Identifier):
        return None
    name = table.name.lower()
    child: exp.Expr = table
    while (node := child.parent) is not None:
        visible: list[exp.CTE] = []
        if isinstance(node, exp.With):
            visible = node.expressions if node.recursive else node.expressions[: child.index]
        elif (ctes := node.args.get("with_")) is not None and ctes is not child:
            visible = ctes.expressions
        for cte in visible:
            if cte.alias.lower() == name:
                return cte
        child = node
    return None


def swap_relations(
    query: exp.Query, swaps: Mapping[str, str | exp.Query], dialect: str
) -> exp.Query:
    """Return a copy that reads other relations, or subqueries, under the old names.

    Keys are relation names as SQL, such as dbt's `relation_name`. A query may leave out a
    key's database, and the other way round.

    >>> from kenpin.sql.parse import parse_query
    >>> query = parse_query("select main.t.a from main.t", "duckdb")
    >>> swap_relations(query, {'"db"."main"."t"': "staged"}, "duckdb").sql("duckdb")
    'SELECT t.a FROM staged AS t'
    """
    query = query.copy()
    by_key = {relation_key(name, dialect): new for name, new in swaps.items()}
    renamed: set[RelationKey] = set()
    for table in list(tables_read(query)):
        key = relation_key(table, dialect)
        if matches := [key] if key in by_key else [old for old in by_key if _same(old, key)]:
            renamed.add(key)
            new = by_key[matches[0]]
            put_in_place(
                table,
                _to_table(new, dialect) if isinstance(new, str) else exp.Subquery(this=new.copy()),
            )
    for column in query.find_all(exp.Column):
        if column.db:
            catalog, db, name = (column.args.get(part) for part in ("catalog", "db", "table"))
            owner = relation_key(exp.table_(name, db, catalog), dialect)
            if any(_same(owner, key) for key in renamed):
                column.set("db", None)
                column.set("catalog", None)
    return query


def _same(one: RelationKey, other: RelationKey) -> bool:
    shared = min(len(one), len(other))
    return one == other or (shared > 1 and one[-shared:] == other[-shared:])


def put_in_place(table: exp.Table, replacement: exp.Table | exp.Subquery) -> None:
    """The replacement goes by the table's name or alias."""
    if not table.alias:
        table.set("alias", exp.TableAlias(this=table.parts[-1].copy()))
    replacement.meta["stands_for"] = table.db, table.name
    for argument in ("alias", "joins", "laterals", "pivots", "sample"):
        replacement.set(argument, table.args.get(argument))
    table.replace(replacement)


def _to_table(name: str, dialect: str) -> exp.Table:
    try:
        return exp.maybe_parse(name, into=exp.Table, dialect=dialect)
    except SqlglotError as error:
        raise SqlError(
            tr("{name} is not the name of a relation in {dialect}.", name=name, dialect=dialect)
        ) from error
