"""Where a load's rows go: a warehouse table or a Parquet file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from kenpin.engines import Mode, Relation, Removal, UnstorableError, Warehouse, open_table
from kenpin.engines.values import parquet_batches
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.load.inputs import InputFile
from kenpin.load.job import LoadJob
from kenpin.load.keys import rows_without_keys, without_rows
from kenpin.load.provenance import FILE
from kenpin.load.receipt import Receipt
from kenpin.load.schema_change import Existing, conform
from kenpin.load.spool import write_parquet
from kenpin.progress import SILENT, Progress
from kenpin.redact import redact_url
from kenpin.storage import (
    StorageOptions,
    explain_storage_errors,
    filesystem_for,
    lock_for,
    protocol_of,
    publish_file,
    scratch_folder,
)

RECEIPT_KEY = "kenpin.receipt"


@dataclass(frozen=True)
class Delivery:
    """Checked rows on their way in."""

    # A local file in a scratch folder, with `receipt` in its metadata.
    parquet: Path
    mode: Mode
    key: Sequence[str]
    receipt: Receipt
    # What the load was planned against.
    existing: Existing | None
    # The destination's rows that equal one of these, in their columns, go in the same step.
    remove: pa.Table | None = None
    # The receipt goes on from that of `existing`, so no other load may come between.
    follows_on: bool = False


class Destination(ABC):
    # As messages give it.
    name: str
    # A file is simply replaced; a table needs a mode, and keeps its columns and types.
    is_table = False
    # A path on the disk where the rows should be staged, so that a rename can publish them.
    staged_beside: str | None = None
    # What staging had to do to the rows.
    notes: Sequence[str] = ()

    def accept(self, job: LoadJob) -> None:  # noqa: B027
        """Raise if this job cannot be written here."""

    @abstractmethod
    def existing(self) -> Existing | None: ...

    def stored_schema(self, schema: pa.Schema) -> pa.Schema:
        """Return the types that these become here, or raise if one cannot be stored."""
        return schema

    def rows(
        self, columns: Sequence[str], of_files: Sequence[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """Yield at least the rows with such a `_kenpin_file`. Only where `existing` finds some."""
        raise NotImplementedError

    def store_receipt(self, receipt: Receipt, existing: Existing) -> None:
        """Replace the receipt of `existing`, and change no row."""
        raise NotImplementedError

    def stage(self, delivery: Delivery) -> Relation | None:
        """Do the slow part, where readers do not see it. A table returns its staging table."""
        return None

    @abstractmethod
    def publish(self, delivery: Delivery, staged: Relation | None) -> None:
        """Swap the rows in, all or nothing."""

    def rehearse(self, delivery: Delivery, staged: Relation | None) -> None:  # noqa: B027
        """Raise what `publish` would, and change nothing."""

    def discard(self, staged: Relation | None) -> None:  # noqa: B027
        """Remove what `stage` made."""

    def refuse_if_overtaken(self, existing: Existing | None) -> None:
        """Stop an append or merge that another run has got ahead of, or it could double rows."""
        before, now = (each and each.receipt for each in (existing, self.existing()))
        if before != now:
            raise KenpinError(
                tr("another load changed it while this one was reading. Nothing was written."),
                file=self.name,
                fix=tr("Run this load again."),
            )


class TableDestination(Destination):
    is_table = True

    def __init__(self, warehouse: Warehouse, relation: Relation, name: str | None = None) -> None:
        self.warehouse, self.relation = warehouse, relation
        self.name = name or str(relation)

    def existing(self) -> Existing | None:
        columns = self.warehouse.columns(self.relation)
        if columns is None:
            return None
        stored = self.warehouse.receipt(self.relation)
        return Existing(
            pa.schema([(column.name, column.arrow_type) for column in columns]),
            self.warehouse.count(self.relation),
            Receipt.from_json(stored, self.name) if stored else None,
            columns,
        )

    def stored_schema(self, schema: pa.Schema) -> pa.Schema:
        try:
            return self.warehouse.stored_schema(schema)
        except UnstorableError as error:
            error.fix = tr(
                "{fix} Under `columns`, a column can be given another `type` or a `rename` "
                "(--column NAME=TYPE, --rename OLD=NEW).",
                fix=error.fix,
            )
            raise

    def stage(self, delivery: Delivery) -> Relation | None:
        return self.warehouse.stage(delivery.parquet, self.relation)

    def publish(self, delivery: Delivery, staged: Relation | None) -> None:
        assert staged, "a table is staged before it is published"
        if delivery.follows_on:
            self.refuse_if_overtaken(delivery.existing)
        receipt, remove = delivery.receipt.to_json(), _removal(delivery)
        self.warehouse.publish(staged, self.relation, delivery.mode, delivery.key, receipt, remove)

    def rehearse(self, delivery: Delivery, staged: Relation | None) -> None:
        assert staged, "a table is staged before it is published"
        remove = _removal(delivery)
        self.warehouse.rehearse(staged, self.relation, delivery.mode, delivery.key, remove)

    def rows(
        self, columns: Sequence[str], of_files: Sequence[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        warehouse = self.warehouse
        names = ", ".join(map(warehouse.quote, columns))
        sql = f"select {names} from {warehouse.scan(self.relation)} as t"
        if of_files:
            sql += (
                f" where {warehouse.quote(FILE)} in ({', '.join(map(warehouse.literal, of_files))})"
            )
        return warehouse.stream(sql)

    def store_receipt(self, receipt: Receipt, existing: Existing) -> None:
        self.refuse_if_overtaken(existing)
        self.warehouse.store_receipt(self.relation, receipt.to_json())

    def discard(self, staged: Relation | None) -> None:
        if staged:
            self.warehouse.drop(staged)


def _removal(delivery: Delivery) -> Removal | None:
    return None if delivery.remove is None else Removal(delivery.remove)


class ParquetDestination(Destination):
    def __init__(self, location: str, storage: StorageOptions | None = None) -> None:
        self.name = self.staged_beside = location
        self.storage = storage or {}

    def existing(self) -> Existing | None:
        with explain_storage_errors(tr("read the file"), self.name):
            if not protocol_of(self.name):
                if not Path(self.name).exists():
                    return None
                opened = Path(self.name).open("rb")  # noqa: SIM115
            else:
                filesystem = filesystem_for(self.name, self.storage)
                if not filesystem.isfile(self.name):
                    return None
                opened = filesystem.open(self.name)
            with opened as file:
                if not file.read(1):
                    return None
                try:
                    parquet = pq.ParquetFile(file)
                except pa.ArrowInvalid:
                    raise KenpinError(
                        tr("a file that is not Parquet is already there."),
                        file=self.name,
                        fix=tr("Remove it, or choose another destination."),
                    ) from None
        stored = (parquet.metadata.metadata or {}).get(RECEIPT_KEY.encode())
        receipt = Receipt.from_json(stored.decode(), self.name) if stored else None
        return Existing(parquet.schema_arrow, parquet.metadata.num_rows, receipt)

    def rows(
        self, columns: Sequence[str], of_files: Sequence[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        with scratch_folder() as scratch, pq.ParquetFile(self._local_copy(scratch)) as file:
            yield from (batch.select(columns) for batch in parquet_batches(file, columns))

    def store_receipt(self, receipt: Receipt, existing: Existing) -> None:
        with lock_for(self.name), scratch_folder(beside=self.name) as scratch:
            self.refuse_if_overtaken(existing)
            rows = (pa.Table.from_batches([each]) for each in self.rows(existing.schema.names))
            write_parquet(
                rows, whole := scratch / "whole.parquet", {RECEIPT_KEY: receipt.to_json()}
            )
            publish_file(whole, self.name, self.storage)

    def publish(self, delivery: Delivery, staged: Relation | None) -> None:
        if not delivery.follows_on:
            publish_file(delivery.parquet, self.name, self.storage)
            return
        with lock_for(self.name):
            self.refuse_if_overtaken(delivery.existing)
            whole = delivery.parquet
            if delivery.existing and delivery.mode != "replace":
                whole = self._with_earlier_rows(delivery, delivery.existing)
            elif any(file.keys for file in delivery.receipt.files):
                # The keys' digests are made after the rows are written.
                whole, receipt = whole.with_name("whole.parquet"), delivery.receipt.to_json()
                rows = without_rows(delivery.parquet, pa.chunked_array([], pa.int64()))
                write_parquet(rows, whole, {RECEIPT_KEY: receipt})
            publish_file(whole, self.name, self.storage)

    def _local_copy(self, scratch: Path) -> Path:
        return InputFile(self.name, self.name, self.storage).local_path(scratch)

    def _with_earlier_rows(self, delivery: Delivery, existing: Existing) -> Path:
        scratch = delivery.parquet.parent
        whole = scratch / "whole.parquet"
        with (
            pq.ParquetFile(self._local_copy(scratch)) as old,
            pq.ParquetFile(delivery.parquet) as new,
        ):
            fields = {each.name: each for each in chain(existing.schema, new.schema_arrow)}
            schema = pa.schema([(name, each.type) for name, each in fields.items()])
            kept: Iterator[pa.Table] = (
                conform(batch, schema, self.name) for batch in parquet_batches(old)
            )
            if delivery.remove is not None:
                write_parquet([delivery.remove], removed := scratch / "removed.parquet")
                write_parquet(kept, earlier := scratch / "earlier.parquet")
                kept = rows_without_keys(earlier, removed, delivery.remove.column_names)
            if delivery.mode == "merge":
                write_parquet(kept, earlier := scratch / "unmerged.parquet")
                kept = rows_without_keys(earlier, delivery.parquet, delivery.key)
            added = (conform(batch, schema, self.name) for batch in parquet_batches(new))
            write_parquet(chain(kept, added), whole, {RECEIPT_KEY: delivery.receipt.to_json()})
        return whole


@contextmanager
def open_destination(
    address: str,
    storage: StorageOptions | None = None,
    progress: Progress = SILENT,
    encoding: str | None = None,
) -> Iterator[Destination]:
    """Open a Parquet, .xlsx or CSV file, `FILE.duckdb:TABLE` or a database URL with a table."""
    from kenpin.load.export.destination import ExportDestination
    from kenpin.load.export.writer import export_format

    export, is_file = export_format(address, encoding), protocol_of(address) != "http"
    location = address if protocol_of(address) else str(Path(address).expanduser())
    if table := open_table(address):
        with table[0] as warehouse:
            warehouse.progress = progress
            server = redact_url(address.partition("?")[0])
            name = f"{server}:{table[1]}" if protocol_of(address) else address
            yield TableDestination(warehouse, table[1], name)
    elif address.lower().endswith((".parquet", ".pq", ".parq")) and is_file:
        yield ParquetDestination(location, storage)
    elif export and is_file:
        yield ExportDestination(location, export, storage)
    else:
        raise KenpinError(
            tr("this is not a destination."),
            file=address,
            fix=tr(
                "Name a Parquet file (out.parquet, s3://bucket/out.parquet), an .xlsx or .csv "
                "file, a DuckDB table (warehouse.duckdb:sales) or a database URL with "
                "?table=schema.name."
            ),
        )
