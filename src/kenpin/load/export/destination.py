"""An export as the destination of `kenpin run --to`."""

from pathlib import Path

import pyarrow.parquet as pq

from kenpin.engines import Relation
from kenpin.errors import DataError, KenpinError
from kenpin.language import tr
from kenpin.load.destinations import Delivery, Destination
from kenpin.load.export.writer import ExportFormat, write_export
from kenpin.load.job import LoadJob
from kenpin.storage import StorageOptions, explain_storage_errors, filesystem_for, publish_file


class ExportDestination(Destination):
    def __init__(self, location: str, export: ExportFormat, storage: StorageOptions | None) -> None:
        self.name = self.staged_beside = location
        self._export, self._storage = export, storage or {}
        self._allows_empty = False

    def accept(self, job: LoadJob) -> None:
        if job.spec.mode not in (None, "replace") or job.spec.incremental or job.remove:
            raise KenpinError(
                tr("an export is always written whole, and keeps no record of its files."),
                file=self.name,
                fix=tr("Load into a Parquet file or a table, and export from that."),
            )
        self._allows_empty = job.spec.allow_empty

    def existing(self) -> None:
        return None

    def stage(self, delivery: Delivery) -> None:
        if not pq.read_metadata(delivery.parquet).num_rows and not self._allows_empty:
            self._refuse_emptying()
        self.notes = write_export(delivery.parquet, _staged(delivery), self._export, self.name)

    def _refuse_emptying(self) -> None:
        with explain_storage_errors(tr("look for the file"), self.name):
            exists = filesystem_for(self.name, self._storage).isfile(self.name)
        if exists:
            raise DataError(
                tr("the load has no rows, and would replace this file."),
                file=self.name,
                fix=tr("Check the input. If an empty result is right, set `allow_empty: true`."),
            )

    def publish(self, delivery: Delivery, staged: Relation | None) -> None:
        publish_file(_staged(delivery), self.name, self._storage)


def _staged(delivery: Delivery) -> Path:
    return delivery.parquet.with_name("export")
