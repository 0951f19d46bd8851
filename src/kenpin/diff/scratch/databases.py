"""Where a scratch build goes: a copy of a DuckDB database, or new schemas on a server."""

import hashlib
import re
import secrets
import shutil
import socket
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from kenpin.diff.scratch.guard import NotIsolatedError
from kenpin.engines import QueryError, Relation, Warehouse, engine_for
from kenpin.engines.duckdb import ENGINE, DuckDBWarehouse
from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.project import Node, Project
from kenpin.sql.relations import relation_key
from kenpin.storage import explain_storage_errors

# These only read, now that no model is written to a file.
_READING_PLUGINS = {"delta", "excel", "glue", "gsheet", "iceberg", "pd_utils", "sqlalchemy"}
_SCRATCH_SCHEMA = re.compile(r"kenpin_diff_(?P<run>(?P<hour>\d+)_(?P<machine>\w{6})\w{6})_\w+")
_HOURS_KEPT = 24
_ELSEWHERE = translatable(
    "Build both versions yourself, and compare them with --base-target or --base-schema."
)


class ScratchDatabase(ABC):
    """Where one version's tables go."""

    # The target that dbt gets.
    target: Mapping[str, Any]
    # The schemas that may be written, each with the real one that it stands in for. None: all,
    # since the database is a copy.
    schemas: dict[str, str] | None

    @abstractmethod
    def relation_for(self, node: Node) -> Relation:
        """Return where a node is built."""

    @abstractmethod
    def make(self) -> None:
        """Make it, once every node has its relation."""

    @abstractmethod
    def clear(self, warehouse: Warehouse, node: Node, save: bool) -> Relation | None:
        """Make way for a fresh build. With `save`, return where the existing rows are, if any."""

    @abstractmethod
    def bring_rows(self, warehouse: Warehouse, source: Node) -> None:
        """Give a declared source what earlier loads left in its real table, and their receipt."""


class DatabaseCopy(ScratchDatabase):
    """The copy has the database's name, so that every name in the project leads into it."""

    schemas = None

    def __init__(self, real: Project, folder: Path, trusted: Collection[str]) -> None:
        self._root = real.root
        self._folder = folder
        self._copies: dict[Path, Path] = {}
        target = dict(real.target)
        path = str(target.get("path") or ":memory:")
        if target.get("remote") or not (path.startswith(":memory:") or _is_file(path)):
            raise NotIsolatedError(tr("the database is not a local file."), fix=tr(_ELSEWHERE))
        for plugin in target.get("plugins") or ():
            if (module := plugin.get("module")) not in {*_READING_PLUGINS, *trusted}:
                raise NotIsolatedError(
                    tr("the profile's plugin `{module}` may write anywhere.", module=module),
                    fix=tr("If it writes nothing, add --trust {module}.", module=module),
                )
        memory = folder / "memory.duckdb"
        target["path"] = str(memory if path.startswith(":memory:") else self._copy_of(path))
        if target.get("attach"):
            target["attach"] = [self._attached(entry) for entry in target["attach"]]
        self.target = target

    def _copy_of(self, path: str) -> Path:
        real = self._root / Path(path).expanduser()
        return self._copies.setdefault(real, self._folder / str(len(self._copies)) / real.name)

    def _attached(self, entry: Mapping[str, Any]) -> Mapping[str, Any]:
        options = {key.lower(): value for key, value in (entry.get("options") or {}).items()}
        path = str(entry["path"])
        if path.startswith(":memory:"):
            return entry
        is_writable = not (entry.get("read_only") or options.pop("read_only", None))
        is_duckdb = (entry.get("type") or options.get("type") or "").lower() in ("", ENGINE.name)
        if is_writable and is_duckdb and _is_file(path):
            return {**entry, "path": str(self._copy_of(path))}
        options.pop("read_only", None)
        located = str(self._root / Path(path).expanduser()) if _is_file(path) else path
        return {**entry, "path": located, "read_only": True, "options": options}

    def relation_for(self, node: Node) -> Relation:
        assert node.relation
        return node.relation

    def make(self) -> None:
        self._folder.mkdir(exist_ok=True)
        for real, copy in self._copies.items():
            shutil.rmtree(copy.parent, ignore_errors=True)
            copy.parent.mkdir()
            if not real.exists():
                continue
            # No other process can write to it until the copy closes the file, which ends the lock.
            with (
                DuckDBWarehouse.open(real, read_only=True),
                explain_storage_errors(tr("copy the database"), str(real)),
            ):
                for suffix in (".wal", ""):
                    if Path(f"{real}{suffix}").exists():
                        shutil.copyfile(f"{real}{suffix}", f"{copy}{suffix}")

    def clear(self, warehouse: Warehouse, node: Node, save: bool) -> Relation | None:
        relation, saved = self.relation_for(node), None
        if save and warehouse.columns(relation) is not None:
            saved = Relation(node.id, "kenpin_existing", relation.database)
            warehouse.make_scratch_schema("kenpin_existing", relation.database)
            warehouse.copy_table(relation, saved)
        warehouse.drop(relation)
        return saved

    def bring_rows(self, warehouse: Warehouse, source: Node) -> None:
        """The copy has them."""


def _is_file(path: str) -> bool:
    return not re.match(r"\w{2,}:", path) and "=" not in Path(path).name


class ScratchSchemas(ScratchDatabase):
    """One new schema stands in for each real one."""

    schemas: dict[str, str]

    def __init__(self, real: Project, warehouse: Warehouse, prefix: str) -> None:
        self.target = real.target
        self.schemas = {}
        self._warehouse = warehouse
        self._prefix = prefix
        self._names: dict[tuple[str | None, str | None], str] = {}
        keys = ("database", "dbname", "project")
        self._database = next((real.target[key] for key in keys if real.target.get(key)), None)

    def relation_for(self, node: Node) -> Relation:
        assert node.relation
        real = (node.relation.database, node.relation.schema)
        schema = self._names.setdefault(real, f"{self._prefix}{len(self._names)}")
        self.schemas[schema] = node.relation.schema or schema
        name = self._stored_as(node).name
        return Relation(name, schema, real[0] and (self._database or real[0]))

    def make(self) -> None:
        for schema in sorted(self.schemas):
            self._warehouse.make_scratch_schema(schema)

    def clear(self, warehouse: Warehouse, node: Node, save: bool) -> Relation | None:
        assert node.relation
        return node.relation if save and warehouse.columns(node.relation) is not None else None

    def bring_rows(self, warehouse: Warehouse, source: Node) -> None:
        real, copy = self._stored_as(source), self.relation_for(source)
        if warehouse.columns(real) is not None:
            receipt = warehouse.receipt(real)
            warehouse.copy_table(real, copy)
            if warehouse.receipt(real) != receipt:
                raise KenpinError(
                    tr("a load changed it while it was being copied."), file=str(real)
                )
            if receipt:
                warehouse.store_receipt(copy, receipt)

    def _stored_as(self, node: Node) -> Relation:
        """Where a project turns quoting off, a source's name may be read in lower case."""
        assert node.relation
        if node.kind != "source" or not self._warehouse.engine.syntax.lowercases_unquoted_names:
            return node.relation
        database, schema, name = relation_key(str(node.relation_name), self._warehouse.dialect)
        return Relation(name, schema, database)


@contextmanager
def scratch_databases(
    real: Project, folder: Path, trusted: Collection[str], keep: bool
) -> Iterator[Callable[[str], ScratchDatabase]]:
    """Yield a function from a build's label to its database. `folder` lasts as long as this run."""
    engine = engine_for(real.adapter)
    if engine.in_process:
        yield lambda label: DatabaseCopy(real, folder / label / "database", trusted)
        return
    if engine.dbt_sends_through is None:
        raise NotIsolatedError(
            tr("kenpin cannot check what dbt-{adapter} sends.", adapter=real.adapter),
            fix=tr(_ELSEWHERE),
        )
    if engine.is_single_process(real.target):
        reason = tr(
            "a local {title} session's tables are open to only one process at a time.",
            title=engine.title,
        )
        raise NotIsolatedError(reason, fix=tr(_ELSEWHERE))
    run = f"{_hour()}_{_machine()}{secrets.token_hex(3)}"
    (folder / run).touch()
    prefix = f"kenpin_{'kept' if keep else 'diff'}_{run}_"
    with real.warehouse() as warehouse, ExitStack() as stack:
        _drop_abandoned(warehouse)
        if not keep:
            stack.callback(_drop_all, warehouse, prefix)
        yield lambda label: ScratchSchemas(real, warehouse, f"{prefix}{label}")


def _drop_all(warehouse: Warehouse, prefix: str) -> None:
    for schema in warehouse.schemas(prefix):
        warehouse.drop_schema(schema)


def _drop_abandoned(warehouse: Warehouse) -> None:
    """A run of this machine is over when its scratch folder is gone; any other, after a day."""
    for schema in warehouse.schemas("kenpin_diff_"):
        if match := _SCRATCH_SCHEMA.fullmatch(schema):
            is_running = any(Path(tempfile.gettempdir()).glob(f".kenpin-*/{match['run']}"))
            is_over = match["machine"] == _machine() and not is_running
            if is_over or (_hour() - int(match["hour"]) > _HOURS_KEPT and not is_running):
                # It may be another user's.
                with suppress(QueryError):
                    warehouse.drop_schema(schema)


def _hour() -> int:
    return int(time.time() // 3600)


def _machine() -> str:
    facts = (socket.gethostname(), tempfile.gettempdir(), str(Path.home()))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:6]
