"""Give every column of a query its table and type, with the warehouse's help."""

from contextlib import suppress
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.dialects import Dialect
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.qualify_columns import qualify_columns
from sqlglot.schema import MappingSchema

from kenpin.checks import shorthands
from kenpin.checks.casts.conversions import conversion_at
from kenpin.checks.casts.losses import may_lose
from kenpin.engines import Column, Relation, Warehouse, engine_for
from kenpin.language import tr
from kenpin.sql.parse import SqlError, to_sql
from kenpin.sql.relations import find_cte, relation_key
from kenpin.sql.tree import CALL_WRAPPERS, aliased, is_aggregate, with_ctes
from kenpin.sql.types import parse_type

# Aliases that read each other can grow without bound when they are written out.
_MOST_NODES = 500_000


@dataclass
class Input:
    """An item of FROM that is taken as given. A stand-in table holds its place."""

    original: exp.Expr
    label: str
    # By normalized name.
    columns: dict[str, Column]
    types: dict[str, exp.DataType]


@dataclass
class Resolved:
    query: exp.Expr
    dialect: str
    # By the name of the stand-in.
    inputs: dict[str, Input] = field(default_factory=dict)
    # What each PIVOT reads, as a query to audit by itself.
    pivoted: list[exp.Select] = field(default_factory=list)
    # Column names as the author spelled them, by normalized name.
    spellings: dict[str, str] = field(default_factory=dict)

    def sql(self, probe: exp.Expr) -> str:
        """Write a query that was made from this one, with the real inputs back in place."""
        for table in [table for table in probe.find_all(exp.Table) if table.name in self.inputs]:
            original = self.inputs[table.name].original.copy()
            alias = original.args.get("alias") or exp.TableAlias()
            alias.set("this", table.args["alias"].this)
            original.set("alias", alias)
            original.set("joins", table.args.get("joins"))
            table.replace(original)
        return to_sql(probe, self.dialect)


def resolve(query: exp.Expr, warehouse: Warehouse) -> Resolved:
    """Qualify and type a tagged query in place, and untag the conversions that lose nothing."""
    resolved = Resolved(query, dialect := warehouse.dialect)
    engine = engine_for(dialect)
    if engine.syntax.has_columns_expression:
        shorthands.expand_columns(query, warehouse)
    for alias in query.find_all(exp.Alias):
        resolved.spellings[_normalized(alias.args["alias"], dialect)] = alias.alias
    _set_inputs_aside(resolved, warehouse)
    types = {name: given.types for name, given in resolved.inputs.items()}
    schema = MappingSchema(dict(types), dialect=dialect, normalize=False)
    try:
        resolved.query = _qualified(query, schema, dialect)
    except SqlglotError as error:
        raise SqlError(
            tr("The SQL's columns could not be traced: {error}.", error=error)
        ) from error
    # An operand that is left without a type is asked for it at run time.
    with suppress(SqlglotError):
        annotate_types(resolved.query, schema=schema, dialect=dialect)
    if engine.casts.lists_by_element:
        shorthands.cast_lists_by_element(resolved.query)
    for node in resolved.query.walk():
        if conversion_at(node) and not may_lose(node, dialect):
            del node.meta["conversion"]
    return resolved


def _set_inputs_aside(resolved: Resolved, warehouse: Warehouse) -> None:
    query, dialect = resolved.query, resolved.dialect
    sources = [node for node in query.walk(prune=_is_input) if _is_input(node)]
    known: dict[exp.Expr, list[Column]] = {}
    for source in sources:
        original = _without_place(source)
        if original not in known:
            known[original] = _columns_of(original, source, warehouse)
        columns = {
            _normalized(exp.to_identifier(column.name, quoted=True), dialect): column
            for column in known[original]
        }
        for name, column in columns.items():
            resolved.spellings.setdefault(name, column.name)
        label = source.name if isinstance(source, exp.Table) and source.name else source.alias
        if isinstance(source, exp.Subquery):
            label = source.this.meta_get("label") or label
        name = f"kenpin_input_{len(resolved.inputs)}"
        types = {key: parse_type(column.sql_type, dialect) for key, column in columns.items()}
        resolved.inputs[name] = Input(original, label, columns, types)
        if _pivot_in(source):
            resolved.pivoted.append(_read_by_pivot(source))
    for source, name in zip(sources, resolved.inputs, strict=True):
        pivots = source.args.get("pivots")
        alias = (pivots[-1] if pivots else source).args.get("alias")
        own_name = source.parts[-1] if isinstance(source, exp.Table) and source.name else None
        called = (alias.this if alias else None) or own_name or exp.to_identifier(name)
        stand_in = exp.Table(this=exp.to_identifier(name), alias=exp.TableAlias(this=called.copy()))
        stand_in.set("joins", source.args.get("joins"))
        is_whole_query = isinstance(source, exp.Pivot)
        source.replace(exp.select("*").from_(stand_in) if is_whole_query else stand_in)
    _drop_schemas_from_columns(resolved)


def _drop_schemas_from_columns(resolved: Resolved) -> None:
    query = resolved.query
    labels = {given.label.lower() for given in resolved.inputs.values()}
    aliases = {node.alias_or_name.lower() for node in query.find_all(exp.Table, exp.Subquery)}
    for column in query.find_all(exp.Column):
        # schema.table.column, as opposed to table.struct.field.
        if column.db and column.table.lower() in labels and column.db.lower() not in aliases:
            column.set("db", None)
            column.set("catalog", None)


def _is_input(node: exp.Expr) -> bool:
    if _pivot_in(node) or (isinstance(node, exp.Subquery) and node.this.meta_get("given")):
        return True
    if not isinstance(node, exp.Table):
        return False
    if isinstance(node.this, exp.Identifier | exp.Dot):
        return find_cte(node) is None
    # A table function, unless it reads another table's columns.
    return not node.this.find(exp.Query) and not any(
        not isinstance(column.parent, exp.EQ) or column.arg_key != "this"
        for column in node.this.find_all(exp.Column)
    )


def _pivot_in(node: exp.Expr) -> exp.Pivot | None:
    if isinstance(node, exp.Pivot):
        return node if node.this else None
    pivots = node.args.get("pivots") if isinstance(node, exp.Table | exp.Subquery) else None
    return pivots[0] if pivots else None


def _without_place(source: exp.Expr) -> exp.Expr:
    """Return a copy with no joins and no name of its own, but for the names of its columns."""
    original = source.copy()
    if isinstance(original, exp.Pivot):
        return exp.Subquery(this=original)
    original.set("joins", None)
    if _pivot_in(original):
        return exp.Subquery(this=exp.select("*").from_(original, copy=False))
    if not original.alias_column_names:
        original.set("alias", None)
    return original


def _columns_of(original: exp.Expr, place: exp.Expr, warehouse: Warehouse) -> list[Column]:
    if isinstance(original, exp.Table) and original.name and not original.alias:
        parts = [part.name for part in original.parts]
        if engine_for(warehouse.dialect).case_sensitive_columns:
            parts = list(relation_key(original, warehouse.dialect))
        database, schema = [None, None, *parts][-3:-1]
        if len(parts) <= 3 and (
            columns := warehouse.columns(Relation(parts[-1], schema, database))
        ):
            return columns
    named = original.copy()
    if isinstance(named, exp.Subquery) and not named.alias:
        named = aliased(named.this, "kenpin_rows")
    select = exp.select("*").from_(named, copy=False)
    if _pivot_in(place):
        select = with_ctes(select, place)
    return warehouse.describe(to_sql(select, warehouse.dialect))


def _read_by_pivot(source: exp.Expr) -> exp.Select:
    """Return a plain SELECT of the rows and values that a PIVOT or UNPIVOT takes."""
    pivot = _pivot_in(source)
    assert pivot is not None
    place = pivot.this if pivot is source else source
    table = place.copy()
    table.set("pivots", None)
    parts = [*pivot.expressions, *(pivot.args.get("using") or [])]
    outputs: list[exp.Expr] = []
    for part in parts:
        calls = [node for node in part.walk(prune=is_aggregate) if is_aggregate(node)]
        values = [value for call in calls for value in _arguments(call)]
        for value in values if calls else [part.this if isinstance(part, exp.In) else part]:
            if not isinstance(value, exp.Columns) and (read := value.find(exp.Column)):
                outputs.append(value.unalias().as_(part.alias or read.name, quoted=True))
    if group := pivot.args.get("group"):
        keys = [key.copy() for key in group.expressions]
    else:
        taken = {column.name: column.this for out in outputs for column in out.find_all(exp.Column)}
        keys = [exp.Star(except_=[exp.column(name.copy()) for name in taken.values()])]
    listed = [] if pivot.unpivot else [*parts, *(pivot.args.get("fields") or [])]
    wanted = [one.copy() for one in listed if isinstance(one, exp.In)]
    for named in [alias for one in wanted for alias in one.find_all(exp.PivotAlias, exp.Alias)]:
        named.replace(named.this)
    select = exp.select(*keys, *outputs).from_(table, copy=False).where(*wanted, copy=False)
    return with_ctes(select, place)


def _arguments(call: exp.Expr) -> list[exp.Expr]:
    """Return what an aggregate reads from each row, its FILTER and ORDER BY included."""
    holders = (exp.AggFunc, exp.Distinct, exp.Order, exp.Ordered, exp.Where, *CALL_WRAPPERS)
    return [
        value
        for part in call.iter_expressions()
        for value in (_arguments(part) if isinstance(part, holders) else [part])
    ]


def _qualified(query: exp.Expr, schema: MappingSchema, dialect: str) -> exp.Expr:
    query = qualify(
        query,
        dialect=dialect,
        schema=schema,
        quote_identifiers=False,
        validate_qualify_columns=False,
        allow_partial_qualification=True,
        max_nodes=_MOST_NODES,
    )
    while _rename_repeated_outputs(query):
        query = qualify_columns(query, schema, allow_partial_qualification=True, dialect=dialect)
    for node in query.walk():
        if isinstance(node, exp.Alias):
            node.args["alias"].set("quoted", True)
        elif isinstance(node, exp.Column) and node.table and not node.is_star:
            node.this.set("quoted", True)
    return query


def _rename_repeated_outputs(query: exp.Expr) -> bool:
    """Name a second `id` as DuckDB does, `id_1`, so that a star above it can be listed."""
    renamed = False
    for select in query.find_all(exp.Select):
        seen: set[str] = set()
        for output in [output for output in select.expressions if not output.is_star]:
            name, number = output.output_name, 0
            while name in seen:
                number += 1
                name = f"{output.output_name}_{number}"
            if number:
                output.replace(output.unalias().as_(name, quoted=True))
                renamed = True
            seen |= {name} - {""}
    return renamed


def _normalized(name: exp.Identifier, dialect: str) -> str:
    return str(Dialect.get_or_raise(dialect).normalize_identifier(name.copy()).name)
