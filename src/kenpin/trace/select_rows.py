"""From some rows of a SELECT to the rows of its inputs and subqueries that made them."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from kenpin.language import tr
from kenpin.sql.parse import SqlError
from kenpin.sql.tree import bare, is_grouped, operands_of, sources_of
from kenpin.trace.conditions import after, filters_of, reads_only, substituted, unqualified
from kenpin.trace.graph import Graph
from kenpin.trace.operators import Operator, Select
from kenpin.trace.queries import Condition, column_named
from kenpin.trace.selects import (
    group_keys,
    has_aggregate,
    is_present,
    join_clauses,
    joined_rows,
    outputs_of,
    unnests,
)
from kenpin.trace.splitting import Splitter, is_limited
from kenpin.trace.stability import Stabilities

# A condition grows each time that an expression is put in it. Past this, its rows are listed.
_MOST_NODES = 400


@dataclass
class Demand:
    rows: Operator
    condition: Condition
    # The columns whose values matter to the traced rows.
    needed: frozenset[str]


class SelectRows:
    def __init__(self, select: Select, graph: Graph, stabilities: Stabilities) -> None:
        self._select, self._tree, self._graph = select, select.tree, graph
        self._queries, self._stabilities = graph.queries, stabilities
        self._outputs = outputs_of(select, self._queries.fold)

    def demands(
        self, condition: Condition, needed: frozenset[str], follows_subqueries: bool
    ) -> Iterator[Demand]:
        chosen = self._on_joined_rows(condition)
        if chosen is None:
            return
        joined = after(filters_of(self._tree), chosen)
        used = [value for name, value in self._outputs.items() if name in needed]
        used += [*filters_of(self._tree), *join_clauses(self._tree), *group_keys(self._tree)]
        yield from self._inputs(self._tree, self._select.inputs, joined, used)
        for query in {id(query): query for part in used for query in _subqueries(part)}.values():
            if follows_subqueries and not _is_negated(query):
                yield from self._subquery(query, joined)

    def _on_joined_rows(self, condition: Condition) -> Condition | None:
        parts = [substituted(part, self._outputs, self._queries.fold) for part in condition]
        by_key = tuple(part for part in parts if not has_aggregate(part) and not unnests(part))
        lists = list(filter(unnests, [*self._outputs.values(), *parts]))
        if len(by_key) == len(parts) and not lists:
            return by_key
        deciding = [
            column for part in lists for column in part.find_all(exp.Column) if column.table
        ]
        values = group_keys(self._tree) if is_grouped(self._tree) else deciding
        keys = {f"kenpin_k{place}": key for place, key in enumerate(values)}
        tree = self._tree.select(*(key.as_(name) for name, key in keys.items()))
        groups = Splitter(self._queries, self._select.node).select(tree, self._select.inputs)
        of_group = self._stabilities.hash_as(groups, {name: column_named(name) for name in keys})
        source = self._queries.source(groups, condition)
        hashes = f"select {self._queries.sql(of_group)} as h from {source}"
        test = self._queries.among(self._stabilities.hash_as(groups, keys), hashes)
        return None if test is None else (*by_key, test)

    def _inputs(
        self, tree: exp.Select, inputs: dict[str, Operator], joined: Condition, used: list[exp.Expr]
    ) -> Iterator[Demand]:
        """Rows that agree in all that the joins and the condition read share their fate."""
        queries, clauses = self._queries, join_clauses(tree)
        is_small = sum(1 for part in joined for _ in part.walk()) <= _MOST_NODES
        for alias, rows in inputs.items():
            own = [part for part in joined if is_small and reads_only(part, alias)]
            needed = frozenset(queries.names_in(used, alias))
            if not clauses and len(own) == len(joined):
                yield Demand(rows, tuple(map(unqualified, own)), needed)
                continue
            others = [part for part in joined if not any(part is one for one in own)]
            names = queries.names_in([*clauses, *others], alias) & queries.columns(rows).keys()
            if (partners := _partners(tree, alias, rows)) is None:
                continue
            partners.select(self._stabilities.hash(rows, names, alias).as_("h"), copy=False)
            hashes = queries.sql(partners.where(*(part.copy() for part in joined), copy=False))
            if test := queries.among(self._stabilities.hash(rows, names), hashes):
                yield Demand(rows, after([test], map(unqualified, own)), needed)

    def _subquery(self, query: exp.Expr, joined: Condition) -> Iterator[Demand]:
        holder = query.parent.parent if isinstance(query.parent, exp.Subquery) else None
        compared = (
            _compared(holder)
            if isinstance(holder, exp.In) and holder.this is not query.parent
            else []
        )
        if (number := query.meta_get("operator")) is None:
            yield from self._correlated(query, compared, joined)
            return
        rows = self._graph.operators[number]
        columns = self._queries.columns(rows)
        if not compared:
            if not self._tree.args.get("from_") or self._has_rows(joined):
                yield Demand(rows, (), frozenset(columns))
            return
        inner = exp.select(*(column_named(one.name, "kenpin_rows") for one in columns.values()))
        inner.set("from_", query.args["from_"].copy())
        inner.args["from_"].this.meta.update(query.meta)
        yield from self._correlated(inner, compared, joined)

    def _has_rows(self, joined: Condition) -> bool:
        rows = joined_rows(self._tree, join_clauses(self._tree), {}).select("1 AS one", copy=False)
        return bool(self._queries.rows(self._queries.sql(rows.where(*joined).limit(1))))

    def _correlated(
        self, query: exp.Expr, compared: list[exp.Expr], joined: Condition
    ) -> Iterator[Demand]:
        """Its rows are those that a join on its condition would find."""
        items = sources_of(query)
        if isinstance(query, exp.Select) and not any(
            t.meta_get("label") for t in query.find_all(exp.Table)
        ):
            return
        if (
            not isinstance(query, exp.Select)
            or is_limited(query)
            or any(query.args.get(clause) for clause in ("having", "qualify"))
            or any(item.meta_get("operator") is None for item in items)
            or any(inner is not query for inner in query.find_all(exp.Select))
            or any(has_aggregate(one) for one in [*compared, *(query.selects if compared else [])])
        ):
            raise SqlError(tr("It has a correlated subquery that is too involved to be traced."))
        inner = _with_own_aliases(query)
        tree = joined_rows(self._tree, join_clauses(self._tree), {})
        tree.append("joins", exp.Join(this=inner.args["from_"].this.copy(), kind="CROSS"))
        for join in inner.args.get("joins") or ():
            tree.append("joins", join.copy())
        equal = [one.eq(out.unalias()) for one, out in zip(compared, inner.selects, strict=False)]
        inputs = {i.alias: self._graph.operators[i.meta["operator"]] for i in sources_of(inner)}
        yield from self._inputs(tree, inputs, (*joined, *filters_of(inner), *equal), [inner])


def _partners(tree: exp.Select, alias: str, rows: Operator) -> exp.Select | None:
    """Return the joined rows in which an input has a row; None if it only keeps rows out."""
    clauses = join_clauses(tree)
    is_outer = any(clause.args.get("side") for clause in clauses)
    select = joined_rows(tree, clauses, {alias: f"{rows.ref} as t"} if is_outer else {})
    for join in select.args.get("joins") or ():
        if join.this.alias == alias and join.kind == "ANTI":
            return None
        if join.this.alias == alias and join.kind == "SEMI":
            join.set("kind", None)
            join.set("side", None)
    return select.where(is_present(alias), copy=False) if is_outer else select


def _subqueries(part: exp.Expr) -> Iterator[exp.Expr]:
    queries = (exp.Select, exp.SetOperation)
    nodes = part.walk(prune=lambda node: isinstance(node, queries))
    return (node for node in nodes if isinstance(node, queries))


def _compared(test: exp.In) -> list[exp.Expr]:
    value = bare(test.this)
    return list(value.expressions) if isinstance(value, exp.Tuple) else [value]


def _is_negated(query: exp.Expr) -> bool:
    """Whether a row passes only because the subquery has nothing for it."""
    where = query.find_ancestor(exp.Where)
    for part in operands_of(where, exp.And):
        test = bare(part.this) if isinstance(part, exp.Not) else None
        if isinstance(test, exp.In | exp.Exists) and any(one is query for one in _subqueries(test)):
            return True
    return False


def _with_own_aliases(query: exp.Select) -> exp.Select:
    renamed = query.copy()
    names = {item.alias: f"kenpin_s{place}" for place, item in enumerate(sources_of(renamed))}
    for node in renamed.find_all(exp.Column, exp.TableAlias):
        key = "table" if isinstance(node, exp.Column) else "this"
        if node.text(key) in names:
            node.set(key, exp.to_identifier(names[node.text(key)]))
    return renamed
