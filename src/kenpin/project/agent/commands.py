"""Runs dbt's commands, and keeps the parsed project between them."""

from __future__ import annotations

import contextvars
import functools
import importlib.metadata
import importlib.util
import io
import json
import os
import re
import sys
from contextlib import ExitStack, contextmanager, redirect_stdout
from typing import Any, Callable, Iterator, Optional

from . import private

# Makes a context manager, which is held while dbt runs.
Patches = Optional[Callable[[], Any]]

# dbt adds one to an error that is not its own, even Ctrl-C. Its log file keeps it.
_STACK_TRACE = re.compile(r"[\d:.]+ +Traceback \(most recent call last\)")
# For kenpin's own questions, which must not pass for the user's last command.
_UNRECORDED = {"LOG_LEVEL": "none", "WRITE_JSON": "false", "WARN_ERROR": ""}


@functools.lru_cache(maxsize=None)
def version() -> str | None:
    try:
        return importlib.metadata.version("dbt-core")
    except importlib.metadata.PackageNotFoundError:
        return None


def series() -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version() or "")[:2])


def has_adapter(name: str) -> bool:
    return name.isidentifier() and importlib.util.find_spec(f"dbt.adapters.{name}") is not None


def move_to(folder: str) -> None:
    os.chdir(folder)


@contextmanager
def inside(folder: str) -> Iterator[None]:
    before = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(before)


def load_env_file(folder: str) -> dict[str, str]:
    """Load the `.env` that this dbt would, if started in `folder`. Return what it added."""
    if series() < (1, 12):
        return {}
    dotenv = importlib.import_module("dotenv")
    known = set(os.environ)
    with inside(folder):
        dotenv.load_dotenv(dotenv.find_dotenv(usecwd=True), override=False)
    return {name: value for name, value in os.environ.items() if name not in known}


def combined(*patches: Patches) -> Patches:
    @contextmanager
    def every() -> Iterator[None]:
        with ExitStack() as stack:
            for patch in filter(None, patches):
                stack.enter_context(patch())
            yield

    return every


def result_entry(result: Any) -> dict[str, Any]:
    node = getattr(result, "node", None)
    return {
        "id": node.unique_id if node else "",
        "status": str(result.status),
        "message": None if result.message is None else str(result.message),
        "failures": result.failures,
        "seconds": result.execution_time,
        "compiled_path": getattr(node, "compiled_path", None),
    }


class Commands:
    """`settings` are dbt's environment variables, less `DBT_`; an empty one is unset.

    Every version reads these, while the flags for them have moved.
    """

    def __init__(self, root: str, settings: dict[str, str]) -> None:
        # dbt's adapter works only on a thread that has these variables.
        self.context = contextvars.copy_context()
        self._root = root
        self._settings = settings
        self._manifest: Any = None
        self._is_reusable = False

    def parse(self, flags: list[str], log: Callable[[str], None], settings: dict[str, str]) -> None:
        """Parse as `dbt build` would with these flags."""
        self._is_reusable = False
        if series() < (1, 8):
            self._invoke(["ls", *flags], lambda text: None, {**settings, "WRITE_JSON": "false"})
            return
        self._invoke(["build", *flags], log, settings, lambda: private.only_parsing(self._keep))
        self._is_reusable = True

    def manifest(self) -> dict[str, Any]:
        sections = {
            name: {
                id: node.to_dict(omit_none=False)
                for id, node in getattr(self._manifest, name, {}).items()
            }
            for name in ("nodes", "sources", "unit_tests", "macros", "exposures")
        }
        return {"metadata": self._manifest.metadata.to_dict(), **sections}

    def entries(self, ids: list[str]) -> list[dict[str, Any]]:
        return [self._manifest.nodes[id].to_dict(omit_none=False) for id in ids]

    def list_ids(self, flags: list[str]) -> list[str]:
        output = ["--output", "json", "--output-keys", "unique_id"]
        lines, _ = self._invoke(["ls", *flags, *output], lambda text: None, _UNRECORDED)
        return [json.loads(line)["unique_id"] for line in lines or ()]

    def compile(self, flags: list[str], patches: Patches) -> dict[str, Any]:
        """dbt would stop at the first model that fails; here each gets its own answer."""
        settings = {**_UNRECORDED, "FAIL_FAST": "false"}
        patches = combined(private.compiling_past_errors, patches)
        return self.run(["compile", *flags], lambda text: None, settings, patches)

    def run(
        self,
        arguments: list[str],
        log: Callable[[str], None],
        settings: dict[str, str],
        patches: Patches = None,
    ) -> dict[str, Any]:
        if self._is_reusable:
            for node in self._manifest.nodes.values():
                private.forget_compilation(node)
        result, success = self._invoke(arguments, log, settings, patches)
        results = [result_entry(each) for each in getattr(result, "results", ())]
        return {"success": bool(success), "results": results}

    def _invoke(
        self,
        arguments: list[str],
        log: Callable[[str], None],
        settings: dict[str, str],
        patches: Patches = None,
    ) -> tuple[Any, bool]:
        with ExitStack() as stack:
            stack.enter_context(inside(self._root))
            stack.enter_context(_dbt_variables({**self._settings, **settings}))
            # dbt copies this into its log and artifacts, where kenpin's own flags do not belong.
            stack.enter_context(private.replaced(sys, "argv", ["dbt", *arguments]))
            stack.enter_context(redirect_stdout(_LogStream(log)))
            # dbt's modules import one another in a circle, which only this order resolves.
            main = importlib.import_module("dbt.main" if series() < (1, 5) else "dbt.cli.main")
            private.forget_deprecations()
            if not self._is_reusable:
                stack.enter_context(private.on_parsed(self._keep))
            if patches is not None:
                stack.enter_context(patches())
            try:
                return self._call(main, arguments)
            finally:
                self.context = contextvars.copy_context()

    def _keep(self, manifest: Any) -> None:
        self._manifest = manifest

    def _call(self, main: Any, arguments: list[str]) -> tuple[Any, bool]:
        if series() < (1, 5):
            return private.invoke_without_runner(arguments)
        outcome = main.dbtRunner(self._manifest if self._is_reusable else None).invoke(arguments)
        if outcome.exception:
            raise outcome.exception
        return outcome.result, outcome.success


@contextmanager
def _dbt_variables(settings: dict[str, str]) -> Iterator[None]:
    names = [prefix + name for name in settings for prefix in ("DBT_", "DBT_ENGINE_")]
    before = {name: os.environ.pop(name) for name in names if name in os.environ}
    os.environ.update({f"DBT_{name}": value for name, value in settings.items() if value})
    try:
        yield
    finally:
        for name in names:
            os.environ.pop(name, None)
        os.environ.update(before)


class _LogStream(io.TextIOBase):
    """Hands on whole lines, so that secrets in them can be masked."""

    def __init__(self, log: Callable[[str], None]) -> None:
        self._log = log
        self._unfinished = ""

    def write(self, text: str) -> int:
        if _STACK_TRACE.match(text):
            return len(text)
        *lines, self._unfinished = (self._unfinished + text).split("\n")
        if lines:
            self._log("\n".join(lines).replace("\x1b[0m", ""))
        return len(text)
