"""Models built straight on an engine, and traces of them, with no dbt."""

import re
from dataclasses import replace

import pyarrow as pa

from kenpin.trace.command import Question, answer
from kenpin.trace.graph import Graph
from tests.checks.nodes import node

SALES = [
    (1, "d1", "a", 100),
    (2, "d1", "b", 200),
    (3, "d2", "a", 400),
    (4, "d2", "x", 800),
    (5, "d3", None, 1600),
    (6, "d3", "b", None),
]
PRODUCTS = [("a", "tea"), ("b", "cake"), ("b", "pie"), ("c", "tea"), (None, "none")]


class Models:
    """In SQL, `{name}` is a model or source. A source's first row is line 1 of NAME.csv."""

    def __init__(self, engine):
        self.engine, self.warehouse = engine, engine.warehouse
        self.nodes, self.next_runs = {}, {}

    def with_shop(self):
        self.source("sales", ["id", "day", "code", "amount"], SALES)
        self.source("products", ["code", "name"], PRODUCTS)
        return self

    def source(self, name, names, rows, provenance=True):
        table = dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))
        if provenance:
            table["_kenpin_file"] = [f"{name}.csv"] * len(rows)
            table["_kenpin_line"] = list(range(1, len(rows) + 1))
        self.engine.load(name, pa.table(table))
        self.add(name, None, "source", source_name="raw")

    def model(self, name, sql, materialized="table", next_run=None, **entry):
        self.add(name, sql, config={"materialized": materialized}, **entry)
        if next_run:
            own = self.nodes[name]
            self.next_runs[own.id] = replace(own, compiled_sql=self.sql(next_run))
        self.build(name)

    def build(self, name):
        built = self.nodes[name]
        kind = "view" if built.materialized == "view" else "table"
        self.warehouse.drop(built.relation)
        self.warehouse.execute(f"create {kind} {built.relation_name} as {built.compiled_sql}")

    def add(self, name, sql, kind="model", **entry):
        parents = [self.nodes[one] for one in dict.fromkeys(re.findall(r"{(\w+)}", sql or ""))]
        stored = {
            "schema": self.engine.schema,
            "relation_name": self.warehouse.render(self.engine.relation(name)),
        }
        self.nodes[name] = node(name, sql and self.sql(sql), kind, None, parents, **stored, **entry)

    def sql(self, text):
        return text.format(**{name: one.relation_name for name, one in self.nodes.items()})

    def run(self, text):
        self.warehouse.execute(self.sql(text))

    def trace(self, name, where=None, sum=None):
        graph = Graph({one.id: one for one in self.nodes.values()}, self.warehouse)
        for statement in graph.queries.hashing.settings:
            self.warehouse.execute(statement)
        return answer(graph, self.nodes[name], Question(name, where, sum), self.next_runs)


def lines_of(outcome):
    """As in `p1 s3 s4`: each row's source, by its first letter, and its line."""
    return " ".join(f"{row.file[0]}{row.line}" for row in outcome.origins)


def causes_of(outcome):
    causes = [cause for step in outcome.steps for cause in step.causes]
    sources = [step for step in outcome.steps if step.is_source]
    assert sum(s.rows for s in sources) + sum(c.rows for c in causes) == outcome.steps[-1].rows
    return [(cause.kind, cause.rows, cause.amount) for cause in causes]
