"""Candidates on DuckDB: a rename, in one transaction with the views above."""

from functools import cached_property

from kenpin.engines.base import Relation
from kenpin.engines.candidates import Candidates, Config


class DuckDBCandidates(Candidates):
    copies_changed_rows_only = True

    def obstacle(self, config: Config) -> str | None:
        return None

    def plain_table(self, table: str, select: str, config: Config) -> str:
        return f"create table {table} as (\n{select}\n)"

    def copy(self, source: str, table: str, config: Config) -> str:
        return self.plain_table(table, f"select * from {source}", config)

    def move(self, candidate: str, relation: Relation, config: Config) -> str | None:
        if not self.is_atomic(relation):
            return None
        return f"alter table {candidate} rename to {{identifier}}"

    def is_atomic(self, relation: Relation) -> bool:
        return str(relation.database).lower() in self._own_databases

    @cached_property
    def _own_databases(self) -> set[str]:
        """DuckLake, MotherDuck and attached servers have their own rules for renames."""
        found = self.session.rows("select database_name, type from duckdb_databases()")
        return {str(name).lower() for name, kind in found if kind == "duckdb"}


CANDIDATES = DuckDBCandidates
