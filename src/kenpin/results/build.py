"""What a build did to each model and exported file."""

from dataclasses import dataclass
from typing import Literal


@dataclass
class ModelResult:
    """A model, seed or snapshot, or a project hook that failed."""

    model: str
    # `held`: the audit stopped it, or it was built and not published.
    status: Literal["success", "error", "held", "skipped"]
    kind: str = "model"
    materialized: str | None = None
    file: str | None = None
    message: str | None = None
    fix: str | None = None
    seconds: float = 0.0
    # For a held model: false for a view whose rows had already changed. For one that is built in
    # part: false if its first batch replaced the table.
    keeps_earlier_rows: bool | None = None
    # Some batches of a microbatch model went in, and others did not.
    built_in_part: bool = False
    # Why it was held or skipped, as a clause; and the relation that holds its unpublished rows.
    reason: str | None = None
    candidate: str | None = None
    # Unless it was published. A view shows its parents' `current_rows`, whatever happens to it.
    readers_see: Literal["earlier_rows", "current_rows", "nothing"] | None = None
    # When kenpin last published it, if the history knows.
    published_at: str | None = None

    @property
    def shows_current_rows(self) -> bool:
        """A run stored in format 1 says so only by `keeps_earlier_rows`."""
        is_live = self.status == "held" and self.keeps_earlier_rows is False
        return is_live or self.readers_see == "current_rows"

    @property
    def failed(self) -> bool:
        return self.status in ("error", "held")


@dataclass
class FileResult:
    """The file, or folder of files, that an `external` model wrote."""

    model: str
    location: str
    published: bool
    rows: int | None = None
    # Why it was not published.
    reason: str | None = None
