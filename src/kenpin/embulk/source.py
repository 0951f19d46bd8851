"""What a run needs from any input."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kenpin.embulk.state import State
from kenpin.language import tr
from kenpin.load.destinations import Destination
from kenpin.load.job import LoadJob
from kenpin.load.receipt import LoadedFile
from kenpin.load.settings.deliveries import LoadMode
from kenpin.load.spec import parse_spec


@dataclass
class ConfigUse:
    """The circumstances of one reading of a config."""

    # The config's path, for messages.
    where: str
    # Relative paths resolve from here.
    base_dir: Path = field(default_factory=Path.cwd)
    state: State = field(default_factory=State)
    # The config is the input of a dbt source, whose own settings say how it is loaded.
    is_declared_source: bool = False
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
                tr(
                    "These keys change no value, and have no effect in kenpin: {listed}.",
                    listed=listed,
                )
            )


class Source:
    """An input's rows, less those that earlier runs have loaded."""

    # Whether this run leaves out what earlier ones loaded, and records what it loads.
    is_incremental: bool

    def __init__(self, context: ConfigUse) -> None:
        self.context = context

    def find_new(self, mode: LoadMode | None, destination: Destination | None) -> bool:
        """Settle what to read, and tell whether there is anything."""
        raise NotImplementedError

    def job(self, name: str, settings: dict[str, Any]) -> LoadJob:
        """Return the load of what `find_new` found. `settings` go over the input's own."""
        raise NotImplementedError

    def record(self, files: list[LoadedFile]) -> None:
        """Move the state on. The rows are in the destination, and these files count as loaded."""

    def finish(self) -> None:
        """Do what has to wait until the state is saved."""

    def close(self) -> None:
        pass

    def _plain_job(self, name: str, settings: dict[str, Any]) -> LoadJob:
        return LoadJob(name, parse_spec(settings, self.context.where), self.context.base_dir)
