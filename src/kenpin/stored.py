"""Opens a JSON document that some release of kenpin stored."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from kenpin.errors import KenpinError
from kenpin.language import tr


@dataclass(frozen=True)
class StoredFormat:
    # As a message calls it. Both texts are `translatable`.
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
                    tr("a newer kenpin wrote {what}.", what=tr(self.name)),
                    file=where,
                    fix=tr("Upgrade kenpin."),
                )
            yield document
        except (ValueError, KeyError, TypeError, AttributeError):
            raise KenpinError(
                tr("{what} is damaged.", what=tr(self.name)),
                file=where,
                fix=tr(self.fix_if_damaged),
            ) from None
