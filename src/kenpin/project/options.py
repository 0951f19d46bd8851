"""dbt's own flags, and the defaults that dbt gives them."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from kenpin.errors import KenpinError
from kenpin.language import tr

if TYPE_CHECKING:
    from kenpin.engines import ScanBudget

PROJECT_FILE = "dbt_project.yml"
PROFILES_FILE = "profiles.yml"

# The flags of `dbt build` that change what is selected or compiled before it runs.
_ALSO_FOR = {
    **dict.fromkeys(("--indirect-selection", "--version-check"), ("ls", "compile")),
    **dict.fromkeys(("--resource-type", "--resource-types"), ("ls",)),
    **dict.fromkeys(("--exclude-resource-type", "--exclude-resource-types"), ("ls",)),
    **dict.fromkeys(("--defer", "--defer-state", "--favor-state"), ("compile",)),
}


@dataclass(frozen=True)
class ProjectOptions:
    """What is left out comes from dbt's environment variables, then from dbt's defaults."""

    project_dir: Path | None = None
    profiles_dir: Path | None = None
    profile: str | None = None
    target: str | None = None
    select: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    selector: str | None = None
    # YAML, as typed after --vars.
    vars: str | None = None
    threads: int | None = None
    full_refresh: bool = False
    # The next three are relative to the project folder.
    state: Path | None = None
    target_path: Path | None = None
    log_path: Path | None = None
    # The user's own dbt executable; None is the bundled one.
    dbt: str | None = None
    # Any other flags of `dbt build`, as typed: ("--defer", "--indirect-selection", "cautious").
    dbt_flags: tuple[str, ...] = ()
    # What kenpin's own queries may scan where that is billed, as "500GiB" or as a run's account.
    scan_budget: "ScanBudget | str | None" = None

    @property
    def builds_part_of_the_rows(self) -> bool:
        """Whether dbt is told to build from no rows, or from a sample."""
        flags = {word.partition("=")[0] for word in self.dbt_flags}
        is_empty = "--empty" in flags or is_set_in_environment("EMPTY")
        return bool(is_empty or "--sample" in flags or from_environment("SAMPLE"))

    def budget(self) -> "ScanBudget":
        from kenpin.engines import ScanBudget, parse_size

        if isinstance(self.scan_budget, str):
            return ScanBudget(parse_size(self.scan_budget))
        return self.scan_budget or ScanBudget()

    def resolved(self) -> "ProjectOptions":
        """Fill in the defaults, so that the options mean the same from any working folder."""
        root = find_project(self.project_dir)
        profiles = self.profiles_dir or _path_from_environment("PROFILES_DIR")
        return replace(
            self,
            project_dir=root,
            profiles_dir=_find_profiles(profiles, root),
            profile=self.profile or from_environment("PROFILE"),
            target=self.target or from_environment("TARGET"),
            full_refresh=self.full_refresh or is_set_in_environment("FULL_REFRESH"),
            target_path=self.target_path or _path_from_environment("TARGET_PATH"),
            dbt=self.dbt and find_executable(self.dbt),
        )

    def flags_for(self, command: str) -> list[str]:
        """Return the flags, apart from the selection, that this dbt command takes.

        >>> ProjectOptions(target="ci", threads=2, full_refresh=True).flags_for("test")
        ['--target', 'ci', '--threads', '2']
        >>> ProjectOptions(dbt_flags=("--resource-type", "model", "seed", "-q")).flags_for("ls")
        ['--resource-type', 'model', 'seed']
        """
        runs_nodes = command in ("build", "compile", "retry", "run", "seed", "snapshot", "test")
        values = {
            "--project-dir": self.project_dir,
            "--profiles-dir": self.profiles_dir,
            "--profile": self.profile,
            "--target": self.target,
            "--vars": self.vars,
            "--threads": self.threads if runs_nodes else None,
            "--state": self.state if runs_nodes or command == "ls" else None,
        }
        flags = [part for flag, value in values.items() if value for part in (flag, str(value))]
        if self.full_refresh and command in ("build", "compile", "run", "seed"):
            flags.append("--full-refresh")
        is_taken = takes_all = command in ("build", "retry")
        for word in self.dbt_flags:
            if word.startswith("-") and not takes_all:
                name = word.partition("=")[0].replace("--no-", "--", 1)
                is_taken = command in _ALSO_FOR.get(name, ())
            flags += [word] if is_taken else []
        return flags

    def selection_flags(self) -> list[str]:
        """
        >>> ProjectOptions(select=("a+", "b"), exclude=("c",)).selection_flags()
        ['--select', 'a+', 'b', '--exclude', 'c']
        """
        return [
            *(["--select", *self.select] if self.select else []),
            *(["--exclude", *self.exclude] if self.exclude else []),
            *(["--selector", self.selector] if self.selector else []),
        ]


def from_environment(name: str) -> str | None:
    """Return one of dbt's variables, under its newer name or its older one."""
    return os.environ.get(f"DBT_ENGINE_{name}") or os.environ.get(f"DBT_{name}")


def is_set_in_environment(name: str) -> bool:
    return (from_environment(name) or "").strip().lower() in ("1", "true", "t", "yes", "y", "on")


def _path_from_environment(name: str) -> Path | None:
    return Path(value) if (value := from_environment(name)) else None


def _first_holding(name: str, folders: Iterable[Path]) -> Path | None:
    return next((path.resolve() for path in folders if (path / name).is_file()), None)


def find_project(given: Path | None) -> Path:
    """Return the project's folder: the one given, DBT_PROJECT_DIR, or the nearest one above."""
    given = given or _path_from_environment("PROJECT_DIR")
    start = Path.cwd()
    if found := _first_holding(PROJECT_FILE, [given] if given else [start, *start.parents]):
        return found
    raise KenpinError(
        tr("there is no {project_file} here.", project_file=PROJECT_FILE),
        file=str(given or start),
        fix=tr("Run this inside a dbt project, or name its folder with --project-dir."),
    )


def _find_profiles(given: Path | None, root: Path) -> Path:
    folders = [given] if given else list(dict.fromkeys([root, Path.cwd(), Path.home() / ".dbt"]))
    if found := _first_holding(PROFILES_FILE, folders):
        return found
    raise KenpinError(
        tr(
            "There is no {profiles_file} in {folders}.",
            profiles_file=PROFILES_FILE,
            folders=tr(" or ").join(map(str, folders)),
        ),
        fix=tr("Put one in the project folder, or name its folder with --profiles-dir."),
    )


def find_executable(name: str) -> str:
    if found := shutil.which(Path(name).expanduser()):
        # Not resolved: a virtual environment's programs may be links.
        return str(Path(found).absolute())
    raise KenpinError(
        tr("this is not a program that can be run."),
        file=name,
        fix=tr("Give --dbt the path of a dbt executable, such as .venv/bin/dbt."),
    )
