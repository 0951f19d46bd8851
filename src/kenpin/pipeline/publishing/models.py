"""The candidates of tables, views and seeds.

dbt's materialization is split in two. First the node's SQL runs into another name. After the
checks the real materialization runs, with that relation in place of the SQL, so indexes, grants
and comments are made by dbt itself, on the real name.
"""

import json
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

from kenpin.engines.candidates import Candidates
from kenpin.language import tr
from kenpin.pipeline.publishing.candidate import Candidate, candidate_name
from kenpin.pipeline.publishing.hooks import Hooks
from kenpin.pipeline.publishing.route import Route, Target, path_of
from kenpin.project import Node
from kenpin.project.supervise import StopModel


@dataclass
class Step:
    """One run of a materialization: a node's, or a batch's."""

    # The agent's `Materialization`.
    dbt: Any
    hooks: Hooks
    # What it materializes when it is published; None is the node's own code.
    select: str | None = None


class ModelCandidate(Candidate):
    replaces_relation = True
    type = "table"

    def __init__(self, node: Node, router: Any, engine: Candidates, route: Route) -> None:
        assert node.relation
        self.node, self.relation, self.route = node, node.relation, route
        self.old_type: str | None = None
        self._router, self._engine = router, engine
        self._name = candidate_name("new", self.relation)
        self._steps: list[Step] = []
        # What some macros give instead of their own SQL.
        self._macros: dict[str, str] = {}
        self._made: dict[str, str] = {}

    def build(self, node: Node, materialization: Any) -> None:
        """`node` is compiled, for one batch where the model has several."""
        if not self._steps:
            self.old_type = materialization.old_type()
        hooks = Hooks(self._router, materialization, self.route, path_of(self.relation))
        self._steps.append(step := Step(materialization, hooks))
        self._build(node, step)

    @abstractmethod
    def _build(self, node: Node, step: Step) -> None: ...

    @property
    def quoted_name(self) -> str:
        return self._quoted(self.relation.name)

    def publish(self) -> None:
        for step in self._steps:
            step.dbt.publish(step.select, self._macros, step.hooks.while_publishing)

    def finish(self) -> None:
        if self._steps[0].dbt.has_moved() and not self._engine.moves_by_copy:
            del self._made[self._name]
            self._router.remember(*self._place(self._name), None)
        self.discard()
        for step in self._steps:
            self._router.routed(False, step.hooks.after_commit)

    def discard(self) -> None:
        self._drop(*reversed(self._made))

    def drop_views(self) -> None:
        self._drop(*(name for name, type in self._made.items() if type == "view"))

    def rolled_back(self) -> None:
        self._steps[0].dbt.undo_in_cache(self.old_type)

    def _quoted(self, name: str) -> str:
        return str(self._steps[0].dbt.quoted(name))

    def _read_from(self, name: str) -> None:
        """From now on the node's hooks, and then other nodes, read this for its relation."""
        self.target = Target(self._quoted(name), name, self.type)
        self.route.targets[path_of(self.relation)] = self.target

    def _store(self, node: Node, step: Step, name: str, is_plain: bool, header: str = "") -> None:
        """Run the node's code into a table. A plain one has none of the model's options."""
        code = self._code(node)
        statement = None
        if is_plain and node.language == "sql":
            statement = self._engine.plain_table(self._quoted(name), code, node.config)
        if statement:
            statement = f"{node.config.get('sql_header') or ''}\n{header}\n{statement}"
        else:
            statement = step.dbt.creation("table", name, code, node.language)
        self._run_main(step, name, "table", statement, node.language)

    def _run_main(self, step: Step, name: str, type: str, statement: str, language: str) -> None:
        shown = statement.replace(name, self.relation.name)
        self._made[name] = type
        self._router.committed(lambda: step.dbt.run_main(statement, language, shown))
        self._remember(name, type)

    def _code(self, node: Node) -> str:
        """A Python model has its parents' names as text, and no statement of it is seen."""
        code = node.compiled_sql or ""
        for path, target in self.route.targets.items() if node.language == "python" else ():
            if path != path_of(self.relation):
                code = _with_python_reference(code, path, target)
        return code

    def _create(self, name: str, type: str, statement: str) -> None:
        self._made[name] = type
        self._execute(statement)
        self._remember(name, type)

    def _create_from(self, name: str, select: str, statement: str | None) -> None:
        dbt = self._steps[-1].dbt
        self._create(name, "table", statement or dbt.creation("table", name, select))

    def _copy(self, name: str) -> None:
        real = self.quoted_name
        statement = self._engine.copy(real, self._quoted(name), self.node.config)
        self._create_from(name, f"select * from {real}", statement)

    def _execute(self, statement: str) -> None:
        """Names are taken as they are written."""
        router = self._router
        router.routed(False, lambda: router.committed(lambda: router.execute(statement)))

    def _drop(self, *names: str) -> None:
        def drop() -> None:
            for name in names:
                self._router.drop(*self._place(name), self._made.pop(name))

        if names:
            self._router.routed(False, lambda: self._router.committed(drop))

    def _remember(self, name: str, type: str) -> None:
        self._router.remember(*self._place(name), type)

    def _place(self, name: str) -> tuple[str | None, str | None, str]:
        return self.relation.database, self.relation.schema, name


class TableCandidate(ModelCandidate):
    """A table, or an incremental model that starts anew."""

    def _build(self, node: Node, step: Step) -> None:
        candidate = self._quoted(self._name)
        reads_itself = self.quoted_name in (node.compiled_sql or "")
        on_copy = reads_itself and self.old_type == "table" and step.hooks.change_rows_before()
        if on_copy:
            self._copy(earlier := candidate_name("old", self.relation))
            self._read_from(earlier)
        step.hooks.run_before(on_copy)
        # A foreign key would tie the candidate to a parent that is about to be replaced.
        move = self._engine.move(candidate, self.relation, node.config)
        move = None if _has_foreign_key(node) else move
        if not move and _has_contract(node):
            step.dbt.render("{{ get_assert_columns_equivalent(compiled_code) }}")
        self._store(node, step, self._name, is_plain=not move)
        self._read_from(self._name)
        step.select = f"select * from {candidate}"
        if move:
            self._macros["create_table_as"] = move
        if move and self._engine.moves_indexes:
            self._router.transaction(lambda: step.dbt.create_indexes(self._name))
            self._macros["create_indexes"] = ""
        step.hooks.change_rows_after()
        step.hooks.run_after(is_replayed=False)


class ViewCandidate(ModelCandidate):
    """The real view is made from the real names, once its parents have them."""

    type = "view"

    def _build(self, node: Node, step: Step) -> None:
        step.hooks.run_before(on_copy=False)
        self._statement = step.dbt.creation("view", self._name, node.compiled_sql)
        self._run_main(step, self._name, "view", self._statement, "sql")
        self._read_from(self._name)
        step.hooks.change_rows_after()
        step.hooks.run_after(is_replayed=False)

    def restore(self, route: Route) -> None:
        if self._name not in self._made:
            self._create(self._name, "view", route.redirect(self._statement))


class SeedCandidate(ModelCandidate):
    def _build(self, node: Node, step: Step) -> None:
        candidate = self._quoted(self._name)
        step.hooks.run_before(on_copy=False)
        # dbt fills the table that is there, so last night's types are what the rows get.
        empty = self._engine.empty_copy(self.quoted_name, candidate)
        if empty and self.old_type == "table" and not step.dbt.is_full_refresh():
            self._create(self._name, "table", empty)
        self._made[self._name] = "table"
        self._router.committed(lambda: step.dbt.preview(self._name, None, {}))
        self._read_from(self._name)
        step.hooks.change_rows_after()
        step.hooks.run_after(is_replayed=True)
        if self._engine.is_atomic(self.relation) and not step.hooks.replays_rows:
            copy = f"insert into {self.quoted_name} select * from {candidate}"
            self._macros["load_csv_rows"] = copy


def _has_contract(node: Node) -> bool:
    return node.language == "sql" and bool((node.config.get("contract") or {}).get("enforced"))


def _has_foreign_key(node: Node) -> bool:
    owners = (node.entry, *node.columns.values())
    kinds = (each["type"] for owner in owners for each in owner.get("constraints") or ())
    return _has_contract(node) and "foreign_key" in kinds


def _with_python_reference(code: str, path: tuple[str, ...], target: Target) -> str:
    """dbt writes `refs = {...}` and `sources = {...}` as JSON, each on a line of its own."""
    lines = code.split("\n")
    for number, line in enumerate(lines):
        head, equals, rest = line.partition(" = ")
        if equals and head.strip() in ("refs", "sources") and rest.startswith('{"'):
            try:
                names = json.loads(rest)
            except ValueError as error:
                raise StopModel(tr("kenpin could not read the model's list of parents.")) from error
            names = {key: target.sql if _names(old, path) else old for key, old in names.items()}
            lines[number] = f"{head} = {json.dumps(names)}"
    return "\n".join(lines)


def _names(quoted: str, path: tuple[str, ...]) -> bool:
    return quoted.translate(str.maketrans("", "", '"`\\')).lower() == ".".join(path)
