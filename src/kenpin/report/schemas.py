"""JSON Schemas of a source's settings and of `--format json`, made from the types themselves."""

from types import GenericAlias
from typing import Any, get_type_hints

from pydantic import create_model

from kenpin.load.spec import LoadSpec
from kenpin.report.json import FOR_THE_REPORT
from kenpin.results import Outcome, Status

_DIALECT = "https://json-schema.org/draft/2020-12/schema"
_TEXT = {"type": ["string", "number"]}


def config_schema() -> dict[str, Any]:
    """Describe a `meta.kenpin` block, with the short forms that the settings also take."""
    schema = LoadSpec.model_json_schema()
    load, column = schema["properties"], schema["$defs"]["ColumnSpec"]["properties"]
    column["type"] = {"type": "string"}
    load["columns"]["additionalProperties"] = {
        "anyOf": [column["type"], load["columns"]["additionalProperties"]]
    }
    load["header"] = {"type": ["integer", "boolean"], "minimum": 0}
    # not a message
    load["config"] = {"type": "string", "description": "An Embulk config, in place of `path`."}
    load["sheet"] = load["key"] = load["null_markers"] = column["null_markers"] = {
        "anyOf": [_TEXT, {"type": "array", "items": _TEXT}]
    }
    # A source's own block may hold only what its tables share.
    del schema["required"]
    return {"$schema": _DIALECT, **schema, "title": "kenpin load settings"}


def output_schema() -> dict[str, Any]:
    facts: dict[str, Any] = dict.fromkeys(("fix", "file", "column", "value", "source"), str | None)
    error = create_model("Error", message=str, in_data=bool, problem=str, line=int | None, **facts)
    lists: dict[str, Any] = {
        name: (kind, None)
        for name, kind in get_type_hints(Outcome).items()
        if name not in ("command", "errors", "notes", "warn_error", *FOR_THE_REPORT)
    }
    lists |= {"errors": GenericAlias(list, error), "notes": list[str]}
    always: dict[str, Any] = {"status": Status, "command": str}
    schema = create_model("Output", **always, **lists).model_json_schema()
    return {"$schema": _DIALECT, **schema, "title": "kenpin --format json"}
