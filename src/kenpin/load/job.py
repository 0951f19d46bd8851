"""One load: what the user asked for, and what the caller adds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from kenpin.load.inputs import InputFile
from kenpin.load.receipt import LoadedFile
from kenpin.load.spec import LoadSpec
from kenpin.storage import StorageOptions


class Resumed(NamedTuple):
    """Where a source that is not files will go on from."""

    has_rows: bool
    is_at_start: bool


@dataclass(frozen=True)
class LoadJob:
    name: str
    spec: LoadSpec
    # Relative paths resolve from here, and rejected rows are kept under it.
    base_dir: Path = field(default_factory=Path.cwd)
    # `base_dir` is a project's root, so a relative name means one file in every checkout.
    is_in_project: bool = False
    # The dbt target, for a load that can be held. Each target has its own held files.
    target: str | None = None
    storage: StorageOptions = field(default_factory=dict)
    accept_schema_change: bool = False
    # Do not load again what the destination's receipt shows that it has.
    skip_unchanged: bool = False
    # A column that only the destination has, such as a serial id, is no change of schema.
    keeps_other_columns: bool = False
    # Files whose rows are taken out of the destination.
    remove: Sequence[str] = ()
    # In place of what `spec.path` matches.
    files: Sequence[InputFile] | None = None
    # The files that Embulk's state file lists. With one, only new files are read, in every mode.
    loaded_elsewhere: Sequence[LoadedFile] | None = None
    # Embulk's `last_path` says which files the destination's rows came from.
    has_position: bool = False
    # Typed rows from elsewhere, in place of files. It may be called more than once.
    source: Callable[[], Iterable[pa.RecordBatch]] | None = None
    # Applied to each typed batch.
    transform: Callable[[pa.Table], pa.Table] | None = None
    # Settings behind `transform` and `source`: a change in them is a change in the load.
    other_settings: str = ""
    # Shown with the result.
    notes: Sequence[str] = ()
    # Called before `source`, with the bookmark in the destination's receipt.
    resume: Callable[[object], Resumed] | None = None
    # Called after the last batch; the receipt keeps its result, which must be JSON data.
    bookmark: Callable[[], object] | None = None

    @property
    def keeps_rows(self) -> bool:
        return self.spec.mode not in (None, "replace")

    @property
    def is_incremental(self) -> bool:
        """Whether only files that have not been loaded are read."""
        return (
            self.spec.incremental
            or self.spec.mode == "by_file"
            or (self.skip_unchanged and self.keeps_rows)
            or self.loaded_elsewhere is not None
        )

    @property
    def has_provenance(self) -> bool:
        return self.spec.provenance or self.spec.mode == "by_file"
