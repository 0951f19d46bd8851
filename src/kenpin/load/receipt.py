"""What a destination remembers of its loads. It is stored in the same step as the rows."""

import json
from dataclasses import asdict, dataclass, field

from kenpin.stored import StoredFormat

_FORMAT = StoredFormat("the record of its loads", 2, "Drop it and load all its files again.")


@dataclass
class Receipt:
    # A digest of the settings of the last load.
    settings: str = ""
    # The fingerprint of each file whose rows are in the destination, by name; the last one last.
    files: dict[str, list[str]] = field(default_factory=dict)
    # The rows that it then had; None after a merge, where only the engine knows.
    rows: int | None = None
    # Where a source that is not files got to.
    bookmark: object = None
    # The destination's columns that the last load's rows lacked. Format 1 has no such key.
    lacking: list[str] = field(default_factory=list)

    def to_json(self) -> str:
        return json.dumps({"format_version": _FORMAT.version, **asdict(self)}, ensure_ascii=False)

    @classmethod
    def from_json(cls, text: str, where: str) -> "Receipt":
        with _FORMAT.open(text, where) as stored:
            return cls(**stored)
