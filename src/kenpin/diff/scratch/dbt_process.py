"""dbt in a process of its own, where it sends nothing that its guard has not admitted."""

import json
import re
import shlex
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from kenpin.diff.scratch.guard import Guard, NotIsolatedError
from kenpin.engines import Relation
from kenpin.progress import Progress
from kenpin.project import DbtRun, Project
from kenpin.project.subprocess_dbt import OwnDbt

_TAG = "kenpin_diff"
# These would have dbt build less than it is asked to, or read another build's tables.
_NARROWING = re.compile(
    r"DBT_(ENGINE_)?(DEFER.*|FAVOR_STATE.*|EMPTY|SAMPLE|FAIL_FAST|FULL_REFRESH|.*RESOURCE_TYPES"
    r"|QUIET|LOG_LEVEL)"
)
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


class GuardedDbt(OwnDbt):
    def __init__(self, project: Project, guard: Guard, label: str) -> None:
        super().__init__(project.options, project.profile, project.progress)
        self._project = project
        self._guard = guard
        self._label = label
        self._python = python_of(project.options.dbt)
        self._plan = Plan({})
        self._process: subprocess.Popen[str] | None = None
        self._is_stopped = False

    def carry_out(self, command: str, plan: Plan) -> tuple[DbtRun, dict[str, Any]]:
        """Run or compile the plan's nodes, with no tests. Return the results and the manifest."""
        self._plan = plan
        tests = ["resource_type:test"]
        if self._project.manifest.get("unit_tests"):
            tests.append("resource_type:unit_test")
        run = self.run(command, ["--select", f"tag:{_TAG}", "--exclude", *tests])
        return run, self._artifact("manifest.json") or {}

    def stop(self) -> None:
        """End a run that another thread is waiting for."""
        self._is_stopped = True
        if self._process:
            self._process.kill()

    def _call(self, command: str, arguments: Sequence[str], log: Progress) -> tuple[int, list[str]]:
        environment = self._environment()
        self._process = subprocess.Popen(
            [self._python, str(Path(__file__).with_name("inside_dbt.py"))],
            cwd=self.options.project_dir,
            env={
                name: text for name, text in environment.items() if not _NARROWING.fullmatch(name)
            },
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
        )
        lines: list[str] = []
        with suppress(BrokenPipeError), self._process as process:
            assert process.stdin
            assert process.stdout
            listener = threading.Thread(target=self._listen, args=(process.stderr, lines, log))
            listener.start()
            try:
                if not self._is_stopped:
                    plan = self._spelled([command, *arguments, *self.options.flags_for(command)])
                    self._converse(plan, process.stdout, process.stdin)
                    process.wait()
            finally:
                process.kill()
                listener.join()
        return self._process.wait(), lines

    def _converse(self, plan: object, questions: IO[str], answers: IO[str]) -> None:
        def send(message: object) -> None:
            answers.write(json.dumps(message, default=str) + "\n")
            answers.flush()

        send(plan)
        for question in map(json.loads, questions):
            if "schema" in question:
                self._guard.admit_schema(question["schema"])
            send(self._guard.admit(question["sql"]) if "sql" in question else None)

    def _listen(self, output: IO[str], lines: list[str], log: Progress) -> None:
        for line in output:
            lines.append(line.rstrip().replace("\x1b[0m", ""))
            if finished := _FINISHED.search(lines[-1]):
                log.log(f"{self._label}: {finished[1]}")

    def _spelled(self, arguments: list[str]) -> dict[str, object]:
        places = {
            id: {"database": place.database, "schema": place.schema, "relation_name": str(place)}
            for id, place in self._plan.places.items()
        }
        return {
            "arguments": arguments,
            "target": self._project.target,
            "lend_duckdb": self._project.duckdb is not None and not self.options.dbt,
            "tag": _TAG,
            "build": self._plan.build,
            "places": places,
            "default_place": next(iter(places.values()), None),
            "skip_hooks": self._plan.skip_hooks,
            "dropped_configs": _DROPPED_CONFIGS,
        }


def python_of(dbt: str | None) -> str:
    """Return the Python that a dbt executable runs on."""
    if dbt is None:
        return sys.executable
    program = Path(dbt).resolve()
    with program.open("rb") as file:
        first = file.readline(4096).decode(errors="replace")
    named = shlex.split(first[2:])[:1] if re.match(r"#!\S*python", first) else []
    for python in (*map(Path, named), program.with_name("python"), program.with_name("python.exe")):
        if python.is_file():
            return str(python)
    raise NotIsolatedError(
        f"{dbt} is not a dbt that runs on Python, so its statements cannot be checked.",
        fix="Give the dbt of a virtual environment, or a version such as --base-dbt 1.8.",
    )
