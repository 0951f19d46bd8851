"""dbt's commands on one project, whether it is the bundled dbt or the user's own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from kenpin.engines import engine_for
from kenpin.errors import KenpinError, MissingExtraError
from kenpin.language import tr
from kenpin.project.agent_client import Agent
from kenpin.project.duckdb_session import DuckDBSession
from kenpin.project.nodes import DbtRun, NodeResult
from kenpin.project.options import ProjectOptions, from_environment
from kenpin.project.profile import ResolvedProfile
from kenpin.project.stand_in import stand_in


class DbtError(KenpinError):
    """dbt could not start or finish a command."""

    def __init__(self, command: str, reason: str) -> None:
        super().__init__(
            tr(
                "dbt could not {command} the project:\n{reason}",
                command=command,
                reason=reason.strip(),
            )
        )


class Dbt:
    """From dbt 1.8 on, the project is parsed once. dbt uses `session` if it is given."""

    def __init__(
        self,
        agent: Agent,
        options: ProjectOptions,
        profile: ResolvedProfile,
        log: Callable[[str], None],
        session: DuckDBSession | None = None,
    ) -> None:
        self.agent = agent
        self.module = agent.module
        self._options = options
        self._adapter: str = profile.target["type"]
        self._log = log
        self._session = session
        self._is_parsed = False
        settings = {
            "SEND_ANONYMOUS_USAGE_STATS": "false",
            "USE_COLORS": "false",
            "TARGET_PATH": str(profile.target_path),
            **({"LOG_PATH": str(options.log_path)} if options.log_path else {}),
        }
        if agent.is_remote:
            # A view may name a file by a relative path, and is also read between dbt's commands.
            agent.module("commands").move_to(str(options.project_dir))
        self.commands = agent.module("commands").Commands(str(options.project_dir), settings)

    def parse(self) -> None:
        if self._is_parsed:
            return
        if self.agent.has_kenpin:
            require_adapter(self._adapter)
        flags = self._options.flags_for("build" if self.agent.can_gate else "ls")
        # With no database lent, dbt-duckdb loads no plugin's source while it parses.
        with self._running("parse"):
            self.commands.parse(
                flags, self._log, {"LOG_LEVEL": from_environment("LOG_LEVEL") or "warn"}
            )
        self._is_parsed = True

    def manifest(self) -> dict[str, Any]:
        """Return manifest.json's metadata, nodes, sources, unit_tests and macros, as they stand."""
        manifest: dict[str, Any] = self.commands.manifest()
        return manifest

    def list_ids(self, selection: Sequence[str]) -> list[str]:
        """Return the ids that these selection flags pick."""
        self.parse()
        with self._running(tr("select from")):
            ids: list[str] = self.commands.list_ids([*selection, *self._options.flags_for("ls")])
        return ids

    def compile(self, selection: Sequence[str]) -> DbtRun:
        self.parse()
        flags = [*selection, *self._options.flags_for("compile")]
        with self._running("compile"), self._database(None) as patches:
            return _run_of(self.commands.compile(flags, patches))

    def run(
        self,
        command: str,
        arguments: Sequence[str] = (),
        patches: Callable[[], Any] | None = None,
        settings: Mapping[str, str] | None = None,
    ) -> DbtRun:
        """Run a command with the options' flags. `patches` comes from a module of the agent."""
        flags = [command, *self._options.flags_for(command), *arguments]
        with self._running(command), self._database(patches) as patches:
            return _run_of(self.commands.run(flags, self._log, dict(settings or {}), patches))

    @contextmanager
    def _database(self, patches: Callable[[], Any] | None) -> Iterator[Callable[[], Any] | None]:
        with self._session.opened() if self._session else nullcontext():
            yield self._session.database.lent(patches) if self._session else patches

    @contextmanager
    def _running(self, action: str) -> Iterator[None]:
        try:
            with self._stand_in():
                yield
        except KenpinError:
            raise
        # dbt raises all kinds, and from another process they all look alike.
        except Exception as error:
            raise DbtError(action, str(error)) from error

    def _stand_in(self) -> AbstractContextManager[None]:
        assert self._options.project_dir
        return nullcontext() if self.agent.is_remote else stand_in(self._options.project_dir)


def require_adapter(adapter: str) -> None:
    if Agent().module("commands").has_adapter(adapter):
        return
    engine = engine_for(adapter)
    if (
        engine.name == adapter
        and engine.dbt_sends_through
        and engine.driver
        and engine.driver.extra
    ):
        raise MissingExtraError(tr("A {adapter} target", adapter=adapter), engine.driver.extra)
    raise KenpinError(
        tr("The bundled dbt has no `{adapter}` adapter.", adapter=adapter),
        fix=tr(
            "Install it beside kenpin (pip install dbt-{adapter}), or name your dbt with --dbt.",
            adapter=adapter,
        ),
    )


def _run_of(outcome: Mapping[str, Any]) -> DbtRun:
    return DbtRun(outcome["success"], tuple(NodeResult(**each) for each in outcome["results"]))
