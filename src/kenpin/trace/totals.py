"""A column's total at each step from the sources, and the cause of each change."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from decimal import Decimal, localcontext

from sqlglot.errors import SqlglotError

from kenpin.engines import ConnectionLostError, OverBudgetError, QueryError
from kenpin.language import tr, tr_plural
from kenpin.project.nodes import Node
from kenpin.results import Outcome
from kenpin.results.trace import Cause, TotalStep, TrailEnd
from kenpin.sql.kinds import FLOATS
from kenpin.sql.parse import SqlError
from kenpin.trace.amounts import Total, as_number, can_total, carried_column
from kenpin.trace.graph import Graph
from kenpin.trace.incremental import incremental_causes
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
from kenpin.trace.queries import Condition, column_named
from kenpin.trace.select_totals import NARROWED, SelectTotals
from kenpin.trace.selects import outputs_of
from kenpin.trace.splitting import wording_of
from kenpin.trace.stability import Stabilities
from kenpin.trace.stored_rows import Recomputed, current_rows, why_it_differs

_FLOAT_NOISE = Decimal("1e-11")


@dataclass
class _Account:
    """One model's share: the totals that it reads, and what it does to them."""

    node: Node
    read: Total = field(default_factory=Total)
    causes: list[Cause] = field(default_factory=list)


class Totals:
    def __init__(self, graph: Graph, next_runs: Mapping[str, Node]) -> None:
        """`next_runs` has each incremental model as it is compiled for its next run."""
        self._graph, self._queries, self._next_runs = graph, graph.queries, next_runs
        self._steps: list[TotalStep] = []
        self._ends: list[TrailEnd] = []
        self._seen: set[tuple[Operator, str, Condition]] = set()
        # Differences up to this come from the order in which floats are added.
        self._noise = Decimal(0)

    def trace(self, node: Node, name: str, condition: Condition) -> Outcome:
        with localcontext(prec=100):
            self._follow(self._graph.operator(node), name, condition, _Account(node))
            steps = [_finished(step, self._graph.hides(node)) for step in self._steps]
        return Outcome("trace", steps=steps, trail_ends=self._ends)

    def _total(self, rows: Operator, name: str, condition: Condition) -> Total:
        column = self._queries.columns(rows)[name]
        value = as_number(column_named(column.name), column)
        amount = f"sum({self._queries.sql(value)})" if can_total(column) else "0"
        source = self._queries.source(rows, condition)
        total = Total.of(
            *self._queries.rows(f"select count(*) as n, {amount} as a from {source}")[0]
        )
        if column.kind in FLOATS:
            self._noise = max(self._noise, abs(total.amount) * _FLOAT_NOISE)
        return total

    def _add(self, account: _Account, causes: Iterable[Cause]) -> None:
        for cause in causes:
            if cause.rows or abs(cause.amount or Decimal(0)) > self._noise:
                account.causes.append(cause)

    def _follow(self, rows: Operator, name: str, condition: Condition, account: _Account) -> None:
        """Enter in the account all that makes up the total of these rows."""
        if (rows, name, condition) in self._seen:
            text = tr("Another branch of a union reads the same rows again.")
            self._add(account, [self._total(rows, name, condition).because("repeated", text)])
            return
        self._seen.add((rows, name, condition))
        match rows:
            case Source() | Model():
                account.read += self._step(rows, name, condition)
            case Select():
                self._select(rows, name, condition, account)
            case SetOperation(keyword="UNION ALL"):
                for branch in rows.branches:
                    self._follow(branch, name, condition, account)
            case SetOperation():
                self._removal(rows, rows.branches[0], name, condition, account, rows.keyword)
            case Distinct():
                self._removal(rows, rows.input, name, condition, account, "DISTINCT")
            case Limit():
                self._removal(rows, rows.input, name, condition, account, "LIMIT")
            case Windows() if name not in rows.windows:
                own = self._reading(condition, self._queries.columns(rows.input))
                self._follow(rows.input, name, own, account)
                self._narrow(rows, name, own, condition, account)
            case Opaque():
                self._untraced(self._total(rows, name, condition), rows.reason, account)
            case _:
                text = tr("The values are computed here, and are totalled from here on.")
                self._add(account, [self._total(rows, name, condition).because("computed", text)])

    def _step(self, rows: Source | Model, name: str, condition: Condition) -> Total:
        total, spelled = self._total(rows, name, condition), self._queries.columns(rows)[name].name
        if isinstance(rows, Source):
            self._steps.append(
                TotalStep(rows.label, spelled, total.rows, total.amount, is_source=True)
            )
            return total
        account, plan = _Account(rows.node), self._graph.plan(rows.node)
        with self._ending_at_errors(rows.node):
            if isinstance(plan, Opaque):
                self._untraced(total, plan.reason, account)
            elif name not in self._queries.columns(plan):
                self._untraced(total, tr("Its SQL does not give this column."), account)
            elif rows.is_stored:
                self._stored(rows, name, condition, account)
            else:
                self._follow(plan, name, condition, account)
        explained = sum((Total.of(one.rows, one.amount) for one in account.causes), account.read)
        self._add(account, [(total - explained).because("unexplained", tr("Unexplained."))])
        step = TotalStep(rows.node.label, spelled, total.rows, total.amount, causes=account.causes)
        self._steps.append(step)
        return total

    def _stored(self, model: Model, name: str, condition: Condition, account: _Account) -> None:
        node = model.node
        typed = Recomputed(model, self._graph, Stabilities(self._graph)).rows
        own = self._reading(condition, self._queries.columns(typed))
        self._follow(typed, name, own, account)
        change = self._total(model, name, own) - self._total(typed, name, own)
        if node.kind == "snapshot":
            current = current_rows(node, self._queries.columns(model))
            earlier = self._total(model, name, own) - self._total(model, name, (*own, current))
            self._add(
                account, [earlier.because("kept", tr("The snapshot keeps earlier versions."))]
            )
            change -= earlier
        next_run = self._next_runs.get(node.id)
        if next_run and next_run.compiled_sql:
            self._add(account, incremental_causes(model, next_run, name, own, self._graph))
        elif node.id in self._graph.held:
            self._add(account, [change.because("pending", why_it_differs(node, self._graph))])
        elif change.rows or abs(change.amount) > self._noise:
            self._ends.append(TrailEnd(node.label, why_it_differs(node, self._graph)))
        self._narrow(model, name, own, condition, account)

    def _select(self, select: Select, name: str, condition: Condition, account: _Account) -> None:
        queries = self._queries
        value = outputs_of(select, queries.fold)[name]
        carried = carried_column(value)
        input = select.inputs.get(carried.table) if carried else None
        column = carried and input and queries.columns(input).get(queries.fold(carried.name))
        if not (carried and column and can_total(column)):
            written = wording_of(value, queries.dialect)
            text = tr(
                "The values are computed here, as `{written}`, and are totalled from here on.",
                written=written,
            )
            self._add(account, [self._total(select, name, condition).because("computed", text)])
            return
        totals, inner = (
            SelectTotals(select, value, carried, condition, queries),
            queries.fold(column.name),
        )
        on_input = totals.on_input()
        try:
            start = self._total(totals.input, inner, on_input)
        except (ConnectionLostError, OverBudgetError):
            raise
        # A cast in the condition may fail on rows that this SELECT filters out.
        except QueryError:
            on_input, start = (), self._total(totals.input, inner, ())
        self._follow(totals.input, inner, on_input, account)
        self._add(account, totals.causes(on_input, start, self._total(select, name, totals.by_row)))
        self._narrow(select, name, totals.by_row, condition, account)

    def _removal(
        self,
        rows: Operator,
        input: Operator,
        name: str,
        condition: Condition,
        account: _Account,
        keyword: str,
    ) -> None:
        self._follow(input, name, condition, account)
        change = self._total(rows, name, condition) - self._total(input, name, condition)
        self._add(
            account, [change.because("filtered", tr("{keyword} removed rows.", keyword=keyword))]
        )

    def _narrow(
        self, rows: Operator, name: str, wide: Condition, narrow: Condition, account: _Account
    ) -> None:
        if len(wide) < len(narrow):
            change = self._total(rows, name, narrow) - self._total(rows, name, wide)
            self._add(account, [change.because("narrowed", tr(NARROWED))])

    def _reading(self, condition: Condition, columns: Iterable[str]) -> Condition:
        return tuple(part for part in condition if self._queries.names_in([part]) <= {*columns})

    def _untraced(self, total: Total, reason: str, account: _Account) -> None:
        self._ends.append(TrailEnd(account.node.label, reason))
        self._add(account, [total.because("untraced", tr("The trail starts here."))])

    @contextmanager
    def _ending_at_errors(self, node: Node) -> Iterator[None]:
        try:
            yield
        except ConnectionLostError:
            raise
        except (QueryError, SqlError, SqlglotError, RecursionError) as error:
            self._ends.append(TrailEnd(node.label, self._graph.why(error, node)))


def _finished(step: TotalStep, hides: bool) -> TotalStep:
    def shown(amount: Decimal | None) -> Decimal | None:
        return None if hides or amount is None else Decimal(f"{amount.normalize() + 0:f}")

    causes = [replace(cause, amount=shown(cause.amount)) for cause in step.causes]
    reason = " ".join(f"{cause.text} ({_figures(cause)})" for cause in causes)
    return replace(step, total=shown(step.total), causes=causes, reason=reason or None)


def _figures(cause: Cause) -> str:
    rows = tr_plural("{change:+,} row", "{change:+,} rows", abs(cause.rows), change=cause.rows)
    return rows if cause.amount is None else f"{rows}, {cause.amount:+,f}"
