"""Where a project's files are, found without a parse, as the project may be broken."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from kenpin.errors import KenpinError
from kenpin.project.options import (
    PROFILES_FILE,
    PROJECT_FILE,
    ProjectOptions,
    find_project,
    from_environment,
)

PACKAGE_LISTS = ("packages.yml", "dependencies.yml")

_CODE = (".sql", ".py", ".yml", ".yaml")
_SAMPLES_SET = re.compile(rb"""\bsamples['"]?\s*[:=]\s*['"]?(false|no|off|0|\{\{)""", re.I)
_TOP_FILES = (
    *(PROJECT_FILE, *PACKAGE_LISTS),
    *("selectors.yml", "catalogs.yml", "vars.yml", ".dbtignore"),
)
_FOLDERS = {
    "test-paths": "tests",
    "macro-paths": "macros",
    "model-paths": "models",
    "snapshot-paths": "snapshots",
    "seed-paths": "seeds",
    "function-paths": "functions",
    "analysis-paths": "analyses",
}


def settings_of(root: Path, name: str = PROJECT_FILE) -> dict[str, Any]:
    """Return a project's YAML file, unrendered. One that cannot be read is for dbt to report."""
    try:
        settings = yaml.safe_load((root / name).read_bytes())
    except (OSError, yaml.YAMLError):
        return {}
    return settings if isinstance(settings, dict) else {}


def target_folder(options: ProjectOptions) -> Path:
    """Return where dbt writes its artifacts, unless only dbt can render that."""
    root = find_project(options.project_dir)
    configured = str(settings_of(root).get("target-path") or "target")
    given = options.target_path or from_environment("TARGET_PATH")
    return root / (given or ("target" if "{{" in configured else configured))


def code_folders(root: Path) -> Iterator[Path]:
    settings = settings_of(root)
    for key, default in _FOLDERS.items():
        folders = settings.get(key)
        yield from (
            root / str(name) for name in (folders if isinstance(folders, list) else [default])
        )


def may_hide_values(options: ProjectOptions) -> bool:
    """Whether the project, if there is one, has `samples: false`. A parse would take seconds."""
    try:
        root = find_project(options.project_dir)
    except KenpinError:
        return False
    files = [file for folder in code_folders(root) for file in folder.rglob("*")]
    code = (f for f in [root / PROJECT_FILE, *files] if f.suffix in _CODE and f.is_file())
    return any(_SAMPLES_SET.search(file.read_bytes()) for file in code)


def packages_folder(root: Path) -> Path:
    return root / str(settings_of(root).get("packages-install-path", "dbt_packages"))


def input_paths(options: ProjectOptions) -> list[Path]:
    """Return the files and folders that dbt's parser reads. Takes resolved options."""
    assert options.project_dir
    assert options.profiles_dir
    paths = [options.profiles_dir / PROFILES_FILE]
    for root in (options.project_dir, *packages_folder(options.project_dir).glob("*")):
        paths += [*(root / name for name in _TOP_FILES), *code_folders(root)]
    return paths
