"""What a model would read, where its parents' tables are missing or about to change."""

import re
from collections.abc import Mapping

from sqlglot import exp

from kenpin.language import tr
from kenpin.project.nodes import Node, ancestors
from kenpin.project.project import Project
from kenpin.sql.parse import SqlError, parse_query
from kenpin.sql.relations import swap_relations

# By dbt's `relation_name`: another relation's name, or a query.
Swaps = Mapping[str, str | exp.Query]
_REF = re.compile(r"\{\{-?\s*(ref|source)\s*\([^{}]*\)\s*-?\}\}")
_CONFIG = re.compile(r"\{\{-?\s*config\s*\(.*?\)\s*-?\}\}", re.DOTALL)


class StandIns:
    def __init__(self, project: Project, instead: Mapping[str, Node | str]) -> None:
        """`instead` has, by id, another relation's name or a compiled model to read the SQL of."""
        self._project, self._instead = project, instead
        self._queries: dict[str, exp.Query] = {}

    def for_parents_of(self, node: Node) -> Swaps:
        """Raises SqlError if a parent's SQL cannot be read."""
        parents = ancestors(self._project.nodes, [node], lambda parent: parent.relation is None)
        return {
            parent.relation_name: self._stand_in(self._instead[id])
            for id, parent in parents.items()
            if parent.relation_name and id in self._instead
        }

    def _stand_in(self, parent: Node | str) -> str | exp.Query:
        if isinstance(parent, str):
            return parent
        if parent.id not in self._queries:
            dialect = self._project.dialect
            if not (dialect and parent.language == "sql" and parent.compiled_sql):
                raise SqlError(
                    tr(
                        "It reads {label}, which has no SQL to stand for its rows.",
                        label=parent.label,
                    )
                )
            swaps = self.for_parents_of(parent)
            try:
                query = parse_query(parent.compiled_sql, dialect)
            except SqlError as error:
                raise SqlError(
                    tr("It reads {label}. {problem}", label=parent.label, problem=error.problem)
                ) from error
            self._queries[parent.id] = swap_relations(query, swaps, dialect)
        return self._queries[parent.id]


def swapped(query: exp.Query, swaps: Swaps | None, dialect: str) -> exp.Query:
    """A query that is put in is another model's, whose faults are not this one's to answer for."""
    given = {
        name: new if isinstance(new, str) else new.copy() for name, new in (swaps or {}).items()
    }
    for name, new in given.items():
        if not isinstance(new, str):
            new.meta.update(given=True, label=exp.to_table(name, dialect=dialect).name)
    return swap_relations(query, given, dialect) if given else query


def plain_sql(node: Node, nodes: Mapping[str, Node]) -> str | None:
    """Return the SQL of a model that uses no Jinja but `ref`, `source` and `config`."""
    parents = [nodes[id] for id in node.depends_on if id in nodes]

    def relation(call: re.Match[str]) -> str:
        name = re.findall(r"""["']([^"']+)["']""", call[0])[-1:]
        named = [parent.relation_name for parent in parents if [parent.name] == name]
        return (named[0] if len(named) == 1 else None) or call[0]

    sql = _REF.sub(relation, _CONFIG.sub("", node.raw_sql))
    return None if re.search(r"\{[{%#]", sql) or not sql else sql
