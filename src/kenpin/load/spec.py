"""Everything that a user can say about a load. What is left as None is inferred."""

import unicodedata
from collections.abc import Mapping
from typing import Any, Self

from pydantic import (
    model_validator,
)

from kenpin.language import tr
from kenpin.load.settings.base import Texts
from kenpin.load.settings.containers import ContainerSettings
from kenpin.load.settings.deliveries import DeliverySettings, LoadMode
from kenpin.load.settings.layout import LayoutSettings
from kenpin.load.settings.values import ValueSettings
from kenpin.validation import validated

MAX_COLUMNS = 10_000


class LoadSpec(ValueSettings, LayoutSettings, ContainerSettings, DeliverySettings):
    # A file, folder, glob or URL.
    path: str
    allow_rejects: bool = False

    # Writing
    mode: LoadMode | None = None
    key: Texts = []
    # Load only files that the destination has not had.
    incremental: bool = False

    @model_validator(mode="after")
    def _check_mode(self) -> Self:
        if self.mode == "merge" and not self.key:
            raise ValueError(
                tr("a merge needs the columns that identify a row. Set `key` or --key.")
            )
        if self.incremental and self.mode in (None, "replace"):
            raise ValueError(tr("an incremental load needs the `mode` append, merge or by_file."))
        return self

    def takes_changed_file_as_new(self, is_one_name: bool) -> bool:
        """Otherwise it is a correction. A merge of one fixed name takes each day's changes."""
        is_by_arrival = is_one_name or self.file_order == "arrival"
        return self.reused_name or (self.mode == "merge" and is_by_arrival)


def column_key(name: str) -> str:
    """Return the same text for the spellings of one column's name.

    >>> column_key("ＩＤ ") == column_key("id")
    True
    """
    return unicodedata.normalize("NFKC", name).casefold().strip()


def parse_spec(settings: Mapping[str, Any], where: str) -> LoadSpec:
    """Check a user's settings. `where` names their place in the error."""
    return validated(LoadSpec, settings, where)
