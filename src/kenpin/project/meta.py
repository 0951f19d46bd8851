"""A node's `meta.kenpin`, with what it inherits.

dbt merges `meta` one key deep, so a model's own `kenpin` key replaces the project's whole, and
with it a setting such as `samples: false`. Here the levels are merged setting by setting.
"""

from collections.abc import Iterator, Mapping
from functools import lru_cache, reduce
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any

import yaml

from kenpin.project.nodes import Node, ancestors

_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


def kenpin_meta(node: Node, root: Path | None) -> object:
    """Return the settings of a model, seed or snapshot. `root` is the project's folder."""
    own = node.meta.get("kenpin")
    if root is None or not isinstance(own, Mapping):
        return own
    inherited = [*_in_project_file(node, root), *_in_properties(node, root)]
    return reduce(_merged, [*map(_without_jinja, inherited), own])


def setting_of(node: Node, name: str, root: Path) -> object:
    """Return a setting that any node can have. One that lacks it takes that of all the models."""
    top = _along(_document(root / "dbt_project.yml").get("models"), [node.package])
    levels = [*map(_without_jinja, top), kenpin_meta(node, root)]
    given = (level for level in reversed(levels) if isinstance(level, Mapping) and name in level)
    return next((level[name] for level in given), None)


def project_flag(root: Path | None, name: str) -> bool:
    flags = _document(root / "dbt_project.yml").get("flags") if root else None
    return isinstance(flags, Mapping) and flags.get(name) is True


def is_installed(node: Node, root: Path) -> bool:
    """Whether a node is a package's, and not the project's own."""
    name = _document(root / "dbt_project.yml").get("name")
    return isinstance(name, str) and "{" not in name and name != node.package


def nodes_hiding_values(nodes: Mapping[str, Node], root: Path) -> set[str]:
    """Return the ids of the nodes with `samples: false`, and of all that share values with them."""

    def is_set(node: Node) -> bool:
        if node.kind in ("source", "seed") and _hides(
            {"samples": setting_of(node, "samples", root)}
        ):
            return True
        columns = [_meta_of(column).get("kenpin") for column in node.columns.values()]
        return any(map(_hides, [kenpin_meta(node, root), *columns]))

    hiding = list(filter(is_set, nodes.values()))
    found = {node.id for node in hiding}
    if found:
        parents = {id: node.depends_on for id, node in nodes.items()}
        for id in TopologicalSorter(parents).static_order():
            if not found.isdisjoint(parents.get(id, ())):
                found.add(id)
    found |= ancestors(nodes, hiding).keys()
    tests = (node for node in nodes.values() if node.kind == "test")
    return found | {test.id for test in tests if not found.isdisjoint(test.depends_on)}


def _hides(settings: object) -> bool:
    if not isinstance(settings, Mapping):
        return False
    columns = settings.get("columns")
    by_column = columns.values() if isinstance(columns, Mapping) else ()
    is_off = str(settings.get("samples")).lower() in ("false", "no", "off", "0", "f", "n")
    return is_off or any(map(_hides, by_column))


def _in_project_file(node: Node, root: Path) -> Iterator[Mapping[str, Any]]:
    section = _document(root / "dbt_project.yml").get(f"{node.kind}s")
    return _along(section, node.entry.get("fqn") or [])


def _along(level: object, path: list[str]) -> Iterator[Mapping[str, Any]]:
    """Yield the settings at each level of dbt_project.yml that a path goes through."""
    for name in [*path, None]:
        if not isinstance(level, Mapping):
            return
        for meta in (level.get("meta"), level.get("+meta")):
            if isinstance(meta, Mapping) and isinstance(meta.get("kenpin"), Mapping):
                yield meta["kenpin"]
        level = level.get(name)


def _in_properties(node: Node, root: Path) -> Iterator[Mapping[str, Any]]:
    """A `config()` in the SQL replaces the settings of the model's YAML file too."""
    if node.yaml_path is None or "kenpin" not in node.raw_sql:
        return
    for entry in _document(root / node.yaml_path).get(f"{node.kind}s") or []:
        if isinstance(entry, Mapping) and entry.get("name") == node.name:
            settings = _meta_of(entry).get("kenpin")
            yield from [settings] if isinstance(settings, Mapping) else []


def _meta_of(entry: Mapping[str, Any]) -> Mapping[str, Any]:
    return {**(entry.get("meta") or {}), **((entry.get("config") or {}).get("meta") or {})}


def _without_jinja(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Only dbt can render a value. Where it is that of `samples`, take the safe one."""
    plain: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            plain[key] = _without_jinja(value)
        elif "{{" not in str(value) and "{%" not in str(value):
            plain[key] = value
        elif key == "samples":
            plain[key] = False
    return plain


def _merged(far: Mapping[str, Any], near: Mapping[str, Any]) -> Mapping[str, Any]:
    """
    >>> _merged({"a": 1, "b": [1], "c": {"d": 1}}, {"a": 2, "b": [1, 2], "c": {"e": 2}})
    {'a': 2, 'b': [1, 2], 'c': {'d': 1, 'e': 2}}
    """
    merged = {**far, **near}
    for key in far.keys() & near.keys():
        if isinstance(far[key], Mapping) and isinstance(near[key], Mapping):
            merged[key] = _merged(far[key], near[key])
        elif isinstance(far[key], list) and isinstance(near[key], list):
            merged[key] = far[key] + [item for item in near[key] if item not in far[key]]
    return merged


def _document(file: Path) -> Mapping[str, Any]:
    """A file that cannot be read is for dbt to report."""
    try:
        return _parsed(file.read_bytes())
    except (OSError, yaml.YAMLError):
        return {}


@lru_cache(maxsize=64)
def _parsed(text: bytes) -> Mapping[str, Any]:
    document = yaml.load(text, _YAML_LOADER)
    return document if isinstance(document, Mapping) else {}
