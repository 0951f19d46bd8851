"""The casts that nobody wrote: an INSERT gives each new value the type of the table's column."""

from sqlglot import exp

from kenpin.checks.casts.conversions import Conversion
from kenpin.checks.model import AuditedModel
from kenpin.engines import Warehouse, engine_for
from kenpin.language import tr
from kenpin.sql.parse import to_sql
from kenpin.sql.tree import aliased, fill
from kenpin.sql.types import MOMENTS, NUMBERS, kind_of, limit_of, parse_type


def as_inserted(
    query: exp.Query, model: AuditedModel, warehouse: Warehouse, skipped: list[str]
) -> exp.Query:
    """Return the query with a tagged cast of each output whose column has another type.

    `skipped` gets a sentence for each such column where the engine's rules are not known.
    """
    dialect = warehouse.dialect
    columns = warehouse.columns(model.relation) if model.relation else None
    stored = {warehouse.fold(column.name): column for column in columns or []}
    if not stored:
        return query
    outputs = []
    for number, new in enumerate(warehouse.describe(to_sql(query, dialect)), start=1):
        value: exp.Expr = exp.column(new.name, "kenpin_new", quoted=True)
        old = stored.get(warehouse.fold(new.name), new)
        given, kept = parse_type(new.sql_type, dialect), parse_type(old.sql_type, dialect)
        # A contract's type is the author's own choice, as that of a cast between numbers is.
        chosen = model.contract_types.get(new.name.lower())
        is_chosen = chosen and _is_alike(parse_type(chosen, dialect), kept)
        if engine_for(dialect).casts.insert_converts is None:
            is_same = new.sql_type and (new.sql_type == old.sql_type or _is_alike(given, kept))
            if not is_same and not is_chosen and old is not new:
                skipped.append(
                    tr(
                        "The column {name} is inserted from {given} into {kept}, and "
                        "kenpin does not know whether this engine changes such values.",
                        name=new.name,
                        given=new.sql_type,
                        kept=old.sql_type,
                    )
                )
        elif _may_change(given, kept) and not is_chosen:
            # The value goes by way of text, to be judged as text is; not every INT takes '1.5'.
            target = exp.DataType.build("DECIMAL(38, 0)") if kind_of(kept) == "integer" else kept
            value = exp.Cast(this=fill("CAST(:value AS TEXT)", value=value), to=target)
            written = tr("{given} inserted into {kept}", given=new.sql_type, kept=old.sql_type)
            value.meta["conversion"] = Conversion(-number, written, False, is_written=False)
        outputs.append(exp.alias_(value, new.name, quoted=True, copy=False))
    if not any(isinstance(output.this, exp.Cast) for output in outputs):
        return query
    return exp.select(*outputs).from_(aliased(query, "kenpin_new"), copy=False)


def _is_alike(one: exp.DataType, other: exp.DataType) -> bool:
    return (kind_of(one), limit_of(one)) == (kind_of(other), limit_of(other))


def _may_change(given: exp.DataType, kept: exp.DataType) -> bool:
    return not _is_alike(given, kept) and any(
        kind_of(kept) in family and kind_of(given) in (*family, "text")
        for family in (NUMBERS, MOMENTS)
    )
