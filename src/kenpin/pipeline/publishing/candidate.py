"""New rows that are built and can be tested, but that no reader sees yet."""

import re
from abc import ABC, abstractmethod

from kenpin.engines import Relation
from kenpin.engines.staging import OWN_PREFIX, own_name
from kenpin.pipeline.publishing.route import Route, Target
from kenpin.project import Node

# With dbt's suffixes, the name stays within PostgreSQL's 63 bytes.
_READABLE = re.compile(r"[a-z0-9_]{1,36}")
_MADE_HERE = re.compile(rf"{OWN_PREFIX}(?:new|all|old|keys|time|rows\d*)_(.+?)(?:__dbt_\w+)?")


class Candidate(ABC):
    """A load, a model, a seed, a snapshot or an export, each published by the same steps."""

    node: Node
    # What other nodes read in its place. None where its own name serves.
    target: Target | None = None
    # Whether publishing makes the relation or its columns anew, which the views above must survive.
    replaces_relation = False

    @abstractmethod
    def publish(self) -> None:
        """Show the rows to readers, all or nothing where the engine allows."""

    def finish(self) -> None:  # noqa: B027
        """It is published. Run what must follow the commit, and drop what was made for it."""

    def hold(self, reason: str) -> None:  # noqa: B027
        """It will not be published in this run."""

    def drop_views(self) -> None:  # noqa: B027
        """Drop the views of its own that name other candidates, before those are published."""

    def restore(self, route: Route) -> None:  # noqa: B027
        """Undo `drop_views`, since it stays a candidate."""

    def rolled_back(self) -> None:  # noqa: B027
        """The transaction that published it was undone."""


def candidate_name(purpose: str, relation: Relation) -> str:
    """
    >>> candidate_name("new", Relation("orders"))
    'kenpin__new_orders'
    """
    if _READABLE.fullmatch(relation.name):
        return f"{OWN_PREFIX}{purpose}_{relation.name}"
    return own_name(purpose, relation)


def made_for(name: str) -> str | None:
    """Return the `new` name of the relation that this one was made for, if it was.

    >>> made_for("kenpin__rows3_orders"), made_for("kenpin__history")
    ('kenpin__new_orders', None)
    """
    match = _MADE_HERE.fullmatch(name.lower())
    return f"{OWN_PREFIX}new_{match[1]}" if match else None
