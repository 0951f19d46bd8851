"""Keeps a node's Jinja context, so that dbt's own macros make a candidate and later publish it."""

from __future__ import annotations

from contextlib import contextmanager
from typing import Any, Callable, Iterator

from . import private

# What a candidate must not get, since readers or the project would notice.
_LEFT_TO_PUBLISHING = ("run_hooks", "apply_grants", "persist_docs", "create_indexes", "write")


def _nothing(*arguments: Any, **keywords: Any) -> str:
    return ""


class Materialization:
    """Each `name` is that of a relation in the node's own schema."""

    def __init__(self, run: Any, macro: Callable[[], Any]) -> None:
        self._macro, self._run_hooks = macro, run.dbt_run_hooks()
        self._context, self._adapter = run.context, run.adapter
        self._this = self._context["this"]
        self._unused_moves: list[str] | None = None

    def hooks(self) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        """Return the pre-hooks and the post-hooks that this materialization runs."""
        runs_all = "inside_transaction=False" in private.source_of(self._macro)
        before, after = (
            [dict(hook) for hook in self._context[name] or () if runs_all or hook["transaction"]]
            for name in ("pre_hooks", "post_hooks")
        )
        return before, after

    def old_type(self) -> str | None:
        old = self._adapter.get_relation(self._this.database, self._this.schema, self._this.name)
        return None if old is None else str(old.type)

    def is_full_refresh(self) -> bool:
        return bool(self._context["should_full_refresh"]())

    def quoted(self, name: str) -> str:
        return str(self._beside(name))

    def columns(self, name: str) -> list[tuple[str, str]]:
        columns = self._adapter.get_columns_in_relation(self._beside(name))
        return [(self._adapter.quote(column.name), column.data_type) for column in columns]

    def render(self, text: str) -> str:
        with self._with(log=_nothing, print=_nothing):
            return str(self._context["render"](text))

    def run_pre_hooks(self, in_transaction: bool) -> None:
        self._context["run_hooks"](self._context["pre_hooks"], in_transaction)

    def run_hook(self, hook: dict[str, Any]) -> None:
        self._run_hooks([hook], hook["transaction"])

    def run_outside_transaction(self, sql: str) -> None:
        """Send SQL that has been rendered already, as dbt sends such a hook."""
        with self._with(render=str):
            self._run_hooks([{"sql": sql, "transaction": False}], False)

    def creation(self, kind: str, name: str, code: str, language: str = "sql") -> str:
        """Return the adapter's own statement that makes a table or a view."""
        with self._with(**self._as(name, code, language)):
            if kind == "view":
                return str(self._context["create_view_as"](self._beside(name, kind), code))
            table, rest = self._beside(name, kind), () if language == "sql" else (language,)
            return str(self._context["create_table_as"](False, table, code, *rest))

    def run_main(self, statement: str, language: str, shown: str) -> None:
        """Run the statement whose answer is the node's result. `shown` goes to target/run."""
        self._context["write"](shown)
        if language == "sql":
            response, _ = self._adapter.execute(statement, auto_begin=True)
        else:
            response = self._adapter.submit_python_job(self._context["model"], statement)
        self._context["store_result"]("main", response=response)

    def create_indexes(self, name: str) -> None:
        self._context["create_indexes"](self._beside(name, "table"))

    def preview(self, name: str, sql: str | None, texts: dict[str, str]) -> None:
        """Materialize `sql` into another table. Each macro in `texts` returns that text."""
        bare = dict.fromkeys(_LEFT_TO_PUBLISHING, _nothing)
        self._call(sql, **self._as(name, sql), **bare, **_returning(texts))

    def publish(
        self, sql: str | None, texts: dict[str, str], hooks: Callable[[bool], None]
    ) -> None:
        """Materialize `sql` into the real relation. `hooks(is_before)` stands for the hooks."""
        context, store = self._context, self._context["store_result"]

        def run_hooks(given: Any, inside_transaction: bool = True) -> str:
            if inside_transaction:
                hooks(given is context["pre_hooks"])
            return ""

        # Post-hooks may ask what the model's own statement answered.
        def store_result(name: str, *rest: Any, **named: Any) -> Any:
            return "" if name == "main" else store(name, *rest, **named)

        macros = {**_returning(texts), "run_hooks": run_hooks, "store_result": store_result}
        if "create_table_as" in texts:
            macros["create_table_as"] = self._moving(texts["create_table_as"])
        if "load_csv_rows" in texts:
            macros["load_csv_rows"] = self._executing(texts["load_csv_rows"])
        self._call(sql, **self._as(self._this.identifier, sql), **macros, write=_nothing)

    def has_moved(self) -> bool:
        """Whether `publish` used the statement that stood for `create_table_as`."""
        return self._unused_moves == []

    def undo_in_cache(self, old_type: str | None) -> None:
        """After a rollback, dbt's cache would still show what the macro had done."""
        macros, this = self._context, self._this
        self._adapter.cache_dropped(macros["make_intermediate_relation"](this))
        self._adapter.cache_dropped(macros["make_backup_relation"](this, "table"))
        self._adapter.cache_dropped(this)
        if old_type:
            self._adapter.cache_added(this.incorporate(type=old_type))

    def _moving(self, template: str) -> Callable[..., str]:
        """Only the first table is the model's. A hook may make others."""
        create = self._context["create_table_as"]
        unused = self._unused_moves = [template]

        def create_table_as(temporary: bool, relation: Any, *rest: Any, **named: Any) -> str:
            if temporary or not unused:
                return str(create(temporary, relation, *rest, **named))
            alone = relation.include(database=False, schema=False)
            statement = unused.pop().replace("{target}", str(relation))
            return statement.replace("{identifier}", str(alone))

        return create_table_as

    def _executing(self, sql: str) -> Callable[..., str]:
        def execute(*given: Any) -> str:
            self._adapter.execute(sql, auto_begin=True)
            return sql

        return execute

    def _call(self, select: str | None, /, **values: Any) -> None:
        if select is not None:
            values["config"] = _ConfigWithoutHeader(self._context["config"])
        with self._with(**values):
            for relation in self._macro()["relations"]:
                self._adapter.cache_added(relation.incorporate(dbt_created=True))

    def _as(self, name: str, code: str | None, language: str = "sql") -> dict[str, Any]:
        """Return the variables that make the context that of another name and code."""
        changes = {} if code is None else {"compiled_code": code, "language": language}
        model = {**self._context["model"], "alias": name, **changes}
        values = {"this": self._beside(name), "model": model}
        return values if code is None else {**values, "sql": code, "compiled_code": code}

    def _beside(self, name: str, type: str | None = None) -> Any:
        return self._this.incorporate(path={"identifier": name}, **({"type": type} if type else {}))

    @contextmanager
    def _with(self, **values: Any) -> Iterator[None]:
        earlier = {name: self._context.get(name) for name in values}
        self._context.update(values)
        try:
            yield
        finally:
            self._context.update(earlier)


class _ConfigWithoutHeader:
    """The `sql_header` has run with the model's own SQL, and may not bear a second run."""

    def __init__(self, config: Any) -> None:
        self._config = config

    def get(self, name: str, *rest: Any, **named: Any) -> Any:
        return None if name == "sql_header" else self._config.get(name, *rest, **named)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._config, name)


def _returning(texts: dict[str, str]) -> dict[str, Callable[..., str]]:
    return {name: lambda *given, text=text, **named: text for name, text in texts.items()}
