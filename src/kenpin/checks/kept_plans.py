"""Plans of earlier runs, so that SQL which has not changed is not analysed again."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import astuple
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

import kenpin
from kenpin.checks.table_counts import expected_columns
from kenpin.engines import Column, Relation, Warehouse
from kenpin.errors import KenpinError
from kenpin.redact import redact, redact_addresses
from kenpin.storage import write_text

if TYPE_CHECKING:
    from kenpin.checks.protocol import Visit

Json = TypeVar("Json")


class KeptPlans:
    """A cache: a file that is missing, damaged or of another release is made again."""

    def __init__(self, folder: Path | None = None) -> None:
        self._folder = folder

    def get(self, check: str, visit: "Visit", make: Callable[[Warehouse], Json]) -> Json:
        """Return what `make` gave before, if the model and the columns it looked up are the same.

        `make` returns JSON, and asks the warehouse for nothing but `columns` and `describe`.
        """
        if self._folder is None or visit.swaps:
            return make(visit.warehouse)
        file = self._folder / f"{digest(check, visit.node.id)}.json"
        key = digest(
            _release(), visit.warehouse.dialect, visit.model, visit.node.raw_sql, visit.node.config
        )
        with suppress(OSError, ValueError, KeyError, TypeError):
            kept = json.loads(file.read_bytes())
            if kept["key"] == key and _still_true(kept["lookups"], visit):
                return cast(Json, kept["plan"])
        recorder = _Recorder(visit.warehouse)
        plan = make(cast(Warehouse, recorder))
        text = json.dumps({"key": key, "lookups": recorder.lookups, "plan": plan})
        if recorder.is_whole and redact(redact_addresses(text)) == text:
            with suppress(KenpinError):
                write_text(str(file), text)
        return plan


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


class _Recorder:
    def __init__(self, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self.lookups: list[list[Any]] = []
        # False after a look-up that failed, and may not fail the next time.
        self.is_whole = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._warehouse, name)

    def columns(self, relation: Relation) -> list[Column] | None:
        return self._recorded(list(astuple(relation)[:3]))

    def describe(self, sql: str) -> list[Column] | None:
        return self._recorded(sql)

    def _recorded(self, question: str | list[str]) -> list[Column] | None:
        was_whole, self.is_whole = self.is_whole, False
        columns = _ask(question, self._warehouse)
        self.lookups.append([question, _summary(columns)])
        self.is_whole = was_whole
        return columns


def _ask(
    question: str | list[str], warehouse: Warehouse, is_needed: bool = False
) -> list[Column] | None:
    if isinstance(question, str):
        return warehouse.describe(question)
    relation = Relation(question[0], question[1], question[2])
    return expected_columns(relation, warehouse) if is_needed else warehouse.columns(relation)


def _summary(columns: list[Column] | None) -> str:
    return digest(columns and [(column.name, column.sql_type) for column in columns])


def _still_true(lookups: list[list[Any]], visit: "Visit") -> bool:
    own = visit.model.relation and visit.model.relation.name
    try:
        for question, answer in lookups:
            if str(question) not in visit.looked_up:
                # The model cannot do without a table that it read before, unless that is its own.
                is_needed = answer != _summary(None) and question[:1] != [own]
                visit.looked_up[str(question)] = _summary(
                    _ask(question, visit.warehouse, is_needed)
                )
            if visit.looked_up[str(question)] != answer:
                return False
    except KenpinError:
        return False
    return True


@cache
def _release() -> str:
    """An install from git keeps its version number from commit to commit."""
    package = Path(kenpin.__file__).parent
    files = [
        file for name in ("checks", "engines", "sql") for file in (package / name).rglob("*.py")
    ]
    stamps = sorted(file.stat().st_mtime_ns for file in files)
    return digest(kenpin.__version__, version("sqlglot"), stamps)
