"""Checks a hook before the build, if its SQL needs no more than `this` and `target`."""

from collections.abc import Container, Iterator, Mapping
from contextlib import suppress

from jinja2 import StrictUndefined, TemplateError, meta
from jinja2.sandbox import ImmutableSandboxedEnvironment
from sqlglot import exp

from kenpin.diff.scratch.guard import Guard, NotIsolatedError
from kenpin.engines import Relation
from kenpin.project import Node, Project

_JINJA = ImmutableSandboxedEnvironment(undefined=StrictUndefined)


def refuse_writing_hooks(project: Project, places: Mapping[str, Relation], guard: Guard) -> None:
    """Save a build that the guard would stop. `places` has where each node will be built."""
    for node, sql in _plain_hooks(project, places):
        try:
            guard.foresee(sql)
        except NotIsolatedError as error:
            error.file = node.path
            raise


def has_hooks(project: Project, ids: Container[str]) -> bool:
    return bool(_hooks(project, ids))


def _hooks(project: Project, ids: Container[str]) -> list[tuple[Node, str]]:
    nodes = project.nodes.values()
    return [(node, node.raw_sql) for node in nodes if node.kind == "operation"] + [
        (node, hook["sql"])
        for node in nodes
        if node.id in ids
        for when in ("pre-hook", "post-hook")
        for hook in node.config.get(when) or ()
    ]


def _plain_hooks(project: Project, places: Mapping[str, Relation]) -> Iterator[tuple[Node, str]]:
    target = {**project.target, "name": project.profile.target_name}
    for node, text in _hooks(project, places):
        known: dict[str, object] = {"target": target}
        if place := places.get(node.id):
            known["this"] = exp.table_(place.name, place.schema, quoted=True).sql(project.dialect)
        with suppress(TemplateError):
            if meta.find_undeclared_variables(_JINJA.parse(text)) <= known.keys():
                sql = _JINJA.from_string(text).render(known)
                # dbt also takes a hook's settings as JSON.
                if not sql.lstrip().startswith("{"):
                    yield node, sql
