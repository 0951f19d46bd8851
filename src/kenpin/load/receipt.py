"""What a destination remembers of its loads. It is stored in the same step as the rows."""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any, Literal

from kenpin.language import translatable
from kenpin.load.habits import Habits
from kenpin.redact import redact_url
from kenpin.stored import StoredFormat

_FORMAT = StoredFormat(
    translatable("the record of its loads"),
    4,
    translatable("Drop it and load all its files again."),
)

# Rows that no listed file accounts for. `accepted` ones do not stop an incremental append.
OtherRows = Literal["none", "accepted", "unknown"]


@dataclass(frozen=True)
class LoadedFile:
    """One content that went into a destination."""

    name: str
    # A SHA-256; or an object store's checksum, for a file that was recorded without being read.
    digest: str
    # Where it was last seen: `InputFile.place`. Formats 1 and 2 have only the name.
    place: str = ""
    # Where it was loaded from, if it has moved. That is where it sorts in a merge.
    first_place: str = ""
    stamp: str = ""
    size: int | None = None
    rows: int | None = None
    rejected: int = 0
    rejects_path: str | None = None
    # Its rows' `_kenpin_loaded_at`; None if they have no provenance.
    loaded_at: str | None = None
    # Its rows' and rejects' file, where that is not the name: it has moved, or it is an archive.
    labels: list[str] = field(default_factory=list)
    # In a merge with no provenance, a digest of its keys. Format 3 has none.
    keys: str = ""
    # Another content has been loaded from its place since.
    is_overwritten: bool = False
    # Its rows were taken out. It stays listed so that the next run does not load it again.
    is_removed: bool = False
    # Known from Embulk's state file alone. A receipt never lists such a file.
    is_from_state: bool = False

    @property
    def has_rows(self) -> bool:
        return self.rows != 0 and not self.is_removed

    @property
    def owners(self) -> list[tuple[str, str]]:
        """The pairs of `_kenpin_file` and `_kenpin_loaded_at` that mark its rows."""
        loaded_at = self.loaded_at
        return [(label, loaded_at) for label in self.labels or [self.name]] if loaded_at else []


_DEFAULTS = vars(LoadedFile("", ""))


@dataclass
class Receipt:
    # A digest of the settings of the last load.
    settings: str = ""
    # In the order that they were loaded.
    files: list[LoadedFile] = field(default_factory=list)
    # The rows that it then had; None after a merge, where only the engine knows.
    rows: int | None = None
    # Where a source that is not files got to.
    bookmark: object = None
    # The destination's columns that the last load's rows lacked.
    lacking: list[str] = field(default_factory=list)
    other_rows: OtherRows = "none"
    # kenpin made the columns from files with no rows, so their types say nothing yet.
    is_untyped: bool = False
    # The folder that the last load looked in, and the one that its files sort as if they were in.
    inbox: list[str] = field(default_factory=list)
    habits: Habits = field(default_factory=Habits)

    def to_json(self) -> str:
        stored = {each.name: getattr(self, each.name) for each in fields(self)}
        stored["habits"] = asdict(self.habits)
        stored["files"] = [
            {key: value for key, value in vars(file).items() if value != _DEFAULTS[key]}
            for file in self.files
        ]
        document = {"format_version": _FORMAT.version, **stored}
        return json.dumps(document, ensure_ascii=False, separators=(",", ":"))

    @classmethod
    def from_json(cls, text: str, where: str) -> "Receipt":
        with _FORMAT.open(text, where) as stored:
            if isinstance(stored["files"], dict):
                return cls._from_names(stored)
            files = [LoadedFile(**each) for each in stored["files"]]
            return cls(**stored | {"files": files, "habits": Habits(**stored["habits"])})

    @classmethod
    def _from_names(cls, stored: dict[str, Any]) -> "Receipt":
        """Formats 1 and 2 list each name's digests, and do not say whether there are other rows."""
        files = [
            LoadedFile(redact_url(name), digest, is_overwritten=number < len(digests))
            for name, digests in stored["files"].items()
            for number, digest in enumerate(digests, 1)
        ]
        return cls(**stored | {"files": files}, other_rows="accepted")
