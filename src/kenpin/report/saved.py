"""The last run, kept beside its report so that the report can be written again."""

import json
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, get_type_hints

from kenpin.errors import DataError, KenpinError
from kenpin.language import tr, translatable
from kenpin.report.json import to_document, to_plain
from kenpin.results import Outcome
from kenpin.storage import explain_storage_errors, write_text
from kenpin.stored import StoredFormat

_RUN_AGAIN = translatable("Run kenpin build, load, audit, test or diff in this project.")
_FORMAT = StoredFormat(translatable("this file"), 2, _RUN_AGAIN)
_FILE = "last_run.json"


@dataclass
class SavedRun:
    outcome: Outcome
    project: str
    at: datetime
    is_interrupted: bool = False


def save_run(run: SavedRun, folder: Path) -> None:
    document = {
        "format_version": _FORMAT.version,
        "project": run.project,
        "at": run.at.isoformat(),
        "warn_error": run.outcome.warn_error,
        "interrupted": run.is_interrupted,
        "lineage": to_plain(run.outcome.lineage),
        "trends": to_plain(run.outcome.trends),
        **to_document(run.outcome),
    }
    write_text(str(folder / _FILE), json.dumps(document, ensure_ascii=False))


def read_run(folder: Path) -> SavedRun:
    from pydantic import TypeAdapter

    file = folder / _FILE
    if not file.is_file():
        raise KenpinError(
            tr("there is no earlier run to report on."), file=str(folder), fix=tr(_RUN_AGAIN)
        )
    with explain_storage_errors(tr("read the file"), str(file)):
        text = file.read_bytes()
    with _FORMAT.open(text, str(file)) as document:
        parts = {
            name: TypeAdapter(kind).validate_python(document[name])
            for name, kind in get_type_hints(Outcome).items()
            if name in document and name != "errors"
        }
        outcome = Outcome(**parts, errors=list(map(_error, document["errors"])))
        at = datetime.fromisoformat(document["at"])
        return SavedRun(outcome, document["project"], at, document.get("interrupted", False))


def _error(stored: dict[str, Any]) -> KenpinError:
    facts = {key: stored[key] for key in ("fix", "file", "line", "column", "value")}
    error = (DataError if stored["in_data"] else KenpinError)(stored["problem"], **facts)
    error.source = stored.get("source")
    return error
