"""Candidates on PostgreSQL: a rename, in one transaction that keeps the views above."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress

from kenpin.engines.base import Relation
from kenpin.engines.candidates import Candidates, Config, KeptViews
from kenpin.engines.postgres.views import DroppedViews
from kenpin.errors import KenpinError

# Under the server's deadlock_timeout of 1s, so that kenpin gives way and no reader is cancelled.
_LOCK_WAIT = "400ms"


class PostgresCandidates(Candidates):
    copies_changed_rows_only = True
    moves_indexes = True

    def plain_table(self, table: str, select: str, config: Config) -> str:
        return f"create table {table} as (\n{select}\n)"

    def copy(self, source: str, table: str, config: Config) -> str:
        return self.plain_table(table, f"select * from {source}", config)

    def move(self, candidate: str, relation: Relation, config: Config) -> str:
        return f"alter table {candidate} rename to {{identifier}}"

    def is_atomic(self, relation: Relation) -> bool:
        return True

    @contextmanager
    def transaction(self) -> Iterator[None]:
        # With `autocommit` in its profile, dbt opens none.
        self.session.execute(f"begin; set local lock_timeout = '{_LOCK_WAIT}'")
        try:
            yield
        except BaseException:
            with suppress(KenpinError):
                self.session.execute("rollback")
            raise
        self.session.execute("commit")

    def is_lock_conflict(self, message: str) -> bool:
        return "lock timeout" in message or "deadlock detected" in message

    def views_over(self, relations: Sequence[str], keeping_grants: Collection[str]) -> KeptViews:
        return DroppedViews(self.session, relations, keeping_grants)


CANDIDATES = PostgresCandidates
