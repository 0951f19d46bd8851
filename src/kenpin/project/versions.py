"""Other versions of dbt, each in a cached environment made by uv."""

import os
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from filelock import FileLock

from kenpin.engines import engine_for
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.progress import Progress
from kenpin.project.agent_client import GATED, OLDEST
from kenpin.storage import explain_storage_errors

_VERSION = re.compile(r"(\d+)\.(\d+)(\.\d+)?")
# From this version on, adapters are numbered apart from dbt-core.
_DECOUPLED = (1, 8)
# Older dbt imports modules that newer Pythons have dropped.
_NEWEST_PYTHON = {(1, 4): 11, (1, 5): 11, (1, 6): 11, (1, 7): 12, (1, 8): 12}
# dbt 1.12 runs without this, which downloads a binary while it installs.
_LEFT_OUT = "dbt-core-experimental-parser; sys_platform == 'never'"
_LINES_QUOTED = 12


def find_dbt(wanted: str, adapter: str, progress: Progress) -> str | None:
    """Return the dbt for a version such as `1.8`, or for a path. None is the bundled one."""
    match = _VERSION.fullmatch(wanted)
    if not match:
        if shutil.which(wanted):
            return wanted
        raise KenpinError(
            tr("`{wanted}` is neither a dbt version nor a program.", wanted=wanted),
            fix=tr("Write a version such as 1.8 or 1.8.9, or the path of a dbt executable."),
        )
    if f"{metadata.version('dbt-core')}.".startswith(f"{wanted}."):
        return None
    series = int(match[1]), int(match[2])
    if not OLDEST <= series <= GATED[1]:
        raise KenpinError(
            tr("dbt {wanted} is too old.", wanted=wanted)
            if series < OLDEST
            else tr("dbt {wanted} is too new.", wanted=wanted),
            fix=tr("kenpin runs dbt 1.4 to 1.12."),
        )
    python = f"3.{min(sys.version_info.minor, _NEWEST_PYTHON.get(series, 99))}"
    # The same engine on both sides leaves dbt as the only change, and its files readable.
    engine = [f"{name}=={metadata.version(name)}" for name in engine_for(adapter).shared_packages]
    name = "-".join(["dbt", wanted, adapter, f"py{python}", *engine]).replace("==", "")
    folder = _cache() / name
    with explain_storage_errors(tr("write here"), str(folder.parent)):
        folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{folder}.lock"):
        if not (folder / "ready").exists() or not _program(folder, "python").exists():
            progress.log(
                tr(
                    "Installing dbt {wanted} with dbt-{adapter} into {folder}",
                    wanted=wanted,
                    adapter=adapter,
                    folder=folder,
                )
            )
            _install(folder, python, [*_requirements(wanted, series, adapter), *engine])
    return str(_program(folder, "dbt"))


def _requirements(version: str, series: tuple[int, int], adapter: str) -> list[str]:
    """
    >>> _requirements("1.7.4", (1, 7), "postgres")
    ['dbt-core==1.7.4', 'dbt-postgres==1.7.*', 'setuptools<81']
    """
    major, minor = series
    core = f"dbt-core=={version}" if version.count(".") == 2 else f"dbt-core=={version}.*"
    engine = engine_for(adapter)
    package = engine.dbt_package if engine.name == adapter else f"dbt-{adapter}"
    if series < _DECOUPLED:
        return [core, f"{package}=={major}.{minor}.*", "setuptools<81"]
    # The adapter of its day: the newest that is not numbered later.
    return [core, f"{package}>=1.8,<{major}.{minor + 1}", "fsspec"]


def _install(folder: Path, python: str, requirements: list[str]) -> None:
    from uv import find_uv_bin

    is_this_python = python == f"3.{sys.version_info.minor}"
    shutil.rmtree(folder, ignore_errors=True)
    overrides = folder.with_name(f"{folder.name}.overrides")
    overrides.write_text(_LEFT_OUT)
    install = ["pip", "install", "--compile-bytecode", "--overrides", overrides.name]
    for step in (
        ["venv", "--python", sys.executable if is_this_python else python, str(folder)],
        [*install, "--python", str(folder), *requirements],
    ):
        done = subprocess.run(
            [find_uv_bin(), *step], cwd=folder.parent, capture_output=True, text=True, check=False
        )
        if done.returncode:
            shutil.rmtree(folder, ignore_errors=True)
            reason = "\n".join(done.stderr.strip().splitlines()[-_LINES_QUOTED:])
            raise KenpinError(
                tr(
                    "could not install {package}:\n{reason}",
                    package=requirements[0],
                    reason=reason,
                ),
                fix=tr(
                    "Check the version and the network, or give the path of a dbt that you have."
                ),
            )
    (folder / "ready").touch()


def _cache() -> Path:
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kenpin"
    return Path(os.environ.get("KENPIN_CACHE_DIR") or home).absolute() / "environments"


def _program(folder: Path, name: str) -> Path:
    return folder / "Scripts" / f"{name}.exe" if os.name == "nt" else folder / "bin" / name
