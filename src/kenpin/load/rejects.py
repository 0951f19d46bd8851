"""Keeps each rejected row whole, with its reason."""

import json
import re
import shutil
import uuid
from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.batches import BadRow
from kenpin.results.load import Reject
from kenpin.samples import values_are_hidden
from kenpin.storage import explain_storage_errors

FORMAT_VERSION = 1
# Of each file's.
_LISTED = 100
# Outside target/, so that `dbt clean` leaves it.
FOLDER = Path(".kenpin", "rejects")


def folder_name(load_name: str) -> str:
    return re.sub(r"[^\w.-]+", "_", load_name).strip(".")[-60:]


def new_rejects_path(load_name: str) -> str:
    """Return where a load would keep its rejected rows, from the job's folder."""
    name = f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}.jsonl"
    return (FOLDER / folder_name(load_name) / name).as_posix()


class Rejects:
    """The rejected rows of one pass over the files, in a scratch file until the load is sure."""

    def __init__(self, scratch: Path) -> None:
        self._path = scratch / "rejects.jsonl"
        self._path.unlink(missing_ok=True)
        self._counts: Counter[str | None] = Counter()
        self.errors: list[DataError] = []

    @property
    def first(self) -> DataError | None:
        return self.errors[0] if self.errors else None

    def add(self, rows: list[BadRow]) -> None:
        with (
            explain_storage_errors(tr("keep rejected rows"), str(self._path)),
            self._path.open("a", encoding="utf-8") as file,
        ):
            for error, text in rows:
                self._counts[error.file] += 1
                if self._counts[error.file] <= _LISTED:
                    self.errors.append(error)
                entry = {
                    "format_version": FORMAT_VERSION,
                    "file": error.file,
                    "line": error.line,
                    "column": error.column,
                    "value": error.value,
                    "reason": error.problem,
                    "row": text,
                }
                file.write(json.dumps(entry, ensure_ascii=False) + "\n")

    def keep(self, base_dir: Path, path: str) -> None:
        """Move the rows to their lasting place."""
        kept = base_dir / path
        with explain_storage_errors(tr("keep rejected rows"), str(kept.parent)):
            kept.parent.mkdir(parents=True, exist_ok=True)
            # Raw rows may be personal data, which should not slip into a commit.
            (base_dir / FOLDER / ".gitignore").write_text("*\n")
            shutil.move(self._path, kept)


def kept_rejects(path: Path, names: Collection[str]) -> list[Reject]:
    """Return the first rejects of these files from an earlier run, if they are still kept."""
    if values_are_hidden():
        # Their reasons may have been written before `samples` was turned off.
        return []
    counts: Counter[str] = Counter()
    found = []
    with suppress(OSError, ValueError, KeyError), path.open(encoding="utf-8") as file:
        for entry in map(json.loads, file):
            counts[label := entry["file"]] += 1
            # A workbook's label may end with [SHEET].
            if (label in names or label.rpartition("[")[0] in names) and counts[label] <= _LISTED:
                found.append(Reject(label, entry["line"], entry["column"], entry["reason"]))
    return found
