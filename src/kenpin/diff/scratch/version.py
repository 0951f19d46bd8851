"""One version of a project, built in a scratch place."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from kenpin.diff.models.build import Build
from kenpin.diff.models.graph import BUILT, Graph, is_built, is_stateful, seeds_behind_sources
from kenpin.diff.scratch.databases import ScratchDatabase
from kenpin.diff.scratch.dbt_process import GuardedDbt, Plan
from kenpin.diff.scratch.guard import Guard, NotIsolatedError
from kenpin.diff.scratch.python_models import writing_name
from kenpin.errors import KenpinError
from kenpin.project import DbtRun, Node, Project
from kenpin.project.nodes import nodes_in
from kenpin.warehouses import Relation, Warehouse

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


@contextmanager
def scratch_project(
    real: Project, root: Path, target: Mapping[str, Any], folder: Path, dbt: str | None
) -> Iterator[Project]:
    """Yield the project at `root` with this target. All that dbt writes goes into `folder`."""
    name, target_name = real.profile.profile_name, real.profile.target_name
    profiles = folder / "profiles.yml"
    folder.mkdir(parents=True, exist_ok=True)
    options, profiles_dir = real.options, real.options.profiles_dir
    try:
        if target != real.target:
            outputs = {"target": target_name, "outputs": {target_name: dict(target)}}
            profiles.write_text(yaml.safe_dump({name: outputs}), encoding="utf-8")
            profiles_dir = folder
        options = replace(
            options,
            project_dir=root,
            profiles_dir=profiles_dir,
            profile=name,
            target=target_name,
            full_refresh=False,
            state=options.state and real.root / options.state,
            target_path=folder / "target",
            log_path=folder / "logs",
            dbt=dbt,
        )
        yield Project(options, real.progress)
    finally:
        # It holds the target's secrets, and the folder may be kept.
        profiles.unlink(missing_ok=True)


@dataclass
class ScratchVersion:
    label: str
    project: Project
    place: ScratchDatabase
    # All that it writes on this machine is in here.
    folder: Path
    trusted: Collection[str]
    skip_hooks: bool
    # Copies of the incremental models' and snapshots' real tables can be made from these.
    existing: dict[str, Relation] = field(default_factory=dict, init=False)
    errors: dict[str, str] = field(default_factory=dict, init=False)

    def check(self, ids: Collection[str], loader: Loader | None) -> None:
        """Settle what to build and where, or refuse. Nothing is written yet."""
        nodes = self.project.nodes
        self._loader = loader
        self.wanted = [
            node
            for id, node in nodes.items()
            if id in ids and (is_built(node) or (loader and loader.is_declared(node)))
        ]
        for node in self.wanted:
            is_unknown = node.language == "python" and node.label not in self.trusted
            if is_unknown and (name := writing_name(node.raw_sql)):
                raise NotIsolatedError(
                    f"the Python model {node.label} uses `{name}`, which may write anywhere.",
                    fix=f"If it writes nothing, add --trust {node.label}. Else --exclude it.",
                )
        self._places = {node.id: self.place.relation_for(node) for node in self.wanted}
        for source, seed in seeds_behind_sources(nodes).items():
            if seed in self._places:
                self._places[source] = self._places[seed]
        views = (node.id for node in self.wanted if node.materialized == "view")
        self.guard = Guard(
            str(self.project.dialect),
            self.project.root,
            self.folder,
            self.place.schemas,
            views={(str(self._places[id].schema), self._places[id].name.lower()) for id in views},
            unwritten={self._export_of(n) for n in self.wanted if n.materialized == "external"},
        )
        self.dbt = GuardedDbt(self.project, self.guard, self.label)

    def _export_of(self, node: Node) -> str:
        root = self.project.target.get("external_root") or "."
        default = f"{root}/{node.name}.{node.config.get('format') or 'parquet'}"
        return str(node.config.get("location") or default)

    def prepare(self) -> None:
        """Make the place, clear it, and load the declared sources into it."""
        self.place.make()
        with self.project.warehouse() as warehouse:
            if sql := _WRITING_FUNCTIONS.get(warehouse.dialect):
                self.guard.functions = {*warehouse.query(sql)[0].to_pylist()} - {*self.trusted}
            # Children first, since a foreign key holds its table in place.
            nodes = self.project.nodes
            order = Graph(nodes).in_order(node.id for node in self.wanted)
            for node in (nodes[id] for id in reversed(order)):
                if node.kind == "source" and self._loader:
                    try:
                        self._loader.load(self.project, warehouse, node, self._places[node.id])
                    except KenpinError as error:
                        self.errors[node.id] = str(error)
                elif saved := self.place.clear(warehouse, node, save=is_stateful(node)):
                    self.existing[node.id] = saved

    def restore(self, ids: Collection[str]) -> dict[str, int]:
        """Put copies of the existing tables in place of the fresh ones. Return their sizes."""
        with self.project.warehouse() as warehouse:
            restored = [id for id in ids if id in self.existing]
            for id in restored:
                self.place.restore(warehouse, self.project.nodes[id], self.existing[id])
            return {id: warehouse.count(self._places[id]) for id in restored}

    def run(self, ids: Collection[str]) -> Build:
        """Have dbt build those of these nodes that this version has. Threads may call it."""
        nodes = self.project.nodes
        blocked = Graph(nodes).downstream(self.errors)
        asked = [node for node in self.wanted if node.id in ids and node.kind in BUILT]
        seeds = seeds_behind_sources(nodes)
        build = {
            node.id: [seeds[parent] for parent in node.depends_on if parent in seeds]
            for node in asked
            if node.id not in blocked
        }
        # An ephemeral model passes the wait on to its children.
        build |= {
            id: [seeds[parent] for parent in node.depends_on if parent in seeds]
            for id, node in nodes.items()
            if build and id in ids and node.materialized == "ephemeral"
        }
        moved = {id: place for id, place in self._places.items() if place != nodes[id].relation}
        run, manifest = DbtRun(True), self.project.manifest
        if build:
            run, manifest = self.dbt.carry_out("build", Plan(build, moved, self.skip_hooks))
        self._record(run, asked)
        built = {**nodes, **nodes_in(manifest)}
        built |= {id: replace(built[id], relation=place) for id, place in self._places.items()}
        return Build(
            self.label,
            built,
            manifest["metadata"],
            lambda: self.project.warehouse(read_only=True),
            dict(self.errors),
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
                self.errors[node.id] = "it was not built, since something upstream failed."
            elif found.status != "success":
                self.errors[node.id] = found.message or found.status
