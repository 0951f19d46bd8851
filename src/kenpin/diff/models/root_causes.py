"""Where a difference starts, and which tables only inherit it."""

import difflib
import json
from collections.abc import Mapping, Sequence

from kenpin.diff.models.build import Build
from kenpin.diff.models.graph import Graph
from kenpin.diff.models.noise import without_run_facts
from kenpin.language import tr
from kenpin.project import Node
from kenpin.results.diff import TableDiff
from kenpin.sql.parse import SqlError, parse_query

# The settings that can change a table's rows or types.
_CONFIGS = (
    *("materialized", "unique_key", "incremental_strategy", "incremental_predicates"),
    *("merge_update_columns", "merge_exclude_columns", "column_types", "delimiter"),
    *("strategy", "updated_at", "check_cols", "pre-hook", "post-hook", "sql_header"),
)


def code_change(id: str, base: Build, head: Build, dialect: str) -> str | None:
    """Return how a node's code changed as a unified diff, unless only its layout did."""
    builds = (base, head)
    if id not in base.nodes or id not in head.nodes:
        return None
    nodes = [build.nodes[id] for build in builds]
    sqls = [build.placeless_sql(build.nodes[id]) for build in builds]
    code = [node.raw_sql for node in nodes] if None in sqls else [sql or "" for sql in sqls]
    if code[0] != code[1] and _meaning(code[0], base, dialect) == _meaning(code[1], head, dialect):
        code[0] = code[1]
    return _unified(nodes, code)


def written_change(before: Node, after: Node) -> str:
    """Return a change in the code as it was written, for a node whose compiled SQL changed."""
    withheld = tr("-- The compiled SQL changed. It is not shown, since `samples` is false.")
    return _unified([before, after], [before.raw_sql, after.raw_sql]) or withheld


def _unified(nodes: Sequence[Node], code: Sequence[str]) -> str | None:
    before, after = (
        [*_settings(node), *(line.rstrip() for line in text.splitlines() if line.strip())]
        for node, text in zip(nodes, code, strict=True)
    )
    return "\n".join(list(difflib.unified_diff(before, after, lineterm="", n=2))[2:]) or None


def _meaning(sql: str, build: Build, dialect: str) -> object:
    try:
        return without_run_facts(parse_query(sql, dialect), build).sql(dialect, comments=False)
    except SqlError:
        return sql.split()


def _settings(node: Node) -> list[str]:
    settings = {name: node.config.get(name) for name in _CONFIGS}
    for name in ("pre-hook", "post-hook"):
        settings[name] = [hook["sql"] for hook in settings[name] or ()]
    if node.kind == "source":
        settings = {"source": node.relation_name and node.meta.get("kenpin")}
    return [
        f"-- {name}: {json.dumps(value, ensure_ascii=False, default=str)}"
        for name, value in settings.items()
        if value
    ]


def find_root_causes(results: Mapping[str, TableDiff], graph: Graph) -> None:
    """A difference starts where no input differs, or where the code has changed as well."""
    roots: dict[str, list[str]] = {}
    for id in graph.in_order(graph.upstream(results)):
        inherited = (root for parent in sorted(graph.parents[id]) for root in roots.get(parent, ()))
        roots[id] = list(dict.fromkeys(inherited))
        if (result := results.get(id)) is None:
            continue
        if not result.failed:
            roots[id] = []
            continue
        result.inherits_from = list(roots[id])
        is_own = result.sql_change or result.file_changes or result.status in ("added", "removed")
        result.root_cause = not roots[id] or bool(is_own and result.status != "error")
        roots[id] += [result.model] if result.root_cause else []
