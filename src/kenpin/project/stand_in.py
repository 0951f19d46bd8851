"""Lets the bundled dbt parse a project that uses dbt-unit-testing, without that package."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any
from unittest.mock import patch

from kenpin.language import tr
from kenpin.project.inputs import PACKAGE_LISTS, code_folders, packages_folder, settings_of

PACKAGE = "dbt_unit_testing"
STAND_IN = Path(__file__).with_name("stand_in_package")

_SPELLINGS = (PACKAGE.encode(), b"dbt-unit-testing")


def needs_stand_in(root: Path) -> bool:
    """Say whether the project lists or calls the package, and has not installed it."""
    if any(map(_is_the_package, packages_folder(root).glob("*"))):
        return False
    code = (file for folder in code_folders(root) for file in folder.rglob("*.sql"))
    return any(map(_mentions_the_package, chain((root / name for name in PACKAGE_LISTS), code)))


@contextmanager
def stand_in(root: Path, always: bool = False) -> Iterator[None]:
    """Have dbt find kenpin's package of that name among the installed ones. Nothing is written.

    With `always`, it also takes the place of an installed copy.
    """
    if not always and not needs_stand_in(root):
        yield
        return
    from dbt.config.runtime import RuntimeConfig

    load = RuntimeConfig.load_dependencies

    def load_with_stand_in(config: Any, base_only: bool = False) -> Any:
        if config.dependencies is None and not base_only:
            folders = [*_other_packages(config, root), STAND_IN]
            projects = dict(load(config, base_only=True))
            config.dependencies = projects | dict(config.load_projects(folders))
        return load(config, base_only)

    with patch.object(RuntimeConfig, "load_dependencies", load_with_stand_in):
        yield


def _other_packages(config: Any, root: Path) -> list[Path]:
    """dbt only counts packages, and would take the stand-in for one that is missing."""
    from dbt.exceptions import DbtProjectError

    installed = [path for path in config._get_project_directories() if not _is_the_package(path)]
    listed = [entry for entry in config.packages.packages if not _names_it(entry, root)]
    if len(listed) > len(installed):
        raise DbtProjectError(
            tr(
                "A package in {file} is not installed. Run `dbt deps`.",
                file=config.packages_specified_path,
            )
        )
    return installed


def _is_the_package(folder: Path) -> bool:
    return settings_of(folder).get("name") == PACKAGE


def _names_it(entry: Any, root: Path) -> bool:
    if (local := getattr(entry, "local", None)) and (root / local).is_dir():
        return _is_the_package(root / local)
    return any(spelling in repr(entry).encode() for spelling in _SPELLINGS)


def _mentions_the_package(file: Path) -> bool:
    if not file.is_file() or not os.access(file, os.R_OK):
        return False
    content = file.read_bytes()
    if file.name not in PACKAGE_LISTS:
        return f"{PACKAGE}.".encode() in content
    return any(spelling in content for spelling in _SPELLINGS)
