"""`kenpin diff --base REF`: build two versions of a project apart, and compare every table."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from kenpin.diff.incremental import add_incremental_runs
from kenpin.diff.models.all_models import ModelComparer
from kenpin.diff.models.changed_files import affected_nodes
from kenpin.diff.models.graph import Graph, selected_tables
from kenpin.diff.models.root_causes import find_root_causes
from kenpin.diff.outcome import outcome_of
from kenpin.diff.rules import DiffOptions
from kenpin.diff.scratch.databases import scratch_databases
from kenpin.diff.scratch.dbt_packages import have_same_packages, install_packages
from kenpin.diff.scratch.git_copies import CODE_SUFFIXES, Repository
from kenpin.diff.scratch.project_copy import ProjectCopy, scratch_project
from kenpin.diff.scratch.version import Loader, ScratchVersion, build_both
from kenpin.errors import KenpinError
from kenpin.progress import SILENT, Progress
from kenpin.project import Project, ProjectOptions
from kenpin.project.dbt import DbtError
from kenpin.project.lineage import lineage_of
from kenpin.project.versions import find_dbt
from kenpin.results import Outcome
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
        copies = _copy_both(real, repository, revisions, folder, stack)
        projects = [copy.project for copy in copies]
        graph = Graph(*(one.nodes for one in projects))
        files = repository.changed_files()
        chosen = _choose(projects, graph, files, revisions.everything, notes)
        lineage = lineage_of(projects[1].nodes)
        if not chosen:
            return outcome_of([], notes, lineage)
        needed = graph.upstream(chosen)
        versions = [
            ScratchVersion(copy, needed, revisions.loader, revisions.trusted, revisions.skip_hooks)
            for copy in copies
        ]
        for version in versions:
            version.prepare()

        comparer = ModelComparer(
            str(real.dialect), options or DiffOptions(), progress, _with_new_data(projects, files)
        )
        built = {node.id for version in versions for node in version.wanted}
        results = comparer.compare(*build_both(versions, needed), built)
        add_incremental_runs(results, versions, comparer, real.options.full_refresh)
        find_root_causes(results, graph)
        notes += [*comparer.flags.unused(), *_what_was_left_out(versions, revisions)]

    is_selection = bool(project.selection_flags())
    tables = (
        result
        for id, result in results.items()
        if id in chosen or (result.failed if id.startswith("source.") else not is_selection)
    )
    return outcome_of(tables, notes, lineage)


def _copy_both(
    real: Project, repository: Repository, revisions: Revisions, folder: Path, stack: ExitStack
) -> list[ProjectCopy]:
    databases = stack.enter_context(
        scratch_databases(real, folder, revisions.trusted, revisions.keep)
    )
    trees = {label: repository.make_room(folder / label / "tree") for label in ("base", "head")}
    roots = repository.copy_revision(trees["base"]), repository.copy_working_tree(trees["head"])
    reuse = have_same_packages(*roots)
    wanted_dbts = (revisions.base_dbt, revisions.head_dbt)
    copies = []
    for label, root, database, wanted in zip(trees, roots, databases, wanted_dbts, strict=True):
        dbt = find_dbt(wanted, real.adapter, real.progress) if wanted else real.options.dbt
        home = folder / label
        project = stack.enter_context(scratch_project(real, root, database.target, home, dbt))
        try:
            install_packages(project, repository, trees[label], reuse)
            real.progress.log(f"{label}: dbt {project.manifest['metadata']['dbt_version']}")
        except DbtError as error:
            name = f"the base, {revisions.base}" if label == "base" else "the working tree"
            raise KenpinError(f"In {name}: {error.problem}") from error
        copies.append(ProjectCopy(label, project, database, home))
    return copies


def _choose(
    projects: Sequence[Project],
    graph: Graph,
    files: Sequence[Path],
    everything: bool,
    notes: list[str],
) -> set[str]:
    """Return the nodes to report on."""
    selected, options = selected_tables(*projects), projects[0].options
    is_upgrade = len({project.options.dbt for project in projects}) > 1
    if everything or is_upgrade or options.select or options.selector or not files:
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


def _with_new_data(projects: Sequence[Project], files: Sequence[Path]) -> set[str]:
    """Return the nodes whose rows may differ with no sign of it in the compiled SQL."""
    old, new = (project.nodes for project in projects)
    sources = (id for id in old.keys() & new.keys() if new[id].kind == "source")
    found = {id for id in sources if old[id].relation_name != new[id].relation_name}
    for file in files:
        if file.suffix not in CODE_SUFFIXES:
            affected = affected_nodes(projects, file)
            found.update(new if affected is None else affected)
    return found


def _what_was_left_out(versions: Sequence[ScratchVersion], revisions: Revisions) -> Iterator[str]:
    exports = {
        node.label
        for version in versions
        for node in version.wanted
        if node.materialized == "external"
    }
    if exports:
        yield f"Compared as tables, with no file written or compared: {', '.join(sorted(exports))}."
    for statement in dict.fromkeys(sql for version in versions for sql in version.guard.left_out):
        yield f"Not run, since it reaches outside the scratch build: {statement}"
    if revisions.skip_hooks:
        yield "No hook ran (--skip-hooks), so what hooks do to a table is unchecked."
    if revisions.keep:
        for version in versions:
            database = version.database
            where = ", ".join(sorted(database.schemas or ())) or database.target["path"]
            yield f"Kept the {version.label}: tables in {where}, project in {version.project.root}"
