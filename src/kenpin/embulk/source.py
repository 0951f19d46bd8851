"""What a run needs from any input."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kenpin.embulk.state import State
from kenpin.engines import Mode
from kenpin.load.destinations import Destination
from kenpin.load.job import LoadJob
from kenpin.load.spec import parse_spec


@dataclass
class Context:
    """The circumstances of one reading of a config."""

    # The config's path, for messages.
    where: str
    # Relative paths resolve from here.
    base_dir: Path = field(default_factory=Path.cwd)
    state: State = field(default_factory=State)
    # For a preview: a database need send no more rows than this.
    limit: int | None = None
    # What the user should be told.
    notes: list[str] = field(default_factory=list)
    # The columns whose times say no zone, and are taken for UTC.
    read_as_utc: dict[str, None] = field(default_factory=dict)

    def note_without_effect(self, keys: list[str]) -> None:
        if keys:
            listed = ", ".join(f"`{key}`" for key in dict.fromkeys(keys))
            self.notes.append(
                f"These keys change no value, and have no effect in kenpin: {listed}."
            )


class Source:
    """An input's rows, less those that earlier runs have loaded."""

    # Whether this run leaves out what earlier ones loaded, and records what it loads.
    is_incremental: bool

    def __init__(self, context: Context) -> None:
        self.context = context

    def find_new(self, mode: Mode | None, destination: Destination | None) -> bool:
        """Settle what to read, and tell whether there is anything."""
        raise NotImplementedError

    def job(self, name: str, settings: dict[str, Any]) -> LoadJob:
        """Return the load of what `find_new` found. `settings` go over the input's own."""
        raise NotImplementedError

    def record(self) -> None:
        """Move the state on. The rows are in the destination."""

    def finish(self) -> None:
        """Do what has to wait until the state is saved."""

    def close(self) -> None:
        pass

    def _plain_job(self, name: str, settings: dict[str, Any]) -> LoadJob:
        return LoadJob(name, parse_spec(settings, self.context.where), self.context.base_dir)
