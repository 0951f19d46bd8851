"""The user's own dbt, version 1.4 or later, run as a subprocess."""

import json
import os
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from kenpin.errors import KenpinError
from kenpin.progress import SILENT, Progress
from kenpin.project.dbt import LIST_IDS, Dbt, DbtError, ids_in
from kenpin.project.nodes import DbtRun, NodeResult

_ERROR_HEADING = "Encountered an error"
_LINES_QUOTED = 20
_SECONDS_TO_CANCEL = 30


@dataclass
class OwnDbt(Dbt):
    _listed: dict[tuple[str, ...], list[str]] = field(default_factory=dict, init=False)

    def manifest(self) -> dict[str, Any]:
        # `dbt ls` writes the manifest in every version; `dbt parse` only in later ones.
        self.list_ids(self.options.selection_flags())
        manifest = self._artifact("manifest.json")
        if manifest is None:
            raise KenpinError(
                f"it wrote no manifest.json in {self.profile.target_path}.",
                file=self.options.dbt,
                fix="Give --dbt the path of dbt 1.4 or later.",
            )
        return manifest

    def list_ids(self, selection: Sequence[str]) -> list[str]:
        if tuple(selection) not in self._listed:
            if not self._listed:
                (self.profile.target_path / "manifest.json").unlink(missing_ok=True)
            code, lines = self._call("ls", [*selection, *LIST_IDS], SILENT)
            if code:
                raise DbtError("parse", _reason(lines))
            self._listed[tuple(selection)] = ids_in(lines)
        return self._listed[tuple(selection)]

    def run(self, command: str, arguments: Sequence[str]) -> DbtRun:
        # An earlier command's results must not pass for this one's.
        (self.profile.target_path / "run_results.json").unlink(missing_ok=True)
        code, lines = self._call(
            command, arguments, SILENT if command == "compile" else self.progress
        )
        results = (self._artifact("run_results.json") or {}).get("results", [])
        if code not in (0, 1) or (code and not results):
            raise DbtError(command, _reason(lines))
        return DbtRun(code == 0, tuple(map(_node_result, results)))

    def _artifact(self, name: str) -> dict[str, Any] | None:
        file = self.profile.target_path / name
        return json.loads(file.read_bytes()) if file.is_file() else None

    def _call(self, command: str, arguments: Sequence[str], log: Progress) -> tuple[int, list[str]]:
        assert self.options.dbt
        lines = []
        try:
            process = subprocess.Popen(
                [self.options.dbt, command, *arguments, *self.options.flags_for(command)],
                cwd=self.options.project_dir,
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            raise KenpinError(f"could not start: {error.strerror}", file=self.options.dbt) from None
        with process:
            try:
                for line in process.stdout or ():
                    lines.append(line.rstrip().replace("\x1b[0m", ""))
                    log.log(lines[-1])
            except BaseException:
                _stop(process)
                raise
        return process.returncode, lines

    def _environment(self) -> dict[str, str]:
        """Every version reads these variables, while the flags for them have moved."""
        settings = {
            "SEND_ANONYMOUS_USAGE_STATS": "false",
            "USE_COLORS": "false",
            "LOG_FORMAT": "text",
            "WRITE_JSON": "true",
            "TARGET_PATH": str(self.profile.target_path),
            "PROJECT_DIR": str(self.options.project_dir),
            "PROFILES_DIR": str(self.options.profiles_dir),
            **({"LOG_PATH": str(self.options.log_path)} if self.options.log_path else {}),
        }
        overriding = {f"DBT_ENGINE_{name}" for name in settings}
        return {
            **{name: value for name, value in os.environ.items() if name not in overriding},
            **{f"DBT_{name}": value for name, value in settings.items()},
            "DO_NOT_TRACK": "1",
            "PYTHONUNBUFFERED": "1",
            "PYTHONIOENCODING": "utf-8",
        }


def _stop(process: subprocess.Popen[str]) -> None:
    process.terminate()
    try:
        process.wait(_SECONDS_TO_CANCEL)
    except subprocess.TimeoutExpired:
        process.kill()


def _reason(lines: list[str]) -> str:
    starts = [number + 1 for number, line in enumerate(lines) if _ERROR_HEADING in line]
    shown = lines[starts[-1] :][:_LINES_QUOTED] if starts else lines[-_LINES_QUOTED:]
    return "\n".join(shown) or "It printed nothing."


def _node_result(result: dict[str, Any]) -> NodeResult:
    return NodeResult(
        id=result["unique_id"],
        status=result["status"],
        message=result.get("message"),
        failures=result.get("failures"),
        seconds=result.get("execution_time") or 0.0,
    )
