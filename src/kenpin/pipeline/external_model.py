"""One `external` model, made to write a staged file in place of the published one.

dbt-duckdb's own materialization runs, with its file and its view redirected. The view reads
the staged file only in a session that has a certain DuckDB variable, as this build's do.
Everywhere else, and after a crash, the view reads what it read before.
"""

import glob
import hashlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.util import find_spec
from operator import methodcaller
from pathlib import Path
from typing import Any

from kenpin.engines import QueryError, Relation, Warehouse
from kenpin.engines.duckdb import DIALECT
from kenpin.errors import KenpinError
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
_SENTINEL_FILTER = re.compile(r"\)\s+where (1|false)\b")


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
        self._select = self._pattern = ""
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
        write = self._write
        rows = int(self._run.context["run_query"](f"select count(*) from {table}")[0][0])
        self.result = FileResult(self.node.label, location, published=False, rows=rows)
        if not self._can_hold_back(location):
            write(table, location, options)
            self.result.published = True
            return ""
        self._refuse_tests_that_name(location)
        staged = self._staging_path(location)
        # Relative, so that DuckDB reads no pattern or partition into the project's own path.
        write(table, os.path.relpath(staged, self._project.root), options)
        modes = {mode.lower() for mode in _FOLDER_OPTION.findall(options)}
        place = (
            location if protocol_of(location) else self._project.root / Path(location).expanduser()
        )
        storage = self._project.storage_options_for(location)
        export = StagedExport(staged, str(place).rstrip("/"), storage, "overwrite" in modes)
        export.finish_earlier_swap()
        if staged.is_dir() and not modes and export.files_in_place():
            raise KenpinError(
                "this folder is not empty.",
                file=location,
                fix="To replace its files, add `overwrite: true` to the model's `options`.",
            )
        with self._session.warehouse() as warehouse:
            self._earlier = self._read_view(warehouse)
        self._staged = export
        self._defer_hooks_that_name(location)
        return ""

    def _refuse_tests_that_name(self, location: str) -> None:
        for test in self._tests:
            if _reads(test.raw_sql, location):
                raise KenpinError(
                    f"this test reads {location} by its path, and so would check the earlier file.",
                    file=test.path,
                    fix=f"Read it with ref('{self.node.name}'), which shows the file being held.",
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
        if not self._staged or self._select:
            return sql
        assert self.result
        view = _VIEW.fullmatch(re.sub(r"(?m)^\s*--.*$", "", sql))
        assert view, "the tests would read the earlier file"
        self._select, self._pattern = view["select"], view["pattern"].replace("''", "'")
        if _SENTINEL_FILTER.search(view["rest"]):
            self.result.rows = 0
        staged = glob.escape(os.path.relpath(self._staged.staged, self._project.root))
        select = self._select_from([staged + self._pattern.removeprefix(self.result.location)])
        self._session.set_variable(self._variable, select)
        self._run.context["run_query"](f"set variable {self._variable} = {_text(select)}")
        shown = self._earlier.select if self._earlier else self._select
        # Otherwise a build that was killed has left it so.
        if self._variable not in shown:
            shown = f"from query(coalesce(getvariable('{self._variable}'), {_text(shown)}))"
        return f"{view['head']} ({shown});"

    def _select_from(self, new: list[str]) -> str:
        """Return the view's SELECT over these copies of the new files, and those that will stay."""
        assert self._staged
        assert self.result
        inside = self._pattern.removeprefix(self.result.location).lstrip("/")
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
