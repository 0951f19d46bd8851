"""One version of a project, built in a scratch database."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from kenpin.diff.models.build import Build
from kenpin.diff.models.graph import Graph, is_built, is_stateful, seeds_behind_sources
from kenpin.diff.scratch.dbt_process import GuardedDbt, Plan
from kenpin.diff.scratch.guard import Guard
from kenpin.diff.scratch.hooks import refuse_writing_hooks
from kenpin.diff.scratch.project_copy import ProjectCopy
from kenpin.diff.scratch.python_models import refuse_writing_models
from kenpin.engines import Relation, Warehouse
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project import DbtRun, Node, Project
from kenpin.project.nodes import BUILT, nodes_in
from kenpin.samples import engine_message


class Loader(NamedTuple):
    """Loads the sources that a project declares under `meta.kenpin`."""

    is_declared: Callable[[Node], bool]
    load: Callable[[Project, Warehouse, Node, Relation], object]


def is_made(node: Node, loader: Loader | None) -> bool:
    """Whether a build makes a table or view for a node, by dbt or by a load."""
    return is_built(node) or bool(loader and loader.is_declared(node))


@dataclass(frozen=True)
class Task:
    """What each version is to build, and how."""

    ids: Collection[str]
    # Nodes that are read where they already are.
    deferred: Mapping[str, Relation]
    loader: Loader | None
    trusted: Collection[str]
    skip_hooks: bool
    # The nodes that `samples: false` covers.
    hidden: Collection[str]


class ScratchVersion:
    def __init__(self, copy: ProjectCopy, task: Task) -> None:
        """Settle what to build and where, or refuse. Nothing is written yet."""
        self.label, self.project, self.database, folder = copy
        self._task = task
        # Copies of the incremental models' and snapshots' real tables can be made from these.
        self.existing: dict[str, Relation] = {}
        self._errors: dict[str, str] = {}
        nodes = self.project.nodes
        self.wanted = [n for id, n in nodes.items() if id in task.ids and is_made(n, task.loader)]
        refuse_writing_models(node for node in self.wanted if node.label not in task.trusted)
        self._places = {node.id: self.database.relation_for(node) for node in self.wanted}
        self.guard = self._guard(folder)
        if not task.skip_hooks:
            refuse_writing_hooks(self.project, self._places, self.guard)
        self._places |= {id: place for id, place in task.deferred.items() if id in nodes}
        for source, seed in seeds_behind_sources(nodes).items():
            if seed in self._places:
                self._places[source] = self._places[seed]
        self.dbt = GuardedDbt(self.project, self.guard, self.label)

    def _guard(self, folder: Path) -> Guard:
        def names(relations: Iterable[Relation | None]) -> set[tuple[str, ...]]:
            return {(str(one.schema).lower(), one.name.lower()) for one in relations if one}

        built = filter(is_built, self.project.nodes.values())
        outside = [node.relation for node in built if node.id not in self._places]
        return Guard(
            str(self.project.dialect),
            self.project.root,
            folder,
            self.database.schemas,
            views=names(self._places[n.id] for n in self.wanted if n.materialized == "view"),
            unwritten={self._export_of(n) for n in self.wanted if n.materialized == "external"},
            outside=names([*outside, *self._task.deferred.values()]),
            real_schemas=self.database.schemas or {},
        )

    def _export_of(self, node: Node) -> str:
        root = self.project.target.get("external_root") or "."
        default = f"{root}/{node.name}.{node.config.get('format') or 'parquet'}"
        return str(node.config.get("location") or default)

    def prepare(self) -> None:
        """Make the database, clear it, and load the declared sources into it."""
        self.database.make()
        loader = self._task.loader
        with self.project.warehouse() as warehouse:
            if sql := warehouse.engine.writing_functions_query:
                functions = warehouse.query(sql)[0].to_pylist()
                self.guard.functions = {*functions} - {*self._task.trusted}
            # Children first, since a foreign key holds its table in place.
            nodes = self.project.nodes
            order = Graph(nodes).in_order(node.id for node in self.wanted)
            for node in (nodes[id] for id in reversed(order)):
                if node.kind == "source" and loader:
                    try:
                        self.database.bring_rows(warehouse, node)
                        loader.load(self.project, warehouse, node, self._places[node.id])
                    except KenpinError as error:
                        self._errors[node.id] = str(error)
                elif saved := self.database.clear(warehouse, node, save=is_stateful(node)):
                    self.existing[node.id] = saved

    def restore(self, ids: Collection[str]) -> dict[str, int]:
        """Put copies of the existing tables in place of the fresh ones. Return their sizes."""
        with self.project.warehouse() as warehouse:
            restored = [id for id in ids if id in self.existing]
            for id in restored:
                warehouse.copy_table(self.existing[id], self._places[id])
            return {id: warehouse.count(self._places[id]) for id in restored}

    def run(self, ids: Collection[str]) -> Build:
        """Have dbt build those of these nodes that this version has. Threads may call it."""
        nodes = self.project.nodes
        blocked = Graph(nodes).downstream(self._errors)
        asked = [node for node in self.wanted if node.id in ids and node.kind in BUILT]
        ready = [node for node in asked if node.id not in blocked]
        # An ephemeral model passes the wait for a seed on to its children.
        ephemeral = [n for n in nodes.values() if n.id in ids and n.materialized == "ephemeral"]
        seeds = seeds_behind_sources(nodes)
        build = {
            node.id: [seeds[parent] for parent in node.depends_on if parent in seeds]
            for node in (*ready, *ephemeral)
        }
        moved = {id: place for id, place in self._places.items() if place != nodes[id].relation}
        run, manifest = DbtRun(True), self.project.manifest
        if ready:
            run, manifest = self.dbt.carry_out("build", Plan(build, moved, self._task.skip_hooks))
        self._record(run, asked)
        built = {**nodes, **nodes_in(manifest)}
        built |= {id: replace(built[id], relation=place) for id, place in self._places.items()}
        return Build(
            self.label,
            built,
            manifest["metadata"],
            lambda: self.project.warehouse(read_only=True),
            dict(self._errors),
            is_scratch=True,
            real_schemas=self.database.schemas or {},
        )

    def _record(self, run: DbtRun, asked: Sequence[Node]) -> None:
        results = {result.id: result for result in run.results}
        for result in run.results:
            if result.id.startswith("operation.") and result.status == "error":
                raise KenpinError(
                    tr(
                        "A hook of the {side} failed: {message}",
                        side=tr(self.label),
                        message=engine_message(str(result.message)),
                    ),
                    fix=tr("Fix it, or add --skip-hooks."),
                )
        for node in asked:
            found = results.get(node.id)
            if found is None or found.status == "skipped":
                self._errors[node.id] = tr("it was not built, since something upstream failed.")
            elif found.status != "success":
                message = found.message or found.status
                is_hidden = node.id in self._task.hidden
                self._errors[node.id] = engine_message(message) if is_hidden else message


def build_both(versions: Sequence[ScratchVersion], ids: Collection[str]) -> tuple[Build, Build]:
    with ThreadPoolExecutor(len(versions)) as pool:
        base, head = futures = [pool.submit(version.run, ids) for version in versions]
        try:
            for future in as_completed(futures):
                future.result()
        except BaseException:
            for version in versions:
                version.dbt.stop()
            raise
    return base.result(), head.result()
