"""Follow some rows back through the operators, children before parents, to the sources."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.errors import SqlglotError

from kenpin.engines import ConnectionLostError
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.results.trace import TrailEnd
from kenpin.trace.conditions import after, any_of
from kenpin.trace.graph import Graph
from kenpin.trace.operators import (
    Distinct,
    Limit,
    Model,
    Opaque,
    Operator,
    Select,
    SetOperation,
    Source,
    Windows,
)
from kenpin.trace.queries import Condition
from kenpin.trace.select_rows import Demand, SelectRows
from kenpin.trace.stability import Stabilities
from kenpin.trace.stored_rows import Recomputed
from kenpin.trace.windows import rows_read_by


@dataclass
class Reached:
    conditions: list[Condition] = field(default_factory=list)
    needed: frozenset[str] = frozenset()
    # The ids of the models on the way.
    way: frozenset[str] = frozenset()


class Trail:
    def __init__(
        self, graph: Graph, start: Operator, condition: Condition, follows_subqueries: bool = True
    ) -> None:
        self._follows_subqueries = follows_subqueries
        self.sources: dict[Source, Reached] = {}
        self.ends: list[TrailEnd] = []
        self._graph, self._queries = graph, graph.queries
        self._stabilities = Stabilities(graph)
        self._waiting: dict[Operator, Reached] = {}
        self._add(Demand(start, condition, frozenset(self._queries.columns(start))), frozenset())
        while self._waiting:
            self._follow(max(self._waiting, key=self._order))

    def _order(self, rows: Operator) -> tuple[int, bool, int]:
        """An operator waits for all that read it, which were named after it."""
        rank = self._graph.ranks[rows.node.id] if rows.node else len(self._graph.ranks)
        number = rows.ref.removeprefix("kenpin_t")
        return rank, isinstance(rows, Model), int(number) if number.isdigit() else 0

    def _add(self, demand: Demand, way: frozenset[str]) -> None:
        rows = demand.rows
        if isinstance(rows, Source):
            rows = next((known for known in self.sources if known.ref == rows.ref), rows)
            reached = self.sources.setdefault(rows, Reached())
        else:
            reached = self._waiting.setdefault(rows, Reached())
        reached.conditions.append(demand.condition)
        reached.needed |= demand.needed
        reached.way |= way

    def _follow(self, rows: Operator) -> None:
        reached = self._waiting.pop(rows)
        way = reached.way | {rows.node.id} if isinstance(rows, Model) else reached.way
        try:
            for demand in self._demands(rows, any_of(reached.conditions), reached.needed):
                self._add(demand, way)
        except ConnectionLostError:
            raise
        except (KenpinError, SqlglotError, RecursionError) as error:
            self._end(rows, self._graph.why(error, rows.node))

    def _end(self, rows: Operator, reason: str, count: int | None = None) -> None:
        self.ends.append(TrailEnd(rows.node.label if rows.node else tr("the query"), reason, count))

    def _count(self, rows: Operator, condition: Condition) -> int:
        source = self._queries.source(rows, condition)
        return int(self._queries.rows(f"select count(*) as n from {source}")[0][0])

    def _demands(
        self, rows: Operator, condition: Condition, needed: frozenset[str]
    ) -> Iterator[Demand]:
        match rows:
            case Model():
                yield from self._model(rows, condition, needed)
            case Select():
                select = SelectRows(rows, self._graph, self._stabilities)
                yield from select.demands(condition, needed, self._follows_subqueries)
            case Windows():
                yield from self._windows(rows, condition, needed)
            case Distinct():
                yield Demand(rows.input, condition, frozenset(self._queries.columns(rows)))
            case SetOperation(keyword="UNION ALL"):
                yield from (Demand(branch, condition, needed) for branch in rows.branches)
            case SetOperation():
                kept = rows.branches[: 1 if rows.keyword.startswith("EXCEPT") else None]
                for branch in kept:
                    yield from self._same_rows(rows, branch, condition, needed)
            case Limit():
                yield from self._same_rows(rows, rows.input, condition, needed)
            case Opaque() if self._count(rows, condition):
                self._end(rows, rows.reason)

    def _model(
        self, model: Model, condition: Condition, needed: frozenset[str]
    ) -> Iterator[Demand]:
        if not (count := self._count(model, condition)):
            return
        plan = self._graph.plan(model.node)
        if isinstance(plan, Opaque):
            self._end(model, plan.reason, count)
        elif not model.is_stored:
            yield Demand(plan, condition, needed)
        else:
            recomputed = Recomputed(model, self._graph, self._stabilities)
            passage = recomputed.passage(condition, _may_tie(plan))
            self.ends += passage.ends
            if passage.condition is not None:
                yield Demand(recomputed.rows, passage.condition, needed)

    def _same_rows(
        self, rows: Operator, input: Operator, condition: Condition, needed: frozenset[str]
    ) -> Iterator[Demand]:
        """Yield the input's rows that equal the chosen ones."""
        queries, steady = self._queries, self._stabilities.steady(input)
        identity = self._stabilities.hash(input, steady)
        hashes = f"select {queries.sql(identity)} as h from {queries.source(rows, condition)}"
        if test := queries.among(identity, hashes):
            portable = (part for part in condition if queries.names_in([part]) <= {*steady})
            yield Demand(input, after([test], portable), needed)

    def _windows(
        self, rows: Windows, condition: Condition, needed: frozenset[str]
    ) -> Iterator[Demand]:
        queries = self._queries
        used = [name for name in rows.windows if name in needed]
        needed = needed - {*used} | queries.names_in(rows.windows[name] for name in used)
        if queries.names_in(condition).isdisjoint(rows.windows):
            yield Demand(rows.input, condition, needed)
        else:
            yield from self._same_rows(rows, rows.input, condition, needed)
        for name in used:
            if test := rows_read_by(name, rows, condition, queries, self._stabilities):
                yield Demand(rows.input, (test,), needed)


def _may_tie(plan: Operator) -> bool:
    """Whether a model's own SQL picks rows by an order."""
    waiting, seen = [plan], set()
    while waiting:
        if (rows := waiting.pop()) in seen:
            continue
        seen.add(rows)
        match rows:
            case Limit():
                return True
            case Windows() if any(isinstance(w.this, exp.RowNumber) for w in rows.windows.values()):
                return True
            case Windows() | Distinct():
                waiting.append(rows.input)
            case Select():
                waiting += rows.inputs.values()
            case SetOperation():
                waiting += rows.branches
    return False
