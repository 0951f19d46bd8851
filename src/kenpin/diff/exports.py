"""The same rows make another file, if the options that write it change."""

import json
import re
from collections.abc import Iterator, Mapping

from kenpin.project import Node
from kenpin.results.diff import TableDiff

# Beside `options`, the configs of an `external` model that decide what its readers get.
_CONFIGS = ("format", "delimiter", "plugin", "glue_register", "glue_database")
_READ_OPTIONS = ("csv_read_options", "json_read_options", "parquet_read_options")
_FACTS_OF_RUN = re.compile(r"run_started_at|invocation_id|modules\.datetime")


def add_file_changes(
    results: Mapping[str, TableDiff],
    before: Mapping[str, Node],
    after: Mapping[str, Node],
    with_location: bool,
) -> None:
    """Mark each export that is written differently. Two real builds need two locations."""
    for id, result in results.items():
        if id not in before or id not in after or result.status == "error":
            continue
        old, new = before[id], after[id]
        # A name with the time in it is another at each parse.
        is_dated = _written(old) == _written(new) and _FACTS_OF_RUN.search(_written(new))
        options = [_file_options(node, with_location and not is_dated) for node in (old, new)]
        result.file_changes = list(_changes(*options))
        if result.file_changes:
            result.status = "different"


def changed_copies(before: Mapping[str, str], after: Mapping[str, str]) -> Iterator[TableDiff]:
    """Yield each file that the hooks of both sides would `COPY` to, with other options."""
    for file in sorted(before.keys() & after.keys()):
        if changes := list(_changes({"options": before[file]}, {"options": after[file]})):
            yield TableDiff(file, "different", root_cause=True, file_changes=changes)


def _written(node: Node) -> str:
    return node.raw_sql + json.dumps(node.entry.get("unrendered_config"), default=str)


def _file_options(node: Node, with_location: bool) -> dict[str, object]:
    if node.materialized != "external":
        return {}
    given = node.config.get("options")
    options = {str(k).lower(): v for k, v in given.items()} if isinstance(given, Mapping) else {}
    names = (*_CONFIGS, *_READ_OPTIONS, *["location"] * with_location)
    options |= {name: node.config[name] for name in names if node.config.get(name)}
    return {"materialized": node.materialized, **options}


def _changes(before: Mapping[str, object], after: Mapping[str, object]) -> Iterator[str]:
    """
    >>> list(_changes({"header": True, "codec": "zstd"}, {"header": False}))
    ['header: true -> false', 'codec: "zstd" -> null']
    """
    for name in {**before, **after}:
        old, new = (
            json.dumps(side.get(name), ensure_ascii=False, sort_keys=True, default=str)
            for side in (before, after)
        )
        if old != new:
            yield f"{name}: {old} -> {new}"
