"""Sources that are declared with `meta.kenpin`, and which of them a selection needs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kenpin.engines import Relation
from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.load.job import LoadJob
from kenpin.load.spec import parse_spec
from kenpin.project import Node, Project
from kenpin.project.agent.shared_duckdb import OWN_PLUGIN
from kenpin.project.nodes import BUILT, ancestors, reads_through
from kenpin.project.s3 import storage_options
from kenpin.sql.relations import relation_key

# With either key, dbt-duckdb reads the source from somewhere other than its table.
_BYPASSES = ("external_location", "plugin")
# These say how a build treats the source, and nothing about its load.
_PROJECT_SETTINGS = ("publish", "samples")
_EXAMPLE = translatable(
    "Write it as:\n  config:\n    meta:\n      kenpin:\n        path: data/file.csv"
)


@dataclass(frozen=True)
class Source:
    node: Node
    relation: Relation
    job: LoadJob


def is_declared(node: Node) -> bool:
    """Settings that a table only inherits from its source do not make it a load."""
    if node.kind == "source" and "kenpin" in node.config:
        raise KenpinError(tr("`kenpin` belongs under `meta`."), file=_where(node), fix=tr(_EXAMPLE))
    if node.kind != "source" or "kenpin" not in node.meta:
        return False
    own = node.meta["kenpin"]
    if own and isinstance(own, Mapping) and set(own) <= set(_PROJECT_SETTINGS):
        return bool(_shared_settings(node).keys() & {"path", "config"})
    shared = _shared_settings(node)
    return node.meta["kenpin"] != shared or not shared or "path" in shared or "config" in shared


def needed_sources(project: Project) -> list[Source]:
    """Return the declared sources that the selection names, or reads without a table between."""
    if not any(map(is_declared, project.nodes.values())):
        return []
    options, nodes = project.options, project.nodes
    needed = ancestors(nodes, project.selected, reads_through)
    read = {parent for node in nodes.values() for parent in node.depends_on}
    for node in project.selected:
        # Excluding every reader of a source leaves it out too.
        if options.select or options.selector or node.id not in read:
            needed[node.id] = node
    if options.exclude:
        for node in project.select(["--select", *options.exclude]):
            needed.pop(node.id, None)
    return declared_sources(project, [node for node in nodes.values() if node.id in needed])


def declared_sources(project: Project, nodes: Iterable[Node]) -> list[Source]:
    """Return those of these nodes that are declared sources, with their settings checked."""
    sources = [_source(project, node) for node in nodes if is_declared(node)]
    if sources:
        _refuse_shared_relations(project, sources)
    return sources


def refuse_lost_loads(project: Project, sources: Iterable[Source], reader: str) -> None:
    """`reader` is another process, which would not see a database in this one's memory."""
    if not project.duckdb or not project.duckdb.in_memory:
        return
    for source in sources:
        if source.relation.database == "memory":
            raise KenpinError(
                tr(
                    "the target `{target_name}` keeps its database in memory, so {reader} would "
                    "not see the rows of {label}.",
                    target_name=project.profile.target_name,
                    reader=reader,
                    label=source.node.label,
                ),
                file=str(project.options.profiles_dir or "") + "/profiles.yml",
                fix=tr("Give the target a file:\n  path: {name}.duckdb", name=project.name),
            )


def _source(project: Project, node: Node) -> Source:
    if not project.can_load:
        raise KenpinError(
            tr("kenpin cannot load files into this {adapter} target.", adapter=project.adapter),
            file=_where(node),
            fix=tr(
                "It loads into DuckDB, PostgreSQL, BigQuery, and Spark with `method: session` and "
                "no --dbt. Load this table another way, and add: --exclude source:{label}",
                label=node.label,
            ),
        )
    if project.duckdb:
        _refuse_bypass(node)
    job = load_job(node, project.root, project.target, project.options.full_refresh)
    return Source(node, _relation(project, node), replace(job, target=project.profile.target_name))


def load_job(node: Node, root: Path, target: Mapping[str, Any], full_refresh: bool) -> LoadJob:
    """Return the load that a source table's `kenpin` block describes."""
    job = _declared_job(node, root)
    if job.spec.mode is None:
        job = replace(job, spec=job.spec.model_copy(update={"mode": "replace"}))
    # Reading the same files again would double the rows of an append.
    reloads = full_refresh and job.spec.mode == "replace"
    storage = {**storage_options(target, job.spec.path), **job.storage}
    return replace(job, storage=storage, skip_unchanged=not reloads, is_in_project=True)


def _relation(project: Project, node: Node) -> Relation:
    assert node.relation
    engine = project.engine
    if not engine.dialect or not engine.syntax.lowercases_unquoted_names:
        return node.relation
    # Where the project turns quoting off, dbt reads the name in lower case.
    database, schema, name = relation_key(str(node.relation_name), engine.dialect)
    return Relation(name, schema, database)


def _declared_job(node: Node, root: Path) -> LoadJob:
    declared, name, where = node.meta.get("kenpin"), node.label, _where(node)
    if not isinstance(declared, Mapping):
        raise KenpinError(tr("`kenpin` must hold settings."), file=where, fix=tr(_EXAMPLE))
    settings = {**_shared_settings(node), **declared}
    for key in _PROJECT_SETTINGS:
        settings.pop(key, None)
    config = settings.pop("config", None)
    if config is None:
        if "path" not in settings:
            parse_spec({**settings, "path": ""}, where)  # names a misspelt key
            raise KenpinError(
                tr("`kenpin` needs a `path` or a `config`."), file=where, fix=tr(_EXAMPLE)
            )
        return LoadJob(name, parse_spec(settings, where), base_dir=root)
    if "path" in settings:
        problem = tr("`config` and `path` both name the files.")
        raise KenpinError(problem, file=where, fix=tr("Remove one of them."))

    from kenpin.embulk import read_job

    job = read_job(root / Path(str(config)).expanduser(), name, root)
    if not settings:
        return job
    return replace(job, spec=parse_spec(job.spec.model_dump(exclude_unset=True) | settings, where))


def _where(node: Node) -> str:
    return tr("{file}, source {name}", file=node.path, name=node.label)


def _shared_settings(node: Node) -> Mapping[str, Any]:
    """dbt lets a table's `kenpin` block replace its source's whole; here they merge."""
    shared = (node.entry.get("source_meta") or {}).get("kenpin")
    return shared if isinstance(shared, Mapping) else {}


def _refuse_bypass(node: Node) -> None:
    inherited = node.entry.get("source_meta") or {}
    settings = {**inherited, **node.meta, **node.config}
    if settings.get("plugin") == OWN_PLUGIN:
        return
    for key in _BYPASSES:
        if key not in settings:
            continue
        value = settings[key]
        source = node.entry["source_name"]
        raise KenpinError(
            tr(
                "it has `{key}` as well as `kenpin`, so dbt would bypass the checked load.",
                key=key,
            ),
            file=_where(node),
            fix=tr(
                "Move this line from the source `{source}` to those of its tables that need "
                "it:\n  {key}: {value}",
                source=source,
                key=key,
                value=value,
            )
            if inherited.get(key) == value
            else tr(
                "Remove this line from the table, or from the config that it inherits:\n  "
                "{key}: {value}",
                key=key,
                value=value,
            ),
        )


def _refuse_shared_relations(project: Project, sources: list[Source]) -> None:
    writers: dict[str, list[Node]] = {}
    for node in project.nodes.values():
        if node.relation and (node.kind in BUILT or is_declared(node)):
            writers.setdefault(str(node.relation).lower(), []).append(node)
    for source in sources:
        for other in writers[str(source.node.relation).lower()]:
            if other.id != source.node.id:
                raise KenpinError(
                    tr(
                        "the {kind} {label} also writes to {relation}.",
                        kind=tr(other.kind),
                        label=other.label,
                        relation=source.relation,
                    ),
                    file=_where(source.node),
                    fix=tr("Give the source another `schema`, or the table another `identifier`."),
                )
