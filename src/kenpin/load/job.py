"""One load: what the user asked for, and what the caller adds."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from kenpin.load.spec import LoadSpec
from kenpin.storage import StorageOptions


@dataclass(frozen=True)
class LoadJob:
    name: str
    spec: LoadSpec
    # Relative paths resolve from here, and rejected rows are kept under it.
    base_dir: Path = field(default_factory=Path.cwd)
    storage: StorageOptions = field(default_factory=dict)
    accept_schema_change: bool = False
    # Do not load again what the destination's receipt shows that it has.
    skip_unchanged: bool = False
    # A column that only the destination has, such as a serial id, is no change of schema.
    keeps_other_columns: bool = False
    # Files whose rows are taken out of the destination.
    remove: Sequence[str] = ()
    # Literal locations, in place of `spec.path`.
    files: Sequence[str] | None = None
    # Typed rows from elsewhere, in place of files. It may be called more than once.
    source: Callable[[], Iterable[pa.RecordBatch]] | None = None
    # Applied to each typed batch.
    transform: Callable[[pa.Table], pa.Table] | None = None
    # Settings behind `transform` and `source`: a change in them is a change in the load.
    other_settings: str = ""
    # Shown with the result.
    notes: Sequence[str] = ()
    # Called after the last batch; the receipt keeps its result, which must be JSON data.
    bookmark: Callable[[], object] | None = None
