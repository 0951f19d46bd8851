"""One logic test, whichever syntax it was written in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from kenpin.errors import KenpinError
from kenpin.project import Node
from kenpin.project.rendering import Overrides
from kenpin.unit.compare import Display


@dataclass(frozen=True)
class Query:
    """Rows as SQL, in the project's dialect."""

    sql: str
    reads: Sequence[Node] = ()
    # Whether its Jinja is still to be rendered.
    is_template: bool = False


@dataclass(frozen=True)
class Records:
    """Rows as values by column name."""

    rows: Sequence[Mapping[str, Any]]
    # A CSV cell is text only for want of a way to say otherwise.
    from_csv: bool = False

    @cached_property
    def names(self) -> list[str]:
        """Every column that any row names, in its first spelling."""
        spellings: dict[str, str] = {}
        for row in self.rows:
            for name in row:
                spellings.setdefault(name.lower(), name)
        return list(spellings.values())

    def column(self, name: str) -> list[Any]:
        wanted = name.lower()
        return [
            row[name]
            if name in row
            else next((row[key] for key in row if key.lower() == wanted), None)
            for row in self.rows
        ]


@dataclass(frozen=True)
class SeedRows:
    """A seed's own file."""


Mock = Query | Records | SeedRows


@dataclass(eq=False)
class Case:
    name: str
    # The unit test or the file that it comes from; the model, while it is being written.
    test: Node
    model_name: str
    model: Node | None = None
    # A mock of the model itself fills `this`.
    mocks: dict[Node, Mock] = field(default_factory=dict)
    expected: Query | Records = Records(())
    overrides: Overrides = field(default_factory=Overrides)
    # Whether a model with no mock is an empty table, and does not run.
    empty_parents: bool = False
    # SQL by column, applied to both sides.
    transformations: Mapping[str, str] = field(default_factory=dict)
    display: Display = field(default_factory=Display)
    verbose: bool = False
    # For a test inside a user's own macro: the query whose rows mean that it failed.
    verdict_sql: str | None = None
    # Why it cannot run.
    error: KenpinError | None = None

    @property
    def is_native(self) -> bool:
        return self.test.kind != "test"
