"""How an engine makes a model's candidate, and puts it in the model's place.

What is here works on any dbt adapter: dbt's own macros make each table, and publishing writes the
tested rows a second time. An engine's `candidates.py` says what it can do more cheaply.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple, Protocol

from kenpin.engines.base import Relation
from kenpin.engines.description import Engine

# A model's dbt config.
Config = Mapping[str, Any]


class Session(Protocol):
    def execute(self, sql: str) -> None: ...

    def rows(self, sql: str) -> Sequence[tuple[Any, ...]]: ...


class StoredView(NamedTuple):
    schema: str
    name: str
    # dbt's word: `view` or `materialized_view`.
    type: str


class KeptViews:
    """The views over some relations that are being replaced. By default they need no care."""

    # Dropped until what they read is there again. The replaced relations that are views are too.
    dropped: Sequence[StoredView] = ()

    def replaced(self, relation: str) -> None:
        """Bring back each view that waited only for this one."""


class Candidates:
    """Relations are given as SQL, quoted as dbt quotes them."""

    # An incremental model is tested on its changed rows and a view of the rest, not on a copy.
    copies_changed_rows_only = False
    # A candidate's indexes go with it when it is moved.
    moves_indexes = False
    # `move` leaves the candidate in place, to be dropped afterwards.
    moves_by_copy = False
    # Jinja for what an incremental model's SQL needs before it.
    incremental_header = ""

    def __init__(self, session: Session) -> None:
        self.session = session

    def obstacle(self, config: Config) -> str | None:
        """Return the config key with which a model cannot have a candidate."""
        # The candidate's files would be written over the table's.
        return next((key for key in config if "location" in key and config[key]), None)

    def plain_table(self, table: str, select: str, config: Config) -> str | None:
        """Return a statement that only stores a query's rows. None leaves it to dbt's macro."""
        return None

    def copy(self, source: str, table: str, config: Config) -> str | None:
        """Return a statement that copies a table. None leaves it to dbt's macro."""
        return None

    def empty_copy(self, source: str, table: str) -> str | None:
        """Return a statement that copies a seed's columns; None where dbt makes them anew."""
        return f"create table {table} as select * from {source} where 1 = 0"

    def move(self, candidate: str, relation: Relation, config: Config) -> str | None:
        """Return a statement with {target} or {identifier}; None if rows must be copied."""
        return None

    def is_atomic(self, relation: Relation) -> bool:
        """Whether several relations of this database can be replaced in one transaction."""
        return False

    def transaction(self) -> AbstractContextManager[None]:
        """Wrap the transaction that dbt opens for publishing, where the engine needs more."""
        return nullcontext()

    def is_lock_conflict(self, message: str) -> bool:
        return False

    def views_over(self, relations: Sequence[str], keeping_grants: Collection[str]) -> KeptViews:
        """Get ready to make these relations anew. Those in `keeping_grants` are views."""
        return KeptViews()


def candidates_on(engine: Engine, session: Session) -> Candidates:
    module = engine.module("candidates")
    kind: type[Candidates] = module.CANDIDATES if module else Candidates
    return kind(session)
