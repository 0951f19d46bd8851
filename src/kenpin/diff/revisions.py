"""`kenpin diff --base REF`: build two versions of a project apart, and compare every table."""

import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from kenpin.diff.deferral import find_deferred, tables_for_hooks
from kenpin.diff.estimate import check_price
from kenpin.diff.exports import add_file_changes, changed_copies
from kenpin.diff.incremental import add_incremental_runs
from kenpin.diff.models.all_models import ModelComparer
from kenpin.diff.models.build import Build, read_manifest
from kenpin.diff.models.changed_files import affected_nodes
from kenpin.diff.models.graph import Graph, selected_tables
from kenpin.diff.models.root_causes import find_root_causes
from kenpin.diff.outcome import outcome_of
from kenpin.diff.repeats import Repeats
from kenpin.diff.rules import DiffOptions
from kenpin.diff.scratch.databases import scratch_databases
from kenpin.diff.scratch.dbt_packages import have_same_packages, install_packages
from kenpin.diff.scratch.git_copies import CODE_SUFFIXES, Repository
from kenpin.diff.scratch.hooks import has_hooks
from kenpin.diff.scratch.project_copy import ProjectCopy, scratch_project
from kenpin.diff.scratch.version import Loader, ScratchVersion, Task, build_both, is_made
from kenpin.engines import Relation, engine_for
from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.progress import SILENT, Progress
from kenpin.project import Project, ProjectOptions
from kenpin.project.dbt import DbtError
from kenpin.project.lineage import lineage_of
from kenpin.project.meta import nodes_hiding_values
from kenpin.project.nodes import nodes_in
from kenpin.project.versions import find_dbt
from kenpin.results import Outcome
from kenpin.results.diff import TableDiff
from kenpin.samples import hiding_values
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
    # Read unchanged ancestors from the target, or from where the `state` manifest has them.
    defer: bool = False


def diff_revisions(
    project: ProjectOptions,
    revisions: Revisions,
    options: DiffOptions | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    """Writes only to scratch places, and raises `NotIsolatedError` where it cannot be sure."""
    real = Project(project, progress)
    repository = Repository(real.root, revisions.base)
    with ExitStack() as stack:
        copier = _Copier(real, repository, revisions, stack)
        return _Run(real, revisions, copier, repository.changed_files()).outcome(options)


class _Copier:
    """Makes scratch copies of the project, each with a database. They last as long as `stack`."""

    def __init__(
        self, real: Project, repository: Repository, revisions: Revisions, stack: ExitStack
    ) -> None:
        self._real, self._revisions, self._stack = real, revisions, stack
        self.repository = repository
        self._reuses_packages = True
        self._folder = stack.enter_context(scratch_folder()).resolve()
        if revisions.keep:
            self._folder = Path(tempfile.mkdtemp(prefix="kenpin-diff-")).resolve()
            real.progress.log(tr("Keeping both builds in {folder}", folder=self._folder))
        self._database_for = stack.enter_context(
            scratch_databases(real, self._folder, revisions.trusted, revisions.keep)
        )

    def copy(self, label: str) -> ProjectCopy:
        """Copy the working tree for `head`, and the base for any other label. Base comes first."""
        real, repository, is_head = self._real, self.repository, label == "head"
        database, home = self._database_for(label), self._folder / label
        tree = repository.make_room(home / "tree")
        root = repository.copy_working_tree(tree) if is_head else repository.copy_revision(tree)
        # Where the list has changed, what is installed may be either side's.
        self._reuses_packages &= have_same_packages(root, real.root)
        wanted = self._revisions.head_dbt if is_head else self._revisions.base_dbt
        dbt = find_dbt(wanted, real.adapter, real.progress) if wanted else real.options.dbt
        project = self._stack.enter_context(scratch_project(real, root, database.target, home, dbt))
        try:
            install_packages(project, repository, tree, self._reuses_packages)
            real.progress.log(f"{tr(label)}: dbt {_dbt_version(project)}")
        except DbtError as error:
            if is_head:
                raise KenpinError(
                    tr("In the working tree: {problem}", problem=error.problem)
                ) from error
            raise KenpinError(
                tr(
                    "In the base, {revision}: {problem}",
                    revision=repository.revision,
                    problem=error.problem,
                )
            ) from error
        return ProjectCopy(label, project, database, home)


class _Run:
    def __init__(
        self, real: Project, revisions: Revisions, copier: _Copier, files: Sequence[Path]
    ) -> None:
        self._real, self._revisions, self._copier, self._files = real, revisions, copier, files
        self._notes: list[str] = []
        self._copies = [copier.copy(translatable("base")), copier.copy(translatable("head"))]
        self._projects = [copy.project for copy in self._copies]
        self._graph = Graph(*(project.nodes for project in self._projects))
        self._is_upgrade = len({project.options.dbt for project in self._projects}) > 1
        self._affected = {file: affected_nodes(self._projects, file) for file in files}
        self._untraced = [file for file, ids in self._affected.items() if ids is None]
        changed = (id for ids in self._affected.values() for id in ids or ())
        is_all = self._is_upgrade or self._untraced
        # The nodes that a changed file or another dbt may affect.
        self._reached = set(self._graph.parents) if is_all else self._graph.downstream(changed)

    def outcome(self, options: DiffOptions | None) -> Outcome:
        tables: list[TableDiff] = []
        if chosen := self._choose():
            hidden = {id for p in self._projects for id in nodes_hiding_values(p.nodes, p.root)}
            with hiding_values(bool(hidden)):
                tables = self._compare(chosen, self._task(chosen, hidden), options or DiffOptions())
        return outcome_of(tables, self._notes, lineage_of(self._projects[1].nodes), self._base)

    @property
    def _base(self) -> str:
        repository = self._copier.repository
        name = f"{repository.revision} ({repository.commit[:7]})"
        return f"{name}, dbt {_dbt_version(self._projects[0])}" if self._is_upgrade else name

    def _choose(self) -> set[str]:
        """Return the nodes to report on."""
        selected, options = selected_tables(*self._projects), self._real.options
        is_asked = self._revisions.everything or options.select or options.selector
        if is_asked or self._is_upgrade or not self._files:
            return selected
        for file in self._untraced[:1]:
            self._notes.append(
                tr("{file} changed, which may affect any model, so all were compared.", file=file)
            )
        chosen = selected & self._reached
        if skipped := len(selected - self._graph.upstream(chosen)):
            self._notes.append(
                tr(
                    "No changed file reaches {skipped:,} of {total:,} tables, so those were "
                    "neither built nor compared. --all compares them too.",
                    skipped=skipped,
                    total=len(selected),
                )
            )
        return chosen

    def _task(self, chosen: set[str], hidden: Collection[str]) -> Task:
        revisions = self._revisions
        wanted = set(chosen)
        if not revisions.skip_hooks:
            wanted |= tables_for_hooks(self._real, self._projects)
        deferred = self._deferred(wanted) if revisions.defer else {}
        ids = self._graph.upstream(wanted, stop_at=deferred) - deferred.keys()
        return Task(
            ids, deferred, revisions.loader, revisions.trusted, revisions.skip_hooks, hidden
        )

    def _deferred(self, wanted: set[str]) -> dict[str, Relation]:
        nodes, state = self._projects[1].nodes, self._real.options.state
        unchanged = {
            id: nodes[id]
            for id in self._graph.upstream(wanted) - wanted - self._reached
            if id in nodes and is_made(nodes[id], self._revisions.loader)
        }
        built = nodes_in(read_manifest(self._real.root / state)) if state else None
        deferred = find_deferred(self._real, self._graph, wanted, unchanged, built)
        places = ", ".join(sorted(map(str, deferred.values())))
        self._notes.append(
            tr("Both sides read these as they were last built (--defer): {places}.", places=places)
            if deferred
            else tr("--defer found no unchanged ancestor that is built already and has rows.")
        )
        return deferred

    def _compare(self, chosen: set[str], task: Task, options: DiffOptions) -> list[TableDiff]:
        real, graph = self._real, self._graph
        versions = [ScratchVersion(copy, task) for copy in self._copies]
        if engine_for(real.adapter).bills_by_scan:
            real.progress.log(check_price(real, self._projects[1], task))
        for version in versions:
            version.prepare()
        new_data = _with_new_data(self._projects, self._affected)
        comparer = ModelComparer(str(real.dialect), options, real.progress, task.hidden, new_data)
        built = {node.id for version in versions for node in version.wanted}
        base, head = build_both(versions, task.ids)
        results = comparer.compare(base, head, built & graph.upstream(chosen))
        again = partial(self._build_again, task) if self._files or self._is_upgrade else None
        Repeats(comparer, graph, self._reached, again).set_aside(results, base, head)
        add_incremental_runs(results, versions, comparer, real.options.full_refresh, not again)
        reached = {id: result for id, result in results.items() if again and id in self._reached}
        add_file_changes(reached, self._projects[0].nodes, self._projects[1].nodes, True)
        find_root_causes(results, graph)
        self._notes += [*comparer.flags.unused(), *_what_was_left_out(versions, self._revisions)]
        is_selection = bool(real.options.selection_flags())
        tables = [
            result
            for id, result in results.items()
            if id in chosen or (result.failed if id.startswith("source.") else not is_selection)
        ]
        return [*tables, *changed_copies(versions[0].guard.exports, versions[1].guard.exports)]

    def _build_again(self, task: Task, ids: Collection[str]) -> Build:
        # Any model's hook may write to these tables.
        if task.skip_hooks or not has_hooks(self._projects[0], task.ids):
            task = replace(task, ids=self._graph.upstream(ids) & {*task.ids})
        version = ScratchVersion(self._copier.copy("again"), task)
        version.prepare()
        return version.run(task.ids)


def _dbt_version(project: Project) -> str:
    return str(project.manifest["metadata"]["dbt_version"])


def _with_new_data(
    projects: Sequence[Project], affected: Mapping[Path, set[str] | None]
) -> set[str]:
    """Return the nodes whose rows may differ with no sign of it in the compiled SQL."""
    old, new = (project.nodes for project in projects)
    sources = (id for id in old.keys() & new.keys() if new[id].kind == "source")
    found = {id for id in sources if old[id].relation_name != new[id].relation_name}
    for file, ids in affected.items():
        if file.suffix not in CODE_SUFFIXES:
            found.update(new if ids is None else ids)
    return found


def _what_was_left_out(versions: Sequence[ScratchVersion], revisions: Revisions) -> Iterator[str]:
    nodes = (node for version in versions for node in version.wanted)
    if exports := ", ".join(sorted({n.label for n in nodes if n.materialized == "external"})):
        yield tr(
            "Compared as rows and file options, with no file written: {exports}.", exports=exports
        )
    for statement in dict.fromkeys(sql for version in versions for sql in version.guard.left_out):
        yield tr(
            "Not run, since it reaches outside the scratch build: {statement}", statement=statement
        )
    if revisions.skip_hooks:
        yield tr("No hook ran (--skip-hooks), so what hooks do to a table is unchecked.")
    if revisions.keep:
        for version in versions:
            database = version.database
            where = ", ".join(sorted(database.schemas or ())) or database.target["path"]
            yield tr(
                "Kept the {side}: tables in {where}, project in {root}",
                side=tr(version.label),
                where=where,
                root=version.project.root,
            )
