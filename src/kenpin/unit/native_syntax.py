"""Read one of dbt's own `unit_tests:`."""

from collections.abc import Mapping
from typing import Any

from dbt_extractor import ExtractionError, py_extract_from_source  # type: ignore[import-untyped]

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project import Node
from kenpin.project.offline import OfflineProject
from kenpin.project.rendering import Overrides
from kenpin.unit.cases import Case, Query, Records, SeedRows


def native_case(project: OfflineProject, test: Node) -> Case:
    model = project.nodes[test.depends_on[0]]
    name = (
        test.name if test.entry.get("version") is None else f"{test.name}_v{test.entry['version']}"
    )
    case = Case(
        name, test, model.label, model, overrides=_overrides(test.entry.get("overrides") or {})
    )
    try:
        for given in test.entry["given"]:
            node = (
                model if given["input"].strip() == "this" else _input(project, test, given["input"])
            )
            if node in case.mocks:
                raise KenpinError(
                    tr("{given} is given twice.", given=given["input"]), fix=tr("Keep one.")
                )
            rows = project.fixture_rows(test, given)
            case.mocks[node] = SeedRows() if rows is None else _rows(rows, given, given["input"])
        expect = test.entry["expect"]
        case.expected = _rows(project.fixture_rows(test, expect), expect, "expect")
    except KenpinError as error:
        case.error = error
    return case


def _overrides(given: Mapping[str, Any]) -> Overrides:
    macros = dict(given.get("macros") or {})
    incremental = [macros.pop(name, False) for name in ("is_incremental", "dbt.is_incremental")]
    if any(incremental):
        # A project may have a macro of this name that does not call dbt's.
        macros["is_incremental"] = True
    return Overrides(macros, given.get("vars") or {}, given.get("env_vars") or {}, any(incremental))


def _input(project: OfflineProject, test: Node, call: str) -> Node:
    try:
        named = py_extract_from_source("{{ " + call + " }}")
    except ExtractionError:
        named = {}
    for ref in named.get("refs", ()):
        if node := project.find_ref(test, ref["name"], ref.get("package"), ref.get("version")):
            return node
        raise KenpinError(tr("{call} is disabled.", call=call))
    for source, table in named.get("sources", ()):
        return project.find_source(test, source, table)
    raise KenpinError(
        tr("`{call}` is not an input.", call=call),
        fix=tr("Write ref('x'), source('x', 'y') or this."),
    )


def _rows(rows: Any, fixture: Mapping[str, Any], where: str) -> Query | Records:
    if fixture.get("format") == "sql" and isinstance(rows, str):
        return Query(rows, is_template=True)
    if not isinstance(rows, list) or fixture.get("format") == "sql":
        raise KenpinError(
            tr(
                "The rows of {where} are not in the format `{format}`.",
                where=where,
                format=fixture.get("format"),
            )
        )
    if fixture.get("format") != "csv":
        return Records([{str(name): value for name, value in row.items()} for row in rows])
    for number, row in enumerate(rows, 1):
        if any(isinstance(value, list) for value in row.values()):
            raise KenpinError(
                tr(
                    "Row {number} of {where} has more cells than the header.",
                    number=number,
                    where=where,
                ),
                fix=tr('Put "quotes" around a value that holds a comma.'),
            )
    return Records(
        [{name.strip(" \ufeff"): value or None for name, value in row.items()} for row in rows],
        from_csv=True,
    )
