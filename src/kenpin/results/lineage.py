"""The project's graph, for the report."""

from dataclasses import dataclass


@dataclass
class LineageNode:
    # The label that results use for it.
    name: str
    kind: str
    # Indexes into the same list.
    parents: list[int]
    file: str
    sql: str = ""
    materialized: str | None = None
    # Of an exposure.
    owner: str | None = None
