"""The candidate of an incremental model or a snapshot, whose table keeps its earlier rows.

The model's SQL runs once, into a table of new rows. dbt merges those into a copy for the checks,
and into the real table when they have passed. Where the strategy shows which rows a merge can
change, only those are copied, and a view joins them to the rest.
"""

import re
import threading
from datetime import datetime, timedelta
from typing import Any, Literal

from kenpin.engines.candidates import Candidates
from kenpin.pipeline.publishing.candidate import candidate_name
from kenpin.pipeline.publishing.models import ModelCandidate, Step
from kenpin.pipeline.publishing.route import Route
from kenpin.project import Node

# These change only rows with a new row's key, or in a batch's time.
_KEYED_STRATEGIES = ("default", "append", "delete+insert", "merge", "microbatch")
_KNOWN_STRATEGIES = (*_KEYED_STRATEGIES, "insert_overwrite")
_WIDER_MERGES = ("merge_clauses", "merge_on_using_columns")
_COLUMN = re.compile(r'\w+|"[^"]+"')
# Wider than any time zone's offset.
_MARGIN = timedelta(days=2)


def has_custom_strategy(node: Node) -> bool:
    """It may rest on the real table's constraints, or write to other tables."""
    return node.materialized == "incremental" and _strategy(node) not in _KNOWN_STRATEGIES


class MergeCandidate(ModelCandidate):
    replaces_relation = False

    def __init__(self, node: Node, router: Any, engine: Candidates, route: Route) -> None:
        super().__init__(node, router, engine, route)
        self._copied: Literal["nothing", "changed rows", "all"] = "nothing"
        self._key = _key_of(node)
        # The conditions on `r` under which a row of the real table has not been copied.
        self._left_behind: list[str] = []
        self._joined = candidate_name("all", self.relation)
        self._keys = candidate_name("keys", self.relation)
        self._batches = threading.Lock()

    def build(self, node: Node, materialization: Any) -> None:
        with self._batches:
            super().build(node, materialization)

    def _build(self, node: Node, step: Step) -> None:
        is_first = len(self._steps) == 1
        is_refreshed = node.kind != "snapshot" and step.dbt.is_full_refresh()
        if is_first and (self.old_type != "table" or is_refreshed):
            self._copied, self.replaces_relation = "all", True
        if changes_rows := step.hooks.change_rows_before():
            self._copy_all()
        step.hooks.run_before(on_copy=changes_rows and self._name in self._made)
        rows = candidate_name(f"rows{len(self._steps) - 1 or ''}", self.relation)
        header = step.dbt.render(self._engine.incremental_header) if node.kind == "model" else ""
        self._store(node, step, rows, is_plain=True, header=header)
        step.select = f"select * from {self._quoted(rows)}"
        self.drop_views()
        if self._copied != "all" and self._changes_known_rows(node, rows):
            self._copy_changed_rows(node, self._quoted(rows))
        else:
            self._copy_all()
        if node.kind == "snapshot":
            self._fix_time(step)
        self._made[self._name] = "table"
        self._router.committed(lambda: step.dbt.preview(self._name, step.select, self._macros))
        self._show()
        if step.hooks.change_rows_after():
            self._copy_all()
        step.hooks.run_after(is_replayed=True)
        self.replaces_relation = self.replaces_relation or self._columns(self._name) != (
            self._columns(self.relation.name)
        )

    def restore(self, route: Route) -> None:
        if self._joined not in self._made:
            self._show()

    def _changes_known_rows(self, node: Node, rows: str) -> bool:
        is_keyed = node.kind == "model" and _strategy(node) in _KEYED_STRATEGIES
        if not (is_keyed and self._engine.copies_changed_rows_only and self._key is not None):
            return False
        if any(map(node.config.get, _WIDER_MERGES)) or self._router.has_own_merge_macros():
            return False
        on_change = node.config.get("on_schema_change")
        if on_change in ("append_new_columns", "sync_all_columns"):
            old, new = dict(self._columns(self.relation.name)), dict(self._columns(rows))
            if old.keys() != new.keys() or (on_change == "sync_all_columns" and old != new):
                return False
        # Some versions of dbt match a NULL key with a NULL key.
        nulls = " or ".join(f"{column} is null" for column in self._key)
        query = f"select 1 from {self._quoted(rows)} where {nulls} limit 1"
        return not (nulls and self._router.committed(lambda: self._router.rows(query)))

    def _copy_changed_rows(self, node: Node, rows: str) -> None:
        real, copy, keys = self.quoted_name, self._quoted(self._name), self._quoted(self._keys)
        key = ", ".join(self._key or ())
        same_key = " and ".join(f"k.{column} = r.{column}" for column in self._key or ())
        if self._copied == "nothing":
            self._copied = "changed rows"
            self._create(self._name, "table", self._engine.empty_copy(real, copy) or "")
            if batch := node.entry.get("batch"):
                start = datetime.fromisoformat(str(batch["event_time_start"])) - _MARGIN
                is_recent = f"{node.config['event_time']} >= '{start:%Y-%m-%d}'"
                self._copy_where(is_recent)
                self._left_behind.append(f"not coalesce({is_recent}, false)")
        if key:
            self._copy_where(f"exists (select 1 from {rows} as k where {same_key})")
        if key and self._keys in self._made:
            self._execute(f"insert into {keys} select {key} from {rows}")
        elif key:
            select = f"select {key} from {rows}"
            self._create_from(self._keys, select, self._engine.plain_table(keys, select, {}))
            self._left_behind.append(f"not exists (select 1 from {keys} as k where {same_key})")

    def _copy_all(self) -> None:
        if self._copied == "nothing":
            self._copy(self._name)
        elif self._copied == "changed rows":
            self.drop_views()
            self._copy_where()
        self._copied = "all"
        if self._name in self._made:
            self._show()

    def _copy_where(self, *conditions: str) -> None:
        self._execute(f"insert into {self._quoted(self._name)} {self._not_copied(*conditions)}")

    def _not_copied(self, *conditions: str) -> str:
        names = ", ".join(f"r.{name}" for name, _ in self._columns(self._name))
        where = " and ".join([*conditions, *self._left_behind]) or "1 = 1"
        return f"select {names} from {self.quoted_name} as r where {where}"

    def _show(self) -> None:
        if self._copied == "all":
            self._read_from(self._name)
            return
        rows = f"{self._not_copied()} union all select * from {self._quoted(self._name)}"
        self._create(self._joined, "view", f"create view {self._quoted(self._joined)} as {rows}")
        self._read_from(self._joined)

    def _fix_time(self, step: Step) -> None:
        """Models that are built from the candidate must hold the times that get published."""
        name = candidate_name("time", self.relation)
        select = step.dbt.render("select {{ snapshot_get_time() }} as taken_at")
        table = self._quoted(name)
        self._create_from(name, select, self._engine.plain_table(table, select, self.node.config))
        self._macros["snapshot_get_time"] = f"(select max(taken_at) from {table})"

    def _columns(self, name: str) -> list[tuple[str, str]]:
        columns = self._router.routed(False, lambda: self._steps[-1].dbt.columns(name))
        return [(column, type) for column, type in columns]


def _strategy(node: Node) -> str:
    return str(node.config.get("incremental_strategy") or "default")


def _key_of(node: Node) -> list[str] | None:
    """Return the columns of `unique_key`; None if it is an expression."""
    given = node.config.get("unique_key") or []
    parts = [part.strip() for part in (given.split(",") if isinstance(given, str) else given)]
    return parts if all(map(_COLUMN.fullmatch, parts)) else None
