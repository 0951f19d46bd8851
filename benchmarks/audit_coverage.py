"""The share of a compiled dbt project's models that the audit can write a probe for.

    dbt compile
    python benchmarks/audit_coverage.py target/manifest.json

It needs no warehouse and runs no probe. A source is taken to have, as text, every column that
its readers name; a model has the columns of its SQL. Where the warehouse is at hand, count the
`unchecked` findings of `kenpin audit` instead.
"""

import json
import sys
from collections import Counter
from contextlib import suppress
from graphlib import TopologicalSorter
from pathlib import Path

import pyarrow as pa
from sqlglot import exp

from kenpin.checks.casts.audit import CastAudit
from kenpin.checks.model import audited_model
from kenpin.checks.resolve import resolve
from kenpin.engines import Column, engine_for
from kenpin.project.nodes import nodes_in
from kenpin.sql.parse import SqlError, parse_query
from kenpin.sql.tree import branches


class Schemas:
    """Answers the audit's questions about columns in a warehouse's place."""

    def __init__(self, dialect):
        self.dialect = dialect
        self.known = {}
        self.mentioned = []

    def read(self, query):
        named = (column.parts[-1].name.lower() for column in query.find_all(exp.Column))
        self.mentioned = [_column(name) for name in dict.fromkeys(named) if name != "*"]

    def learn(self, relation, query):
        outputs = branches(resolve(query, self).query)[0].expressions
        if not any(output.is_star for output in outputs):
            self.known[relation] = [_column(o.output_name, o.type, self.dialect) for o in outputs]

    def columns(self, relation):
        return self.known.get(relation) or self.describe("")

    def describe(self, sql):
        return self.mentioned or [_column("unnamed")]


def _column(name, kind=None, dialect=None):
    is_known = kind is not None and "UNKNOWN" not in kind.sql()
    return Column(name, kind.sql(dialect) if is_known else "string", pa.null())


def probes(manifest):
    """Yield each model with its probes' SQL, or the reason why there are none."""
    nodes = nodes_in(manifest)
    schemas = Schemas(engine_for(manifest["metadata"]["adapter_type"]).dialect)
    order = TopologicalSorter({id: node.depends_on for id, node in nodes.items()}).static_order()
    for node in (nodes[id] for id in order if id in nodes):
        if node.kind != "model" or node.materialized == "ephemeral":
            continue
        if node.compiled_sql is None:
            yield node, schemas, None
            continue
        model = audited_model(node, full_refresh=True)
        with suppress(SqlError):
            schemas.read(query := parse_query(node.compiled_sql, schemas.dialect))
            schemas.learn(node.relation, query)
        audit = CastAudit.of(model, schemas)
        try:
            found = " ".join(audit.skipped) or audit.counting_sql
            for sql in audit.counting_sql or []:
                parse_query(sql, schemas.dialect)
        except SqlError as error:
            found = error.problem
        yield node, schemas, found


def main(path):
    counts = Counter()
    for node, _, found in probes(json.loads(Path(path).read_text())):
        if isinstance(found, str):
            print(f"{node.name}: {found}")
            counts["unchecked"] += 1
        else:
            counts["not compiled" if found is None else "probed" if found else "need no probe"] += 1
    compiled = counts.total() - counts["not compiled"]
    if not compiled:
        sys.exit("No model in this manifest is compiled. Run `dbt compile` first.")
    print(", ".join(f"{count} {label}" for label, count in counts.most_common()))
    print(f"{1 - counts['unchecked'] / compiled:.1%} of {compiled} compiled models can be checked")


if __name__ == "__main__":
    main(*sys.argv[1:])
