"""Read a file of tests in the syntax of the dbt-unit-testing package."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project import Node
from kenpin.project.offline import OfflineProject
from kenpin.project.rendering import Answers, Overrides, Renderer
from kenpin.sql.parse import parse_query, to_sql
from kenpin.unit.cases import Case, Query, Records
from kenpin.unit.compare import Display

Options = Mapping[str, Any]
Caller = Callable[[], str]

# A block prints its number between these, so that it counts wherever its text ends up.
_MARKER = re.compile("\ue000(\\d+)\ue001")
_JOINERS = re.compile(r"--[^\n]*|#[^\n]*|/\*.*?\*/|\b(union|all|distinct)\b|[();]", re.I | re.S)
_NO_ROWS = "select 1 from (select 1) as t where false"


@dataclass(frozen=True)
class _Block:
    """A mock, or with no `find` an expectation. `rows` is None for expect_no_rows."""

    label: str
    options: Options
    rows: Query | None
    find: Callable[[], Node | None] | None = None


class PackageFile:
    """The public methods are the package's macros, under their names and parameters."""

    def __init__(
        self, project: OfflineProject, renderer: Renderer, file: Node, run: Callable[[Case], bool]
    ) -> None:
        self._project, self._renderer, self._file, self._run = project, renderer, file, run
        self._blocks: list[_Block] = []
        self._cases: list[Case] = []
        self._wrapped: list[Case] = []

    def read(self, answers: Answers) -> list[Case]:
        """Return a case for each test() call, less those of disabled models."""
        macros = {name: getattr(self, name) for name in _MACROS}
        macros |= dict.fromkeys(_SILENT_MACROS, lambda *args, **kwargs: "")
        try:
            sql = self._renderer.render_test_file(self._file, answers, macros)
            if self._wrapped:
                self._give_verdicts(sql)
            elif self._cases and (rest := _JOINERS.sub("", sql.replace(_NO_ROWS, "")).strip()):
                raise KenpinError(
                    tr(
                        "This file has SQL outside its test() calls, which was not run: {rest}",
                        rest=rest[:60],
                    ),
                    fix=tr("Move that to a data test of its own."),
                )
        except KenpinError as error:
            self._cases = [case for case in self._cases if case not in self._wrapped]
            self._cases.append(Case(self._file.name, self._file, "", error=error))
        return [case for case in self._cases if case.model or case.error]

    def test(
        self,
        model_name: str,
        test_description: str | None = None,
        options: Options | None = None,
        *,
        caller: Caller,
        **version: object,
    ) -> str:
        self._add_case({"name": model_name, **version}, test_description, options, caller)
        return _NO_ROWS

    def mock_ref(self, *names: Any, caller: Caller, **keywords: Any) -> str:
        options = next(
            (name for name in names if isinstance(name, Mapping)), keywords.get("options")
        )
        given = [keywords[key] for key in ("project_or_package", "model_name") if key in keywords]
        *package, name = [name for name in (*names, *given) if isinstance(name, str)] or [""]
        version = keywords.get("version", keywords.get("v"))

        def find() -> Node | None:
            return self._project.find_ref(self._file, name, next(iter(package), None), version)

        return self._add_block(
            _Block(f"mock_ref('{name}')", options or {}, self._text(caller), find)
        )

    def mock_source(
        self, source_name: str, table_name: str, options: Options | None = None, *, caller: Caller
    ) -> str:
        def find() -> Node:
            return self._project.find_source(self._file, source_name, table_name)

        label = f"mock_source('{source_name}', '{table_name}')"
        return self._add_block(_Block(label, options or {}, self._text(caller), find))

    def expect(self, options: Options | None = None, *, caller: Caller) -> str:
        return self._add_block(_Block("expect()", options or {}, self._text(caller)))

    def expect_no_rows(self, options: Options | None = None, caller: Caller | None = None) -> str:
        return self._add_block(_Block("expect_no_rows()", {}, None))

    def sql_from_csv(self, options: Options | None = None, *, caller: Caller) -> str:
        return csv_to_sql(caller(), options or {}, "sql_from_csv()") or ""

    # The next two are the package's internals, which macros such as `test_should_fail` call.
    def build_configuration_and_test_queries(
        self, model_node: Options, test_description: str, options: Options, blocks: str
    ) -> tuple[Options, Options]:
        case = self._add_case(model_node, test_description, options, lambda: blocks)
        self._wrapped.append(case)
        return {"model_name": case.model_name, "case": case}, _Queries(case)

    def build_test_report(self, test_configuration: Options, test_queries: Options) -> Options:
        case = test_configuration["case"]
        try:
            return {"succeeded": bool(case.model) and not case.error and self._run(case)}
        except KenpinError as error:
            case.error = error
            return {"succeeded": False}

    def _give_verdicts(self, sql: str) -> None:
        branches = list(_branches(parse_query(sql, self._project.dialect)))
        own = dict(zip(map(id, self._cases), branches, strict=False))
        for case in self._wrapped:
            one_each = len(branches) == len(self._cases)
            case.verdict_sql = to_sql(own[id(case)], self._project.dialect) if one_each else sql

    def _text(self, caller: Caller) -> Query:
        return Query(*self._renderer.capture(caller))

    def _add_block(self, block: _Block) -> str:
        self._blocks.append(block)
        return f"\ue000{len(self._blocks) - 1}\ue001"

    def _add_case(
        self, model: Options, description: str | None, options: Options | None, caller: Caller
    ) -> Case:
        number = f" #{len(self._cases) + 1}" if self._cases else ""
        name = str(description or self._file.name + number)
        case = Case(name, self._file, str(model["name"]))
        self._cases.append(case)
        try:
            version = model.get("version", model.get("v"))
            case.model = self._project.find_ref(self._file, case.model_name, None, version)
            if case.model:
                case.model_name = case.model.label
                merged = self._apply_options(case, case.model, options or {})
                numbers = _MARKER.findall(self._text(caller).sql)
                self._apply_blocks(case, [self._blocks[int(number)] for number in numbers], merged)
        except KenpinError as error:
            case.error = error
        return case

    def _apply_options(self, case: Case, model: Node, own: Options) -> Options:
        shared = self._renderer.var(self._file, "unit_tests_config") or {}
        if not isinstance(own, Mapping) or not isinstance(shared, Mapping):
            raise KenpinError(tr("A test's options, and `unit_tests_config`, must be mappings."))
        options = {**shared, **own}
        case.transformations = {
            **(shared.get("column_transformations") or {}).get(model.name, {}),
            **(own.get("column_transformations") or {}),
        }
        case.overrides = Overrides(incremental=bool(options.get("run_as_incremental")))
        case.empty_parents = bool(options.get("use_database_models"))
        case.verbose = any(
            options.get(name) or self._renderer.var(self._file, name)
            for name in ("verbose", "debug")
        )
        case.display = Display(
            options.get("output_sort_field"),
            (options.get("diff_column", "diff"), options.get("count_column", "count")),
            options.get("last_spaces_replace_char", " "),
        )
        return options

    def _apply_blocks(self, case: Case, blocks: list[_Block], options: Options) -> None:
        expectations = [block for block in blocks if not block.find]
        if not expectations:
            raise KenpinError(
                tr("This test expects nothing."), fix=tr("Add expect() or expect_no_rows().")
            )
        # As in the package, the first of several counts.
        case.expected = _rows(expectations[0], options)
        for block in blocks:
            if block.find and (node := block.find()):
                case.mocks.setdefault(node, _rows(block, options))


class _Queries(dict[str, str]):
    def __init__(self, case: Case) -> None:
        self._case = case

    def __missing__(self, name: str) -> str:
        # The other queries are only ever logged.
        if name == "model_query":
            self._case.error = KenpinError(
                tr(
                    "This test inspects the SQL that the dbt-unit-testing package generates, and "
                    "kenpin does not generate it."
                ),
                fix=tr("Run it with that package."),
            )
        return ""


_MACROS = (
    "test",
    "mock_ref",
    "mock_source",
    "expect",
    "expect_no_rows",
    "sql_from_csv",
    "build_configuration_and_test_queries",
    "build_test_report",
)
_SILENT_MACROS = ("ref_tested_model", "verbose", "debug", "println", "print_warning")


def _rows(block: _Block, test_options: Options) -> Query | Records:
    if block.rows is None:
        return Records(())
    options = {**test_options, **block.options}
    input_format = str(options.get("input_format", "sql")).lower()
    if input_format not in ("sql", "csv"):
        raise KenpinError(
            tr(
                "{label}: `{input_format}` is not an input_format.",
                label=block.label,
                input_format=input_format,
            ),
            fix=tr("Write sql or csv."),
        )
    if not block.rows.sql.strip():
        raise KenpinError(
            tr("{label} is empty.", label=block.label),
            fix=tr("For no rows, write: select 1 as x limit 0"),
        )
    if input_format == "sql":
        return block.rows
    sql = csv_to_sql(block.rows.sql, options, block.label)
    return Query(sql, block.rows.reads) if sql else Records(())


def csv_to_sql(table: str, options: Options, label: str) -> str | None:
    r"""Return a table, each cell of which is SQL, as a query; None if it has no rows.

    >>> print(csv_to_sql("a::int | b\n 1 | 'x'", {"column_separator": "|"}, ""))
    select cast(1 as int) as a, 'x' as b
    """
    lines = map(str.strip, table.split(options.get("line_separator") or "\n"))
    separator = options.get("column_separator") or ","
    header, *rows = [list(map(str.strip, line.split(separator))) for line in lines if line] or [[]]
    columns = [cell.partition(options.get("type_separator") or "::") for cell in header]
    selects = []
    for number, row in enumerate(rows, 1):
        if len(row) != len(header) or not all(row):
            raise KenpinError(
                tr(
                    "Row {number} of {label} has {found} of {total} values.",
                    number=number,
                    label=label,
                    found=sum(map(bool, row)),
                    total=len(header),
                ),
                fix=tr(
                    "Write null for no value. Quotes do not protect a separator: set "
                    "`column_separator` to one that no value holds."
                ),
            )
        cells = (
            f"cast({cell} as {kind}) as {name}" if kind else f"{cell} as {name}"
            for cell, (name, _, kind) in zip(row, columns, strict=True)
        )
        selects.append("select " + ", ".join(cells))
    return "\nunion all\n".join(selects) or None


def _branches(query: exp.Expr) -> Iterator[exp.Expr]:
    if isinstance(query, exp.Union):
        yield from (*_branches(query.left), *_branches(query.right))
    else:
        yield query
