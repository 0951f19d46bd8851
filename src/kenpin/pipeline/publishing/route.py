"""What one node reads in place of its parents, while they are not yet published."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

from kenpin.engines import Relation, Warehouse
from kenpin.language import tr
from kenpin.project import Node
from kenpin.project.supervise import StopModel
from kenpin.sql.redirect import Path, redirect
from kenpin.sql.statements import Statement, split

if TYPE_CHECKING:
    from kenpin.pipeline.publishing.candidate import Candidate

_NO_STATEMENT = "select 1"
_TAKES_SQL = ("query", "counts", "stream", "describe", "estimate")
_TAKES_RELATION = ("columns", "count", "scan", "metadata", "partitioning", "primary_key")


class Target(NamedTuple):
    # A relation's quoted name, or a subquery.
    sql: str
    # For a relation: its name in the same schema, and what it will be once it is published.
    name: str | None = None
    type: str = "table"


def path_of(relation: Relation) -> Path:
    parts = (relation.database, relation.schema, relation.name)
    return tuple(part.lower() for part in parts if part)


class Route:
    """The project's Jinja sees only real names. They change on the way to the engine."""

    def __init__(self, dialect: str | None, targets: Mapping[Path, Target]) -> None:
        self.dialect = dialect
        self.targets = dict(targets)
        # The checks follow keys further up than the node itself reads.
        self.ancestors: Mapping[Path, Target] = {}
        # While set, only the statements that it accepts are sent.
        self.admits: Callable[[Statement], bool] | None = None

    def rewrite(self, sql: str) -> str:
        if self.admits:
            statements = split(sql, self.dialect or "")
            admitted = [each.sql for each in statements if self.admits(each)]
            if len(admitted) < len(statements):
                sql = "\n;".join(admitted) or _NO_STATEMENT
        return self.redirect(sql)

    def redirect(self, sql: str) -> str:
        return redirect(sql, self.dialect, {path: to.sql for path, to in self.targets.items()})

    def locate(self, database: str | None, schema: str, name: str) -> tuple[str, str] | None:
        path = path_of(Relation(name, schema, database))
        target = self.targets.get(path) or self.targets.get(path[-2:])
        return (target.name, target.type) if target and target.name else None

    def seen_from(self, warehouse: Warehouse) -> Warehouse:
        """Return a connection that reads by this route, for the checks."""
        route = Route(self.dialect, {**self.ancestors, **self.targets})
        return cast(Warehouse, _RoutedWarehouse(warehouse, route)) if route.targets else warehouse


class _RoutedWarehouse:
    def __init__(self, warehouse: Warehouse, route: Route) -> None:
        self._warehouse, self._route = warehouse, route

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._warehouse, name)
        if name in _TAKES_SQL:
            return lambda sql: member(self._route.redirect(sql))
        if name in _TAKES_RELATION:
            return lambda relation: member(self._located(relation))
        return member

    def _located(self, relation: Relation) -> Relation:
        found = self._route.locate(relation.database, relation.schema or "", relation.name)
        return replace(relation, name=found[0]) if found else relation


def route_for(dialect: str | None, parents: Iterable["Candidate"], views: Iterable[Node]) -> Route:
    """`views` are compiled, parents first. They stay as they are, so their SQL stands in."""
    route = Route(dialect, {})
    for parent in parents:
        if parent.target and parent.node.relation:
            route.targets[path_of(parent.node.relation)] = parent.target
    for view in views if route.targets else ():
        if not (view.compiled_sql and view.relation):
            raise StopModel(
                tr(
                    "dbt could not compile the view {label}: {compile_error}",
                    label=view.label,
                    compile_error=view.compile_error,
                )
            )
        route.targets[path_of(view.relation)] = Target(f"(\n{route.redirect(view.compiled_sql)}\n)")
    return route
