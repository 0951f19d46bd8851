"""Which nodes a set of changed files can affect. A file that cannot be traced affects all."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from kenpin.project import Node, Project

_INERT_SUFFIXES = {".md", ".png", ".jpg", ".svg"}
_INERT_NAMES = {"profiles.yml", "selectors.yml", "LICENSE", "CODEOWNERS", ".gitignore"}
_INERT_FOLDERS = {".github", ".vscode", ".idea", ".circleci"}


def affected_nodes(projects: Sequence[Project], file: Path) -> set[str] | None:
    """Return the nodes that a file defines or feeds, or None if that is not known.

    `file` is relative to the project's folder.
    """
    if (
        file.suffix in _INERT_SUFFIXES
        or file.name in _INERT_NAMES
        or _INERT_FOLDERS & {*file.parts}
    ):
        return set()
    found: set[str] = set()
    is_traced = False
    for project in projects:
        own = [node for node in project.nodes.values() if node.package == project.name]
        nodes = [node for node in own if file in map(Path, (node.path, node.yaml_path or ""))]
        macros = {
            macro["name"]
            for macro in project.manifest["macros"].values()
            if macro["package_name"] == project.name and Path(macro["original_file_path"]) == file
        }
        if file.suffix == ".csv" and any(_reads_files(node, file) for node in own):
            return None
        nodes += _users_of(macros, project)
        # A hook, or a macro that dbt itself calls, can change any model.
        if any(node.kind == "operation" for node in nodes) or _reaches_dbt(macros, project):
            return None
        found |= {node.id for node in nodes}
        is_traced = is_traced or bool(nodes or macros)
    return found if is_traced else None


def _reads_files(node: Node, file: Path) -> bool:
    """Whether a model or source may read a seed's file by its path."""
    text = node.raw_sql + json.dumps(node.meta, default=str, ensure_ascii=False)
    return file.name in text or f"{file.parts[0]}/" in text


def _users_of(macros: set[str], project: Project) -> Iterator[Node]:
    # By text, since dbt records only the calls that it meets while parsing.
    names = _with_callers(macros, project)
    for node in project.nodes.values() if names else ():
        if names & _words(
            node.raw_sql + json.dumps(node.entry.get("unrendered_config"), default=str)
        ) or names & _words(json.dumps(node.config, default=str)):
            yield node


def _with_callers(macros: set[str], project: Project) -> set[str]:
    bodies = [
        (_undispatched(macro["name"]), _words(macro["macro_sql"]))
        for macro in (project.manifest["macros"].values() if macros else ())
        if not _is_built_in(macro["package_name"], project)
    ]
    names = set(map(_undispatched, macros))
    while more := {name for name, words in bodies if words & names} - names:
        names |= more
    return names


def _reaches_dbt(macros: set[str], project: Project) -> bool:
    built_in = {
        _undispatched(macro["name"])
        for macro in project.manifest["macros"].values()
        if _is_built_in(macro["package_name"], project)
    }
    return any(
        name in built_in or name.startswith(("materialization_", "get_incremental_", "snapshot_"))
        for name in _with_callers(macros, project)
    ) or any(name in ("ref", "source", "config") for name in macros)


def _is_built_in(package: str, project: Project) -> bool:
    return package in ("dbt", f"dbt_{project.adapter}")


def _undispatched(name: str) -> str:
    return name.rpartition("__")[2]


def _words(text: str) -> set[str]:
    return set(map(_undispatched, re.findall(r"\w+", text.replace("\\n", " "))))
