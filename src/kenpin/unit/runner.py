"""Where a test's SQL runs."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Any

from kenpin.engines import Engine
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project import Node
from kenpin.sql.sized_types import SqlType

MOST_ROWS = 100_000


class TimeLimitError(KenpinError):
    """A query was stopped, since it might never have ended."""


@dataclass(frozen=True)
class TypedColumn:
    name: str
    # None where nothing tells.
    type: SqlType | None
    # False where the type follows from others that are unknown.
    certain: bool = True

    @property
    def is_known(self) -> bool:
        return bool(self.type and self.certain)


@dataclass(frozen=True)
class Table:
    columns: list[TypedColumn]
    rows: list[tuple[Any, ...]]


class Runner(ABC):
    """Methods take SQL in the engine's own dialect, which `translate` gives.

    Relations go by the names that dbt rendered. Failures raise `KenpinError`.
    """

    # The engine that runs the SQL, and the one that the project is written for.
    engine: Engine
    project_engine: Engine
    # The zone of a time that names none.
    zone: tzinfo = UTC

    @property
    def dialect(self) -> str:
        return self.engine.dialect or ""

    @property
    def project_dialect(self) -> str:
        return self.project_engine.dialect or ""

    @abstractmethod
    def translate(self, sql: str, lenient: bool = False) -> str:
        """Take the project's SQL. If `lenient`, what has no translation becomes NULL."""

    @abstractmethod
    def stored_type(self, declared: str) -> SqlType | None:
        """Return the engine's type for one of the project's, or None if it has none."""

    @abstractmethod
    def declared_type(self, stored: SqlType) -> str:
        """Return the project's name for one of the engine's types."""

    @abstractmethod
    def quote(self, name: str) -> str: ...

    @abstractmethod
    def literal(self, text: str) -> str: ...

    def json_literal(self, text: str, to: SqlType) -> str:
        return self.engine.syntax.json_literal.format(text=self.literal(text), type=to.sql)

    @abstractmethod
    def isolated(self) -> AbstractContextManager[None]:
        """Forget, at the end, the relations that were defined inside."""

    @abstractmethod
    def define(self, relation: str, sql: str, compute: bool = False) -> None:
        """Let a relation stand for a query's rows. `compute` asks for them to be worked out now."""

    @abstractmethod
    def describe(self, sql: str) -> list[TypedColumn]: ...

    @abstractmethod
    def query(self, sql: str) -> Table: ...

    def check_types(self, sql: str, unsure: frozenset[str]) -> frozenset[str]:
        """Raise if the warehouse would reject the project's SQL for types that this engine mixes.

        Columns named in `unsure` prove nothing. Return them, with those that are made from them.
        """
        return unsure

    def vouch_for(self, columns: Sequence[TypedColumn], rows: Sequence[Sequence[object]]) -> None:
        """Raise if the warehouse might give other digits than these rows, about to be compared."""
        return

    def time_limit(self) -> AbstractContextManager[None]:
        """Stop a query with TimeLimitError, for SQL or rows that no user has looked at."""
        return nullcontext()

    def other_sessions(self) -> Generator[KenpinError, None, None]:
        """Take on, in turn, other settings that the warehouse might have.

        Each comes with the error for a test whose result it changes.
        """
        yield from ()

    @abstractmethod
    def existing_columns(self, node: Node) -> list[TypedColumn] | None:
        """Return the columns of a node's real table, where the engine has one."""

    @abstractmethod
    def twin(self) -> "Runner":
        """Return a runner like this one, whose relations are its own."""


def enclosed(sql: str) -> str:
    """Return a query in parentheses, safe from a comment at its end."""
    return f"(\n{sql.strip().removesuffix(';')}\n)"


def too_many_rows() -> KenpinError:
    return KenpinError(
        tr(
            "The query gives more than {most_rows:,} rows, the most that a test compares.",
            most_rows=MOST_ROWS,
        ),
        fix=tr("Mock the input that makes them."),
    )
