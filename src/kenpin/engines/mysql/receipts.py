"""Receipts on MySQL.

A table's comment holds an id, which ends with the table. Its receipt is the row of that id in the
database's receipts table.
"""

import re
import secrets

from kenpin.engines import staging
from kenpin.engines.base import Relation
from kenpin.engines.errors import QueryError
from kenpin.engines.mysql.session import TABLE_OPTIONS, MySQLSession
from kenpin.engines.staging import receipts_beside

_TABLE_ID = re.compile(r" ?kenpin table ([0-9a-f]{16})")


class Receipts:
    """The receipts in a relation's database."""

    def __init__(self, session: MySQLSession, relation: Relation) -> None:
        self._session, self._relation = session, relation
        self._table = session.render(receipts_beside(relation))

    def create(self) -> None:
        self._session.execute(
            f"create table if not exists {self._table} (id char(16) primary key, "
            f"staged varchar(64) not null, receipt longtext not null) {TABLE_OPTIONS}"
        )

    def id_of(self, table: Relation) -> str | None:
        marked = _TABLE_ID.search(self._comment(table))
        return marked[1] if marked else None

    def give_id(self, table: Relation) -> str:
        session, table_id = self._session, secrets.token_hex(8)
        comment = f"{_TABLE_ID.sub('', self._comment(table))} kenpin table {table_id}".lstrip()
        session.execute(f"alter table {session.render(table)} comment = {session.literal(comment)}")
        return table_id

    def read(self) -> str | None:
        table_id = self.id_of(self._relation)
        if not table_id or not self._session.kind(receipts_beside(self._relation)):
            return None
        found = self._session.rows(f"select receipt from {self._table} where id = '{table_id}'")
        return found[0][0] if found else None

    def store(self, table_id: str, staged: Relation, receipt: str) -> None:
        values = ", ".join(map(self._session.literal, (table_id, staged.name, receipt)))
        self._session.execute(f"replace into {self._table} values ({values})")

    def forget(self, table_id: str) -> None:
        self._session.execute(f"delete from {self._table} where id = '{table_id}'")

    def was_committed(self, table_id: str, staged: Relation) -> bool:
        """Ask what became of a commit whose answer was lost. The row's lock waits for it."""
        try:
            self._session.connect()
            found = self._session.rows(
                f"select staged from {self._table} where id = '{table_id}' for update"
            )
        except QueryError as error:
            raise staging.unknown_outcome(self._relation, error.problem) from error
        return found == [(staged.name,)]

    def _comment(self, table: Relation) -> str:
        return (self._session.entry(table) or ("", ""))[1]
