"""dbt's manifest and run results as small typed values, the same for dbt 1.4 and later."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from kenpin.engines.base import Relation

# The kinds of node that dbt builds and `ref()` can name.
BUILT = ("model", "seed", "snapshot")


@dataclass(frozen=True, eq=False)
class Node:
    """A model, seed, snapshot, source, test, unit test or hook."""

    # dbt's unique_id.
    id: str
    # dbt's resource_type: model, seed, snapshot, source, test, unit_test, operation...
    kind: str
    name: str
    package: str
    # The node's file, and the YAML file that describes it, inside its package.
    path: str
    yaml_path: str | None
    # None where nothing is stored, as for an ephemeral model.
    relation: Relation | None
    # What ref() or source() puts into the SQL.
    relation_name: str | None
    materialized: str | None
    language: str
    raw_sql: str
    compiled_sql: str | None
    depends_on: tuple[str, ...]
    tags: tuple[str, ...]
    meta: Mapping[str, Any]
    config: Mapping[str, Any] = field(repr=False)
    columns: Mapping[str, Mapping[str, Any]] = field(repr=False)
    # The whole entry of manifest.json.
    entry: Mapping[str, Any] = field(repr=False)
    # Why dbt could not compile it.
    compile_error: str | None = None

    @classmethod
    def from_entry(cls, entry: Mapping[str, Any]) -> Self:
        config = entry.get("config") or {}
        name = entry.get("alias") or entry.get("identifier")
        is_stored = name and entry.get("relation_name")
        return cls(
            id=entry["unique_id"],
            kind=str(entry["resource_type"]),
            name=entry["name"],
            package=entry["package_name"],
            path=entry["original_file_path"],
            yaml_path=(entry.get("patch_path") or "").partition("://")[2] or None,
            relation=Relation(str(name), entry["schema"], entry["database"]) if is_stored else None,
            relation_name=entry.get("relation_name"),
            materialized=config.get("materialized"),
            language=entry.get("language") or "sql",
            raw_sql=entry.get("raw_code") or "",
            compiled_sql=entry.get("compiled_code"),
            depends_on=tuple(dict.fromkeys((entry.get("depends_on") or {}).get("nodes") or ())),
            tags=tuple(entry.get("tags") or config.get("tags") or ()),
            meta={**(entry.get("meta") or {}), **(config.get("meta") or {})},
            config=config,
            columns=entry.get("columns") or {},
            entry=entry,
        )

    @property
    def label(self) -> str:
        """The name that a user knows it by: `orders`, `orders.v2`, `shop.raw_orders`."""
        if self.kind == "source":
            return f"{self.entry['source_name']}.{self.name}"
        version = self.entry.get("version")
        return self.name if version is None else f"{self.name}.v{version}"

    @property
    def selector(self) -> str:
        """A --select value that picks it, and also any folder of the same name beside it."""
        if self.kind == "source":
            return f"source:{self.package}.{self.label}"
        return "fqn:" + ".".join(self.entry["fqn"]).replace(" ", "?").replace(",", "?")


def nodes_in(manifest: Mapping[str, Any]) -> dict[str, Node]:
    """Return the enabled nodes of a manifest.json, by id."""
    sections = (manifest.get(name) or {} for name in ("sources", "nodes", "unit_tests"))
    return {id: Node.from_entry(entry) for section in sections for id, entry in section.items()}


def reads_through(node: Node) -> bool:
    """Whether a node shows its parents' rows as they are now, with no build between."""
    return node.kind == "model" and node.materialized in ("view", "ephemeral")


def ancestors(
    nodes: Mapping[str, Node],
    start: Iterable[Node],
    through: Callable[[Node], bool] = lambda node: True,
) -> dict[str, Node]:
    """Return what `start` reads, looking further up only from the nodes that `through` accepts."""
    found: dict[str, Node] = {}
    waiting = list(start)
    while waiting:
        for parent in waiting.pop().depends_on:
            if parent in nodes and parent not in found:
                found[parent] = nodes[parent]
                if through(nodes[parent]):
                    waiting.append(nodes[parent])
    return found


@dataclass(frozen=True)
class NodeResult:
    id: str
    # dbt's word: success, error, skipped, pass, warn, fail...
    status: str
    message: str | None = None
    failures: int | None = None
    seconds: float = 0.0
    # The compiled SQL's file, where dbt wrote one.
    compiled_path: str | None = None


@dataclass(frozen=True)
class DbtRun:
    """One dbt command that ran to its end, though nodes may have failed."""

    success: bool
    results: tuple[NodeResult, ...] = ()
