"""A project's target, rendered by dbt's own code. It needs no adapter."""

from __future__ import annotations

import importlib
import os
from contextlib import contextmanager
from typing import Any, Iterator

from . import AgentError, private


@contextmanager
def _dbts_errors() -> Iterator[None]:
    try:
        yield
    except importlib.import_module("dbt_common.exceptions").DbtBaseException as error:
        raise AgentError(str(getattr(error, "msg", error)).strip()) from None


class ProfileReader:
    """Each step reads one thing that the user wrote, so that its error can name the place."""

    def __init__(self, variables: str) -> None:
        private.start_invocation(dict(os.environ))
        with _dbts_errors():
            self._renderer = private.profile_renderer(variables)
        self._profiles: Any = None

    def project(self, root: str, profile: str | None) -> tuple[str, str, str | None]:
        """Return the project's name, its profile's name, and its `target-path`."""
        with _dbts_errors():
            project = private.raw_project(root)
            named = self._renderer.render_value(project.get("profile"))
            name = private.profile_class().pick_profile_name(profile, named)
            path = project.get("target-path")
            if path:
                variables = self._renderer.ctx_obj.cli_vars
                path = private.project_renderer(root, variables).render_value(path)
        return str(project.get("name")), name, path

    def profile_names(self, folder: str) -> list[str]:
        with _dbts_errors():
            self._profiles = private.raw_profiles(folder)
        profiles = self._profiles if isinstance(self._profiles, dict) else {}
        return [str(name) for name, profile in profiles.items() if isinstance(profile, dict)]

    def target(self, profile: str, name: str | None) -> tuple[str, dict[str, Any]]:
        """Return the target's name, and its block of profiles.yml."""
        with _dbts_errors():
            name, target = private.profile_class().render_profile(
                self._profiles[profile], profile, name, self._renderer
            )
        return str(name), target
