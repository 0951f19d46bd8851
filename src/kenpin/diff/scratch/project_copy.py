"""A project whose target, artifacts and logs are not the real ones."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from kenpin.diff.scratch.databases import ScratchDatabase
from kenpin.project import Project


class ProjectCopy(NamedTuple):
    # `base` or `head`.
    label: str
    project: Project
    database: ScratchDatabase
    # All that it writes on this machine is in here.
    folder: Path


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
