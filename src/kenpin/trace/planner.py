"""Turn one query into operators."""

from collections.abc import Callable, Sequence
from typing import Protocol

from sqlglot import exp

from kenpin.checks.resolve import Input, resolve
from kenpin.engines import Column
from kenpin.language import tr
from kenpin.project.nodes import Node
from kenpin.sql.relations import find_cte
from kenpin.sql.tree import aliased, is_inside, sources_of, sources_read, with_ctes
from kenpin.sql.types import parse_type
from kenpin.trace.operators import Generated, Opaque, Operator, Select, SetOperation
from kenpin.trace.queries import Queries, column_named, table_for
from kenpin.trace.splitting import Splitter, is_limited, keep_wording

_SERIES = (exp.GenerateSeries, exp.GenerateDateArray, exp.GenerateTimestampArray)


class Tables(Protocol):
    queries: Queries
    # Each that a tree refers to, by the number in a part's `meta["operator"]`.
    operators: list[Operator]

    def read(self, table: exp.Expr, reader: Node | None) -> Operator | None: ...

    def ephemeral(self, cte: str, plan: Callable[[Node], Operator]) -> Operator | None: ...


class Planner:
    def __init__(self, query: exp.Expr, node: Node | None, tables: Tables) -> None:
        self._tables, self._queries, self._reader = tables, tables.queries, node
        _name_series(query)
        self._resolved = resolve(query, self._queries.warehouse)
        self._ctes: dict[int, Operator] = {}
        self.root = self._query(self._resolved.query, node)

    def _query(self, query: exp.Expr, node: Node | None) -> Operator:
        if isinstance(query, exp.Subquery):
            return self._limited(self._query(query.this, node), query, node)
        if isinstance(query, exp.SetOperation):
            return self._limited(self._set_operation(query, node), query, node)
        if not isinstance(query, exp.Select):
            return self._opaque(
                query, node, tr("Its SQL has a kind of query that cannot be traced.")
            )
        if reason := _obstacle(query):
            return self._opaque(query, node, reason)
        keep_wording(query, self._queries.dialect)
        self._mark_inputs(query, node)
        tree = self._with_refs(query)
        inputs = {
            item.alias: self._tables.operators[item.meta["operator"]]
            for item in sources_of(tree)
            if item.meta_get("operator") is not None
        }
        return Splitter(self._queries, node).split(tree, inputs)

    def _limited(self, rows: Operator, query: exp.Expr, node: Node | None) -> Operator:
        if not is_limited(query):
            return rows
        order = query.args["order"].expressions if query.args.get("order") else []
        return Splitter(self._queries, node).limit(rows, query, order)

    def _mark_inputs(self, select: exp.Select, node: Node | None) -> None:
        """Plan each table and each subquery that can be read by itself."""

        def is_input(part: exp.Expr) -> bool:
            if isinstance(part, exp.Table):
                return part.name in self._resolved.inputs or find_cte(part) is not None
            is_query = isinstance(part, exp.Select | exp.SetOperation) or (
                isinstance(part, exp.Subquery) and isinstance(part.parent, exp.From | exp.Join)
            )
            return is_query and part is not select and not sources_read(part)

        parts = select.walk(prune=lambda part: is_input(part) or isinstance(part, exp.With))
        for part in list(filter(is_input, parts)):
            if not isinstance(part, exp.Table):
                operator, label = self._query(part, node), part.alias
            elif given := self._resolved.inputs.get(part.name):
                operator, label = self._given(part, given, node), given.label
            else:
                operator, label = self._cte(part, node), part.name
            if names := part.alias_column_names:
                operator = self._renamed(operator, names, node)
            part.meta["operator"] = len(self._tables.operators)
            part.meta["label"] = label.removeprefix("__dbt__cte__") or "a subquery"
            self._tables.operators.append(operator)

    def _with_refs(self, select: exp.Select) -> exp.Select:
        def replace(part: exp.Expr) -> exp.Expr | None:
            if isinstance(part, exp.With):
                return None
            if (number := part.meta_get("operator")) is None:
                return part
            ref = self._tables.operators[number].ref
            new: exp.Expr
            if isinstance(part, exp.Table | exp.Subquery):
                new = table_for(ref, part.args["alias"].this if part.alias else part.name)
            else:
                new = exp.select("*").from_(table_for(ref, "kenpin_rows"), copy=False)
            new.meta.update(operator=number, label=part.meta["label"])
            return new

        tree = select.copy()
        tree.meta.pop("operator", None)
        tree.transform(replace, copy=False)
        return tree

    def _given(self, table: exp.Table, given: Input, node: Node | None) -> Operator:
        original = given.original
        if original.find(exp.Pivot):
            reason = tr(
                "A pivot turns rows into columns, or columns into rows, and cannot be traced."
            )
        elif original.args.get("sample"):
            reason = tr("It reads a random sample of a table.")
        elif found := self._tables.read(original, self._reader):
            return found
        elif isinstance(original.this, _SERIES) or original.this.name.lower() == "range":
            select = exp.select("*").from_(original.copy(), copy=False)
            return Generated(node, self._queries.name(select))
        elif original.name:
            reason = tr("It reads its own table, whose earlier rows are no longer known.")
        else:
            reason = tr("It reads a table function that is not one of the project's sources.")
        return Opaque(node, self._whole(table), reason)

    def _cte(self, table: exp.Table, node: Node | None) -> Operator:
        cte = find_cte(table)
        assert cte is not None
        if id(cte) not in self._ctes:
            if any(find_cte(inner) is cte for inner in cte.find_all(exp.Table)):
                planned = self._opaque(table, node, tr("A recursive CTE cannot be traced."))
            else:
                model = self._tables.ephemeral(cte.alias, lambda own: self._query(cte.this, own))
                planned = model or self._query(cte.this, node)
                if names := cte.alias_column_names:
                    planned = self._renamed(planned, names, node)
            self._ctes[id(cte)] = planned
        return self._ctes[id(cte)]

    def _renamed(self, rows: Operator, names: Sequence[str], node: Node | None) -> Operator:
        old = [column.name for column in self._queries.columns(rows).values()]
        pairs = zip([*names, *old[len(names) :]], old, strict=False)
        return Splitter(self._queries, node).project(rows, {a: column_named(b) for a, b in pairs})

    def _set_operation(self, query: exp.SetOperation, node: Node | None) -> Operator:
        is_union, by_name = isinstance(query, exp.Union), bool(query.args.get("by_name"))
        parts = [query.this, query.expression]
        while is_union and _continues(parts[0], query):
            parts[:1] = [parts[0].this, parts[0].expression]
        planned = [self._query(part, node) for part in parts]
        # An untyped NULL takes its type from the other branches only while they are written out.
        union = " UNION ALL BY NAME " if by_name else " UNION ALL "
        whole = union.join(f"({self._queries.text_of(branch)})" for branch in planned)
        columns = self._queries.describe(f"select * from ({whole}) as t")
        branches = [conformed(self._queries, one, columns, node, by_name) for one in planned]
        is_distinct = bool(query.args.get("distinct"))
        keyword = f"{query.key} {'distinct' if is_distinct and not is_union else 'all'}".upper()
        sql = f" {keyword} ".join(f"select * from {branch.ref} as t" for branch in branches)
        result = SetOperation(node, self._queries.name(sql), keyword, list(branches))
        return (
            Splitter(self._queries, node).distinct(result) if is_union and is_distinct else result
        )

    def _opaque(self, part: exp.Expr, node: Node | None, reason: str) -> Operator:
        waiting, seen = [part], set()
        while waiting:
            for table in waiting.pop().find_all(exp.Table):
                if (given := self._resolved.inputs.get(table.name)) and not isinstance(
                    given.original.this, _SERIES
                ):
                    return Opaque(node, self._whole(part), reason)
                if (cte := find_cte(table)) and id(cte) not in seen and not is_inside(cte, part):
                    seen.add(id(cte))
                    waiting.append(cte)
        return Generated(node, self._whole(part))

    def _whole(self, part: exp.Expr) -> str:
        """Name a table or a query as it was written."""
        item = part.copy() if isinstance(part, exp.Table) else aliased(part.copy(), "t")
        select = with_ctes(exp.select("*").from_(item, copy=False), part)
        return self._queries.name(self._resolved.sql(select))


def conformed(
    queries: Queries, rows: Operator, columns: Sequence[Column], node: Node | None, by_name: bool
) -> Select:
    """Give rows these names and types. A column that they lack is NULL."""
    own = queries.columns(rows)
    found = [own.get(queries.fold(one.name)) for one in columns] if by_name else [*own.values()]
    outputs = {}
    for wanted, column in zip(columns, found, strict=True):
        value: exp.Expr = column_named(column.name) if column else exp.null()
        if column is None or column.sql_type != wanted.sql_type:
            value = exp.Cast(this=value, to=parse_type(wanted.sql_type, queries.dialect))
        outputs[wanted.name] = value
    return Splitter(queries, node).project(rows, outputs)


def _name_series(query: exp.Expr) -> None:
    """`generate_series(1, 9) as n` names its column too, where the query reads an `n`."""
    for table in query.find_all(exp.Table):
        if isinstance(table.this, _SERIES) and table.alias and not table.alias_column_names:
            columns = table.parent_select.find_all(exp.Column) if table.parent_select else ()
            if any(column.name.lower() == table.alias.lower() for column in columns):
                table.args["alias"].set("columns", [table.args["alias"].this.copy()])


def _continues(part: exp.Expr, union: exp.SetOperation) -> bool:
    alike = all(bool(part.args.get(a)) == bool(union.args.get(a)) for a in ("distinct", "by_name"))
    return isinstance(part, exp.Union) and alike and not is_limited(part)


def _obstacle(select: exp.Select) -> str | None:
    group, joins = select.args.get("group"), select.args.get("joins") or []
    if group and group.find(exp.Rollup, exp.Cube, exp.GroupingSets):
        return tr(
            "ROLLUP, CUBE and GROUPING SETS put a row in several groups, and cannot be traced."
        )
    if select.args.get("sample"):
        return tr("It reads a random sample of a table.")
    if any(join.method in ("POSITIONAL", "NATURAL") or join.args.get("using") for join in joins):
        return tr("It has a join whose keys are not known.")
    if any(
        isinstance(i, exp.Subquery) and isinstance(i.this, exp.Table) for i in sources_of(select)
    ):
        return tr("It has joins inside parentheses, which cannot be traced.")
    if select.is_star:
        return tr("The columns behind one of its `*` are not known.")
    return None
