"""A scratch DuckDB in which rows from different places meet."""

import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from kenpin.diff.rows.side import ROW, Found, Side, find_side
from kenpin.engines import Column, QueryError, Relation, Warehouse
from kenpin.engines.duckdb import DuckDBWarehouse
from kenpin.engines.hashing import hashing_of
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.progress import Progress
from kenpin.storage import scratch_folder

# Past this DuckDB spills to the scratch folder. Each thread needs room of its own.
_DEFAULT_MEMORY = f"{max(1000, 200 * (os.cpu_count() or 1))}MB"


class LocalDuckDB:
    def __init__(self, warehouse: DuckDBWarehouse, folder: Path, progress: Progress) -> None:
        self.warehouse = warehouse
        self.folder = folder
        self.progress = progress
        self._numbers = itertools.count()
        self._attached: dict[str, str] = {}

    def new_path(self, suffix: str) -> Path:
        return self.folder / f"{next(self._numbers)}{suffix}"

    def take(self, source: Warehouse, relations: Mapping[str, Relation]) -> dict[str, Found]:
        """Make another DuckDB's tables readable here, without changing it.

        A view names its tables by their database's name, which both sides may have. So each view
        is run where it is, and its rows are kept.
        """
        frozen = str(self.new_path(".duckdb"))
        places: dict[str, tuple[str, Relation]] = {}
        found: dict[str, Found] = {}
        for name, relation in relations.items():
            try:
                places[name] = _stored_at(source, relation) or self._freeze(
                    source, relation, frozen
                )
            except KenpinError as error:
                found[name] = error
        source.execute("detach database if exists kenpin_views")
        for name, (path, relation) in places.items():
            here = replace(relation, database=self._attach(path))
            found[name] = Side.of(self.warehouse, self.warehouse.render(here))
        return found

    def _freeze(self, source: Warehouse, relation: Relation, path: str) -> tuple[str, Relation]:
        view, table = find_side(source, relation), Relation(f"view{next(self._numbers)}", "main")
        if isinstance(view, KenpinError):
            raise view
        source.execute(
            f"attach if not exists {source.literal(path)} as kenpin_views "
            "(read_only false, storage_version 'latest')"
        )
        source.execute(f"create table kenpin_views.{table} as select * from {view.rows}")
        return path, table

    def _attach(self, path: str) -> str:
        if path not in self._attached:
            alias = self._attached[path] = f"side{next(self._numbers)}"
            self.warehouse.execute(f"attach {self.warehouse.literal(path)} as {alias} (read_only)")
        return self._attached[path]

    def meet(self, before: Side, after: Side) -> tuple[Side, Side]:
        """Return both sides on one connection: their own if it reaches both, else this one."""
        if before.warehouse.identity == after.warehouse.identity:
            return before, replace(after, warehouse=before.warehouse)
        return self._fetch(before), self._fetch(after)

    def _fetch(self, side: Side) -> Side:
        if side.warehouse is self.warehouse:
            return side
        hashing = hashing_of(side.warehouse)

        def exactly(column: Column) -> str:
            value = f"{ROW}.{side.warehouse.quote(column.name)}"
            is_long = column.unsized or pa.types.is_decimal256(column.arrow_type)
            return hashing.text(value) if is_long and column.kind == "decimal" else value

        values = (f"{exactly(column)} as c{index}" for index, column in enumerate(side.columns))
        batches = side.warehouse.stream(f"select {', '.join(values)} from {side.rows} as {ROW}")
        return replace(self.keep(batches, side.declared, side.type_system), source=side.source)

    def keep(
        self, batches: Iterable[pa.RecordBatch], declared: Sequence[Column], type_system: str
    ) -> Side:
        """Store at least one batch of rows in a table of this DuckDB."""
        table = f"fetched.main.rows{next(self._numbers)}"
        path = self.warehouse.literal(str(self.folder / "fetched.duckdb"))
        self.warehouse.execute(f"attach if not exists {path} as fetched (storage_version 'latest')")
        # By position, since DuckDB takes `a` and `A` for one name.
        names = [f"c{index}" for index in range(len(declared))]
        statement = f"create table {table} as"
        with (
            DuckDBWarehouse(self.warehouse.new_cursor()) as cursor,
            self.progress.task(tr("Fetching"), unit="rows") as advance,
        ):
            for batch in batches:
                cursor.connection.register("batch", batch.rename_columns(names))
                cursor.execute(f"{statement} select * from batch")
                statement = f"insert into {table}"
                advance(batch.num_rows)
        return replace(Side.of(self.warehouse, table), declared=declared, type_system=type_system)


@contextmanager
def open_local_duckdb(memory_limit: str | None, progress: Progress) -> Iterator[LocalDuckDB]:
    with scratch_folder() as folder, DuckDBWarehouse.open() as warehouse:
        warehouse.execute(f"set temp_directory = {warehouse.literal(str(folder / 'spill'))}")
        warehouse.execute("set preserve_insertion_order = false")
        try:
            limit = warehouse.literal(memory_limit or _DEFAULT_MEMORY)
            warehouse.execute(f"set memory_limit = {limit}")
        except QueryError:
            raise KenpinError(
                tr("`{memory_limit}` is not an amount of memory.", memory_limit=memory_limit),
                fix=tr("Write --memory-limit 4GB."),
            ) from None
        yield LocalDuckDB(warehouse, folder, progress)


def _stored_at(source: Warehouse, relation: Relation) -> tuple[str, Relation] | None:
    """Return the plain local file that holds a table, and the table's name in it."""
    database, schema = (
        source.literal(part) if part else f"current_{kind}()"
        for kind, part in (("database", relation.database), ("schema", relation.schema))
    )
    rows = source.query(
        "select path, schema_name from duckdb_tables() join duckdb_databases()"
        " using (database_name) where type = 'duckdb' and not encrypted"
        f" and database_name = {database} and schema_name = {schema}"
        f" and table_name = {source.literal(relation.name)}"
    ).to_pylist()
    if rows and rows[0]["path"] and Path(rows[0]["path"]).is_file():
        return str(Path(rows[0]["path"]).resolve()), Relation(relation.name, rows[0]["schema_name"])
    return None
