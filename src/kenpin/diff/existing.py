"""`kenpin diff --base-target` and its like: two builds that exist already. Reads only."""

from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dbt_common.invocation import get_invocation_id

from kenpin.diff.exports import add_file_changes
from kenpin.diff.models.all_models import ModelComparer
from kenpin.diff.models.build import Build, read_manifest
from kenpin.diff.models.graph import Graph, is_built, selected_tables
from kenpin.diff.models.root_causes import find_root_causes
from kenpin.diff.outcome import outcome_of
from kenpin.diff.rules import DiffOptions
from kenpin.diff.scratch.dbt_process import GuardedDbt, Plan
from kenpin.diff.scratch.guard import Guard
from kenpin.diff.scratch.project_copy import scratch_project
from kenpin.engines import Warehouse
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.progress import SILENT, Progress
from kenpin.project import Node, Project, ProjectOptions
from kenpin.project.lineage import lineage_of
from kenpin.project.meta import nodes_hiding_values
from kenpin.project.nodes import nodes_in
from kenpin.results import Outcome
from kenpin.samples import hiding_values
from kenpin.storage import scratch_folder


@dataclass(frozen=True)
class ExistingBase:
    """Where the base is. What is left out is as in the head."""

    target: str | None = None
    schema: str | None = None
    # A manifest.json, or its folder.
    manifest: Path | None = None

    def __str__(self) -> str:
        return ", ".join(f"{name} {value}" for name, value in vars(self).items() if value)


def diff_existing(
    project: ProjectOptions,
    where: ExistingBase,
    options: DiffOptions | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    """Compare the tables of the project's target with those of another, paired by node id."""
    real = Project(project, progress)
    other = Project(replace(real.options, target=where.target), progress) if where.target else real
    manifest = read_manifest(where.manifest) if where.manifest else None
    target = dict(other.target)
    if where.schema:
        target["dataset" if "dataset" in target else "schema"] = where.schema
    notes: list[str] = []
    with ExitStack() as stack:
        folder, dbt = stack.enter_context(scratch_folder()), real.options.dbt
        new = stack.enter_context(
            scratch_project(real, real.root, real.target, folder / "head", dbt)
        )
        old = stack.enter_context(scratch_project(other, real.root, target, folder / "base", dbt))
        selected, hidden = selected_tables(new), nodes_hiding_values(new.nodes, real.root)
        hidden |= nodes_hiding_values(nodes_in(manifest), real.root) if manifest else set()
        stack.enter_context(hiding_values(bool(hidden)))
        head = _compiled(new, Graph(new.nodes).upstream(selected), notes)
        base = _base(old, manifest, selected)
        if not project.selection_flags():
            selected |= {id for id, n in base.nodes.items() if is_built(n)}
        selected -= _shared(selected, (old, new), base, head, notes)
        comparer = ModelComparer(str(real.dialect), options or DiffOptions(), progress, hidden)
        results = comparer.compare(base, head, selected)
    if manifest:
        add_file_changes(results, base.nodes, head.nodes, with_location=False)
    find_root_causes(results, Graph(base.nodes, head.nodes))
    notes += comparer.flags.unused()
    return outcome_of(results.values(), notes, lineage_of(head.nodes), str(where))


def _compiled(project: Project, ids: set[str], notes: list[str]) -> Build:
    """Compile, since only the SQL tells which columns are noise."""
    nodes, metadata = dict(project.nodes), project.manifest["metadata"]
    wanted = [nodes[id] for id in ids if nodes[id].kind in ("model", "snapshot")]
    try:
        if project.duckdb and not project.options.dbt:
            with project.warehouse(read_only=True):
                nodes |= {node.id: node for node in project.compile(wanted)}
            metadata = {**metadata, "invocation_id": get_invocation_id()}
        elif wanted:
            # A macro can run any statement while it compiles.
            guard = Guard(str(project.dialect), project.root, None, ())
            plan = Plan({node.id: () for node in wanted}, skip_hooks=True)
            manifest = GuardedDbt(project, guard, "head").carry_out("compile", plan)[1]
            compiled, metadata = nodes_in(manifest), manifest["metadata"]
            nodes |= {n.id: replace(n, compiled_sql=compiled[n.id].compiled_sql) for n in wanted}
    except KenpinError:
        notes.append(tr("The project did not compile, so no column was recognised as noise."))
    return Build("head", nodes, metadata, lambda: project.warehouse(read_only=True))


def _base(project: Project, manifest: Mapping[str, Any] | None, ids: set[str]) -> Build:
    def connect() -> AbstractContextManager[Warehouse]:
        return project.warehouse(read_only=True)

    if manifest is not None:
        return Build("base", nodes_in(manifest), manifest["metadata"], connect)
    # Both have the working tree's nodes, so only a missing table shows that one is new.
    with connect() as warehouse:
        nodes = {
            id: node
            for id, node in project.nodes.items()
            if id not in ids or (node.relation and warehouse.columns(node.relation) is not None)
        }
    if not ids & nodes.keys():
        raise KenpinError(
            tr(
                "The base has none of the tables, such as {relation}.",
                relation=project.nodes[min(ids)].relation,
            ),
            fix=tr("Check the target or schema, or build it first."),
        )
    return Build("base", nodes, project.manifest["metadata"], connect, is_its_own_code=False)


def _shared(
    ids: set[str], projects: tuple[Project, Project], base: Build, head: Build, notes: list[str]
) -> set[str]:
    """Return the nodes that both builds keep in one place. A table always equals itself."""
    homes = []
    for project in projects:
        with project.warehouse(read_only=True) as warehouse:
            homes.append(warehouse.identity)
    old, new = ({**project.target, "schema": "", "threads": 0} for project in projects)
    homes = ["", ""] if old == new else homes

    def place(node: Node, project: Project, home: str) -> object:
        if node.materialized == "external":
            return node.config.get("location") or (project.target.get("external_root"), node.name)
        return home, str(node.relation).lower()

    shared = {
        id
        for id in ids & base.nodes.keys() & head.nodes.keys()
        if place(base.nodes[id], projects[0], homes[0])
        == place(head.nodes[id], projects[1], homes[1])
    }
    if shared == ids:
        raise KenpinError(
            tr("The base and the head are the same tables, so there is nothing to compare."),
            fix=tr("Name another target or schema, or build both versions with --base REF."),
        )
    if shared:
        names = ", ".join(sorted(head.nodes[id].label for id in shared))
        notes.append(
            tr("Unchecked, since both builds keep them in the same place: {names}.", names=names)
        )
    return shared
