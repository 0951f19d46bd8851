"""dbt in a process of its own, where it sends nothing that its guard has not admitted."""

import re
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from kenpin.diff.scratch.guard import Guard
from kenpin.engines import Relation
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project import DbtRun, Project
from kenpin.project.agent_client import Agent, RemoteAgent
from kenpin.project.dbt import Dbt
from kenpin.project.duckdb_session import DuckDBSession

_TAG = "kenpin_diff"
# These would have dbt build less than it is asked to, or read another build's tables.
_NARROWING = (
    *("DEFER", "DEFER_TO_STATE", "DEFER_STATE", "FAVOR_STATE", "FAVOR_STATE_MODE", "EMPTY"),
    *("SAMPLE", "FAIL_FAST", "FULL_REFRESH", "RESOURCE_TYPES", "EXCLUDE_RESOURCE_TYPES"),
)
_SETTINGS = {
    **dict.fromkeys((*_NARROWING, "QUIET", "LOG_LEVEL", "USE_V2_PARSER"), ""),
    "LOG_FORMAT": "text",
}
# These reach past a node's own table.
_DROPPED_CONFIGS = ("grant_access_to", "location_root")
_FINISHED = re.compile(r"(?:^|\s\s)(\d+ of \d+ (?:OK|ERROR|SKIP)\b.*?)(?: \.+)?(?: +\[.*)?$")


@dataclass
class Plan:
    # The nodes to run, each with any nodes to wait for that dbt does not know of.
    build: Mapping[str, Sequence[str]]
    # Where nodes go, in place of their real schemas.
    places: Mapping[str, Relation] = field(default_factory=dict)
    skip_hooks: bool = False


class GuardedDbt:
    def __init__(self, project: Project, guard: Guard, label: str) -> None:
        self._project = project
        self._guard = guard
        self._label = label
        self._agent: Agent | None = None
        self._refusal: Exception | None = None
        self._turn = threading.Lock()

    def carry_out(self, command: str, plan: Plan) -> tuple[DbtRun, dict[str, Any]]:
        """Run or compile the plan's nodes, with no tests. Return the results and the manifest."""
        project = self._project
        tests = ["resource_type:test"]
        if project.manifest.get("unit_tests"):
            tests.append("resource_type:unit_test")
        agent = self._agent = RemoteAgent(project.options.dbt, lambda line: None)
        try:
            if self._refusal:
                raise self._refusal
            # The bundled dbt reads S3 here as it does under `kenpin build`.
            is_lent = project.duckdb and agent.has_kenpin
            session = DuckDBSession(project.target, project.root, agent) if is_lent else None
            options = replace(project.options, dbt_flags=())
            dbt = Dbt(agent, options, project.profile, self._log, session)
            patches = agent.module("scratch").patches(
                self._spelled(plan),
                self._ending_dbt(self._guard.admit),
                self._ending_dbt(self._guard.admit_schema),
            )
            selection = ["--select", f"tag:{_TAG}", "--exclude", *tests]
            return dbt.run(command, selection, patches, _SETTINGS), dbt.manifest()
        except KenpinError as error:
            raise self._refusal or error from None
        finally:
            agent.close()

    def stop(self, reason: Exception | None = None) -> None:
        """End a run that another thread is waiting for."""
        self._refusal = self._refusal or reason or KenpinError(tr("The build was stopped."))
        if self._agent:
            self._agent.close()

    def _ending_dbt(self, admit: Callable[[str], object]) -> Callable[[str], object]:
        """dbt must not get the chance to catch a refusal and carry on."""

        def ask(text: str) -> object:
            try:
                with self._turn:
                    return admit(text)
            except Exception as error:
                self.stop(error)
                raise

        return ask

    def _log(self, text: str) -> None:
        for finished in filter(None, map(_FINISHED.search, text.splitlines())):
            self._project.progress.log(f"{tr(self._label)}: {finished[1]}")

    def _spelled(self, plan: Plan) -> dict[str, object]:
        places = {
            id: {"database": place.database, "schema": place.schema, "relation_name": str(place)}
            for id, place in plan.places.items()
        }
        return {
            "sends_through": self._project.engine.dbt_sends_through,
            "tag": _TAG,
            "build": {id: list(parents) for id, parents in plan.build.items()},
            "places": places,
            "default_place": next(iter(places.values()), None),
            "skip_hooks": plan.skip_hooks,
            "dropped_configs": _DROPPED_CONFIGS,
        }
