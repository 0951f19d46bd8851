"""Run the tests again whenever the project's files change."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.progress import SILENT, Progress
from kenpin.project import Node, ProjectOptions
from kenpin.project.inputs import input_paths
from kenpin.project.nodes import ancestors
from kenpin.project.offline_profile import dbt_environment, resolve_options, without_profile
from kenpin.results import Outcome
from kenpin.unit.suite import Suite, TestOptions, open_suite

# The change time and the inode show an edit that keeps the size and the modification time.
_Stamps = dict[str, tuple[int, int, int, int]]

_SUFFIXES = (".sql", ".yml", ".yaml", ".csv", ".py", ".md", ".jinja", ".j2")
_PAUSE_SECONDS = 0.02


def watch(
    project: ProjectOptions, options: TestOptions, progress: Progress = SILENT
) -> Iterator[Outcome]:
    """Yield an outcome now, and one after each change, without end."""
    while True:
        paths = _watched(without_profile(project, options.adapter) if options.adapter else project)
        # Taken first, so that an edit during the parse is seen afterwards.
        stamps = _stamps(paths)
        with ExitStack() as stack:
            try:
                suite = stack.enter_context(open_suite(project, options, progress))
                yield suite.run(suite.tests)
            except KenpinError as error:
                yield Outcome("test", errors=[error])
                _next_change(paths, stamps)
                continue
            while edited := _take_edits(suite, _next_change(paths, stamps)):
                if outcome := _after_edits(suite, edited):
                    yield outcome


def _watched(project: ProjectOptions) -> list[Path]:
    with dbt_environment() as dotenv:
        return [*input_paths(resolve_options(project)), dotenv or Path(".env")]


def _take_edits(suite: Suite, files: list[Path]) -> list[Node]:
    """Return the edited models, or none if the project has to be parsed again."""
    edited = [suite.project.take_edit(file) for file in files]
    return [node for node in edited if node] if all(edited) else []


def _after_edits(suite: Suite, edited: list[Node]) -> Outcome | None:
    nodes, ids = suite.project.nodes, {node.id for node in edited}

    def is_affected(test: Node) -> bool:
        touched = [nodes[id] for id in suite.touched[test.id] if id in nodes]
        # A mock takes its columns from the models beneath it.
        return not ids.isdisjoint({*suite.touched[test.id], *ancestors(nodes, touched)})

    names = ", ".join(node.label for node in edited)
    # Those that did not pass run too, or this verdict would hide them.
    tests = [test for test in suite.tests if test.id in suite.unpassed or is_affected(test)]
    outcome = suite.run(tests)
    if not outcome.tests:
        suite.progress.log(tr("No selected test depends on {names}.", names=names))
        return None
    if len(tests) < len(suite.tests):
        outcome.notes.append(
            tr(
                "Tests that had passed and do not depend on {names} were not run again.",
                names=names,
            )
        )
    return outcome


def _next_change(paths: list[Path], stamps: _Stamps) -> list[Path]:
    """Wait for files to change and come to rest, bring `stamps` up to date, and return them."""
    last = stamps
    while True:
        started = time.perf_counter()
        now = _stamps(paths)
        if now != stamps and now == last:
            changed = [file for file in now | stamps if now.get(file) != stamps.get(file)]
            stamps.clear()
            stamps.update(now)
            return list(map(Path, changed))
        last = now
        # A large project is looked at less often, to keep a core free.
        time.sleep(
            _PAUSE_SECONDS
            if now != stamps
            else max(_PAUSE_SECONDS, 5 * (time.perf_counter() - started))
        )


def _stamps(paths: Iterable[Path]) -> _Stamps:
    stamps = {}
    for file in (file for path in paths for file in _files(path)):
        try:
            status = os.stat(file)  # noqa: PTH116 (Path objects would triple the time)
        except OSError:
            continue
        stamps[file] = (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino)
    return stamps


def _files(path: Path) -> Iterator[str]:
    if not path.is_dir():
        yield str(path)
    for folder, _, names in os.walk(path):
        # Editors keep their own files under names that start with a dot.
        yield from (f"{folder}{os.sep}{name}" for name in names if _is_input(name))


def _is_input(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) and not name.startswith(".")
