"""Opens a JSON document that some release of kenpin stored."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kenpin.errors import KenpinError


@dataclass(frozen=True)
class StoredFormat:
    # As a message calls it.
    name: str
    # What this release writes.
    version: int
    fix_if_damaged: str
    version_key: str = "format_version"

    @contextmanager
    def open(self, text: str | bytes, where: str) -> Iterator[dict[str, Any]]:
        """Yield the document less its version. A key that the block then misses is damage too."""
        try:
            document = json.loads(text)
            if document.pop(self.version_key) > self.version:
                raise KenpinError(
                    f"a newer kenpin wrote {self.name}.", file=where, fix="Upgrade kenpin."
                )
            yield document
        except (ValueError, KeyError, TypeError, AttributeError):
            raise KenpinError(
                f"{self.name} is damaged.", file=where, fix=self.fix_if_damaged
            ) from None
