"""Which parts of a resolved query bear on its output."""

from collections import defaultdict
from collections.abc import Iterator

from sqlglot import exp

from kenpin.sql.relations import find_cte
from kenpin.sql.tree import (
    branches,
    is_inside,
    output_names,
    outputs_named,
    query_behind,
    source_of,
    sources_of,
    sources_read,
)


class Usage:
    def __init__(self, query: exp.Expr) -> None:
        self._selects: dict[int, exp.Select] = {}
        self._outputs: set[int] = set()
        # By SELECT, the items of FROM that read it. The query's own SELECTs have none.
        self._readers: dict[int, list[exp.Expr]] = defaultdict(list)
        queries, seen = [query], set[int]()
        while queries:
            seen.update(map(id, queries))
            self._find_selects(queries)
            self._find_outputs(queries)
            queries = [value for value in self._values() if id(value) not in seen]

    @property
    def selects(self) -> list[exp.Select]:
        """Those whose rows flow to the output, and can be run by themselves; inner ones first."""
        alone = (one for one in self._selects.values() if not (sources_read(one) or _recurs(one)))
        return list(alone)[::-1]

    def readers(self, select: exp.Expr) -> list[exp.Expr]:
        return self._readers[id(select)]

    def outputs(self, select: exp.Expr) -> list[exp.Expr]:
        return [output for output in select.expressions if id(output) in self._outputs]

    def nodes(self, select: exp.Expr) -> Iterator[exp.Expr]:
        """Yield what a SELECT evaluates to any purpose, without its CTEs and its tables."""
        for part in self._parts(select):
            yield from part.walk(prune=lambda node: isinstance(node, exp.Query))

    def _parts(self, select: exp.Expr) -> list[exp.Expr]:
        return [*self.outputs(select), *_clauses(select)]

    def _values(self) -> Iterator[exp.Expr]:
        """Yield the subqueries that give an output one value for all rows, such as a total."""
        for select in self.selects:
            for output in self.outputs(select):
                for node in output.walk(prune=lambda node: isinstance(node, exp.Query)):
                    is_test = isinstance(node.parent, exp.In | exp.Any | exp.All | exp.Exists)
                    if isinstance(node, exp.Subquery) and not (is_test or sources_read(node)):
                        yield node.unnest()

    def _find_selects(self, queries: list[exp.Expr]) -> None:
        waiting = [select for query in queries for select in branches(query)]
        for select in waiting:
            if id(select) in self._selects or not isinstance(select, exp.Select):
                continue
            self._selects[id(select)] = select
            for source in sources_of(select):
                is_test = isinstance(source.parent, exp.Join) and source.parent.is_semi_or_anti_join
                if (behind := query_behind(source)) and not is_test:
                    for inner in branches(behind):
                        self._readers[id(inner)].append(source)
                        waiting.append(inner)

    def _find_outputs(self, queries: list[exp.Expr]) -> None:
        selects = (select for query in queries for select in branches(query))
        waiting = [output for select in selects for output in select.expressions]
        for select in self._selects.values():
            waiting += _clauses(select)
            waiting += [source for source in sources_of(select) if sources_read(source)]
        for part in waiting:
            if id(part) in self._outputs:
                continue
            self._outputs.add(id(part))
            for column in part.find_all(exp.Column, exp.TableColumn):
                if (source := source_of(column)) and (behind := query_behind(source)):
                    is_whole = isinstance(column, exp.TableColumn) or column.is_star
                    for name in output_names(behind) if is_whole else [column.name]:
                        waiting += [output for _, output in outputs_named(behind, name) if output]
                elif source is None and (select := column.parent_select):
                    waiting += [one for one in select.expressions if one.alias == column.name]


def _clauses(select: exp.Expr) -> list[exp.Expr]:
    names = ("where", "group", "having", "qualify", "distinct", "order")
    conditions = [join.args.get("on") for join in select.args.get("joins") or []]
    parts = [*map(select.args.get, names), *conditions, *(select.args.get("windows") or [])]
    return [part for part in parts if part]


def _recurs(select: exp.Select) -> bool:
    tables = (source for source in sources_of(select) if isinstance(source, exp.Table))
    return any((cte := find_cte(table)) and is_inside(select, cte) for table in tables)
