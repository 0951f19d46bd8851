"""The state file of `run -c`: Embulk's own keys, and beside them what Embulk forgets."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import Field

from kenpin.embulk.document import Document, read_document, to_yaml
from kenpin.embulk.settings import Settings, check
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.storage import lock_for, scratch_folder, write_text

FORMAT_VERSION = 1
# Embulk ignores a top-level key that it does not know.
_SECTION = "kenpin"


class _Memory(Settings):
    version: int
    position: dict[str, Any] = Field(default={})
    rows_seen: int | None = None
    outputs: list[str] = Field(default=[])
    files: dict[str, str] = Field(default={})


@dataclass
class State:
    """What earlier runs did. A run changes it as it goes, and it is saved only after success."""

    path: Path | None = None
    # What is merged over the config.
    diff: Document = field(default_factory=dict)
    # `last_path` and the like as kenpin left them, to notice when someone else moves them.
    position: dict[str, Any] = field(default_factory=dict)
    # Each file that needs no loading, with its fingerprint.
    files: dict[str, str] = field(default_factory=dict)
    # How many rows of a database input lie at or before `last_record`.
    rows_seen: int | None = None
    # Output files that hold the rows of earlier runs.
    outputs: list[str] = field(default_factory=list)

    def move_to(self, key: str, value: object) -> None:
        self.diff["in"] = {**self.diff.get("in", {}), key: value}
        self.position[key] = value

    def is_ours(self, key: str) -> bool:
        """Tell whether kenpin wrote this key of `in`, rather than Embulk or the user."""
        return key in self.position and self.position[key] == self.diff.get("in", {}).get(key)

    def save(self) -> None:
        if self.path:
            memory = {
                "position": self.position,
                "rows_seen": self.rows_seen,
                "outputs": self.outputs,
                "files": self.files,
            }
            kept = {key: value for key, value in memory.items() if value not in (None, [], {})}
            section = {"version": FORMAT_VERSION, **kept}
            write_text(
                str(self.path), to_yaml({"in": {}, "out": {}, **self.diff, _SECTION: section})
            )


def read_state(path: Path | None) -> State:
    if path is None or not path.exists():
        return State(path)
    diff = {key: value for key, value in read_document(path).items() if value is not None}
    if not isinstance(diff.get("in", {}), dict) or "type" in diff.get("in", {}):
        fix = tr("Give -c a file of its own, such as diff.yml: each run rewrites it.")
        raise KenpinError(tr("this is not a state file."), file=str(path), fix=fix)
    section = diff.pop(_SECTION, {"version": FORMAT_VERSION})
    version = section.get("version") if isinstance(section, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise KenpinError(
            tr(
                "this state file has format {version}, and this kenpin reads up to "
                "{format_version}.",
                version=version,
                format_version=FORMAT_VERSION,
            ),
            file=str(path),
            fix=tr("Upgrade kenpin."),
        )
    where = tr("{path}, under `{key}`", path=path, key=_SECTION)
    memory, _ = check(_Memory, section, where)
    return State(path, diff, **memory.model_dump(exclude={"version"}))


@contextmanager
def claim_state(path: Path | None) -> Iterator[State]:
    """Read the state for one run. Two runs at once would both load the same new files."""
    if path is None:
        yield State()
        return
    from filelock import Timeout

    lock = lock_for(str(path), timeout=0)
    try:
        lock.acquire()
    except Timeout:
        fix = tr("Wait for it to end.")
        raise KenpinError(tr("another run is using this file."), file=str(path), fix=fix) from None
    try:
        # Find out before the load, not after it, that the state cannot be written.
        with scratch_folder(beside=str(path)):
            pass
        yield read_state(path)
    finally:
        lock.release()
