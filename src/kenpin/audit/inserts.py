"""The casts that nobody wrote: an INSERT gives each new value the type of the table's column."""

from sqlglot import exp

from kenpin.audit.conversions import Conversion
from kenpin.audit.tree import aliased, fill
from kenpin.sql.parse import to_sql
from kenpin.sql.types import MOMENTS, NUMBERS, kind_of, limit_of, parse_type
from kenpin.warehouses.base import Relation, Warehouse

# These round or cut an inserted value to fit. BigQuery refuses a value of a wider type.
CASTING_DIALECTS = ("duckdb", "postgres", "spark")


def as_inserted(query: exp.Query, table: Relation, warehouse: Warehouse) -> exp.Query:
    """Return the query with a tagged cast of each output whose column has another type."""
    dialect = warehouse.dialect
    stored = {warehouse.fold(column.name): column for column in warehouse.columns(table) or []}
    if not stored:
        return query
    outputs = []
    for number, new in enumerate(warehouse.describe(to_sql(query, dialect)), start=1):
        value: exp.Expr = exp.column(new.name, "kenpin_new", quoted=True)
        old = stored.get(warehouse.fold(new.name), new)
        given, kept = parse_type(new.sql_type, dialect), parse_type(old.sql_type, dialect)
        if _may_change(given, kept):
            # The value goes by way of text, to be judged as text is; not every INT takes '1.5'.
            target = exp.DataType.build("DECIMAL(38, 0)") if kind_of(kept) == "integer" else kept
            value = exp.Cast(this=fill("CAST(:value AS TEXT)", value=value), to=target)
            written = f"{new.sql_type} inserted into {old.sql_type}"
            value.meta["conversion"] = Conversion(-number, written, False, is_written=False)
        outputs.append(exp.alias_(value, new.name, quoted=True, copy=False))
    if not any(isinstance(output.this, exp.Cast) for output in outputs):
        return query
    return exp.select(*outputs).from_(aliased(query, "kenpin_new"), copy=False)


def _may_change(given: exp.DataType, kept: exp.DataType) -> bool:
    if (kind_of(given), limit_of(given)) == (kind_of(kept), limit_of(kept)):
        return False
    return any(
        kind_of(kept) in family and kind_of(given) in (*family, "text")
        for family in (NUMBERS, MOMENTS)
    )
