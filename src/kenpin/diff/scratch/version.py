"""One version of a project, built in a scratch database."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import replace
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
from kenpin.project import DbtRun, Node, Project
from kenpin.project.nodes import BUILT, nodes_in

# PostgreSQL lets only a volatile function write.
_WRITING_FUNCTIONS = {
    "postgres": """
        select distinct lower(proname) from pg_proc p join pg_namespace n on n.oid = pronamespace
        where provolatile = 'v' and nspname not in ('pg_catalog', 'information_schema')
          and not exists (select from pg_depend where objid = p.oid and deptype = 'e')
    """
}


class Loader(NamedTuple):
    """Loads the sources that a project declares under `meta.kenpin`."""

    is_declared: Callable[[Node], bool]
    load: Callable[[Project, Warehouse, Node, Relation], object]


class ScratchVersion:
    def __init__(
        self,
        copy: ProjectCopy,
        ids: Collection[str],
        loader: Loader | None,
        trusted: Collection[str],
        skip_hooks: bool,
    ) -> None:
        """Settle what to build and where, or refuse. Nothing is written yet."""
        self.label, self.project, self.database, folder = copy
        self._loader, self._trusted, self._skip_hooks = loader, trusted, skip_hooks
        # Copies of the incremental models' and snapshots' real tables can be made from these.
        self.existing: dict[str, Relation] = {}
        self._errors: dict[str, str] = {}
        nodes = self.project.nodes
        self.wanted = [
            node
            for id, node in nodes.items()
            if id in ids and (is_built(node) or (loader and loader.is_declared(node)))
        ]
        refuse_writing_models(node for node in self.wanted if node.label not in trusted)
        self._places = {node.id: self.database.relation_for(node) for node in self.wanted}
        for source, seed in seeds_behind_sources(nodes).items():
            if seed in self._places:
                self._places[source] = self._places[seed]
        views = (node.id for node in self.wanted if node.materialized == "view")
        self.guard = Guard(
            str(self.project.dialect),
            self.project.root,
            folder,
            self.database.schemas,
            views={(str(self._places[id].schema), self._places[id].name.lower()) for id in views},
            unwritten={self._export_of(n) for n in self.wanted if n.materialized == "external"},
        )
        if not skip_hooks:
            refuse_writing_hooks(self.project, self._places, self.guard)
        self.dbt = GuardedDbt(self.project, self.guard, self.label)

    def _export_of(self, node: Node) -> str:
        root = self.project.target.get("external_root") or "."
        default = f"{root}/{node.name}.{node.config.get('format') or 'parquet'}"
        return str(node.config.get("location") or default)

    def prepare(self) -> None:
        """Make the database, clear it, and load the declared sources into it."""
        self.database.make()
        with self.project.warehouse() as warehouse:
            if sql := _WRITING_FUNCTIONS.get(warehouse.dialect):
                self.guard.functions = {*warehouse.query(sql)[0].to_pylist()} - {*self._trusted}
            # Children first, since a foreign key holds its table in place.
            nodes = self.project.nodes
            order = Graph(nodes).in_order(node.id for node in self.wanted)
            for node in (nodes[id] for id in reversed(order)):
                if node.kind == "source" and self._loader:
                    try:
                        self._loader.load(self.project, warehouse, node, self._places[node.id])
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
            run, manifest = self.dbt.carry_out("build", Plan(build, moved, self._skip_hooks))
        self._record(run, asked)
        built = {**nodes, **nodes_in(manifest)}
        built |= {id: replace(built[id], relation=place) for id, place in self._places.items()}
        return Build(
            self.label,
            built,
            manifest["metadata"],
            lambda: self.project.warehouse(read_only=True),
            dict(self._errors),
        )

    def _record(self, run: DbtRun, asked: Sequence[Node]) -> None:
        results = {result.id: result for result in run.results}
        for result in run.results:
            if result.id.startswith("operation.") and result.status == "error":
                raise KenpinError(
                    f"A hook of the {self.label} failed: {result.message}",
                    fix="Mend it, or add --skip-hooks.",
                )
        for node in asked:
            found = results.get(node.id)
            if found is None or found.status == "skipped":
                self._errors[node.id] = "it was not built, since something upstream failed."
            elif found.status != "success":
                self._errors[node.id] = found.message or found.status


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
