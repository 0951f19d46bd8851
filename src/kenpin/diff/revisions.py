"""`kenpin diff --base REF`: build two versions of a project apart, and compare every table."""

import os
import tempfile
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from kenpin.diff.models.all_models import Comparison
from kenpin.diff.models.build import Build
from kenpin.diff.models.changed_files import affected_nodes
from kenpin.diff.models.graph import Graph, is_built, is_stateful
from kenpin.diff.models.root_causes import find_root_causes
from kenpin.diff.rules import FALSE_SAME, DiffOptions
from kenpin.diff.scratch.databases import scratch_databases
from kenpin.diff.scratch.dbt_packages import have_same_packages, install_packages
from kenpin.diff.scratch.git_copies import Repository
from kenpin.diff.scratch.version import Loader, ScratchVersion, scratch_project
from kenpin.errors import KenpinError
from kenpin.progress import SILENT, Progress
from kenpin.project import Project, ProjectOptions
from kenpin.project.dbt import DbtError
from kenpin.project.lineage import lineage_of
from kenpin.project.versions import find_dbt
from kenpin.results import Outcome
from kenpin.results.diff import TableDiff
from kenpin.storage import scratch_folder


@dataclass(frozen=True)
class Revisions:
    """The base is a git revision, and the head is the working tree."""

    base: str = "HEAD"
    # A version such as `1.8`, or the path of a dbt.
    base_dbt: str | None = None
    head_dbt: str | None = None
    # Compare tables that no changed file reaches, too.
    everything: bool = False
    keep: bool = False
    skip_hooks: bool = False
    # Python models, plugins and database functions that the user knows to write nothing.
    trusted: Sequence[str] = ()
    loader: Loader | None = None


def diff_revisions(
    project: ProjectOptions,
    revisions: Revisions,
    options: DiffOptions | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    """Writes only to scratch places, and raises `NotIsolatedError` where it cannot be sure."""
    real = Project(project, progress)
    repository = Repository(real.root, revisions.base)
    notes: list[str] = []
    with ExitStack() as stack:
        folder = stack.enter_context(scratch_folder()).resolve()
        if revisions.keep:
            folder = Path(tempfile.mkdtemp(prefix="kenpin-diff-")).resolve()
            progress.log(f"Keeping both builds in {folder}")
        sides = _check_out(real, repository, revisions, folder, stack)
        graph = Graph(*(side.project.nodes for side in sides))
        chosen = _choose(sides, graph, repository, revisions, notes)
        lineage = lineage_of(sides[1].project.nodes)
        if not chosen:
            return Outcome("diff", tables=[], notes=notes, lineage=lineage)
        needed = graph.upstream(chosen)
        for side in sides:
            side.check(needed, revisions.loader)
        for side in sides:
            side.prepare()

        comparison = Comparison(
            *_build(sides, needed), str(real.dialect), options or DiffOptions(), progress
        )
        results = comparison.run({node.id for side in sides for node in side.wanted})
        notes += comparison.unused_flags()
        _check_incremental_runs(sides, graph, comparison, results, real.options.full_refresh)
        find_root_causes(results, graph)
        notes += _what_was_left_out(sides, revisions)

    is_selection = bool(project.selection_flags())
    tables = [
        result
        for id, result in results.items()
        if id in chosen or (result.failed if id.startswith("source.") else not is_selection)
    ]
    notes += [FALSE_SAME] if any(not table.failed for table in tables) else []
    return Outcome("diff", tables=tables, notes=notes, lineage=lineage)


def _check_out(
    real: Project, repository: Repository, revisions: Revisions, folder: Path, stack: ExitStack
) -> list[ScratchVersion]:
    places = stack.enter_context(scratch_databases(real, folder, revisions.trusted, revisions.keep))
    trees = {label: repository.make_room(folder / label / "tree") for label in ("base", "head")}
    roots = repository.copy_revision(trees["base"]), repository.copy_working_tree(trees["head"])
    reuse = have_same_packages(*roots)
    versions = (revisions.base_dbt, revisions.head_dbt)
    sides = []
    for label, root, place, version in zip(trees, roots, places, versions, strict=True):
        dbt = find_dbt(version, real.adapter, real.progress) if version else real.options.dbt
        home = folder / label
        project = stack.enter_context(scratch_project(real, root, place.target, home, dbt))
        try:
            install_packages(project, repository, trees[label], reuse)
            real.progress.log(f"{label}: dbt {project.manifest['metadata']['dbt_version']}")
        except DbtError as error:
            name = f"the base, {revisions.base}" if label == "base" else "the working tree"
            raise KenpinError(f"In {name}: {error.problem}") from error
        sides.append(
            ScratchVersion(label, project, place, home, revisions.trusted, revisions.skip_hooks)
        )
    return sides


def _choose(
    sides: Sequence[ScratchVersion],
    graph: Graph,
    repository: Repository,
    revisions: Revisions,
    notes: list[str],
) -> set[str]:
    """Return the nodes to report on."""
    projects = [side.project for side in sides]
    options = projects[0].options
    selected = {
        node.id
        for project in projects
        for node in (project.selected if options.selection_flags() else project.nodes.values())
        if is_built(node)
    }
    if not selected:
        raise KenpinError("There is no model, seed or snapshot to compare.", fix="Check --select.")
    files = [Path(os.path.relpath(file, repository.project)) for file in repository.changed_files()]
    is_upgrade = len({project.options.dbt for project in projects}) > 1
    if revisions.everything or is_upgrade or options.select or options.selector or not files:
        return selected
    changed: set[str] = set()
    for file in files:
        affected = affected_nodes(projects, file)
        if affected is None:
            notes.append(f"{file} changed, which may affect any model, so all were compared.")
            return selected
        changed |= affected
    chosen = selected & graph.downstream(changed)
    if skipped := len(selected - graph.upstream(chosen)):
        notes.append(
            f"No changed file reaches {skipped:,} of {len(selected):,} tables, so those were "
            "neither built nor compared. --all compares them too."
        )
    return chosen


def _build(sides: Sequence[ScratchVersion], ids: Collection[str]) -> tuple[Build, Build]:
    with ThreadPoolExecutor(len(sides)) as pool:
        base, head = futures = [pool.submit(side.run, ids) for side in sides]
        try:
            for future in as_completed(futures):
                future.result()
        except BaseException:
            for side in sides:
                side.dbt.stop()
            raise
    return base.result(), head.result()


def _check_incremental_runs(
    sides: Sequence[ScratchVersion],
    graph: Graph,
    comparison: Comparison,
    results: dict[str, TableDiff],
    full_refresh: bool,
) -> None:
    """A fresh build never takes the `is_incremental()` branch, so run again on the real rows."""
    ready = set()
    for id, result in results.items():
        stateful = [side for side in sides if is_stateful(side.project.nodes.get(id))]
        if stateful and result.status in ("same", "different"):
            if not full_refresh and all(id in side.existing for side in stateful):
                ready.add(id)
                continue
            reason = "--full-refresh was given" if full_refresh else "its table does not exist yet"
            result.incremental = "unchecked"
            result.notes.append(f"unchecked: its run on an existing table, since {reason}.")
    if not ready:
        return
    comparison.progress.log("Running incremental models and snapshots on copies of their tables")
    sizes = {id: size for side in sides for id, size in side.restore(ready).items()}
    between = graph.downstream(ready) & graph.upstream(ready)
    comparison.base, comparison.head = _build(sides, between)
    for id, result in comparison.run(ready).items():
        results[id] = _merge(results[id], result, sizes[id], bool(comparison.changes[id]))


def _merge(fresh: TableDiff, again: TableDiff, existing_rows: int, is_changed: bool) -> TableDiff:
    """Report the fresh build, unless only the run on the existing table differs."""
    result = again if again.failed and not fresh.failed else fresh
    result.incremental = "same" if not again.failed else "error" if again.error else "different"
    run = f"its run on a copy of the existing table (rows: {existing_rows:,})"
    if result is again:
        result.notes.append(f"A fresh build is the same; this is {run}.")
    elif again.failed:
        result.notes.append(f"This is the fresh build; {run} is {again.status} too.")
    elif again.rows_after == existing_rows and is_changed:
        result.incremental = "unchecked"
        result.notes.append(f"unchecked: its code changed, but {run} had no new row to try it on.")
    elif again.rows_after == existing_rows:
        result.notes.append(f"Same in {run}, which added no row.")
    else:
        result.notes.append(f"Same in {run}.")
    result.not_compared += [one for one in again.not_compared if one not in result.not_compared]
    return result


def _what_was_left_out(sides: Sequence[ScratchVersion], revisions: Revisions) -> Iterator[str]:
    exports = {
        node.label for side in sides for node in side.wanted if node.materialized == "external"
    }
    if exports:
        yield f"Compared as tables, with no file written or compared: {', '.join(sorted(exports))}."
    for statement in dict.fromkeys(sql for side in sides for sql in side.guard.left_out):
        yield f"Not run, since it reaches outside the scratch build: {statement}"
    if revisions.skip_hooks:
        yield "No hook ran (--skip-hooks), so what hooks do to a table is unchecked."
    if revisions.keep:
        for side in sides:
            where = ", ".join(sorted(side.place.schemas or ())) or side.place.target["path"]
            yield f"Kept the {side.label}: tables in {where}, project in {side.project.root}"
