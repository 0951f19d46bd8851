"""An outcome as the one JSON object of `--format json`."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass

from kenpin.errors import DataError, KenpinError
from kenpin.redact import redact, redact_addresses
from kenpin.results import Outcome

# Programs match on these, so a password that happens to be "pass" must not mask them.
_NAMES = {"status", "kind", "severity", "model", "name", "column", "type", "mode", "origin"}


def to_json(outcome: Outcome) -> str:
    return json.dumps(to_document(outcome), ensure_ascii=False, indent=2)


def to_document(outcome: Outcome) -> dict[str, object]:
    lists = {
        field.name: to_plain(value)
        for field in fields(outcome)
        if isinstance(value := getattr(outcome, field.name), list) and field.name != "lineage"
    }
    base = {"base": to_plain(outcome.base)} if outcome.base else {}
    return {"status": outcome.status, "command": outcome.command, **base, **lists}


def to_plain(value: object) -> object:
    if isinstance(value, KenpinError):
        facts = ("problem", "fix", "file", "line", "column", "value")
        error = {"message": str(value), "in_data": isinstance(value, DataError)}
        return to_plain(error | {fact: getattr(value, fact) for fact in facts})
    if is_dataclass(value):
        items = ((field.name, getattr(value, field.name)) for field in fields(value))
        return {
            key: redact_addresses(item)
            if key in _NAMES and isinstance(item, str)
            else to_plain(item)
            for key, item in items
        }
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    if value is None or isinstance(value, bool | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    return redact(str(value))
