"""kenpin's handle on the agent: in this process for the bundled dbt, else in that dbt's Python."""

import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import IO, Any

from kenpin.engines import ConnectionLostError
from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.project import agent
from kenpin.project.agent.channel import GREETING, Channel

# The versions of dbt whose builds kenpin can step into, and the oldest that it can run at all.
GATED = ((1, 8), (1, 12))
OLDEST = (1, 4)

_LINES_QUOTED = 20
_SECONDS_TO_EXIT = 5
_WITHOUT_GATE = translatable(
    "Without --dbt, kenpin uses its own. To keep this dbt, run `kenpin load`, then `dbt build`, "
    "then `kenpin audit`: a loss is reported, but nothing is held back."
)


class Agent:
    """The bundled dbt's. A module of the agent is the module itself."""

    # Whether this process is not dbt's, and whether dbt's Python is kenpin's own.
    is_remote = False
    has_kenpin = True

    def module(self, name: str) -> Any:
        """Return a module of `project/agent`, or with a dot in its name any that dbt can import."""
        return self._import(name if "." in name else f".{name}")

    @cached_property
    def version(self) -> str | None:
        """dbt-core's version, if that is installed."""
        version: str | None = self.module("commands").version()
        return version

    @cached_property
    def series(self) -> tuple[int, ...]:
        return tuple(self.module("commands").series())

    @property
    def can_gate(self) -> bool:
        return GATED[0] <= self.series <= GATED[1]

    def close(self) -> None:
        """End dbt's process, if it has one, at once."""

    def _import(self, name: str) -> Any:
        return import_module(name, agent.__name__)


class RemoteAgent(Agent):
    """dbt in a process of its own, which ends when this object or kenpin does."""

    is_remote = True

    def __init__(self, dbt: str | None, log: Callable[[str], None]) -> None:
        self.has_kenpin = dbt is None
        process = _start(python_of(dbt))
        assert process.stdin
        assert process.stdout
        self._end = weakref.finalize(self, _end, process)
        printed: deque[str] = deque(maxlen=_LINES_QUOTED)
        relay = threading.Thread(target=_relay, args=(process.stderr, log, printed), daemon=True)
        relay.start()

        def lost() -> KenpinError:
            code = process.wait()
            relay.join(1)
            how = (
                tr("dbt's process was killed by signal {signal}.", signal=-code)
                if code < 0
                else tr("dbt's process ended with exit code {code}.", code=code)
            )
            return ConnectionLostError("\n".join([how, *printed]), file=dbt)

        if not any(line.endswith(GREETING) for line in process.stdout):
            raise lost()
        self._channel = Channel(process.stdout, process.stdin, lost)
        # On Windows, Ctrl-C reaches dbt's process by itself.
        self._channel.on_interrupt = lambda: (
            None if os.name == "nt" else process.send_signal(signal.SIGINT)
        )
        threading.Thread(target=_listen, args=(self._channel, process.stdout), daemon=True).start()

    def close(self) -> None:
        self._end()

    def _import(self, name: str) -> Any:
        return self._channel.root(name)


def start_agent(dbt: str | None, log: Callable[[str], None]) -> Agent:
    """Return the agent of a dbt executable, or of the bundled dbt for None."""
    if dbt is None:
        return Agent()
    started = RemoteAgent(dbt, log)
    if started.version is None or not OLDEST <= started.series <= GATED[1]:
        raise _cannot_run(dbt, started.version)
    return started


def require_gate(started: Agent, dbt: str | None) -> None:
    if not started.can_gate:
        raise KenpinError(
            tr(
                "this is dbt {version}. kenpin can audit a model before it is built, and hold "
                "back a table or an export, only in dbt 1.8 to 1.12. Nothing was run.",
                version=started.version,
            ),
            file=dbt,
            fix=tr(_WITHOUT_GATE),
        )


def python_of(dbt: str | None) -> str:
    """Return the Python that a dbt executable runs on."""
    if dbt is None:
        return sys.executable
    program = Path(dbt).resolve()
    with program.open("rb") as file:
        first = file.readline(4096).decode(errors="replace")
    if not first.startswith("#!") and program.suffix != ".exe":
        raise _cannot_run(dbt, None)
    named = [word for word in first[2:].split() if re.search(r"python\S*$", word)]
    beside = [str(program.with_name(name)) for name in ("python", "python.exe")]
    for python in (*(named if first.startswith("#!") else ()), *beside):
        if found := shutil.which(python):
            return str(found)
    raise _cannot_run(dbt, None)


def _cannot_run(dbt: str, version: str | None) -> KenpinError:
    problem = (
        tr(
            "this is dbt {version}, and kenpin works inside dbt 1.4 to 1.12 only. Nothing was run.",
            version=version,
        )
        if version
        else tr(
            "this is not dbt Core 1.x in a Python environment, and kenpin cannot work inside dbt "
            "2, the dbt Cloud CLI or a wrapper script. Nothing was run."
        )
    )
    return KenpinError(problem, file=dbt, fix=tr(_WITHOUT_GATE))


def _start(python: str) -> "subprocess.Popen[bytes]":
    try:
        return subprocess.Popen(
            [python, str(Path(agent.__file__).with_name("__main__.py"))],
            env={**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # Ctrl-C is passed on once, and only while dbt is at work.
            start_new_session=True,
        )
    except OSError as error:
        raise KenpinError(
            tr("could not start: {error}", error=error.strerror), file=python
        ) from None


def _listen(channel: Channel, incoming: IO[bytes]) -> None:
    with incoming:
        channel.listen()


def _relay(output: IO[bytes], log: Callable[[str], None], printed: deque[str]) -> None:
    with output:
        for line in output:
            printed.append(line.decode(errors="replace").rstrip())
            log(printed[-1])


def _end(process: "subprocess.Popen[bytes]") -> None:
    """The agent exits as soon as its input is closed."""
    assert process.stdin
    with suppress(OSError, subprocess.TimeoutExpired):
        process.stdin.close()
        process.wait(_SECONDS_TO_EXIT)
    process.kill()
    process.wait()
