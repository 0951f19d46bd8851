"""The project's models as operators, each planned when the trail first reaches it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from graphlib import TopologicalSorter

from sqlglot import exp
from sqlglot.errors import SqlglotError

from kenpin.engines import OverBudgetError, Warehouse
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project.nodes import Node, ancestors
from kenpin.sql.parse import SqlError, parse_query, to_sql
from kenpin.sql.relations import relation_key, swap_relations, tables_read
from kenpin.trace.conditions import filters_of
from kenpin.trace.operators import Model, Opaque, Operator, Source
from kenpin.trace.planner import Planner
from kenpin.trace.queries import Queries, table_for

_EPHEMERAL_PREFIX = "__dbt__cte__"


class Graph:
    def __init__(
        self,
        nodes: Mapping[str, Node],
        warehouse: Warehouse,
        candidates: Mapping[str, str | None] | None = None,
        hiding_values: frozenset[str] = frozenset(),
    ) -> None:
        """`nodes` are compiled as for a full refresh.

        `candidates` has, by id, what to read in a FROM clause in place of the published relation.
        None stands for the model's own SQL.
        """
        self.nodes, self.queries = nodes, Queries(warehouse)
        self.operators: list[Operator] = []
        # The ids of the models that the last build held back.
        self.held: set[str] = set()
        self._candidates, self._hiding = candidates or {}, hiding_values
        self._of_node: dict[str, Operator] = {}
        self._plans: dict[str, Operator] = {}

    @cached_property
    def ranks(self) -> dict[str, int]:
        """Parents come before their children."""
        order = TopologicalSorter({id: node.depends_on for id, node in self.nodes.items()})
        return {id: place for place, id in enumerate(order.static_order())}

    def hides(self, node: Node | None) -> bool:
        return node.id in self._hiding if node else bool(self._hiding)

    def operator(self, node: Node) -> Operator:
        if node.id not in self._of_node:
            ref = self._candidates[node.id] if node.id in self._candidates else self._stored(node)
            if node.kind in ("source", "seed"):
                self._of_node[node.id] = Source(node, ref or self._stored(node) or "", node.label)
            else:
                self._of_node[node.id] = Model(node, ref or self.plan(node).ref, bool(ref))
        return self._of_node[node.id]

    def plan(self, node: Node) -> Operator:
        """Return what a model's SQL gives from its parents as they are now."""
        if node.id not in self._plans:
            try:
                self._plans[node.id] = self.plan_query(self._whole_query(node), node)
            except (KenpinError, SqlglotError, RecursionError) as error:
                is_inlined = node.relation is None or self._candidates.get(node.id, "") is None
                sql = self.redirected(node) if is_inlined else ""
                self._plans[node.id] = Opaque(node, self.queries.name(sql), self.why(error, node))
        return self._plans[node.id]

    def plan_query(self, query: exp.Query, node: Node | None = None) -> Operator:
        return Planner(self._swapped(query, node), node, self).root

    def redirected(self, node: Node) -> str:
        """Return a node's SQL as it is compiled, but for the candidates that it reads."""
        if not node.compiled_sql:
            raise KenpinError(
                tr(
                    "dbt could not compile {label}: {compile_error}",
                    label=node.label,
                    compile_error=node.compile_error,
                )
            )
        if not self._candidates:
            return f"\n{node.compiled_sql}\n"
        query = parse_query(node.compiled_sql, self.queries.dialect)
        return to_sql(self._swapped(query, node), self.queries.dialect)

    def why(self, error: Exception, node: Node | None) -> str:
        """Say why a trail ends at an error, with no value that the project hides."""
        if isinstance(error, SqlError | OverBudgetError):
            return error.problem
        if not isinstance(error, KenpinError):
            return tr("kenpin could not follow its SQL ({name}).", name=type(error).__name__)
        if self.hides(node):
            return tr("The trace query failed. Its error is left out, since it may quote a value.")
        return tr(
            "The trace query failed: {problem}", problem=error.problem.strip().splitlines()[0]
        )

    def read(self, table: exp.Expr, reader: Node | None) -> Operator | None:
        """Return what an item of FROM stands for, unless it is the reader's own table or none."""
        if isinstance(table, exp.Subquery):
            id = table.this.meta_get("node")
            return self.operator(self.nodes[id]) if id else None
        assert isinstance(table, exp.Table)
        if reader and self._is_table_of(table, reader):
            return None
        for node in self._readable(reader):
            if self._is_table_of(table, node):
                return self.operator(node)
        name = to_sql(table, self.queries.dialect)
        return Source(None, name, ".".join(p.name for p in table.parts)) if table.name else None

    def ephemeral(self, cte: str, plan: Callable[[Node], Operator]) -> Operator | None:
        for node in self.nodes.values() if cte.startswith(_EPHEMERAL_PREFIX) else ():
            names = {
                f"{_EPHEMERAL_PREFIX}{n}".lower() for n in (node.name, node.entry.get("alias"))
            }
            if node.materialized == "ephemeral" and cte.lower() in names:
                if node.id not in self._plans:
                    self._plans[node.id] = plan(node)
                return self.operator(node)
        return None

    def _stored(self, node: Node) -> str | None:
        if node.relation is None or node.relation_name is None:
            return None
        warehouse = self.queries.warehouse
        # A source's name may be a file or a function, and a table may demand a partition filter.
        has_metadata = warehouse.engine.bills_by_scan
        return warehouse.scan(node.relation) if has_metadata else node.relation_name

    def _whole_query(self, node: Node) -> exp.Query:
        if node.language != "sql":
            raise SqlError(tr("It is a Python model, so there is no SQL to follow."))
        if not node.compiled_sql:
            raise SqlError(
                tr("dbt could not compile it: {compile_error}", compile_error=node.compile_error)
            )
        query = parse_query(node.compiled_sql, self.queries.dialect)
        # With `full_refresh: false`, dbt compiles the incremental filter even for a full refresh.
        self.drop_incremental_filter(query, node)
        return query

    def drop_incremental_filter(self, query: exp.Query, node: Node) -> None:
        for select in list(query.find_all(exp.Select)):
            for part in filters_of(select) if node.materialized == "incremental" else ():
                if any(self._is_table_of(table, node) for table in tables_read(part)):
                    part.replace(exp.true())

    def _readable(self, reader: Node | None) -> list[Node]:
        if reader is None:
            return list(self.nodes.values())
        return list(ancestors(self.nodes, [reader], lambda node: node.relation is None).values())

    def _swapped(self, query: exp.Query, reader: Node | None) -> exp.Query:
        swaps: dict[str, exp.Query] = {}
        tables = list(tables_read(query))
        for node in self._readable(reader):
            is_read = node.id in self._candidates and any(
                self._is_table_of(t, node) for t in tables
            )
            if is_read and node.relation_name:
                rows = self.queries.complete(f"select * from {self.operator(node).ref} as t")
                swap = exp.select("*").from_(table_for(f"({rows})", "t"), copy=False)
                swap.meta.update(given=True, label=node.name, node=node.id)
                swaps[node.relation_name] = swap
        return swap_relations(query, swaps, self.queries.dialect) if swaps else query

    def _is_table_of(self, table: exp.Table, node: Node) -> bool:
        name, dialect = node.relation_name, self.queries.dialect
        if not name or table.name.lower() not in name.lower():
            return False
        with suppress(SqlError, SqlglotError):
            if not table.name:
                function = exp.maybe_parse(name, into=exp.Table, dialect=dialect).this
                return bool(table.this == function)
            ours, theirs = relation_key(table, dialect), relation_key(name, dialect)
            shared = min(len(ours), len(theirs))
            return ours[-shared:] == theirs[-shared:]
        return False
