"""From a model's name to a file of tests that pass, and their strength."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from kenpin.engines import Warehouse
from kenpin.errors import KenpinError, some_of, suggest
from kenpin.language import tr
from kenpin.progress import Progress
from kenpin.project import Node, Project, ProjectOptions
from kenpin.project.nodes import BUILT
from kenpin.project.offline import OfflineProject
from kenpin.project.rendering import Overrides
from kenpin.results import Outcome
from kenpin.sql.parse import parse_query
from kenpin.unit.case_run import CaseRun
from kenpin.unit.cases import Case, Records
from kenpin.unit.inputs import Tools
from kenpin.unit.mutations import mutants_of
from kenpin.unit.new_tests.built import Built, not_read
from kenpin.unit.new_tests.fields import fields_of
from kenpin.unit.new_tests.made_up import RowMaker, yaml_value
from kenpin.unit.new_tests.masking import Masker
from kenpin.unit.new_tests.search import MOST_OUTPUT_ROWS, Search, settle_kinds
from kenpin.unit.new_tests.trials import Filled, Goal, Trial, Trials
from kenpin.unit.new_tests.yaml_file import NewTest, write_file
from kenpin.unit.strength import measure
from kenpin.unit.suite import TestOptions, open_suite
from kenpin.unit.table_columns import runs_as_sql

_MOST_NAMED = 5


def write_tests(project: ProjectOptions, options: TestOptions, progress: Progress) -> Outcome:
    """Write tests for each named model, then run all of those models' tests from their files."""
    made = Outcome("test", written=[])
    with ExitStack() as stack:
        warehouse = (
            None if options.adapter else _open_warehouse(stack, project, progress, made.notes)
        )
        suite = stack.enter_context(open_suite(project, options, progress))
        models = [_model_named(suite.project, name) for name in dict.fromkeys(options.new)]
        tools = suite.make_tools()
        built = Built(tools, warehouse, made.notes)
        for model in models:
            try:
                author = _Author(tools, model, built, made.notes)
                _write(author, suite.passing_cases(tools, model), made)
            except KenpinError as error:
                problem = tr(
                    "No test was written for {label}. {problem}",
                    label=model.label,
                    problem=error.problem,
                )
                made.errors.append(KenpinError(problem, fix=error.fix))
    if len(made.errors) == len(models):
        return Outcome("test", errors=made.errors)
    with open_suite(project, replace(options, strength=True), progress) as suite:
        ids = {model.id for model in models}
        outcome = suite.run([t for t in suite.project.logic_tests if ids & set(t.depends_on)])
    outcome.written, outcome.untested_models = made.written or None, None
    outcome.errors += made.errors
    outcome.notes[:0] = dict.fromkeys(made.notes)
    return outcome


def _write(author: "_Author", existing: Sequence[Case], made: Outcome) -> None:
    tools, model = author.tools, author.model
    if tests := author.new_tests(existing):
        assert made.written is not None
        made.written.append(os.path.relpath(write_file(tools, model, tests), tools.project.root))
    elif existing:
        made.notes.append(
            tr("No new test of {label} would notice more than its tests do.", label=model.label)
        )
    else:
        raise KenpinError(
            tr(
                "kenpin found no inputs on which it gives 1 to {most_output_rows} rows that are "
                "the same at each run.",
                most_output_rows=MOST_OUTPUT_ROWS,
            ),
            fix=tr(
                "Give each input column a `data_type` in YAML, or write a test by hand and see "
                "what it misses with --strength."
            ),
        )


def _open_warehouse(
    stack: ExitStack, project: ProjectOptions, progress: Progress, notes: list[str]
) -> Warehouse | None:
    """It is opened before the offline parse, as dbt keeps global state."""
    try:
        opened = stack.enter_context(Project(project, progress))
        return stack.enter_context(opened.warehouse(read_only=True))
    except KenpinError as error:
        notes.append(not_read(error))
        return None


def _model_named(project: OfflineProject, name: str) -> Node:
    own = (n for n in project.nodes.values() if n.kind == "model" and n.package == project.name)
    models = {node.label: node for node in own}
    models |= {
        node.name: node
        for node in models.values()
        if node.entry.get("version") == node.entry.get("latest_version")
    }
    if name not in models:
        raise KenpinError(
            tr("This project has no model `{name}`.", name=name), fix=suggest(name, models)
        )
    if not runs_as_sql(models[name]):
        raise KenpinError(tr("{name} is not written in SQL, so it cannot be tested.", name=name))
    return models[name]


@dataclass
class _AnswersWithoutThis:
    tools: Tools
    model: Node

    def columns(self, node: Node) -> list[tuple[str, str]]:
        return self.tools.columns.columns(node)

    def query(self, sql: str, reads: Sequence[Node]) -> tuple[list[str], list[Any]]:
        if self.tools.renderer.relation_name(self.model) in sql:
            raise KenpinError(
                tr("A macro queries `this`, which `dbt test` does not answer from a mock.")
            )
        return self.tools.columns.query(sql, reads)


@dataclass
class _Author:
    tools: Tools
    model: Node
    built: Built
    notes: list[str]
    _met: set[Goal] = field(default_factory=set)

    def new_tests(self, existing: Sequence[Case]) -> list[NewTest]:
        """Return tests for what the existing ones do not notice."""
        self._met = {*measure(self.tools, existing).noticed}
        compared = {name.lower() for case in existing for name in _compared_by(case)}
        columns = [column.name for column in self.tools.columns.of(self.model).columns]
        self._met |= {Filled(name) for name in columns if name.lower() in compared}
        macros = self.model.entry["depends_on"]["macros"]
        asks = any(macro.endswith(".is_incremental") for macro in macros)
        tests = list(self._tests(False if asks else None))
        try:
            return tests + (list(self._tests(True)) if asks else [])
        except KenpinError as error:
            self.notes.append(
                tr(
                    "No test was written for an incremental run of {label}. {problem}",
                    label=self.model.label,
                    problem=error.problem,
                )
            )
            return tests

    def _tests(self, is_incremental: bool | None) -> Iterator[NewTest]:
        tools, model = self.tools, self.model
        macros = {"is_incremental": True} if is_incremental else {}
        trials = Trials(tools, model, Overrides(macros, incremental=bool(is_incremental)))
        answers = _AnswersWithoutThis(tools, model) if is_incremental else tools.columns
        rendering = tools.renderer.render(model, answers, trials.overrides)
        if rendering.asked:
            self.notes.append(
                tr(
                    "A macro in {label} asks the warehouse. kenpin answers from the mocks, but "
                    "`dbt test` needs its answer under `overrides: macros:`.",
                    label=model.label,
                )
            )
        parents = [tools.project.nodes[id] for id in model.depends_on]
        parents = [node for node in parents if node.kind in (*BUILT, "source")]
        inputs = list(dict.fromkeys([*parents, *rendering.reads, *[model] * bool(is_incremental)]))
        query = parse_query(rendering.sql, tools.project.dialect)
        maker = RowMaker(
            fields_of(tools, query, {node: self.built.columns(node) for node in inputs}), inputs
        )
        settle_kinds(trials, maker)
        outputs = [column.name for column in trials.output(maker.plain_rows()).columns]
        unused = {column.name for node in inputs for column in tools.columns.of(node).columns}
        unused -= {values.field.name for values in maker.values} | set(query.named_selects)
        outputs = [name for name in outputs if name not in unused]
        wanted: list[Goal] = [
            *map(Filled, outputs),
            *mutants_of(rendering.sql, tools.project.dialect),
        ]
        goals = [goal for goal in wanted if goal not in self._met]
        sample = self.built.sample(model, inputs, maker.values) if goals else {}
        with tools.progress.task(
            tr("Writing tests of {label}", label=model.label), len(goals), "checks"
        ) as step:
            found = Search(trials, maker, goals).run(sample and maker.fresh(4) | sample, step)
        masker = Masker(trials, maker, sample, query)
        confirmed = (self.built.confirmed(trials, masker.masked(trial)) for trial in found)
        for trial in filter(None, confirmed):
            expected = _expected(trial, unused)
            with suppress(KenpinError):
                if CaseRun(tools, trials.case(trial.rows, expected)).run() is None:
                    self._met.update(trial.met)
                    self._note_left_out(trial, outputs)
                    yield NewTest(trial.rows, expected, is_incremental)
        if masker.kept:
            self.notes.append(
                tr(
                    "The tests of {label} contain real text from {kept}, since the SQL depends on "
                    "it. Look at it before you commit.",
                    label=model.label,
                    kept=some_of(list(masker.kept), _MOST_NAMED),
                )
            )

    def _note_left_out(self, trial: Trial, outputs: Sequence[str]) -> None:
        steady = {column.name for column in trial.output.columns}
        if names := [name for name in outputs if name not in steady]:
            self.notes.append(
                tr(
                    "A test of {label} leaves out {names}, whose values may differ between runs "
                    "or engines, or cannot be written in YAML.",
                    label=self.model.label,
                    names=some_of(names, _MOST_NAMED),
                )
            )


def _compared_by(case: Case) -> list[str]:
    return case.expected.names if isinstance(case.expected, Records) else []


def _expected(trial: Trial, unused: Collection[str]) -> list[dict[str, object]]:
    """A column that is NULL only because its input was left out is left out too."""
    table = trial.output
    rows = sorted(table.rows, key=lambda row: [(value is None, value) for value in row])
    places = [
        place
        for place, column in enumerate(table.columns)
        if column.name not in unused or any(row[place] is not None for row in rows)
    ]
    return [{table.columns[p].name: yaml_value(row[p]) for p in places} for row in rows]
