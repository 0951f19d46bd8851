"""One `external` model, made to write a staged file in place of the published one.

dbt-duckdb's own materialization runs, with its file and its view redirected. The view reads
the staged file only in a session that has a certain DuckDB variable, as this build's do.
Everywhere else, and after a crash, the view reads what it read before.
"""

import glob
import hashlib
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from operator import methodcaller
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from kenpin.engines import QueryError, Relation, Warehouse
from kenpin.engines.duckdb import DIALECT
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.load.export.writer import ExportFormat, write_export
from kenpin.pipeline.export_files import (
    csv_reader,
    excel_format,
    parquet_beside,
    parse_options,
    select_for_parquet,
    select_from_parquet,
)
from kenpin.pipeline.staged_export import StagedExport
from kenpin.project import Node, Project
from kenpin.project.supervise import NodeRun
from kenpin.results.build import FileResult
from kenpin.sql.literals import literal_sql
from kenpin.storage import protocol_of

_FOLDER_OPTION = re.compile(
    r"\b(overwrite|overwrite_or_ignore|append) (?!'?(?:false|f|0|no|n)\b)", re.IGNORECASE
)
# The statement that makes the view, in every dbt-duckdb from 1.8 on.
_VIEW = re.compile(
    r"\s*(?P<head>create or replace view .*? as) \(\s*"
    r"(?P<select>select \* from [\w(\s]*'(?P<pattern>(?:[^']|'')*)'(?P<rest>.*?))\s*\);\s*",
    re.DOTALL,
)
# dbt-duckdb writes one row of NULLs for an empty model, and hides it in the view.
_SENTINEL_FILTER = re.compile(r"\s+where (1|false)\b.*", re.DOTALL)


def _text(value: object) -> str:
    return literal_sql(value, DIALECT)


def _names(sql: str, location: str) -> bool:
    """Whether SQL, before its Jinja is rendered, seems to name an export's file or folder.

    >>> _names("from 'out/orders/*/*.parquet'", "./out/orders"), _names("ref('orders')", "orders")
    (True, False)
    """
    name = re.escape(Path(location).name)
    path = rf"['/]{name}'" if Path(location).suffix else rf"['/]{name}/|/{name}'"
    return re.search(rf"{path}|config\S*location", sql) is not None


def _reads(sql: str, location: str) -> bool:
    """The same, leaving out a file of that name that is plainly in another folder.

    >>> _reads("from 'data/a.csv'", "out/a.csv"), _reads("from '{{ var('o') }}/a.csv'", "out/a.csv")
    (False, True)
    """
    place = os.path.normpath(Path.cwd() / location)

    def unless_elsewhere(literal: re.Match[str]) -> str:
        named = Path(os.path.normpath(Path.cwd() / literal[1]))
        return literal[0] if named.is_relative_to(place) else "''"

    return _names(re.sub(r"'(?!/)([^'{}\s()]+)'", unless_elsewhere, sql), location)


@dataclass
class _View:
    select: str
    # Statements that put back the descriptions, which replacing a view removes.
    comments: list[str] = field(default_factory=list)


class Export:
    def __init__(self, project: Project, run: NodeRun, tests: list[Node], folder: Path) -> None:
        assert project.duckdb
        assert run.node.relation
        self.node = run.node
        # Set once dbt writes the file.
        self.result: FileResult | None = None
        self.notes: list[str] = []
        self._project = project
        self._tests = tests
        self._session = project.duckdb
        self._relation: Relation = run.node.relation
        self._folder = folder
        self._variable = f"kenpin_{hashlib.sha256(run.node.id.encode()).hexdigest()[:16]}"
        self._run = run
        self._write = run.context["write_to_file"]
        self._store = run.context["store_relation"]
        self._staged: StagedExport | None = None
        self._earlier: _View | None = None
        # The file or folder that the view reads, its glob, and the view's SELECT.
        self._viewed = self._pattern = self._select = ""
        self._options: dict[str, str] = {}
        self._types: dict[str, str] = {}
        self._excel: ExportFormat | None = None
        self._for_excel: StagedExport | None = None
        self._after_publishing: list[Callable[[Warehouse], object]] = []
        run.context["write_to_file"] = self._write_to_file
        run.context["store_relation"] = self._store_relation
        run.rewrite_main_statement(self._reading_staged_file)

    @property
    def is_staged(self) -> bool:
        return self._staged is not None

    def publish(self) -> None:
        assert self._staged
        assert self.result
        with self._session.warehouse() as warehouse:
            built = self._read_view(warehouse)
            comments = built.comments if built else []

            def read_meanwhile(uploaded: list[str]) -> None:
                self._make_view(warehouse, _View(self._select_from(uploaded), comments))

            if self._for_excel:
                # First, since it fails where someone has the earlier file open.
                self._for_excel.publish_file()
            with self._staged.published(read_meanwhile):
                self.result.published = True
                self._session.set_variable(self._variable, None)
                self._make_view(warehouse, _View(self._select, comments))
            for step in self._after_publishing:
                step(warehouse)

    def withdraw(self) -> None:
        """Point the view at the last good file; with no such file, leave no view."""
        self._session.set_variable(self._variable, None)
        with self._session.warehouse() as warehouse:
            current = self._read_view(warehouse)
            if current is None or self._variable not in current.select:
                return
            try:
                self._make_view(warehouse, self._earlier or _View(self._select))
            except QueryError:
                warehouse.drop(self._relation)

    def _write_to_file(self, table: Any, location: str, options: str) -> str:
        self._options = parse_options(options)
        self._excel = excel_format(location, self._options)
        rows = int(self._query_one(f"select count(*) from {table}"))
        self.result = FileResult(self.node.label, location, published=False, rows=rows)
        if self._excel or self._is_csv:
            described = (
                f"select json_group_object(column_name, column_type) from (describe {table})"
            )
            self._types = json.loads(self._query_one(described))
        if not self._can_hold_back(location):
            self._write_directly(table, location, options)
            return ""
        self._refuse_tests_that_name(location)
        self._viewed = parquet_beside(location) if self._excel else location
        if self._excel:
            table, options = select_for_parquet(table, self._types), "format parquet"
        modes = {mode.lower() for mode in _FOLDER_OPTION.findall(options)}
        export = self._stage(self._viewed, clears_folder="overwrite" in modes)
        staged = export.staged
        # Relative, so that DuckDB reads no pattern or partition into the project's own path.
        self._write(table, os.path.relpath(staged, self._project.root), options)
        export.finish_earlier_swap()
        if staged.is_dir() and not modes and export.files_in_place():
            raise KenpinError(
                tr("this folder is not empty."),
                file=location,
                fix=tr("To replace its files, add `overwrite: true` to the model's `options`."),
            )
        with self._session.warehouse() as warehouse:
            self._earlier = self._read_view(warehouse)
        self._staged = export
        self._defer_hooks_that_name(location)
        return ""

    @property
    def _is_csv(self) -> bool:
        return not self._excel and self._options.get("format", "").lower() == "csv"

    def _query_one(self, sql: str) -> str:
        return str(self._run.context["run_query"](sql)[0][0])

    def _write_directly(self, table: Any, location: str, options: str) -> None:
        assert self.result
        if self._excel:
            raise KenpinError(
                tr("kenpin cannot write an export for Excel to this place."),
                file=location,
                fix=tr("Use a local file, S3 (with the `s3` extra) or GCS (under `filesystems`)."),
            )
        self._write(table, location, options)
        self.result.published = True

    def _stage(self, location: str, clears_folder: bool = False) -> StagedExport:
        is_url = protocol_of(location)
        place = location if is_url else self._project.root / Path(location).expanduser()
        storage = self._project.storage_options_for(location)
        staged = self._staging_path(location)
        return StagedExport(staged, str(place).rstrip("/"), storage, clears_folder)

    def _stage_for_excel(self, rows: Path, excel: ExportFormat) -> None:
        assert self.result
        if not self.result.rows:
            pq.write_table(pq.read_schema(rows).empty_table(), rows)
        location = self.result.location
        self._for_excel = self._stage(location)
        notes = write_export(rows, self._for_excel.staged, excel, location)
        self.notes += [f"{location}, {note}" for note in notes]

    def _refuse_tests_that_name(self, location: str) -> None:
        for test in self._tests:
            if _reads(test.raw_sql, location):
                raise KenpinError(
                    tr(
                        "this test reads {location} by its path, and so would check the earlier "
                        "file.",
                        location=location,
                    ),
                    file=test.path,
                    fix=tr(
                        "Read it with ref('{name}'), which shows the file being held.",
                        name=self.node.name,
                    ),
                )

    def _can_hold_back(self, location: str) -> bool:
        protocol = protocol_of(location)
        if protocol == "s3":
            return self._session.serves_s3 or find_spec("s3fs") is not None
        if protocol:
            return protocol == "gcs" and protocol in self._project.storage_options
        return not Path(location).is_char_device()

    def _staging_path(self, location: str) -> Path:
        """DuckDB reads meaning into a file's name, and into folders named `column=value`."""
        *folders, name = location.rstrip("/").split("/")
        partitions = [folder for folder in folders if "=" in folder]
        path = self._folder.joinpath(self._variable, *partitions, name.strip(".") or "export")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _reading_staged_file(self, sql: str) -> str:
        """Return the statement that makes the model's view, changed to read the staged file."""
        if not self.result or self._select:
            return sql
        view = _VIEW.fullmatch(re.sub(r"(?m)^\s*--.*$", "", sql))
        assert view, "the tests would read the earlier file"
        self._pattern = self._viewed if self._excel else view["pattern"].replace("''", "'")
        sentinel_filter = "".join(each[0] for each in _SENTINEL_FILTER.finditer(view["rest"]))
        if sentinel_filter:
            self.result.rows = 0
        self._select = self._typed_select(sentinel_filter) or view["select"]
        if not self._staged:
            return f"{view['head']} ({self._select});"
        if self._excel:
            self._stage_for_excel(self._staged.staged, self._excel)
        staged = glob.escape(os.path.relpath(self._staged.staged, self._project.root))
        select = self._select_from([staged + self._pattern.removeprefix(self._viewed)])
        self._session.set_variable(self._variable, select)
        self._run.context["run_query"](f"set variable {self._variable} = {_text(select)}")
        shown = self._earlier.select if self._earlier else self._select
        # Otherwise a build that was killed has left it so.
        if self._variable not in shown:
            shown = f"from query(coalesce(getvariable('{self._variable}'), {_text(shown)}))"
        return f"{view['head']} ({shown});"

    def _typed_select(self, sentinel_filter: str) -> str | None:
        """Return the view's SELECT, where dbt-duckdb's own would guess the types."""
        if self._excel:
            return select_from_parquet(self._pattern, self._types)
        given = self.node.config.get("csv_read_options") or {}
        reader = self._is_csv and csv_reader(self._pattern, self._types, self._options, given)
        return f"select * from {reader}{sentinel_filter}" if reader else None

    def _select_from(self, new: list[str]) -> str:
        """Return the view's SELECT over these copies of the new files, and those that will stay."""
        assert self._staged
        inside = self._pattern.removeprefix(self._viewed).lstrip("/")
        files = [*new, *map(glob.escape, self._staged.files_kept(inside))]
        listed = _text(files[0]) if len(files) == 1 else f"[{', '.join(map(_text, files))}]"
        # dbt-duckdb 1.8 names the path alone, and DuckDB picks the reader by its ending.
        if len(files) > 1 and f"from {_text(self._pattern)}" in self._select:
            listed = f"read_{inside.rpartition('.')[2]}({listed})"
        return self._select.replace(_text(self._pattern), listed, 1)

    def _store_relation(self, plugin: str, relation: Any, *arguments: Any, **options: Any) -> Any:
        """A plugin, such as Glue's, reads or registers the published file."""
        if not self._staged:
            return self._store(plugin, relation, *arguments, **options)
        adapter = self._run.context["adapter"]
        columns = adapter.get_columns_in_relation(relation)
        self._after_publishing.append(
            lambda _: adapter.store_relation(plugin, relation, columns, *arguments, **options)
        )
        return ""

    def _defer_hooks_that_name(self, location: str) -> None:
        """Run now, a post-hook that reads the file would get the old one."""
        hooks = self._run.withhold_post_hooks(lambda sql: _names(sql, location))
        self._after_publishing += [methodcaller("execute", sql) for sql in hooks]

    def _read_view(self, warehouse: Warehouse) -> _View | None:
        relation = self._relation
        names = (relation.database, relation.schema, relation.name)
        wanted = f"[{', '.join(f'lower({_text(name)})' for name in names)}]"
        place = "[lower(database_name), lower(schema_name), lower({})] = "
        views = warehouse.query(
            f"select sql, comment from duckdb_views() where {place.format('view_name')}{wanted}"
        ).to_pylist()
        if not views:
            return None
        view, name = views[0], warehouse.render(relation)
        columns = warehouse.query(
            "select column_name, comment from duckdb_columns() "
            f"where {place.format('table_name')}{wanted} and comment is not null"
        ).to_pylist()
        comments = {f"view {name}": view["comment"]} | {
            f"column {name}.{warehouse.quote(row['column_name'])}": row["comment"]
            for row in columns
        }
        return _View(
            view["sql"].partition(" AS ")[2].rstrip("; \n"),
            [f"comment on {what} is {_text(text)}" for what, text in comments.items() if text],
        )

    def _make_view(self, warehouse: Warehouse, view: _View) -> None:
        warehouse.execute(
            f"create or replace view {warehouse.render(self._relation)} as {view.select}"
        )
        for comment in view.comments:
            warehouse.execute(comment)
