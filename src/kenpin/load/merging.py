"""A merge gives each key the row of the last file that has it, in whatever order files come."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kenpin.errors import DataError, KenpinError, some_of
from kenpin.language import tr
from kenpin.load import provenance, warnings
from kenpin.load.destinations import Destination
from kenpin.load.inputs import InputFile
from kenpin.load.keys import as_table, key_list, plain_keys, query, without_rows
from kenpin.load.merge_keys import MergeKeys
from kenpin.load.read import Part
from kenpin.load.receipt import LoadedFile
from kenpin.load.schema_change import Existing, conform
from kenpin.load.selection import RELOAD_WITH_PROVENANCE, Selection
from kenpin.load.spool import write_parquet


class Merge:
    """Which files a merge reads, and which of their rows it delivers."""

    def __init__(self, selection: Selection, existing: Existing | None, is_accounted: bool) -> None:
        """`is_accounted`: every row of the destination came from a file that its receipt lists."""
        self.selection, self.ledger, self.existing = selection, selection.ledger, existing
        self.job, spec = self.ledger.job, self.ledger.job.spec
        # The versions that end, and whether the keys that only they had can be found.
        self.ended = [record for _, record in self._corrected]
        self.ended += selection.removed
        self.finds_dropped_keys = False
        # Loaded files that are read again, and those that would have to be but are gone.
        self.rereads: set[InputFile] = set()
        self.gone: list[LoadedFile] = []
        # All gone files, earlier ones too, where a version ends.
        self.missing: list[LoadedFile] = []
        self.key_digests: dict[InputFile, str] = {}
        self.files = list(selection.new)
        if self.job.is_incremental and spec.file_order == "name" and not spec.reused_name:
            if existing and existing.rows and (selection.new or self.ended):
                self._find_loaded_files(is_accounted)
            self.files = sorted([*selection.new, *self.rereads], key=self.ledger.order)
        if selection.removed and not (self.finds_dropped_keys and self.files):
            problem = tr("the rows that this file replaced in the merge cannot be found again.")
            raise KenpinError(
                problem, file=selection.removed[0].name, fix=tr(RELOAD_WITH_PROVENANCE)
            )

    def _find_loaded_files(self, is_accounted: bool) -> None:
        ledger, selection = self.ledger, self.selection
        first = min([*map(ledger.order, selection.new), *map(ledger.order, self.ended)])
        ended = selection.forgotten | set(selection.corrected.values())
        loaded = {
            number: record
            for number, record in enumerate(ledger.records)
            if record.has_rows and number not in ended
        }
        later = {number for number, record in loaded.items() if ledger.order(record) > first}
        found = {number: ledger.locate(number) for number in (loaded if self.ended else later)}
        self.missing = [loaded[number] for number, file in found.items() if not file]
        is_whole = is_accounted and not self.missing
        self.finds_dropped_keys = bool(self.ended) and (
            is_whole or all(record.owners for record in self.ended)
        )
        for number, file in found.items():
            if file and (number in later or self.finds_dropped_keys):
                ledger.same[file] = number
                self.rereads.add(file)
            elif number in later:
                self.gone.append(loaded[number])

    def settle(self, keys: MergeKeys, destination: Destination) -> pa.Table | None:
        """Drop the rows that are not to be delivered, and return the keys to be removed."""
        if self.job.is_incremental and not (self.job.has_provenance or self.job.source):
            self.key_digests = keys.digests.of_files()
        if len(keys.parts) == 1 and not (self.gone or self.ended):
            return None
        ranks = self._ranks()
        self._refuse_untraceable_keys(keys, destination, ranks)
        if self.ended:
            self._label_rereads(keys.parts)
        rows = self._with_winners(keys, ranks)
        folder, columns = keys.parquet.parent, key_list(keys.key)
        # A row that was read again is delivered only in place of a row of a version that ends.
        is_delivered, removed = "is_last and is_new", None  # not a message
        if self.gone or self.finds_dropped_keys:
            earlier = as_table(self._earlier_keys(keys, destination, ranks), folder, "earlier")
            self._refuse_lost_fallbacks(earlier, rows, keys)
            rows = (
                f"{rows} left join (select {columns}, max(owner) as owner, bool_or(may_end) as"
                f" may_end from {earlier} group by all) using ({columns})"
            )
            is_delivered = "is_last and if(is_new, coalesce(owner <= rank, true), may_end is true)"
            self._refuse_doubt(rows, keys, ranks)
            sql = f"select distinct {columns} from {earlier} anti join {keys.table}"
            removed = query(f"{sql} using ({columns}) where may_end", folder)
            removed = removed.drop_null().rename_columns(list(keys.key))
        dropped = query(
            f"select row, is_new from {rows} where not ({is_delivered}) order by row", folder
        )
        self._report(dropped["is_new"].combine_chunks().true_count, removed)
        if dropped.num_rows:
            _drop_rows(keys.parquet, dropped["row"])
        return removed if removed and removed.num_rows else None

    def _label_rereads(self, parts: Sequence[Part]) -> None:
        """A row that a correction brings back is labelled with its file's name at that time."""
        records = self.ledger.records
        for file, tally in parts:
            if file in self.rereads and records[number := self.ledger.same[file]].owners:
                labels = [*(records[number].labels or [records[number].name]), tally.account.path]
                records[number] = replace(records[number], labels=list(dict.fromkeys(labels)))

    def _refuse_untraceable_keys(
        self, keys: MergeKeys, destination: Destination, ranks: dict[str, int]
    ) -> None:
        """Keys that a correction drops must not stay, so one that cannot find them drops none."""
        has_rows = self.existing and self.existing.rows
        if self.finds_dropped_keys or not (self._corrected and has_rows):
            return
        known = as_table(self._earlier_keys(keys, destination, ranks), keys.parquet.parent, "known")
        for file, record in self._corrected:
            rows = sum(part.tally.account.rows_loaded for part in keys.parts if part.file is file)
            if record.keys and record.rows:
                if not keys.digests.still_has(file, record.keys, record.rows, known):
                    raise self._untraceable(file.name, self.missing)
            elif self.missing and (self.gone or rows < (record.rows or 0)):
                raise self._untraceable(file.name, self.missing)
            else:
                self.selection.notes.append(
                    tr(
                        "If the earlier version of {names} had keys that this one lacks, their "
                        "rows stay: without `provenance`, finding them needs every loaded file.",
                        names=file.name,
                    )
                )

    def _refuse_lost_fallbacks(self, earlier: str, rows: str, keys: MergeKeys) -> None:
        """Stop if a dropped key may have to go back to its row in a file that is gone."""
        if not (self._corrected and self.missing):
            return
        columns = key_list(keys.key)
        found = query(
            f"select label from {earlier} left join (select {columns}, max(rank) as rank from"
            f" {rows} group by all) using ({columns}) where fallback > coalesce(rank, -1) limit 1",
            keys.parquet.parent,
        )
        for label in found["label"].to_pylist():
            file, record = next(each for each in self._corrected if label in _labels(each[1]))
            order = self.ledger.order
            error = self._untraceable(
                file.name, [f for f in self.missing if order(f) < order(file)]
            )
            remove = tr(
                "To remove the dropped keys whatever those files had, run it once with --remove "
                "{name}.",
                name=record.name,
            )
            error.fix = f"{error.fix}\n{remove}"
            raise error

    @property
    def _corrected(self) -> list[tuple[InputFile, LoadedFile]]:
        return [(file, self.ledger.records[n]) for file, n in self.selection.corrected.items()]

    def _untraceable(self, file: str, missing: Sequence[LoadedFile]) -> DataError:
        as_latest = tr(
            "To merge it in as the latest file and remove no key, set `reused_name: true` for one "
            "run."
        )
        if not missing:
            problem = tr(
                "this file has changed and may have dropped keys, whose rows cannot be told from "
                "the destination's rows of other origin."
            )
            return DataError(problem, file=file, fix=f"{tr(RELOAD_WITH_PROVENANCE)}\n{as_latest}")
        return DataError(
            tr(
                "this file has changed, and the rows of its earlier keys depend on files that are "
                "gone: {missing}.",
                missing=some_of([record.name for record in missing]),
            ),
            file=file,
            fix=tr("Put those files back for one run.") + f"\n{as_latest}",
        )

    def _ranks(self) -> dict[str, int]:
        """Number the places in the order of the merge."""
        files: list[InputFile | LoadedFile] = [*self.files, *self.ledger.records]
        return {order[1]: rank for rank, order in enumerate(sorted(map(self.ledger.order, files)))}

    def _rank(self, file: InputFile | LoadedFile | None, ranks: dict[str, int]) -> int:
        return ranks[self.ledger.order(file)[1]] if file else 0

    def _with_winners(self, keys: MergeKeys, ranks: dict[str, int]) -> str:
        parts = {
            "part": range(len(keys.parts)),
            "rank": [self._rank(part.file, ranks) for part in keys.parts],
            "is_new": [part.file not in self.rereads for part in keys.parts],
        }
        about = as_table([pa.table(parts)], keys.parquet.parent, "parts")
        return (
            f"(select *, row = max(row) over (partition by {key_list(keys.key)}) as is_last"
            f" from {keys.table} join {about} using (part))"
        )

    def _earlier_keys(
        self, keys: MergeKeys, destination: Destination, ranks: dict[str, int]
    ) -> Iterator[pa.Table]:
        """Yield the destination's keys, each with the rank of a gone file that its row is from.

        `fallback` is that of the last gone file before the corrected one that the row is from.
        """
        assert self.existing
        schema = pa.schema(map(pq.read_schema(keys.parquet).field, keys.key))
        gone = {label: self._rank(each, ranks) for each in self.gone for label in _labels(each)}
        ended = pa.array([label for each in self.ended for label in _labels(each)], pa.string())
        missing = [self._rank(record, ranks) for record in self.missing]
        fallbacks = {
            label: max((rank for rank in missing if rank < self._rank(record, ranks)), default=-1)
            for _, record in self._corrected
            for label in _labels(record)
        }
        is_labelled = all(each.owners for each in self.ended)
        label_column = [name for name in self.existing.schema.names if name == provenance.FILE]
        for batch in destination.rows([*keys.key, *label_column]):
            labels = batch[-1].cast(pa.string()) if label_column else pa.nulls(len(batch), "string")
            owner = pc.index_in(labels, pa.array(gone, pa.string()))
            corrected = pc.index_in(labels, pa.array(fallbacks, pa.string()))
            may_end = pc.or_(pc.is_in(labels, ended), not is_labelled)
            yield pa.table(
                plain_keys(conform(batch, schema, destination.name), keys.key)
                | {
                    "owner": pa.array(gone.values(), pa.int64()).take(owner),
                    "label": labels,
                    "fallback": pa.array(fallbacks.values(), pa.int64()).take(corrected),
                    "may_end": pc.and_(may_end, self.finds_dropped_keys),
                }
            )

    def _refuse_doubt(self, rows: str, keys: MergeKeys, ranks: dict[str, int]) -> None:
        """Stop if the destination's row for a key may be from a later file that is gone."""
        unmarked = [record for record in self.gone if not record.owners]
        if not unmarked:
            return
        last = max(self._rank(record, ranks) for record in unmarked)
        found = query(
            f"select part, rank from {rows} where is_last and is_new and may_end is not null"
            f" and owner is null and rank < {last} order by row limit 1",
            keys.parquet.parent,
        )
        for fault in found.to_pylist():
            later = [each.name for each in unmarked if self._rank(each, ranks) > fault["rank"]]
            raise DataError(
                tr(
                    "this file has keys that the destination has too, and those rows may be from "
                    "later files that are gone: {later}.",
                    later=some_of(later),
                ),
                file=keys.parts[fault["part"]].tally.account.label,
                fix=tr(
                    "Put those files back for one run. If the last file to arrive should win "
                    "whatever its name, set `file_order: arrival`."
                ),
            )

    def _report(self, superseded: int, removed: pa.Table | None) -> None:
        selection, names = self.selection, [record.name for record in self.ended]
        if superseded:
            selection.notes.append(
                tr(
                    "Rows that were replaced by a later file's row with their key: {superseded:,}.",
                    superseded=superseded,
                )
            )
        if selection.removed and self.missing:
            selection.notes.append(
                tr(
                    "A key that has left {names} cannot go back to its row in a file that is "
                    "gone: {missing}.",
                    names=some_of([record.name for record in selection.removed]),
                    missing=some_of([record.name for record in self.missing]),
                )
            )
        if not removed or selection.removed:
            return
        if removed.num_rows >= sum(record.rows or 0 for record in self.ended):
            raise DataError(
                tr("this file has changed and keeps none of its keys, so it may be another day's."),
                file=names[0],
                fix=tr(
                    "If each content under this name is a new file, set `reused_name: true`. If "
                    "it is a correction, run it once with --remove {name}.",
                    name=names[0],
                ),
            )
        selection.findings.append(warnings.dropped_keys(self.job, removed.num_rows, names))


def _labels(record: LoadedFile) -> set[str]:
    return {record.name, *record.labels} if record.owners else set()


def _drop_rows(parquet: Path, rows: pa.ChunkedArray) -> None:
    stored = pq.read_metadata(parquet).metadata.items()
    own = {key.decode(): value.decode() for key, value in stored if key.startswith(b"kenpin")}
    write_parquet(without_rows(parquet, rows), kept := parquet.with_name("kept.parquet"), own)
    kept.replace(parquet)
