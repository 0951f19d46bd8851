"""Receipts on DuckDB.

A table carries an id, and its receipt is the row of that id in the schema's receipts table. The id
is inside a column's default, which still gives NULL: unlike a comment, that outlasts COMMENT ON and
EXPORT DATABASE, and it ends with the table. Where no column can take it, it is in the comment.
"""

import secrets
import threading

from kenpin.engines.base import Relation
from kenpin.engines.duckdb.session import DuckDBSession
from kenpin.engines.staging import receipts_beside

TABLE_ID = "kenpin table ([0-9a-f]{16})"
# Earlier releases kept the receipt itself in the comment, after this.
_COMMENT_MARK = "\nkenpin receipt: "
_PREPARING = threading.Lock()


class Receipts:
    def __init__(self, session: DuckDBSession, relation: Relation) -> None:
        self._session, self._relation = session, session.qualified(relation)
        self._table = session.render(receipts_beside(self._relation))

    def prepare(self) -> None:
        """Make the receipts table, and forget dropped tables. Not for inside a transaction."""
        here = self._session.in_schema_of(self._relation)
        # Two threads that made the same change at once would meet a conflict.
        with _PREPARING:
            self._session.execute(
                f"create table if not exists {self._table} (id varchar, receipt varchar)"
            )
            self._session.execute(f"delete from {self._table} where id not in ({_ids(here)})")

    def read(self) -> str | None:
        session = self._session
        if in_comment := self._comment().partition(_COMMENT_MARK)[2]:
            return in_comment
        if not session.entry(receipts_beside(self._relation)):
            return None
        ids = _ids(session.is_table(self._relation))
        found = session.rows(f"select receipt from {self._table} where id in ({ids})")
        return found[0][0] if found else None

    def store(self, receipt: str) -> None:
        """Call it before the table's rows change: DuckDB allows no ALTER after that."""
        session, comment = self._session, self._comment()
        if _COMMENT_MARK in comment:
            self._set_comment(comment.partition(_COMMENT_MARK)[0])
        found = session.rows(_ids(session.is_table(self._relation)))
        table_id = found[0][0] if found else self._give_id()
        session.execute(f"delete from {self._table} where id = '{table_id}'")
        session.rows(f"insert into {self._table} values (?, ?)", table_id, receipt)

    def _give_id(self) -> str:
        session, table_id = self._session, secrets.token_hex(8)
        # An attached lake or server may not take an expression for a default.
        free = session.rows(
            "select column_name from duckdb_columns() join duckdb_databases() d "
            f"using (database_name) where {session.is_table(self._relation)} "
            "and d.type = 'duckdb' and column_default is null order by column_index limit 1"
        )
        if free:
            session.execute(
                f"alter table {session.render(self._relation)} alter {session.quote(free[0][0])} "
                f"set default case when 'kenpin table {table_id}' is null then null end"
            )
        else:
            self._set_comment(f"{self._comment()}\nkenpin table {table_id}".lstrip())
        return table_id

    def _comment(self) -> str:
        return (self._session.entry(self._relation) or ("", ""))[1]

    def _set_comment(self, comment: str) -> None:
        text = self._session.literal(comment) if comment else "null"
        self._session.execute(f"comment on table {self._session.render(self._relation)} is {text}")


def _ids(tables: str) -> str:
    """Return a SELECT of the ids that the tables which meet a condition carry."""
    text = "concat(sql, comment)"
    return (
        f"select regexp_extract({text}, '{TABLE_ID}', 1) from duckdb_tables() "
        f"where {tables} and regexp_matches({text}, '{TABLE_ID}')"
    )
