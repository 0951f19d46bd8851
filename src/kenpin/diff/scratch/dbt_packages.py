"""Gives each scratch copy the dbt packages that it asks for."""

import shutil
from pathlib import Path

from kenpin.diff.scratch.git_copies import Repository
from kenpin.diff.scratch.guard import NotIsolatedError
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project import Project
from kenpin.project.inputs import PACKAGE_LISTS, settings_of
from kenpin.project.options import PROJECT_FILE

_LOCK = "package-lock.yml"


def have_same_packages(base: Path, head: Path) -> bool:
    names = (*PACKAGE_LISTS, _LOCK)
    return all(settings_of(base, name) == settings_of(head, name) for name in names)


def install_packages(project: Project, repository: Repository, tree: Path, reuse: bool) -> None:
    """Run `dbt deps`, or with `reuse` copy what the working tree has installed."""
    if not any(settings_of(project.root, name).get("packages") for name in PACKAGE_LISTS):
        return
    path = str(settings_of(project.root).get("packages-install-path", "dbt_packages"))
    folder, installed = project.root / path, repository.project / path
    if "{{" in path or not folder.resolve().is_relative_to(tree):
        raise NotIsolatedError(
            tr(
                "packages would be installed in `{path}`, which may be outside the repository.",
                path=path,
            ),
            fix=tr("Give packages-install-path a plain path inside it."),
        )
    # The copy of a revision has the packages that were committed with it.
    if not any(folder.glob(f"*/{PROJECT_FILE}")):
        if (reuse or repository.tracks(installed)) and any(installed.glob("*")):
            shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree(installed, folder, symlinks=True)
        elif not project.run("deps").success:
            raise KenpinError(tr("dbt could not install the packages."), fix=tr("Try `dbt deps`."))
    # dbt links a local package, and each side must read its own version of it.
    for package in filter(Path.is_symlink, folder.iterdir()):
        real = (installed / package.readlink()).resolve()
        if real.is_relative_to(repository.root) and not real.is_relative_to(tree):
            package.unlink()
            package.symlink_to(tree / real.relative_to(repository.root))
