"""Where history lives. Each run adds one record and changes none, so runs may overlap."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from filelock import FileLock

from kenpin.checks.history.records import RunRecord, parse_record
from kenpin.engines import QueryError, Relation, Warehouse
from kenpin.engines.staging import OWN_PREFIX
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project import Project
from kenpin.storage import explain_storage_errors, filesystem_for, protocol_of, write_text

IN_WAREHOUSE = "warehouse"
# Outside target/, so that `dbt clean` leaves it.
_DEFAULT_FOLDER = ".kenpin/history"
# Two weeks of hourly runs, or a year of nightly ones.
RECORDS_READ = 360


class Store(ABC):
    @abstractmethod
    def recent(self) -> list[RunRecord]:
        """Return the newest records, oldest first."""

    @abstractmethod
    def add(self, record: RunRecord) -> None: ...


def read_history(location: str | None, project: Project) -> list[RunRecord]:
    """Return the newest records, oldest first, and write nothing."""
    if location == IN_WAREHOUSE:
        with project.warehouse(read_only=True, missing_ok=True) as warehouse:
            return _table_store(warehouse, project).recent()
    return FolderStore(_folder(location, project), project).recent()


@contextmanager
def open_store(location: str | None, project: Project) -> Iterator[Store]:
    """Open the history of this project and target."""
    if location == IN_WAREHOUSE:
        with project.warehouse() as warehouse:
            yield _table_store(warehouse, project)
    elif location and protocol_of(location):
        yield FolderStore(_folder(location, project), project)
    else:
        folder = Path(_folder(location, project))
        with explain_storage_errors(tr("keep the history"), str(folder)):
            folder.mkdir(parents=True, exist_ok=True)
            if location is None:
                (project.root / _DEFAULT_FOLDER / ".gitignore").write_text("*\n")
            # Two runs on one machine take turns, so that only one of them sends an alert.
            lock = FileLock(folder / ".lock").acquire()
        with lock:
            yield FolderStore(str(folder), project)


def _series(project: Project) -> str:
    return f"{project.name}/{quote(project.profile.target_name, safe='')}"


def _folder(location: str | None, project: Project) -> str:
    if location and protocol_of(location):
        return f"{location.rstrip('/')}/{_series(project)}"
    return str(project.root / Path(location or _DEFAULT_FOLDER).expanduser() / _series(project))


def _table_store(warehouse: Warehouse, project: Project) -> Store:
    schema = project.target.get("schema") or project.target.get("dataset")
    return TableStore(warehouse, Relation(f"{OWN_PREFIX}history", schema), _series(project))


class FolderStore(Store):
    def __init__(self, folder: str, project: Project) -> None:
        self._folder, self._storage = folder, project.storage_options_for(folder)

    def recent(self) -> list[RunRecord]:
        filesystem = filesystem_for(self._folder, self._storage)
        with explain_storage_errors(tr("read the history"), self._folder):
            listed = filesystem.find(self._folder, maxdepth=1)
            names = sorted(name for name in listed if name.endswith(".json"))[-RECORDS_READ:]
            # An object store answers these at the same time.
            texts = filesystem.cat_ranges(names, None, None, on_error="raise") if names else []
            return [
                parse_record(text.decode(), name) for name, text in zip(names, texts, strict=True)
            ]

    def add(self, record: RunRecord) -> None:
        write_text(f"{self._folder}/{record.id}.json", record.model_dump_json(), self._storage)


class TableStore(Store):
    # BigQuery takes 1 MB of SQL, and escapes can double a literal.
    _PART_CHARACTERS = 100_000

    def __init__(self, warehouse: Warehouse, relation: Relation, series: str) -> None:
        self._warehouse, self._relation = warehouse, relation
        self._table, self._series = warehouse.render(relation), warehouse.literal(series)

    def recent(self) -> list[RunRecord]:
        if self._warehouse.columns(self._relation) is None:
            return []
        ours = f"from {self._table} where series = {self._series}"
        rows = self._warehouse.query(
            f"select id, part, record {ours} and id in (select id from"
            f" (select id {ours} and part = 0 order by id desc limit {RECORDS_READ}) as newest)"
            " order by id, part"
        )
        parts: dict[str, list[str]] = {}
        for row in rows.to_pylist():
            parts.setdefault(row["id"], []).append(row["record"])
        return [
            parse_record("".join(texts), f"{self._relation}, id {id}")
            for id, texts in parts.items()
        ]

    def add(self, record: RunRecord) -> None:
        self._create()
        text, literal = record.model_dump_json(), self._warehouse.literal
        starts = range(0, len(text), self._PART_CHARACTERS)
        # Part 0 goes in last: a record without it was cut short, and is never read.
        for part, start in reversed(list(enumerate(starts))):
            piece = literal(text[start : start + self._PART_CHARACTERS])
            self._warehouse.execute(
                f"insert into {self._table}"
                f" values ({self._series}, {literal(record.id)}, {part}, {piece})"
            )

    def _create(self) -> None:
        if self._warehouse.columns(self._relation) is not None:
            return
        text = self._warehouse.engine.syntax.text_type
        columns = f"series {text}, id {text}, part int, record {text}"
        try:
            self._warehouse.execute(f"create table if not exists {self._table} ({columns})")
        except QueryError as error:
            # Two first runs can race to create it.
            if self._warehouse.columns(self._relation) is None:
                raise KenpinError(
                    tr("could not create it: {error}", error=error), file=str(self._relation)
                ) from None
