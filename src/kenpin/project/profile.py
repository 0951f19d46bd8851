"""The project's target, rendered by dbt's own code, and where dbt writes its artifacts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kenpin.errors import KenpinError, suggest
from kenpin.language import tr
from kenpin.project.agent import AgentError
from kenpin.project.agent_client import Agent
from kenpin.project.options import PROFILES_FILE, PROJECT_FILE, ProjectOptions, find_project
from kenpin.redact import remember_secret, remember_secrets_in

_from_env_files: set[str] = set()


@dataclass(frozen=True)
class ResolvedProfile:
    project_name: str
    profile_name: str
    target_name: str
    # The target's block of profiles.yml, rendered.
    target: dict[str, Any]
    target_path: Path


def load_env_files(options: ProjectOptions, agent: Agent) -> None:
    """Take up the `.env` that this dbt would read here, and then the project's own."""
    load = agent.module("commands").load_env_file

    def take_up(folder: Path) -> None:
        added = load(str(folder))
        os.environ.update(added)
        _from_env_files.update(added)

    take_up(Path.cwd())
    take_up(find_project(options.project_dir))


def forget_env_files() -> None:
    """One project's `.env` must not reach the next."""
    while _from_env_files:
        os.environ.pop(_from_env_files.pop(), None)


def resolve_profile(options: ProjectOptions, agent: Agent | None = None) -> ResolvedProfile:
    """Takes resolved options. The bundled dbt stands in for one that is too old to be asked."""
    assert options.project_dir
    assert options.profiles_dir
    for name, value in os.environ.items():
        if name.startswith("DBT_ENV_SECRET"):
            remember_secret(value)
    agent = agent if agent and agent.can_gate else Agent()

    _parse_yaml(options.vars or "", "--vars")
    with _blamed_on("--vars"):
        reader = agent.module("profile").ProfileReader(options.vars or "{}")
    with _blamed_on(str(options.project_dir / PROJECT_FILE)):
        project_name, name, target_path = reader.project(str(options.project_dir), options.profile)

    file = str(options.profiles_dir / PROFILES_FILE)
    read_yaml(Path(file))
    with _blamed_on(file):
        known = reader.profile_names(str(options.profiles_dir))
        if name not in known:
            raise KenpinError(
                tr("there is no profile `{name}`.", name=name), file=file, fix=suggest(name, known)
            )
        target_name, target = reader.target(name, options.target)
    remember_secrets_in(target)
    for key in ("password", "pass", "token"):
        # dbt would quote the value, in its log too.
        if isinstance(target.get(key), list | dict):
            problem = tr("`{key}` must be text. Put its value in quotes.", key=key)
            raise KenpinError(problem, file=file)
    if not target.get("type"):
        raise KenpinError(
            tr("the target `{target_name}` has no `type`.", target_name=target_name),
            file=file,
            fix=tr("Add one: `type: duckdb`."),
        )
    return ResolvedProfile(
        project_name=project_name,
        profile_name=name,
        target_name=target_name,
        target=target,
        target_path=options.project_dir / (options.target_path or target_path or "target"),
    )


def read_yaml(file: Path) -> object:
    return _parse_yaml(file.read_bytes(), str(file))


def _parse_yaml(text: str | bytes, place: str) -> object:
    """dbt's own message for bad YAML quotes the lines nearby, passwords included."""
    import yaml

    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise KenpinError(
            tr("this is not valid YAML."),
            file=place,
            line=mark.line + 1 if mark else None,
            fix=tr(
                "Save it as UTF-8, check the indentation, and quote values that hold punctuation."
            ),
        ) from None


@contextmanager
def _blamed_on(place: str) -> Iterator[None]:
    try:
        yield
    except AgentError as error:
        raise KenpinError(str(error), file=place) from None
