"""An outcome as the one JSON object of `--format json`."""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal

from kenpin.errors import DataError, KenpinError
from kenpin.redact import redact, redact_addresses
from kenpin.results import Outcome

# Programs match on these, so a password that happens to be "pass" must not mask them.
_NAMES = {"status", "kind", "severity", "model", "name", "column", "type", "mode", "origin"}
FOR_THE_REPORT = ("lineage", "trends", "repeated_notes")


def to_json(outcome: Outcome) -> str:
    return json.dumps(to_document(outcome), ensure_ascii=False, indent=2)


def to_document(outcome: Outcome) -> dict[str, object]:
    lists = {
        field.name: to_plain(value)
        for field in fields(outcome)
        if isinstance(value := getattr(outcome, field.name), list)
        and field.name not in FOR_THE_REPORT
    }
    texts = {"base": outcome.base, "as_of": outcome.as_of}
    given = {key: to_plain(text) for key, text in texts.items() if text}
    return {"status": outcome.status, "command": outcome.command, **given, **lists}


def to_plain(value: object) -> object:
    if isinstance(value, KenpinError):
        facts = ("problem", "fix", "file", "line", "column", "value", "source")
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
    if isinstance(value, Decimal) and value.is_finite():
        return _exact_number(value)
    return redact(str(value))


def _exact_number(value: Decimal) -> int | float | str:
    """
    >>> [_exact_number(Decimal(text)) for text in ("12.00", "0.1", "0.12345678901234567891")]
    [12, 0.1, '0.12345678901234567891']
    """
    if value == value.to_integral_value():
        return int(value)
    return float(value) if Decimal(repr(float(value))) == value else f"{value:f}"
