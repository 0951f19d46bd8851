"""A model's SQL as small operators that each do one thing to rows."""

from dataclasses import dataclass, field

from sqlglot import exp

from kenpin.project.nodes import Node


@dataclass(eq=False)
class Operator:
    # The model whose SQL it is part of; None in a query of kenpin's own.
    node: Node | None
    # What reads its rows in a FROM clause: a relation, or a CTE of `Queries`.
    ref: str


@dataclass(eq=False)
class Source(Operator):
    """Rows that no model makes: a source, a seed, or a table that dbt does not know."""

    label: str


@dataclass(eq=False)
class Model(Operator):
    node: Node
    # Whether `ref` is a relation, which may differ from what the model's SQL gives now.
    is_stored: bool


@dataclass(eq=False)
class Select(Operator):
    """FROM, WHERE and GROUP BY, with no window, HAVING, DISTINCT or LIMIT."""

    tree: exp.Select
    # By alias. UNNEST and the like are in the tree only.
    inputs: dict[str, Operator]


@dataclass(eq=False)
class Windows(Operator):
    """Adds a column for each window."""

    input: Operator
    windows: dict[str, exp.Window]


@dataclass(eq=False)
class Distinct(Operator):
    input: Operator


@dataclass(eq=False)
class Limit(Operator):
    input: Operator


@dataclass(eq=False)
class SetOperation(Operator):
    """Its branches have its own column names and types."""

    # UNION ALL, INTERSECT or EXCEPT, the last two perhaps with ALL.
    keyword: str
    branches: list[Operator] = field(default_factory=list)


@dataclass(eq=False)
class Generated(Operator):
    """Rows that come from no table, such as VALUES or a series of dates."""


@dataclass(eq=False)
class Opaque(Operator):
    reason: str
