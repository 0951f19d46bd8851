"""One of the two builds of a project that are compared."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from kenpin.diff.rules import Key
from kenpin.engines import Warehouse
from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.project import Node
from kenpin.project.nodes import BUILT, ancestors, nodes_in
from kenpin.storage import explain_storage_errors


@dataclass
class Build:
    # `base` or `head`.
    label: str
    # Each with the relation that it has in this build, and compiled where that is known.
    nodes: Mapping[str, Node]
    # Of the manifest that they were compiled for.
    metadata: Mapping[str, Any]
    connect: Callable[[], AbstractContextManager[Warehouse]]
    # Why a node was not built.
    errors: dict[str, str] = field(default_factory=dict)
    # False where the tables may have been built from other code than that of the nodes.
    is_its_own_code: bool = True
    # Whether this run built it.
    is_scratch: bool = False
    # The real schema that each scratch schema stands in for.
    real_schemas: Mapping[str, str] = field(default_factory=dict)

    def parents(self, node: Node) -> list[Node]:
        """Return the stored nodes that a node's compiled SQL names."""
        found = ancestors(self.nodes, [node], lambda parent: parent.materialized == "ephemeral")
        return [parent for parent in found.values() if parent.relation]

    def placeless_sql(self, node: Node) -> str | None:
        """Return compiled SQL with plain names for tables, as it would be in any schema."""
        sql = node.compiled_sql if node.language == "sql" else None
        for named in (node, *self.parents(node)):
            if sql and (place := named.relation) and place.schema:
                parts = (
                    re.escape(part or "") for part in (place.database, place.schema, place.name)
                )
                database, schema, name = (rf"[`\"]?{part}[`\"]?" for part in parts)
                label = re.sub(r"\W", "_", named.label)
                sql = re.sub(rf"(?<!\w)({database}\.)?{schema}\.{name}(?!\w)", label, sql)
        return sql and with_real_schemas(sql, self.real_schemas)

    @cached_property
    def code(self) -> str:
        """Every node's code, as it was written."""
        return "\n".join(node.raw_sql for node in self.nodes.values())

    def keys(self, node: Node) -> Iterator[Key]:
        """Yield what the project says identifies a node's rows."""
        if unique_key := node.config.get("unique_key"):
            names = unique_key.split(",") if isinstance(unique_key, str) else unique_key
            if node.kind == "snapshot":
                yield Key((*names, snapshot_column(node, "dbt_valid_from")), "unique_key")
            yield Key(tuple(names), "unique_key")
        yield from self._tested_keys.get(node.id, ())
        if primary_key := node.entry.get("primary_key"):
            yield Key(tuple(primary_key), translatable("primary key"))

    @cached_property
    def _tested_keys(self) -> dict[str, list[Key]]:
        keys: dict[str, list[Key]] = {}
        for test in self.nodes.values():
            generic = test.entry.get("test_metadata") or {}
            arguments = generic.get("kwargs") or {}
            if test.kind in BUILT or len(test.depends_on) != 1 or test.config.get("where"):
                continue
            names = {
                "unique": [arguments.get("column_name")],
                "unique_combination_of_columns": arguments.get("combination_of_columns"),
            }.get(generic.get("name", ""))
            if names:
                key = Key(tuple(map(str, names)), translatable("unique test"))
                keys.setdefault(test.depends_on[0], []).append(key)
        return keys


def read_manifest(path: Path) -> Mapping[str, Any]:
    """Read a manifest.json, given as the file or its folder."""
    file = path / "manifest.json" if path.is_dir() else path
    with explain_storage_errors(tr("read the manifest"), str(file)):
        content = file.read_bytes()
    try:
        manifest: Mapping[str, Any] = json.loads(content)
        if manifest["metadata"] and nodes_in(manifest):
            return manifest
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise KenpinError(
        tr("this is not a manifest of dbt 1.4 or later."),
        file=str(file),
        fix=tr("Give the target/manifest.json of the build to compare with."),
    )


def with_real_schemas(text: str, real_schemas: Mapping[str, str]) -> str:
    """
    >>> with_real_schemas("s1.a, s10.b", {"s1": "marts", "s10": "raw"})
    'marts.a, raw.b'
    """
    for scratch in sorted(real_schemas, key=len, reverse=True):
        text = text.replace(scratch, real_schemas[scratch])
    return text


def snapshot_column(node: Node, name: str) -> str:
    return str((node.config.get("snapshot_meta_column_names") or {}).get(name) or name)
