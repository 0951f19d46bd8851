"""`kenpin trace`: find the model, compile what it is made from, and follow it."""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from sqlglot import exp
from sqlglot.errors import SqlglotError

from kenpin.engines import QueryError, Warehouse
from kenpin.errors import KenpinError, suggest
from kenpin.language import tr
from kenpin.project import Node, Project
from kenpin.project.meta import nodes_hiding_values
from kenpin.project.nodes import BUILT, ancestors, reads_through
from kenpin.report.saved import read_run
from kenpin.results import Outcome
from kenpin.samples import engine_message, hiding_values
from kenpin.sql.tree import operands_of
from kenpin.trace.amounts import can_total
from kenpin.trace.graph import Graph
from kenpin.trace.operators import Operator
from kenpin.trace.origins import origins_of
from kenpin.trace.queries import Condition, Queries, column_named
from kenpin.trace.totals import Totals
from kenpin.trace.trail import Trail


@dataclass(frozen=True)
class Question:
    model: str
    where: str | None = None
    # The column to total.
    sum: str | None = None
    # Read what the last build held back, and not what is published.
    held: bool = False
    output: Path | None = None


def trace(project: Project, question: Question) -> Outcome:
    if question.where is None and question.sum is None:
        raise KenpinError(
            tr("There is nothing to trace."),
            fix=tr('Choose rows with --where "order_id = 7", or a total with --sum amount.'),
        )
    if question.sum and question.output:
        raise KenpinError(
            tr("--output lists source rows, and --sum has none."), fix=tr("Leave one out.")
        )
    node, last = _find(project.nodes, question.model), _last_run(project)
    with ExitStack() as stack:
        if project.shares_database:
            # So that dbt, too, only reads.
            stack.enter_context(project.warehouse(read_only=True))
        nodes = compiled_ancestors(project, [node])
        next_runs = next_runs_of(project, [node]) if question.sum else {}
        warehouse = stack.enter_context(project.warehouse(read_only=True))
        held = held_candidates(nodes, last, warehouse)
        if question.held and node.id not in held:
            raise KenpinError(
                tr(
                    "The last run did not hold back {label}, or its rows are no longer kept.",
                    label=node.label,
                ),
                fix=tr("Leave out --held to trace what is published."),
            )
        graph = graph_of(project, nodes, warehouse, held if question.held else {})
        graph.held = set() if question.held else set(held)
        with hiding_values(graph.hides(node)):
            outcome = answer(graph, nodes[node.id], question, next_runs)
    if node.id in held and not question.held:
        outcome.notes.append(
            tr(
                "These are the published rows of {label}. To trace what the last build held back, "
                "add --held.",
                label=node.label,
            )
        )
    return outcome


def answer(graph: Graph, node: Node, question: Question, next_runs: Mapping[str, Node]) -> Outcome:
    queries, rows = graph.queries, graph.operator(node)
    try:
        queries.columns(rows)
    except QueryError as error:
        raise KenpinError(
            tr(
                "{label} cannot be read: {problem}",
                label=node.label,
                problem=engine_message(error.problem.splitlines()[0]),
            ),
            fix=tr("Build it first. If the last build held it back, add --held."),
        ) from error
    condition = _condition(question.where, rows, queries) if question.where is not None else ()
    try:
        ((count,),) = queries.rows(f"select count(*) as n from {queries.source(rows, condition)}")
    except QueryError as error:
        problem = engine_message(error.problem.strip().splitlines()[0])
        raise KenpinError(
            tr("The rows could not be selected: {problem}", problem=problem), fix=error.fix
        ) from error
    if question.sum:
        name = _column(question.sum, rows, queries)
        if not can_total(column := queries.columns(rows)[name]):
            raise KenpinError(
                tr(
                    "The column `{name}` is {sql_type}, not a number.",
                    name=column.name,
                    sql_type=column.sql_type,
                )
            )
        return Totals(graph, next_runs).trace(node, name, condition)
    outcome = origins_of(Trail(graph, rows, condition), graph, question.output)
    if not count:
        outcome.notes.append(tr("No row of {label} matches --where.", label=node.label))
    elif not outcome.origins and not outcome.trail_ends:
        outcome.notes.append(tr("The SQL makes these rows itself, from no source row."))
    return outcome


def compiled_ancestors(project: Project, start: Iterable[Node]) -> dict[str, Node]:
    """Return every node, with these and their ancestors compiled as for a full refresh."""
    nodes = list(start)
    wanted = {node.id: node for node in nodes} | ancestors(project.nodes, nodes)
    queries = [node for node in wanted.values() if node.kind not in ("source", "seed")]
    return {**project.nodes, **{one.id: one for one in project.compile(queries, full_refresh=True)}}


def graph_of(
    project: Project,
    nodes: Mapping[str, Node],
    warehouse: Warehouse,
    candidates: Mapping[str, str | None],
) -> Graph:
    if warehouse.engine.module("hashing") is None:
        raise KenpinError(tr("kenpin cannot trace rows in {title}.", title=warehouse.engine.title))
    warehouse.use_server_time_zone()
    hiding = frozenset(nodes_hiding_values(project.nodes, project.root))
    graph = Graph(nodes, warehouse, candidates, hiding)
    for statement in graph.queries.hashing.settings:
        warehouse.execute(statement)
    return graph


def held_candidates(
    nodes: Mapping[str, Node], build: Outcome, warehouse: Warehouse
) -> dict[str, str | None]:
    """Return what stands for each node that a build held back, as `Graph` takes it."""
    held = {load.name: load.candidate for load in build.loads or () if load.status == "held"}
    held |= {one.model: one.candidate for one in build.models or () if one.status == "held"}
    found: dict[str, str | None] = {}
    for node in nodes.values():
        if node.kind in (*BUILT, "source") and node.relation and node.label in held:
            name = (held[node.label] or "").rpartition(".")[2].strip('"`')
            candidate = replace(node.relation, name=name)
            if name and not reads_through(node) and warehouse.columns(candidate):
                found[node.id] = warehouse.scan(candidate)
            elif node.kind in ("model", "snapshot"):
                found[node.id] = None
    for node in filter(reads_through, nodes.values() if found else ()):
        if not found.keys().isdisjoint(ancestors(nodes, [node], reads_through)):
            found[node.id] = None
    return found


def _last_run(project: Project) -> Outcome:
    with suppress(KenpinError):
        return read_run(project.profile.target_path / "kenpin").outcome
    return Outcome("build")


def next_runs_of(project: Project, start: list[Node]) -> dict[str, Node]:
    """Return the incremental ones of these and their ancestors, as their next run has them."""
    incremental = (
        one
        for one in {*start, *ancestors(project.nodes, start).values()}
        if one.materialized == "incremental" and one.language == "sql"
        # Its batches are cut when it runs, so its compiled SQL has no filter.
        if one.config.get("incremental_strategy") != "microbatch"
    )
    return {one.id: one for one in project.compile(incremental)}


def _find(nodes: Mapping[str, Node], name: str) -> Node:
    known = [node for node in nodes.values() if node.kind in (*BUILT, "source")]
    latest = [n for n in known if n.entry.get("version") == n.entry.get("latest_version")]
    found = [node for node in known if name in (node.label, node.id)]
    found = found or [node for node in latest if node.name == name]
    if len(found) > 1:
        ids = ", ".join(node.id for node in found)
        raise KenpinError(
            tr("Several nodes are named `{name}`.", name=name),
            fix=tr("Name one of these: {ids}.", ids=ids),
        )
    if not found:
        labels = [node.label for node in known]
        raise KenpinError(
            tr("The project has no model `{name}`.", name=name), fix=suggest(name, labels)
        )
    return found[0]


def _column(name: str, rows: Operator, queries: Queries) -> str:
    columns = queries.columns(rows)
    alike = (key for key in columns if key.lower() == name.lower())
    if found := name if name in columns else next(alike, None):
        return found
    known = [column.name for column in columns.values()]
    raise KenpinError(tr("The model has no column `{name}`.", name=name), fix=suggest(name, known))


def _condition(where: str, rows: Operator, queries: Queries) -> Condition:
    try:
        parsed = exp.maybe_parse(where, into=exp.Condition, dialect=queries.dialect)
    except SqlglotError:
        parsed = None
    if not isinstance(parsed, exp.Condition) or parsed.find(exp.DML, exp.DDL):
        raise KenpinError(
            tr("--where is not one SQL condition: {where}", where=where),
            fix=tr("Write it as in a WHERE clause, such as \"sold_on = '2024-04-01'\"."),
        )
    columns = queries.columns(rows)

    def resolve(node: exp.Expr) -> exp.Expr:
        if isinstance(node, exp.Select):
            # Its own columns are not the model's.
            return exp.Var(this=queries.sql(node))
        if not isinstance(node, exp.Column):
            return node
        names = [part.name for part in node.parts]
        is_field = len(names) > 1 and queries.fold(names[0]) in columns
        name, *fields = names if is_field else names[-1:]
        column = column_named(columns[_column(name, rows, queries)].name)
        return exp.Dot.build([column, *map(exp.to_identifier, fields)]) if fields else column

    return tuple(operands_of(parsed.transform(resolve), exp.And))
