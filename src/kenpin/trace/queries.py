"""Names the parts of a trace's SQL as CTEs, and runs queries over them."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from sqlglot import exp

from kenpin.checks.table_counts import rows_of
from kenpin.engines import Column, Warehouse
from kenpin.engines.hashing import hashing_of
from kenpin.sql.parse import to_sql
from kenpin.trace.operators import Operator

# All of these hold for the rows that are meant. Their columns have no table.
Condition = tuple[exp.Expr, ...]

_CTE = re.compile(r"\bkenpin_t(\d+)\b")
_HASH = "kenpin_hash"
# Up to this many hashes are fetched and written out, so that later queries need not find them.
_MOST_LISTED = 5000


class Queries:
    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse, self.dialect = warehouse, warehouse.dialect
        self.hashing = hashing_of(warehouse)
        self._ctes: list[str] = []
        self._hashed: list[Sequence[Column]] = []
        self._columns: dict[str, dict[str, Column]] = {}
        self._results: dict[str, list[tuple[Any, ...]]] = {}

    def name(self, query: str | exp.Expr) -> str:
        """Return the name by which later queries can read this one."""
        self._ctes.append(query if isinstance(query, str) else self.sql(query))
        return f"kenpin_t{len(self._ctes) - 1}"

    def text_of(self, operator: Operator) -> str:
        found = _CTE.fullmatch(operator.ref)
        return self._ctes[int(found[1])] if found else f"select * from {operator.ref} as t"

    def complete(self, select: str) -> str:
        """Put the CTEs that a SELECT reads before it."""
        needed, waiting = set[int](), [select]
        while waiting:
            numbers = {int(number) for number in _CTE.findall(waiting.pop())} - needed
            known = {number for number in numbers if number < len(self._ctes)}
            needed |= known
            waiting += [self._ctes[number] for number in known]
        ctes = ",\n".join(f"kenpin_t{n} as ({self._ctes[n]})" for n in sorted(needed))
        return f"with {ctes}\n{select}" if ctes else select

    def rows(self, select: str) -> list[tuple[Any, ...]]:
        if select not in self._results:
            self._results[select] = rows_of(self.warehouse, self.complete(select))
        return self._results[select]

    def describe(self, select: str) -> list[Column]:
        return self.warehouse.describe(self.complete(select))

    def columns(self, operator: Operator) -> dict[str, Column]:
        """By the name as `fold` gives it."""
        if operator.ref not in self._columns:
            found = self.describe(f"select * from {operator.ref} as t")
            self._columns[operator.ref] = {self.fold(column.name): column for column in found}
        return self._columns[operator.ref]

    def fold(self, name: str) -> str:
        return self.warehouse.fold(name)

    def names_in(self, nodes: Iterable[exp.Expr], alias: str = "") -> set[str]:
        """Return the columns that some expressions read from one item of FROM."""
        columns = (column for node in nodes for column in node.find_all(exp.Column))
        return {self.fold(column.name) for column in columns if column.table == alias}

    def sql(self, node: exp.Expr) -> str:
        return to_sql(node.transform(self._write_hash), self.dialect)

    def source(self, operator: Operator, condition: Condition) -> str:
        """Return what follows FROM in a query of some of an operator's rows."""
        where = " and ".join(f"({self.sql(part)})" for part in condition)
        return f"{operator.ref} as t" + (f" where {where}" if where else "")

    def hash(self, values: Iterable[exp.Expr], types: Sequence[Column]) -> exp.Expr:
        """Rows are matched by a hash, which takes NULLs and every type and joins quickly."""
        self._hashed.append(types)
        number = exp.Literal.number(len(self._hashed) - 1)
        return exp.Anonymous(this=_HASH, expressions=[number, *(one.copy() for one in values)])

    def among(self, hashed: exp.Expr, hashes: str) -> exp.Expr | None:
        """Return a test that a hash is among a query's `h`; None if the query has no rows."""
        name = self.name(f"select distinct h from ({hashes}) as t")
        found = self.rows(f"select h from {name} limit {_MOST_LISTED + 1}")
        listed = ", ".join(str(int(value)) for (value,) in found)
        inside = listed if len(found) <= _MOST_LISTED else f"select h from {name}"
        return exp.In(this=hashed.copy(), expressions=[exp.Var(this=inside)]) if found else None

    def _write_hash(self, node: exp.Expr) -> exp.Expr:
        if not is_hash(node):
            return node
        number, *values = node.expressions
        parts = [
            part
            for value, column in zip(values, self._hashed[int(number.name)], strict=True)
            for part in self.hashing.parts(f"({to_sql(value, self.dialect)})", column)
        ]
        return exp.Var(this=self.hashing.hash(parts or ["1"]))


def is_hash(node: exp.Expr) -> bool:
    return isinstance(node, exp.Anonymous) and node.name == _HASH


def column_named(name: str, alias: str | None = None) -> exp.Column:
    return exp.column(name, alias, quoted=True)


def table_for(ref: str, alias: str | exp.Identifier) -> exp.Table:
    name = exp.to_identifier(alias, quoted=True)
    return exp.Table(this=exp.Var(this=ref), alias=exp.TableAlias(this=name))
