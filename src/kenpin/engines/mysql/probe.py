"""Finds the values that a MySQL column would change, before any of them is stored there."""

import pyarrow as pa

from kenpin.engines import staging
from kenpin.engines.base import Column, Relation
from kenpin.engines.fitting import changed_value
from kenpin.engines.mysql.session import MySQLSession
from kenpin.errors import DataError
from kenpin.language import tr


def refuse_changed_rows(session: MySQLSession, staged: Relation, table: Relation) -> None:
    """Raise unless `table` would keep each staged value as it is."""
    new = {session.fold(column.name): column for column in session.columns(staged) or []}
    for name, sql_type, charset, fills_null in session.rows(
        "select column_name, cast(column_type as char), nullif(character_set_name, 'utf8mb4'), "
        "extra like '%auto_increment%' or (data_type = 'timestamp' and is_nullable = 'NO') "
        f"from information_schema.columns where {session.is_named(table)} "
        "order by ordinal_position"
    ):
        if not (column := new.get(session.fold(name))):
            continue
        if fills_null == "1" and session.rows(
            f"select 1 from {session.render(staged)} where {session.quote(name)} is null limit 1"
        ):
            raise DataError(
                tr("a row has no value here, and MySQL would make one up."),
                column=name,
                fix=tr("Nothing was written. Give every row a value, or leave the column out."),
            )
        kept_type = f"{sql_type} charset {charset}" if charset else sql_type
        if kept_type != column.sql_type:
            refuse_changed_values(session, staged, staged, column, kept_type)


def refuse_changed_values(
    session: MySQLSession, staged: Relation, source: Relation, column: Column, sql_type: str
) -> None:
    """Store a column of `source` in another type, which CAST cannot name, and take it back."""
    # MySQL's JSON keeps the data, and by its nature not the spacing or the order of keys.
    if sql_type == "json":
        return
    probe, name = staging.beside(staged, "probe"), session.quote(column.name)
    table, own_type = session.render(probe), column.sql_type
    columns = f"sent {own_type} null, kept {sql_type} null, back {own_type} null"
    session.create_table(probe, columns)
    try:
        # With IGNORE a value that does not fit is changed, and so found and shown below.
        values = f"select {name}, {name}, null from {session.render(source)}"
        session.execute(f"insert ignore into {table} {values}")
        session.execute(f"update ignore {table} set back = kept")
        is_text = pa.types.is_string(column.arrow_type)
        same = "cast(sent as binary) <=> cast(back as binary)" if is_text else "sent <=> back"
        found = session.query(f"select sent from {table} where not ({same}) limit 1")
        if found.num_rows:
            raise changed_value(column.name, found[0][0], sql_type)
    finally:
        session.drop(probe)
