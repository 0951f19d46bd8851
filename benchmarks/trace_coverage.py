"""The share of a built dbt project's models that `kenpin trace` can follow.

For each model with rows, it traces one row, and totals each column of numbers, up to three. A row
counts as followed if no trail ends on the way; a total, if also nothing is left unexplained.
"""

import argparse
import sys
from pathlib import Path

from kenpin.engines import QueryError
from kenpin.project import Node, Project, ProjectOptions
from kenpin.results import Outcome
from kenpin.sql.kinds import NUMBERS
from kenpin.sql.literals import literal_sql
from kenpin.trace.command import Question, answer, compiled_ancestors, graph_of, next_runs_of
from kenpin.trace.graph import Graph


def questions(node: Node, graph: Graph) -> list[Question]:
    queries, rows = graph.queries, graph.operator(node)
    try:
        columns = list(queries.columns(rows).values())
    except QueryError:
        return []
    first = queries.rows(f"select * from {rows.ref} as t limit 1")
    if not first:
        return []
    tests = [
        f"{queries.warehouse.quote(column.name)} = {literal_sql(value, queries.dialect)}"
        for column, value in zip(columns, first[0], strict=True)
        if column.kind in ("integer", "text", "date") and value is not None
    ]
    numbers = [column.name for column in columns if column.kind in NUMBERS][-3:]
    where = " and ".join(tests[:4]) or "true"
    return [Question(node.label, where), *(Question(node.label, sum=name) for name in numbers)]


def obstacles(outcome: Outcome) -> list[str]:
    ends = [f"{end.model}: {end.reason}" for end in outcome.trail_ends or ()]
    return ends or [
        f"{step.model}: {step.reason}"
        for step in outcome.steps or ()
        if any(cause.kind == "unexplained" for cause in step.causes)
    ]


def coverage(folder: Path) -> str:
    followed: dict[bool, list[bool]] = {False: [], True: []}
    with Project(ProjectOptions(folder)) as project, project.warehouse(read_only=True) as warehouse:
        models = [node for node in project.selected if node.kind in ("model", "snapshot")]
        nodes = compiled_ancestors(project, models)
        next_runs = next_runs_of(project, models)
        for node in (nodes[model.id] for model in models):
            graph = graph_of(project, nodes, warehouse, {})
            for question in questions(node, graph):
                outcome = answer(graph, node, question, next_runs)
                found = obstacles(outcome)
                followed[bool(question.sum)].append(not found)
                if found or outcome.notes:
                    print(node.label, question.sum, (found or outcome.notes)[0], file=sys.stderr)
    shares = (f"{sum(results)} of {len(results)}" for results in followed.values())
    return f"| {project.name} | {' | '.join(shares)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("projects", nargs="+", type=Path, help="dbt projects that are built")
    print("| Project | Models whose row is followed | Totals explained |\n|---|--:|--:|")
    for folder in parser.parse_args().projects:
        print(coverage(folder.resolve()), flush=True)


if __name__ == "__main__":
    main()
