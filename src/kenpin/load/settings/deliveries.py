"""What becomes of a file's rows, and of a file that comes late, twice or corrected."""

from typing import Literal

from pydantic import Field

from kenpin.load.settings.base import Settings

LoadMode = Literal["replace", "append", "merge", "by_file"]


class DeliverySettings(Settings):
    """An Embulk config takes these under `out`."""

    allow_empty: bool = False
    # Add the columns that say which file and line each row came from.
    provenance: bool = False
    # Each new content under a name is a new file.
    reused_name: bool = False
    # A file with the same bytes as another.
    copies: Literal["stop", "skip", "load"] = "stop"
    # A destination's rows that no receipt accounts for.
    unknown_rows: Literal["stop", "keep", "adopt"] = "stop"
    # Which file is the later one in a merge.
    file_order: Literal["name", "arrival"] = "name"
    allow_new_columns: bool = False
    # The share of a file's rows that may be rejected. Unset, it is half.
    max_reject_share: float | None = Field(default=None, ge=0, le=1)
