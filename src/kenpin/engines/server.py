"""What PostgreSQL and MySQL have in common."""

import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from kenpin.engines.base import Relation, Warehouse
from kenpin.engines.errors import ConnectionLostError, QueryError
from kenpin.engines.staging import OWN_PREFIX
from kenpin.language import tr, translatable

LEAVE_OUT = translatable(
    "Nothing was written. Leave that column out of the load, or make it a plain one."
)


class ServerSession(Warehouse):
    """One connection, on which threads take turns."""

    connection: Any
    driver_error: type[Exception]

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.connect()

    @abstractmethod
    def connect(self) -> None: ...

    @abstractmethod
    def is_connected(self) -> bool: ...

    @abstractmethod
    def refusal(self, error: Any) -> QueryError:
        """Return the driver's error as kenpin's, with a fix where its code tells one."""

    @abstractmethod
    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        """Run a statement, and return its rows as the driver gives them."""

    @abstractmethod
    def kind(self, relation: Relation) -> str | None:
        """Return what DROP calls a relation, or None if there is none."""

    def execute(self, sql: str) -> None:
        self.rows(sql)

    def drop(self, relation: Relation) -> None:
        # Clearing up after a lost connection needs a new one.
        if not self.is_connected():
            self.connect()
        if kind := self.kind(relation):
            # Only kenpin's own views read one of its own tables.
            cascade = " cascade" if relation.name.startswith(OWN_PREFIX) else ""
            self.execute(f"drop {kind} if exists {self.render(relation)}{cascade}")

    def close(self) -> None:
        with suppress(self.driver_error):
            self.connection.close()

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Hold the connection, and turn what the driver raises into a message."""
        try:
            with self.lock:
                yield
        except self.driver_error as error:
            refusal = self.refusal(error)
            if self.is_connected():
                raise refusal from error
            problem = tr(
                "the connection was lost. {problem}", problem=refusal.problem.splitlines()[0]
            )
            raise ConnectionLostError(problem, fix=tr("Run it again.")) from error


def bracketed(sql: str) -> str:
    """Return a SELECT as a subquery, though it ends in a semicolon or a comment."""
    return f"({sql.rstrip().rstrip(';')}\n)"
