"""What a table will hold once its staged rows are published, as one query."""

from collections import defaultdict

import pyarrow as pa

from kenpin.engines import Relation, Warehouse, fitting, staging
from kenpin.load.destinations import Delivery
from kenpin.sql.literals import literal_sql


def candidate_sql(
    warehouse: Warehouse, relation: Relation, staged: Relation, delivery: Delivery
) -> str:
    """A column that the table fills itself, such as a serial id, is NULL in the new rows."""
    rows, quote = warehouse.render(staged), warehouse.quote
    old = warehouse.columns(relation) or []
    is_replace = delivery.mode == "replace"
    if not old or (is_replace and not delivery.receipt.lacking):
        return f"select * from {rows}"
    changes = fitting.plan_changes(
        warehouse, relation, old, staging.staged_columns(warehouse, staged, relation)
    )
    retyped = {was.name: new.sql_type for was, new in changes.retyped}
    converted = {was.name for was, _ in changes.converted}
    earlier, added = [], []
    for column in [*old, *changes.added]:
        is_lacking = column in changes.others
        if is_replace and is_lacking and column.name not in delivery.receipt.lacking:
            continue
        name, sql_type = quote(column.name), retyped.get(column.name, column.sql_type)
        before = "null" if column in changes.added else f"t.{name}"
        after = f"s.{name}" if not is_lacking else f"t.{name}" if delivery.key else "null"
        is_cast = before == "null" or column.name in retyped
        earlier.append(f"cast({before} as {sql_type}) as {name}" if is_cast else f"t.{name}")
        is_cast = after == "null" or column.name in converted
        added.append(f"cast({after} as {sql_type}) as {name}" if is_cast else after)
    same_key = " and ".join(
        f"cast(t.{quote(name)} as {retyped[name]}) = s.{quote(name)}"
        if name in retyped
        else f"t.{quote(name)} = s.{quote(name)}"
        for name in delivery.key
    )
    table = f"{warehouse.scan(relation)} as t"
    joined = f" left join {table} on {same_key}" if same_key and changes.others else ""
    new_rows = f"select {', '.join(added)} from {rows} as s{joined}"
    if is_replace:
        return new_rows
    stays = [f"not exists (select 1 from {rows} as s where {same_key})"] if same_key else []
    if delivery.remove is not None:
        stays.append(f"not coalesce({_is_among(delivery.remove, warehouse)}, false)")
    where = f" where {' and '.join(stays)}" if stays else ""
    return f"select {', '.join(earlier)} from {table}{where}\nunion all\n{new_rows}"


def _is_among(rows: pa.Table, warehouse: Warehouse) -> str:
    *names, last_name = (f"t.{warehouse.quote(name)}" for name in rows.column_names)
    lists = defaultdict(list)
    for row in rows.to_pylist():
        *values, last = (literal_sql(value, warehouse.dialect) for value in row.values())
        lists[tuple(map("{} = {} and ".format, names, values))].append(last)
    return " or ".join(
        f"({''.join(equal)}{last_name} in ({', '.join(values)}))" for equal, values in lists.items()
    )
