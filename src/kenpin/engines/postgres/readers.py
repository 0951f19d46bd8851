"""Keeps other sessions from finding a table empty.

TRUNCATE, and an ALTER TABLE that rewrites, show no rows at all to a transaction whose snapshot is
older, such as a REPEATABLE READ report or pg_dump. DELETE shows it the rows that it expects.
"""

import time

from kenpin.engines.base import Relation
from kenpin.engines.postgres.session import PostgresSession
from kenpin.errors import KenpinError, some_of
from kenpin.language import tr

_WAIT_SECONDS = 60
# Any role may see these columns. A vacuum has no user.
_SNAPSHOTS = """
select pid, backend_xmin::text from pg_stat_activity
where datname = current_database() and pid <> pg_backend_pid()
    and backend_xmin is not null and usesysid is not null
"""
_LOCKS = "select from pg_locks where relation = to_regclass(%s) and pid <> pg_backend_pid()"


def may_be_read(session: PostgresSession, relation: Relation) -> bool:
    """Whether another transaction is using a table, or has a snapshot with which it could."""
    return bool(_snapshots(session) or session.rows(_LOCKS, session.render(relation)))


def wait_for_older_snapshots(session: PostgresSession, relation: Relation) -> None:
    older, deadline = _snapshots(session), time.monotonic() + _WAIT_SECONDS
    while older:
        if time.monotonic() > deadline:
            pids = some_of([str(pid) for pid, _ in sorted(older)])
            raise KenpinError(
                tr(
                    "this load must rewrite {relation}, which would then look empty to the "
                    "transactions that are still open in these processes: {pids}.",
                    relation=relation,
                    pids=pids,
                ),
                fix=tr("Nothing was written. Run it again when they have ended."),
            )
        time.sleep(0.1)
        older &= _snapshots(session)


def _snapshots(session: PostgresSession) -> set[tuple[int, str]]:
    # Within a transaction, the server would repeat its first answer.
    session.execute("select pg_stat_clear_snapshot()")
    return {(pid, oldest) for pid, oldest in session.rows(_SNAPSHOTS)}
