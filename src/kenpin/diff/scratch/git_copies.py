"""Scratch copies of a git revision and of the working tree. The repository is only read."""

import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project.inputs import packages_folder, settings_of
from kenpin.project.options import PROJECT_FILE
from kenpin.storage import explain_storage_errors, scratch_folder

CODE_SUFFIXES = {".sql", ".py", ".yml", ".yaml", ".md", ".jinja", ".liquid"}
_NOT_DATA = {".git", ".kenpin", ".user.yml", "__pycache__", "node_modules", "dbt_modules"}
# Folders that dbt writes, by their key in dbt_project.yml.
_WRITTEN = {"target-path": "target", "log-path": "logs", "packages-install-path": "dbt_packages"}
_LEVELS_ABOVE = 2
_SUBMODULE = "160000"


class Repository:
    def __init__(self, project: Path, revision: str) -> None:
        self.root = self.project = project
        problem = KenpinError(
            tr("--base needs a git repository, and this project is in none."),
            file=str(project),
            fix=tr("Commit the project to git, or compare built tables with --base-target."),
        )
        self.root = Path(self._git("rev-parse", "--show-toplevel", problem=problem)[0].strip())
        self.root = self.root.resolve()
        problem = KenpinError(
            tr("git knows no revision `{revision}`.", revision=revision),
            fix=tr("Name a branch, tag or commit. In CI, fetch it first: git fetch origin main"),
        )
        commit = ("--verify", "--end-of-options", f"{revision}^{{commit}}")
        self.revision = revision
        self.commit = self._git("rev-parse", *commit, problem=problem)[0].strip()
        settings = settings_of(project)
        self._written = {project / str(settings.get(key, path)) for key, path in _WRITTEN.items()}

    def make_room(self, folder: Path) -> Path:
        """Return an empty folder for a copy, from which `../data` leads where it really does."""
        for real in (*reversed(self.root.parents), self.root)[1:][-_LEVELS_ABOVE:]:
            folder.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):
                for neighbour in set(real.parent.iterdir()) - {real}:
                    (folder / neighbour.name).symlink_to(neighbour)
            folder /= real.name
        folder.mkdir(exist_ok=True)
        return folder

    def copy_revision(self, into: Path) -> Path:
        """Write out the revision, with the working tree's data. Return the project's folder."""
        # An index of its own leaves the repository's alone; `git archive` may leave files out.
        with scratch_folder() as folder:
            index = {"GIT_INDEX_FILE": str(folder / "index")}
            self._git("-c", "core.splitIndex=false", "read-tree", self.commit, environment=index)
            whole = ("--all", "--ignore-skip-worktree-bits", f"--prefix={into}/")
            self._git("checkout-index", *whole, environment=index)
        project = into / self.project.relative_to(self.root)
        if not (project / PROJECT_FILE).is_file():
            raise KenpinError(
                tr("`{revision}` has no dbt project in this folder.", revision=self.revision),
                file=str(self.project),
                fix=tr("Name a revision that has it."),
            )
        for module in self._submodules:
            if module in self._tracked_changes:
                raise KenpinError(
                    tr(
                        "the submodule `{module}` is not as it was in `{revision}`.",
                        module=module,
                        revision=self.revision,
                    ),
                    fix=tr("Build both versions, and compare them with --base-target."),
                )
        self._fill(into, [*self._submodules], link=False)
        self._fill(into, self._shared, link=True)
        return project

    def copy_working_tree(self, into: Path) -> Path:
        """Copy the working tree, with links to its data. Return the project's folder."""
        self._fill(into, [*self._git("ls-files", "-z"), *self._new_code], link=False)
        self._fill(into, self._shared, link=True)
        return into / self.project.relative_to(self.root)

    def changed_files(self) -> list[Path]:
        """Return the files that the two copies do not share, from the project's folder."""
        files = (self.root / name for name in [*self._tracked_changes, *self._new_code])
        packages = packages_folder(self.project)
        are_committed = self.tracks(packages)
        kept = (
            file
            for file in files
            if not self._is_left_out(file) or (are_committed and file.is_relative_to(packages))
        )
        return [Path(os.path.relpath(file, self.project)) for file in kept]

    def tracks(self, packages: Path) -> bool:
        """Whether the dbt packages in a folder are committed, and so are part of the code."""
        pattern = f":(glob){os.path.relpath(packages, self.root)}/*/{PROJECT_FILE}"
        is_inside = packages.resolve().is_relative_to(self.root)
        return is_inside and bool(self._git("ls-files", "-z", "--", pattern))

    @cached_property
    def _tracked_changes(self) -> list[str]:
        # Unlike `git diff`, this never rewrites the index.
        names = self._git("diff-index", "--name-only", "--no-renames", "-z", self.commit, "--")
        return [name for name in names if not self._is_as_committed(name)]

    def _is_as_committed(self, name: str) -> bool:
        """git lists a file that was only touched, until its index is refreshed."""
        if name not in self._blobs or not (self.root / name).is_file():
            return False
        return self._git("hash-object", "--", name)[0].strip() == self._blobs[name]

    @cached_property
    def _blobs(self) -> dict[str, str]:
        entries = (entry.split("\t", 1) for entry in self._git("ls-tree", "-r", "-z", self.commit))
        return {name: facts.split()[2] for facts, name in entries}

    @cached_property
    def _submodules(self) -> list[str]:
        entries = self._git("ls-files", "--stage", "-z")
        return [entry.split("\t", 1)[1] for entry in entries if entry.startswith(_SUBMODULE)]

    @cached_property
    def _untracked(self) -> list[str]:
        return self._git("ls-files", "--others", "--exclude-standard", "-z")

    @cached_property
    def _new_code(self) -> list[str]:
        return [name for name in self._untracked if self._is_code(self.root / name)]

    @cached_property
    def _shared(self) -> list[str]:
        ignored = ("--others", "--ignored", "--exclude-standard", "--directory", "-z")
        return [*self._git("ls-files", *ignored), *({*self._untracked} - {*self._new_code})]

    def _is_code(self, file: Path) -> bool:
        if file.suffix.lower() in CODE_SUFFIXES or file.is_dir():
            return True
        for folder in file.parents if file.suffix.lower() == ".csv" else ():
            if (folder / PROJECT_FILE).is_file():
                seeds = settings_of(folder).get("seed-paths") or ["seeds"]
                return any(file.is_relative_to(folder / str(path)) for path in seeds)
        return False

    def _is_left_out(self, path: Path) -> bool:
        return any(
            part.name in _NOT_DATA or part in self._written or (part / "pyvenv.cfg").is_file()
            for part in (path, *path.parents)
            if part.is_relative_to(self.root) and part != self.root
        )

    def _files(self, path: Path) -> Iterator[Path]:
        if self._is_left_out(path):
            return
        if path.is_dir() and not path.is_symlink():
            for child in path.iterdir():
                yield from self._files(child)
        elif path.is_file() or path.is_symlink():
            yield path

    def _fill(self, into: Path, names: list[str], link: bool) -> None:
        with explain_storage_errors(tr("copy the project"), str(self.root)):
            for file in (file for name in names for file in self._files(self.root / name)):
                copy = into / file.relative_to(self.root)
                # Through a linked folder, the copy would land in something real.
                if os.path.lexists(copy) or not copy.parent.resolve().is_relative_to(into):
                    continue
                copy.parent.mkdir(parents=True, exist_ok=True)
                if file.is_symlink() and not file.resolve().is_relative_to(self.root):
                    copy.symlink_to(file.resolve())
                # dbt rewrites some YAML files, and Windows seldom allows links.
                elif link and file.suffix not in CODE_SUFFIXES and os.name != "nt":
                    copy.symlink_to(file)
                else:
                    shutil.copy2(file, copy, follow_symlinks=False)

    def _git(
        self,
        *arguments: str,
        problem: KenpinError | None = None,
        environment: dict[str, str] | None = None,
    ) -> list[str]:
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self.root,
                env={**os.environ, "GIT_OPTIONAL_LOCKS": "0", **(environment or {})},
                capture_output=True,
                check=False,
            )
        except OSError as error:
            raise KenpinError(
                tr("--base needs git: {error}.", error=error.strerror), fix=tr("Install it.")
            ) from None
        if done.returncode:
            said = os.fsdecode(done.stderr).strip()
            raise problem or KenpinError(tr("git failed: {error}", error=said))
        return [part for part in os.fsdecode(done.stdout).split("\0") if part]
