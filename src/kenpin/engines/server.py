"""What PostgreSQL and MySQL have in common."""

import threading
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from kenpin.engines.base import ConnectionLostError, QueryError, Relation, Warehouse
from kenpin.engines.fitting import WIDEN
from kenpin.engines.staging import OWN_PREFIX
from kenpin.errors import DataError

LEAVE_OUT = "Nothing was written. Leave that column out of the load, or make it a plain one."


class RefusedValueError(QueryError):
    """The server would not take a value: its type or a constraint forbids it."""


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
            self.execute(f"drop {kind} if exists {self.render(relation)}")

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
            problem = f"the connection was lost. {refusal.problem.splitlines()[0]}"
            raise ConnectionLostError(problem, fix="Run it again.") from error

    @contextmanager
    def loading(self, relation: Relation) -> Iterator[None]:
        """Hold the connection, and report a refused value as a fault in the data."""
        try:
            with self.lock:
                yield
        except RefusedValueError as error:
            problem = f"the rows do not fit {relation}. {error.problem}"
            raise DataError(problem, fix=error.fix or WIDEN) from error


def receipts_beside(relation: Relation) -> Relation:
    """Name the table that holds the receipts of a relation's schema."""
    return replace(relation, name=f"{OWN_PREFIX}receipts")


def bracketed(sql: str) -> str:
    """Return a SELECT as a subquery, though it ends in a semicolon or a comment."""
    return f"({sql.rstrip().rstrip(';')}\n)"
