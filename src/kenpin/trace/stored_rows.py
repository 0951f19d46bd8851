"""Check a model's stored rows against what its SQL gives now, before the trail goes through it."""

from collections.abc import Collection
from dataclasses import dataclass, field

from sqlglot import exp

from kenpin.language import tr, translatable
from kenpin.project.nodes import Node
from kenpin.results.trace import TrailEnd
from kenpin.trace.conditions import after
from kenpin.trace.graph import Graph
from kenpin.trace.operators import Model, Operator
from kenpin.trace.planner import conformed
from kenpin.trace.queries import Condition, column_named
from kenpin.trace.stability import Stabilities, Stability

_TOLERANCE = 1e-9
_AMBIGUOUS = translatable(
    "Its parents now give more rows like these than it holds, so which of them it took is not "
    "known."
)


@dataclass
class Passage:
    # The rows of `Recomputed.rows` that are the stored ones; None if none is.
    condition: Condition | None
    ends: list[TrailEnd] = field(default_factory=list)


class Recomputed:
    """A stored model's rows as a full refresh would make them, with the stored types."""

    def __init__(self, model: Model, graph: Graph, stabilities: Stabilities) -> None:
        self._model, self._graph, self._queries = model, graph, graph.queries
        plan, stored = graph.plan(model.node), self._queries.columns(model)
        shared = [one for name, one in stored.items() if name in self._queries.columns(plan)]
        self.rows: Operator = conformed(self._queries, plan, shared, model.node, by_name=True)
        levels = {
            name: stabilities.of(self.rows, name) for name in self._queries.columns(self.rows)
        }
        self.exact = {name for name, level in levels.items() if level == Stability.EXACT}
        self._hash = stabilities.hash(self.rows, self.exact)
        self._approximate = [
            self._queries.sql(column_named(stored[name].name))
            for name, level in levels.items()
            if level == Stability.APPROXIMATE
        ]

    def passage(self, condition: Condition, may_tie: bool) -> Passage:
        """With `may_tie`, each run of the SQL may pick other rows, so they are named one by one."""
        portable = tuple(one for one in condition if self._queries.names_in([one]) <= self.exact)
        is_portable = len(portable) == len(condition) and not may_tie
        if is_portable and self._model.node.kind != "snapshot" and self._is_same(condition):
            return Passage(condition)
        return self._row_by_row(condition, portable)

    def _is_same(self, condition: Condition) -> bool:
        queries = self._queries
        totals = ["count(*)", queries.hashing.total(queries.sql(self._hash))]
        totals += [f"sum({name})" for name in self._approximate]
        listed = ", ".join(f"{total} as c{place}" for place, total in enumerate(totals))
        (stored,), (again,) = (
            queries.rows(f"select {listed} from {queries.source(rows, condition)}")
            for rows in (self._model, self.rows)
        )
        return stored[:2] == again[:2] and all(
            one == other or (one and other and abs(one - other) <= _TOLERANCE * abs(one))
            for one, other in zip(stored[2:], again[2:], strict=True)
        )

    def _row_by_row(self, condition: Condition, portable: Condition) -> Passage:
        queries, node = self._queries, self._model.node
        hashed, stored = queries.sql(self._hash), queries.source(self._model, condition)
        wanted = queries.among(self._hash, f"select {hashed} as h from {stored}")
        if wanted is None:
            return Passage(None)
        values = "".join(f", {name} as f{n}" for n, name in enumerate(self._approximate))
        is_current = queries.sql(current_rows(node, queries.columns(self._model)))
        both = (
            f"select {hashed} as h, 1 as s, case when {is_current} then 1 else 0 end as c{values}"
            f" from {stored} union all select {hashed} as h, 0 as s, 0 as c{values}"
            f" from {queries.source(self.rows, after([wanted], portable))}"
        )
        tests = ["sum(1 - s) between 1 and sum(c)", *map(_is_close, range(len(self._approximate)))]
        groups = queries.name(
            f"select h, sum(s) as n, case when {' and '.join(tests)} then 0"
            f" when sum(c) > 0 and sum(1 - s) > sum(c) then 1 else 2 end as fate"
            f" from ({both}) as t group by h"
        )
        fates = dict(queries.rows(f"select fate, sum(n) as n from {groups} group by fate"))
        reasons = {1: tr(_AMBIGUOUS), 2: why_it_differs(node, self._graph)}
        ends = [TrailEnd(node.label, reasons[f], int(n)) for f, n in sorted(fates.items()) if f]
        if ends:
            wanted = queries.among(self._hash, f"select h from {groups} where fate = 0")
        return Passage(None if wanted is None else after([wanted], portable), ends)


def _is_close(number: int) -> str:
    one, other = (f"coalesce(avg(case when s = {s} then f{number} end), 0)" for s in (0, 1))
    return f"({one} = {other} or abs({one} - {other}) <= {_TOLERANCE} * (abs({one}) + 1))"


def current_rows(node: Node, columns: Collection[str]) -> exp.Expr:
    """Return a test that leaves out a snapshot's earlier versions."""
    renamed = node.config.get("snapshot_meta_column_names") or {}
    name = (renamed.get("dbt_valid_to") or "dbt_valid_to").lower()
    if node.kind != "snapshot" or name not in columns:
        return exp.true()
    is_open = column_named(name).is_(exp.null())
    if far := node.config.get("dbt_valid_to_current"):
        return exp.or_(is_open, column_named(name).eq(exp.Var(this=f"({far})")))
    return is_open


def why_it_differs(node: Node, graph: Graph) -> str:
    if node.id in graph.held:
        return tr("The last build held this model back, so it still has its earlier rows.")
    if node.kind == "snapshot":
        return tr("The snapshot's source has changed since, and no longer holds these rows.")
    if node.materialized == "incremental":
        return tr(
            "An earlier run made these rows, and its SQL no longer gives them from its parents as "
            "they are now."
        )
    if node.materialized == "view":
        return tr("The view was built from other SQL than the model has now.")
    return tr(
        "Its SQL no longer gives the rows that the table holds. The table is older than its "
        "parents or its code, or its SQL gives other rows each time."
    )
