"""The keys of the rows that a merge has read, and their faults."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.errors import DataError
from kenpin.language import tr, translatable
from kenpin.load.faults import DESCRIBED, LINES_LISTED, Faults
from kenpin.load.key_digests import KeyDigests
from kenpin.load.keys import key_list, keys_of, query
from kenpin.load.read import Part
from kenpin.samples import shown

_KEY_FIX = translatable("A merge key must name exactly one row. Correct the file, or extend `key`.")


@dataclass
class MergeKeys:
    """The key of each row that was read."""

    parquet: Path
    key: Sequence[str]
    parts: Sequence[Part]
    table: str = field(init=False)

    def __post_init__(self) -> None:
        ends = list(accumulate(part.tally.account.rows_loaded for part in self.parts))
        self.table = keys_of(self.parquet, self.key, "new", ends)

    @cached_property
    def digests(self) -> KeyDigests:
        return KeyDigests(self.table, self.key, self.parts, self.parquet.parent)

    def add_faults(self, faults: Faults, read_lines: Callable[[], pa.ChunkedArray]) -> None:
        """A key that is NULL, or repeated within one file, does not say which row is meant."""
        columns = key_list(self.key)
        is_null = " or ".join(f"k{index} is null" for index in range(len(self.key)))
        found = query(
            f"select part, count(*) over (partition by part, {is_null}) as alike,"
            f" count(*) as times, min(row, {LINES_LISTED}) as rows, columns('^k')::varchar"
            f" from {self.table} group by part, {columns} having count(*) > 1 or {is_null}"
            f" qualify row_number() over (partition by part, {is_null} order by min(row))"
            f" <= {DESCRIBED} order by min(row)",
            self.parquet.parent,
        )
        lines = read_lines() if found.num_rows else None
        groups: dict[tuple[int, int, bool], list[DataError]] = {}
        for fault in found.to_pylist():
            part, alike, times, rows, *values = fault.values()
            error = self._fault(part, times, pc.take(lines, rows).to_pylist(), values)
            groups.setdefault((part, alike, None in values), []).append(error)
        for (_, alike, _), errors in groups.items():
            faults.add_alike(errors, (), alike)

    def _fault(
        self, part: int, times: int, lines: list[int], values: list[str | None]
    ) -> DataError:
        key = ", ".join(
            f"{name} = {'NULL' if value is None else shown(value)}"
            for name, value in zip(self.key, values, strict=True)
        )
        at = ", ".join(map(str, lines)) + (", ..." if times > len(lines) else "")
        if None not in values:
            problem = tr(
                "{times:,} rows have the same key: {key} (lines {at}).", times=times, key=key, at=at
            )
        elif times > 1:
            problem = tr(
                "{times:,} rows have no key: {key} (lines {at}).", times=times, key=key, at=at
            )
        else:
            problem = tr("a row has no key: {key}.", key=key)
        file = self.parts[part].tally.account.label
        return DataError(problem, file=file, line=lines[0], fix=tr(_KEY_FIX))
