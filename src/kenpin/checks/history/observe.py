"""Counts a table's rows and NULLs and finds its newest date, in one scan."""

from datetime import date, timedelta

from sqlglot import exp

from kenpin.checks import days
from kenpin.checks.history.records import Observation
from kenpin.checks.model import AuditedModel, audited_model
from kenpin.engines import Warehouse
from kenpin.project import Node, Project
from kenpin.project.nodes import ancestors, reads_through
from kenpin.results import Outcome
from kenpin.sql.parse import to_sql
from kenpin.sql.tree import fill
from kenpin.sql.types import parse_type

# Where scans are billed, a larger table gives only its row count, which is free.
BILLED_ROWS = 1_000_000
# PostgreSQL allows 1,664 outputs.
_COLUMNS_COUNTED = 1500


def watched_nodes(project: Project, outcome: Outcome) -> list[Node]:
    """Return the sources that the selection reads, and the tables that this run made or audited.

    A view stores nothing, and counting it would run its query again.
    """
    built = {model.model for model in outcome.models or [] if model.status == "success"}
    not_loaded = {load.name for load in outcome.loads or [] if load.status in ("failed", "held")}
    read = ancestors(project.nodes, project.selected, reads_through)
    sources = {
        node.id: node for node in [*read.values(), *project.selected] if node.kind == "source"
    }
    tables = [
        node
        for node in project.selected
        if node.kind in ("model", "snapshot")
        and not reads_through(node)
        and (node.label in built or node.label in (outcome.audited_models or []))
    ]
    return [node for node in sources.values() if node.label not in not_loaded] + tables


def observe(node: Node | AuditedModel, warehouse: Warehouse, today: date) -> Observation | None:
    """Return None for a node that has no table, such as a source that is read from a file."""
    node = audited_model(node) if isinstance(node, Node) else node
    columns = warehouse.columns(node.relation) if node.relation else None
    if node.relation is None or columns is None:
        return None
    types = {column.name: column.sql_type for column in columns}
    if warehouse.engine.bills_by_scan and (rows := warehouse.count(node.relation)) > BILLED_ROWS:
        return Observation(rows=rows, types=types)
    counted = list(types)[:_COLUMNS_COUNTED]
    outputs = ["count(*)", *(f"count(t.{warehouse.quote(name)})" for name in counted)]
    outputs.append(_newest_day(node, types, warehouse.dialect, today) or "0")
    listed = ", ".join(f"{output} as c{index}" for index, output in enumerate(outputs))
    result = warehouse.query(f"select {listed} from {warehouse.scan(node.relation)} as t")
    rows, *filled, newest = (column[0].as_py() for column in result.columns)
    return Observation(
        rows=rows,
        types=types,
        nulls={name: rows - count for name, count in zip(counted, filled, strict=True)},
        newest=days.parse_day(str(newest)[:10]),
    )


def _newest_day(
    node: AuditedModel, types: dict[str, str], dialect: str | None, today: date
) -> str | None:
    if not dialect:
        return None
    shapes = {name: days.shape_of(parse_type(kind, dialect)) for name, kind in types.items()}
    name = next(iter(days.date_columns(shapes.items(), node.dated_by)), None)
    if name is None:
        return None
    column = exp.column(name, "t", quoted=True)
    # The largest text is read as a date once, since reading each row's would be slow.
    if shapes[name] != "date":
        return to_sql(days.day_of(fill("MAX(:day)", day=column), shapes[name]), dialect)
    # Stand-ins such as 9999-12-31 would hide that nothing new has come.
    end = (today + timedelta(days=2)).isoformat()
    return to_sql(fill("MAX(CASE WHEN :day < :stop THEN :day END)", day=column, stop=end), dialect)
