"""A dbt profile that renders models as the real one does, with no credentials at hand."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import yaml

from kenpin.errors import KenpinError, suggest
from kenpin.language import tr
from kenpin.project.dbt import require_adapter
from kenpin.project.options import PROFILES_FILE, ProjectOptions, find_project
from kenpin.project.profile import read_yaml
from kenpin.project.stand_in import STAND_IN
from kenpin.redact import remember_secret, remember_secrets_in

_PROFILE = "offline"
_ALIASES = {"project": "database", "dbname": "database", "dataset": "schema", "pass": "password"}
# What decides the names of relations.
_NAMING_KEYS = ("database", "schema", "path")


def without_profile(options: ProjectOptions, adapter: str) -> ProjectOptions:
    """Return options that render for this adapter, and read no profile of the user's."""
    if adapter not in _placeholders():
        raise KenpinError(
            tr("`{adapter}` is not an --adapter.", adapter=adapter),
            fix=suggest(adapter, _placeholders()),
        )
    return replace(options, profiles_dir=STAND_IN, profile=_PROFILE, target=adapter)


@contextmanager
def dbt_environment() -> Iterator[Path | None]:
    """Have dbt read its `.env` file, and yield that. The variables are dropped at the end."""
    from dbt_common.context import set_invocation_context

    with patch.dict(os.environ):
        from dbt.cli import main

        if file := main.find_dotenv(usecwd=True):
            main.load_dotenv(file, override=False)
        set_invocation_context(dict(os.environ))
        for name, value in os.environ.items():
            if name.startswith("DBT_ENV_SECRET"):
                remember_secret(value)
        yield Path(file) if file else None


def resolve_options(options: ProjectOptions) -> ProjectOptions:
    root = find_project(options.project_dir)
    with _offering_no_profile():
        return replace(options, project_dir=root).resolved()


def offline_profile(flags: Any) -> tuple[Any, dict[str, Any]]:
    """Return dbt's Profile, and the target's settings less those whose variable is not set."""
    from dbt.config.profile import Profile
    from dbt.config.renderer import ProfileRenderer
    from dbt.config.runtime import load_profile
    from dbt_common.exceptions import DbtBaseException

    render_value, render_profile = ProfileRenderer.render_value, Profile.render_profile
    target: dict[str, Any] = {}

    def value_or_none(renderer: Any, value: Any, keypath: Any = None) -> Any:
        try:
            return render_value(renderer, value, keypath)
        except DbtBaseException:
            if keypath in (None, ("type",)):
                raise
            return None

    def completed_profile(*arguments: Any) -> tuple[str, dict[str, Any]]:
        name, settings = render_profile(*arguments)
        target.update(settings)
        remember_secrets_in(target)
        return name, _completed(settings) if settings.get("type") else settings

    file = Path(flags.PROFILES_DIR, PROFILES_FILE)
    read_yaml(file)
    with (
        _offering_no_profile(),
        patch.object(ProfileRenderer, "render_value", value_or_none),
        patch.object(Profile, "render_profile", completed_profile),
    ):
        try:
            return load_profile(flags.PROJECT_DIR, flags.VARS, flags.PROFILE, flags.TARGET), target
        except DbtBaseException as error:
            raise KenpinError(str(getattr(error, "msg", error)).strip(), file=str(file)) from None


def _completed(target: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings with placeholders for whatever a connection would need."""
    from dbt.config.profile import Profile
    from dbt.exceptions import DbtProfileError

    require_adapter(target["type"])
    # Given no project, BigQuery's adapter would ask Google's SDK for one.
    placeholders = {**_placeholders().get(target["type"], {}), "type": target["type"]}
    given = {
        _ALIASES.get(key, key): value for key, value in target.items() if value not in ("", None)
    }
    try:
        Profile._credentials_from_profile(placeholders | given, "", "")
    except DbtProfileError:
        given = {key: given[key] for key in _NAMING_KEYS if key in given}
    return placeholders | given


@contextmanager
def _offering_no_profile() -> Iterator[None]:
    try:
        yield
    except KenpinError as error:
        offer = tr(
            "To test with no profile, add --adapter {adapters}.", adapters="|".join(_placeholders())
        )
        error.fix = f"{error.fix} {offer}" if error.fix else offer
        raise


def _placeholders() -> dict[str, dict[str, Any]]:
    return dict(yaml.safe_load((STAND_IN / PROFILES_FILE).read_bytes())[_PROFILE]["outputs"])
