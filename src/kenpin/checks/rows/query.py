"""A model's query with its columns resolved, and the SQL for any set of rows inside it."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from sqlglot import exp

from kenpin.checks import days
from kenpin.checks.kept_plans import digest
from kenpin.checks.resolve import resolve
from kenpin.checks.rows.usage import Usage
from kenpin.engines import Relation, Warehouse
from kenpin.sql.lineage import Lineage, Origin
from kenpin.sql.tree import (
    all_in,
    branches,
    operands_of,
    output_names,
    query_behind,
    rows_from,
    sources_of,
    sources_read,
    unqualified_sql,
)

# A stored table's schema and name, in lower case. The schema is empty if the SQL has none.
TableName = tuple[str, str]


class ResolvedQuery:
    def __init__(self, query: exp.Expr, warehouse: Warehouse) -> None:
        self.dialect = warehouse.dialect
        for select in query.find_all(exp.Select):
            select.meta["had_star"] = select.is_star
            _drop_brackets_of_joins(select)
        for test in list(query.find_all(exp.NEQ)):
            if isinstance(test.right, exp.All) and isinstance(values := test.right.this, exp.Query):
                test.replace(
                    exp.not_(exp.In(this=test.left, query=exp.Subquery(this=values.unnest())))
                )
        self.resolved = resolve(query, warehouse)
        self.root = self.resolved.query
        for select in self.root.find_all(exp.Select):
            _move_keys_to_their_joins(select)
        self.lineage = Lineage()
        self._ctes: dict[int, tuple[str, set[str]]] = {}

    @cached_property
    def usage(self) -> Usage:
        return Usage(self.root)

    @cached_property
    def origins(self) -> dict[str, Origin]:
        """By output column, as the author spelled it."""
        names = [name for name in output_names(self.root) if name != "*"]
        return {self.spelling(name): self.lineage.of_output(self.root, name) for name in names}

    def spelling(self, name: str) -> str:
        return self.resolved.spellings.get(name, name)

    def text(self, node: exp.Expr) -> str:
        return unqualified_sql(node, self.dialect)

    def table_name(self, table: exp.Expr | None) -> TableName | None:
        """Return the relation that an item of FROM names, whatever is read in its place."""
        if table is None or (given := self.resolved.inputs.get(table.name)) is None:
            return None
        original = given.original
        schema, name = original.meta_get("stands_for") or (original.text("db"), given.label)
        return schema.lower(), name.lower()

    def is_table(self, table: exp.Expr | None, relation: Relation | None) -> bool:
        name = self.table_name(table)
        return bool(name and relation and is_named(name, relation))

    def stored_columns(self, nodes: Iterable[exp.Expr]) -> list[str]:
        return [
            f"{table_name[1]}.{column}" if (table_name := self.table_name(table)) else column
            for node in nodes
            for table, column in self.lineage.of_expression(node).inputs
        ]

    def identity(self, nodes: Sequence[exp.Expr]) -> str:
        """Return a name for some expressions that no alias, CTE or other edit changes."""
        return digest(sorted(set(self.stored_columns(nodes))))[:10]

    def column_fed_by(self, node: exp.Expr) -> str | None:
        """Return the first output column that an expression goes into."""
        for name, origin in self.origins.items():
            if any(part is node for step in origin.steps for part in step.walk()):
                return name
        return None

    def day_of(self, sources: list[exp.Expr], preferred: str | None) -> tuple[str, exp.Expr] | None:
        """Return the column that dates the rows of some items of FROM, and its day."""
        columns: dict[str, tuple[exp.Expr, days.Shape]] = {}
        for source in sources:
            for name, type_ in self._types(source).items():
                column = exp.column(name, source.alias_or_name, quoted=True)
                columns.setdefault(self.spelling(name), (column, days.shape_of(type_)))
        shapes = ((name, shape) for name, (_, shape) in columns.items())
        for name in days.date_columns(shapes, preferred):
            return name, days.day_of(*columns[name])
        return None

    def rows_sql(
        self,
        sources: list[exp.Expr],
        conditions: list[exp.Expr],
        outputs: Mapping[str, exp.Expr],
    ) -> str:
        """Return a SELECT over some items of one FROM clause."""
        return self.sql(rows_from(sources, conditions), outputs, sources[0])

    def sql(self, select: exp.Select, outputs: Mapping[str, exp.Expr], place: exp.Expr) -> str:
        """Write a new SELECT with these outputs, after those CTEs of a place that it reads."""
        named = [exp.alias_(value.copy(), name, copy=False) for name, value in outputs.items()]
        select.set("expressions", named or select.expressions)
        needed = _table_names(select)
        sql, is_bare = self.resolved.sql(select), True
        for holder, visible in _visible_ctes(place):
            texts = []
            for cte in reversed(visible):
                if cte.alias.lower() in needed:
                    text, read = self._cte(cte)
                    texts.append(text)
                    needed |= read
            if texts:
                body = sql if is_bare else f"select * from ({sql}) as kenpin_inner"
                keyword = "with recursive" if holder.recursive else "with"
                sql, is_bare = f"{keyword} {', '.join(reversed(texts))} {body}", False
        return sql

    def whole_sql(self, query: exp.Expr | None = None) -> str:
        """Write the model's query, or a changed copy of it."""
        return self.resolved.sql(self.root.copy() if query is None else query)

    def _cte(self, cte: exp.CTE) -> tuple[str, set[str]]:
        if id(cte) not in self._ctes:
            self._ctes[id(cte)] = self.resolved.sql(cte.copy()), _table_names(cte)
        return self._ctes[id(cte)]

    def _types(self, source: exp.Expr) -> Mapping[str, exp.DataType | None]:
        if given := self.resolved.inputs.get(source.name):
            return given.types
        behind = query_behind(source)
        outputs = branches(behind)[0].expressions if behind else []
        return {one.output_name: one.type for one in outputs if one.output_name and not one.is_star}


def is_named(name: TableName, relation: Relation) -> bool:
    return name[1] == relation.name.lower() and name[0] in ("", (relation.schema or "").lower())


def own_conditions(select: exp.Expr, sources: list[exp.Expr]) -> list[exp.Expr]:
    """Return the parts of a WHERE clause that read nothing but these items of its FROM."""
    where = operands_of(select.args.get("where"), exp.And)
    return [condition for condition in where if all_in(sources_read(condition), sources)]


def sources_for(nodes: list[exp.Expr], sources: list[exp.Expr]) -> list[exp.Expr]:
    """Return the one item of FROM that some expressions read; if there is no such one, all."""
    read = {id(source): source for node in nodes for source in sources_read(node)}
    alone = [source for source in read.values() if not sources_read(source)]
    return alone if len(read) == len(alone) == 1 else sources


def unique_ids(subjects: Iterable[tuple[str, object]]) -> list[str]:
    """Number those that have the same identity, in the order of what else tells them apart."""
    listed = list(subjects)
    ids = [identity for identity, _ in listed]
    seen: dict[str, int] = {}
    for index in sorted(range(len(listed)), key=lambda index: str(listed[index][1])):
        seen[ids[index]] = number = seen.get(ids[index], -1) + 1
        ids[index] += f" {number}" if number else ""
    return ids


def _table_names(node: exp.Expr) -> set[str]:
    return {table.name.lower() for table in node.find_all(exp.Table)}


def _visible_ctes(place: exp.Expr) -> Iterable[tuple[exp.With, list[exp.CTE]]]:
    child = place
    while (node := child.parent) is not None:
        if isinstance(node, exp.With):
            yield node, node.expressions[: (child.index or 0) + bool(node.recursive)]
        elif (ctes := node.args.get("with_")) is not None and ctes is not child:
            yield ctes, ctes.expressions
        child = node


def _drop_brackets_of_joins(select: exp.Select) -> None:
    """Joins go from left to right, so brackets around the first ones say nothing."""
    clause = select.args.get("from_")
    while clause and isinstance(bracket := clause.this, exp.Subquery) and not bracket.alias:
        if not (joins := bracket.this.args.get("joins")) or isinstance(bracket.this, exp.Select):
            return
        bracket.this.set("joins", None)
        select.set("joins", [*joins, *(select.args.get("joins") or [])])
        clause.set("this", bracket.this)


def _move_keys_to_their_joins(select: exp.Select) -> None:
    """`from a, b where a.k = b.k` is an inner join."""
    sources, joins = sources_of(select), select.args.get("joins") or []
    if any(join.side in ("RIGHT", "FULL") for join in joins):
        return
    for place, join in enumerate(joins, start=1):
        is_crossed = join.args.get("on") in (None, exp.true()) and not (join.side or join.method)
        if not is_crossed or join.kind not in ("", "CROSS", "INNER") or sources_read(join.this):
            continue
        if not isinstance(join.this, exp.Table | exp.Subquery):
            continue
        keys = [
            condition
            for condition in own_conditions(select, sources[: place + 1])
            if isinstance(condition, exp.EQ)
            and len(read := sources_read(condition)) > 1
            and all_in([join.this], read)
        ]
        join.set("kind", None if keys else "CROSS")
        join.set("on", exp.and_(*keys) if keys else None)
        for key in keys:
            key.replace(exp.true())
