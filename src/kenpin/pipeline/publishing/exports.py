"""The candidate of an `external` model: its staged file."""

from contextlib import suppress

from kenpin.engines import ConnectionLostError
from kenpin.pipeline.external_model import Export
from kenpin.pipeline.publishing.candidate import Candidate


class ExportCandidate(Candidate):
    def __init__(self, export: Export) -> None:
        self.node, self.export = export.node, export

    def publish(self) -> None:
        if self.export.is_staged:
            self.export.publish()

    def hold(self, reason: str) -> None:
        result = self.export.result
        if result and not result.published:
            result.reason = reason
            # If dbt's process is gone, the view reads the last good file as it is.
            with suppress(ConnectionLostError):
                self.export.withdraw()
