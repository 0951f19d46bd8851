"""Find a project's logic tests, run the selected ones, and say what came of each."""

import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field

from kenpin.errors import KenpinError, some_of, suggest
from kenpin.language import tr
from kenpin.progress import Progress
from kenpin.project import Node, Project, ProjectOptions
from kenpin.project.lineage import lineage_of
from kenpin.project.offline import OfflineProject
from kenpin.project.offline_profile import without_profile
from kenpin.project.rendering import Renderer
from kenpin.results import Outcome
from kenpin.results.tests import RowDiff, TestResult
from kenpin.sql.translate.library import TypeMismatchError
from kenpin.unit.case_run import CaseRun
from kenpin.unit.cases import Case
from kenpin.unit.inputs import Inputs, Tools
from kenpin.unit.native_syntax import native_case
from kenpin.unit.on_duckdb import DuckDBRunner
from kenpin.unit.package_syntax import PackageFile
from kenpin.unit.runner import Runner
from kenpin.unit.strength import strength_of
from kenpin.unit.table_columns import ColumnFinder

_MOST_NAMED = 5


@dataclass(frozen=True)
class TestOptions:
    __test__ = False  # not one for pytest to collect

    # Keep the tests whose name holds any of these, in any case.
    keywords: tuple[str, ...] = ()
    on_warehouse: bool = False
    # Render for this adapter, and read no profile.
    adapter: str | None = None
    # The models to write tests for.
    new: tuple[str, ...] = ()
    # Also change each tested model's SQL in small ways, and list what no test notices.
    strength: bool = False


@contextmanager
def open_suite(
    project: ProjectOptions, options: TestOptions, progress: Progress
) -> Iterator["Suite"]:
    if project.dbt:
        raise KenpinError(
            tr("Logic tests are rendered inside kenpin's own dbt, so --dbt cannot be used."),
            fix=tr("Leave it out, or run them with that dbt: dbt test"),
        )
    if options.adapter and options.on_warehouse:
        raise KenpinError(tr("--on-warehouse needs your profile."), fix=tr("Leave out --adapter."))
    if options.on_warehouse and (options.new or options.strength):
        raise KenpinError(
            tr("--new and --strength run offline."), fix=tr("Leave out --on-warehouse.")
        )
    if options.on_warehouse:
        from kenpin.unit.on_warehouse import WarehouseRunner

        # Only SELECTs are sent. Read-only would refuse a DuckDB file that is not built yet.
        with Project(project, progress) as opened, opened.warehouse() as warehouse:
            warehouse.progress = progress
            yield Suite(OfflineProject(project), WarehouseRunner(warehouse), options, progress)
    else:
        parsed = OfflineProject(
            without_profile(project, options.adapter) if options.adapter else project
        )
        yield Suite(parsed, _offline_runner(parsed), options, progress)


def _offline_runner(project: OfflineProject) -> Runner:
    target, database = project.target, project.config.credentials.database
    if project.engine.in_process:
        return DuckDBRunner(target, database)
    from kenpin.unit.translating import Session, TranslatingRunner

    zone = (target.get("server_side_parameters") or {}).get("spark.sql.session.timeZone")
    zone = zone or project.variable("kenpin_time_zone")
    session = Session(database, zone, project.variable("kenpin_collation"))
    return TranslatingRunner(project.engine, session)


@dataclass
class Suite:
    project: OfflineProject
    runner: Runner
    options: TestOptions
    progress: Progress
    # By test node, from its latest run: the nodes that it rendered or mocked.
    touched: dict[str, set[str]] = field(default_factory=dict)
    unpassed: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._columns_runner = self.runner.twin()
        self._unknown = _UnknownColumns()
        self._names: list[str] = []

    @property
    def tests(self) -> list[Node]:
        return [test for test in self.project.logic_tests if test.id in self.project.selected]

    def make_tools(self) -> Tools:
        """Nothing that was worked out from the project's files is kept from an earlier run."""
        renderer = Renderer(self.project)
        columns = ColumnFinder(self.project, renderer, self._columns_runner)
        return Tools(self.project, renderer, self.runner, columns, self.progress)

    def passing_cases(self, tools: Tools, model: Node) -> list[Case]:
        tests = [test for test in self.project.logic_tests if model.id in test.depends_on]
        self.touched |= {test.id: set() for test in tests}
        cases = (case for test in tests for case in self._cases(tools, test) if case.model is model)
        return [c for c in cases if not c.verdict_sql and not self._result(tools, c).failed]

    def run(self, tests: list[Node]) -> Outcome:
        tools, passing = self.make_tools(), list[Case]()
        self._unknown, self._names = _UnknownColumns(), []
        results = [
            TestResult(test.model, test.name, "error", test.reason, test.path)
            for test in self.project.unparsed
        ]
        with self.progress.task(tr("Testing"), len(tests), "tests") as advance:
            for test in tests:
                self.touched[test.id] = set(test.depends_on)
                self.unpassed.discard(test.id)
                for case in self._cases(tools, test):
                    results.append(self._result(tools, case))
                    passing += [] if results[-1].failed or case.verdict_sql else [case]
                advance(1)
        outcome = Outcome("test", tests=results, untested_models=self._untested())
        outcome.lineage = lineage_of(self.project.nodes)
        if not results:
            outcome.errors.append(self._nothing_selected())
        outcome.notes += self._unknown.notes()
        if self.options.strength:
            self._measure(tools, passing, outcome)
        return outcome

    def _measure(self, tools: Tools, passing: list[Case], outcome: Outcome) -> None:
        models, outcome.strength = dict.fromkeys(c.model for c in passing if c.model), []
        with self.progress.task(tr("Changing the SQL"), len(models), "models") as advance:
            for model in models:
                try:
                    own = [case for case in passing if case.model is model]
                    outcome.strength.append(strength_of(tools, model, own))
                except KenpinError as error:
                    outcome.notes.append(
                        tr(
                            "The strength of the tests of {label} is unchecked. {problem}",
                            label=model.label,
                            problem=error.problem,
                        )
                    )
                advance(1)

    def _cases(self, tools: Tools, test: Node) -> Iterable[Case]:
        def passes(case: Case) -> bool:
            return self._compare(tools, CaseRun(tools, case)) is None

        if test.kind == "unit_test":
            cases = [native_case(self.project, test)]
        else:
            cases = PackageFile(self.project, tools.renderer, test, passes).read(tools.columns)
        self._names += [case.name for case in cases]
        return filter(self._is_wanted, cases)

    def _is_wanted(self, case: Case) -> bool:
        # A file that could not be read may hold the wanted test.
        if not self.options.keywords or not case.model_name:
            return True
        names = f"{case.name}\n{case.test.name}".casefold()
        return any(keyword.casefold() in names for keyword in self.options.keywords)

    def _result(self, tools: Tools, case: Case) -> TestResult:
        started = time.perf_counter()
        result = TestResult(case.model_name or None, case.name, "pass")
        result.file = self.project.shown_path(case.test)
        if case.error:
            result.status, result.message = "error", str(case.error)
        else:
            self._judge(tools, CaseRun(tools, case), result)
        if result.failed:
            self.unpassed.add(case.test.id)
            result.line = self._line_of(case)
        result.seconds = round(time.perf_counter() - started, 4)
        return result

    def _judge(self, tools: Tools, run: CaseRun, result: TestResult) -> None:
        try:
            if not (verdict := run.case.verdict_sql):
                result.diff = self._compare(tools, run)
            elif self.runner.query(self.runner.translate(verdict)).rows:
                result.message = tr("The macro around this test reports a failure.")
            result.status = "fail" if result.diff or result.message else "pass"
        except KenpinError as error:
            result.status, result.message = "error", str(error)
            if isinstance(error.__cause__, TypeMismatchError) and run.inputs.guessed:
                result.message += f"\n{run.inputs.type_advice().rstrip()}"
        except RecursionError:
            result.status, result.message = (
                "error",
                tr("The SQL or the models are nested too deeply."),
            )
        except Exception as error:
            # Whatever the fault, the other tests still run.
            result.status = "error"
            result.message = str(KenpinError.unexpected(error))
        with suppress(KenpinError):
            if result.failed and (advice := run.inputs.advice()):
                result.message = f"{result.message}\n{advice}" if result.message else advice

    def _compare(self, tools: Tools, run: CaseRun) -> RowDiff | None:
        try:
            diff = run.run()
        finally:
            self.touched[run.case.test.id] |= run.inputs.touched
            self._unknown.add(run.inputs)
        with closing(self.runner.other_sessions()) as doubts:
            for doubt in doubts:
                if (CaseRun(tools, run.case).run() is None) != (diff is None):
                    raise doubt
        return diff

    def _line_of(self, case: Case) -> int | None:
        name = case.test.name if case.is_native else case.name
        spellings = (f"'{name}'", f'"{name}"', f"name: {name} ")
        file = self.project.file_of(case.test)
        lines = file.read_text("utf-8").splitlines() if file.is_file() else []
        found = (n for n, line in enumerate(lines, 1) if any(s in f"{line} " for s in spellings))
        return next(found, None)

    def _untested(self) -> list[str]:
        project = self.project
        models = [
            n for n in project.nodes.values() if n.kind == "model" and n.package == project.name
        ]
        tested = {id for test in project.logic_tests for id in test.depends_on}
        selected = [model for model in models if model.id in project.selected] or models
        return sorted(model.label for model in selected if model.id not in tested)

    def _nothing_selected(self) -> KenpinError:
        if not self.project.logic_tests:
            return KenpinError(
                tr("This project has no logic tests."),
                fix=tr(
                    "Add `unit_tests:` to a model's YAML, or a file under tests/ that calls "
                    "dbt_unit_testing.test()."
                ),
            )
        if self._names and self.options.keywords:
            keyword = self.options.keywords[0]
            fix = suggest(keyword, self._names[:20])
            return KenpinError(tr("No test's name contains `{keyword}`.", keyword=keyword), fix=fix)
        return KenpinError(
            tr("No logic test is selected."), fix=tr("Check --select and --exclude.")
        )


class _UnknownColumns:
    """What the tests of one run had to take on trust."""

    def __init__(self) -> None:
        self._guessed: dict[str, None] = {}
        self._mocked: dict[str, bool] = {}

    def add(self, inputs: Inputs) -> None:
        for node, columns in inputs.guessed.items():
            self._guessed |= {f"{node.label}.{column.name}": None for column in columns}
        for name, is_mocked in inputs.undeclared.items():
            self._mocked[name] = is_mocked or self._mocked.get(name, False)

    def notes(self) -> Iterator[str]:
        if self._guessed:
            names = some_of(list(self._guessed), _MOST_NAMED)
            yield (
                tr(
                    "The type of {names} could not be worked out, so the tests' values set it. "
                    "Give a column a `data_type` in YAML to test with the real one.",
                    names=names,
                )
            )
        if unseen := [name for name, is_mocked in self._mocked.items() if not is_mocked]:
            names = some_of(unseen, _MOST_NAMED)
            yield (
                tr(
                    "The spelling of {names} is unchecked: a model reads it, as NULL, but no "
                    "mock and no YAML names it.",
                    names=names,
                )
            )
