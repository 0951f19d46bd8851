"""Fits new rows to a destination's columns, and stops a change that nobody accepted."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from kenpin.engines import Column
from kenpin.engines.values import parquet_batches
from kenpin.errors import DataError
from kenpin.language import tr, translatable
from kenpin.load.job import LoadJob
from kenpin.load.provenance import is_provenance
from kenpin.load.receipt import Receipt
from kenpin.load.settings.values import ColumnSpec
from kenpin.load.spec import column_key
from kenpin.load.types import ColumnType, Kind, is_text, type_name
from kenpin.load.values.column import convert_text
from kenpin.results.load import LoadedColumn
from kenpin.samples import quotation
from kenpin.sql.exact_cast import common_type, exact_cast, first_misfit

# Types that no text is inferred to have, such as 1 and 0 for a boolean, but that a table may have.
_SPELLED = {each.arrow: each for each in (ColumnType(Kind.BOOLEAN), ColumnType(Kind.JSON))}
_KEEP_TYPE = translatable(
    "To keep a type, declare it (`columns`, --column NAME=TYPE): 20230703 can be a date."
)
_ALLOW_LACKING = translatable(
    "If appended files may lack a column, set `allow_missing_fields: true`."
)
_ALLOW_NEW = translatable(
    "To accept new columns and no other change, set `allow_new_columns: true`."
)


class Change(NamedTuple):
    text: str
    is_accepted: bool
    # How to avoid it, or to accept it alone.
    hint: str | None = None


@dataclass(frozen=True)
class Existing:
    """What a destination holds before a load."""

    schema: pa.Schema
    rows: int
    receipt: Receipt | None = None
    # A table's columns, which say more than their types do.
    columns: Sequence[Column] = ()


@dataclass
class Fit:
    # The names and types to deliver, in the order of the new rows' columns.
    schema: pa.Schema = field(default_factory=lambda: pa.schema([]))
    changes: list[Change] = field(default_factory=list)
    # The earlier types of columns that are now inferred to be text, perhaps for a stray value.
    now_text: dict[str, pa.DataType] = field(default_factory=dict)
    # Columns that must be read again as text, since nothing else holds both old and new.
    needs_text: list[str] = field(default_factory=list)
    # Columns that stay in the destination though the new rows lack them.
    lacking: list[str] = field(default_factory=list)


@dataclass
class Fitter:
    parquet: Path
    columns: list[LoadedColumn]
    existing: Existing
    stored_schema: Callable[[pa.Schema], pa.Schema]
    job: LoadJob

    def fit(self) -> Fit:
        fit, found = Fit(), pq.read_schema(self.parquet)
        stored = self.stored_schema(found)
        old = {column_key(each.name): each for each in self.existing.schema}
        unsized = {column.name for column in self.existing.columns if column.unsized}
        for new, stored_new, column in zip(found, stored, self.columns, strict=True):
            earlier = old.pop(column_key(new.name), None)
            if earlier is None:
                if not is_provenance(new.name):
                    is_accepted = self.job.accept_schema_change or self.job.spec.allow_new_columns
                    text = tr("+ {name} ({type}) is new", name=new.name, type=type_name(new.type))
                    fit.changes.append(Change(text, is_accepted, _ALLOW_NEW))
                fit.schema = fit.schema.append(pa.field(new.name, new.type))
                continue
            is_same = (
                earlier.type == stored_new.type
                or (is_text(earlier.type) and is_text(new.type))
                or (earlier.name in unsized and pa.types.is_decimal(new.type))
            )
            chosen = new.type if is_same else self._choose(new, earlier.type, column, fit)
            fit.schema = fit.schema.append(pa.field(earlier.name, chosen))
            column.name, column.type = earlier.name, type_name(chosen)
        for absent in old.values():
            if not is_provenance(absent.name):
                self._account_for(absent, fit)
        return fit

    def _account_for(self, absent: pa.Field, fit: Fit) -> None:
        """A column that the files stop sending is a change once, even if it has a default."""
        job, receipt = self.job, self.existing.receipt
        fills_itself = any(c.fills_itself for c in self.existing.columns if c.name == absent.name)
        name, own_type = absent.name, type_name(absent.type)
        if not (job.keeps_rows or job.keeps_other_columns or fills_itself):
            text = tr("- {name} ({type}) is gone", name=name, type=own_type)
            fit.changes.append(Change(text, job.accept_schema_change))
            return
        fit.lacking.append(absent.name)
        is_expected = absent.name in receipt.lacking if receipt else fills_itself
        # A merge would empty the column in the rows that it replaces.
        may_lack = job.spec.mode in ("append", "by_file") and job.spec.allow_missing_fields
        if not (is_expected or may_lack or job.keeps_other_columns):
            text = tr("- {name} ({type}) is not in the new rows", name=name, type=own_type)
            fit.changes.append(Change(text, job.accept_schema_change, _ALLOW_LACKING))

    def _choose(
        self, new: pa.Field, earlier: pa.DataType, column: LoadedColumn, fit: Fit
    ) -> pa.DataType:
        # A declared type stands, but it leaves open a time's unit and a bare decimal's digits.
        is_open = (
            column.origin != "declared"
            or type_name(earlier) == column.type
            or (pa.types.is_decimal(earlier) and self._is_bare_decimal(new.name))
        )
        if is_open and self._all_fit(new.name, earlier):
            column.origin = "declared" if column.origin == "declared" else "existing"
            return earlier
        chosen = new.type
        if self.job.keeps_rows and not is_text(chosen):
            chosen = common_type(earlier, new.type)
            if (
                chosen is None
                or not self._all_fit(new.name, chosen)
                or (not is_open and chosen != new.type)
            ):
                if column.origin != "inferred" or (
                    pa.types.is_timestamp(earlier) and pa.types.is_timestamp(new.type)
                ):
                    raise _no_common_type(new, earlier)
                fit.needs_text.append(new.name)
                chosen = pa.string()
        example = self._first_misfit(new.name, earlier) if column.origin != "declared" else None
        text = tr(
            "~ {name}: {old} becomes {new}",
            name=new.name,
            old=type_name(earlier),
            new=type_name(chosen),
        )
        if example is not None:
            text = tr(
                "{change}, for values such as {example}",
                change=text,
                example=quotation(str(example)),
            )
        hint = _KEEP_TYPE if is_text(chosen) else None
        fit.changes.append(Change(text, self.job.accept_schema_change, hint))
        if is_text(new.type) and column.origin == "inferred":
            fit.now_text[new.name] = earlier
        return chosen

    def _is_bare_decimal(self, name: str) -> bool:
        return any(
            column_key(column.rename or declared) == column_key(name)
            and column.type == ColumnType(Kind.DECIMAL)
            for declared, column in self.job.spec.columns.items()
        )

    def _all_fit(self, name: str, target: pa.DataType) -> bool:
        with pq.ParquetFile(self.parquet) as file:
            return all(
                _fitted(batch[0], target) is not None for batch in parquet_batches(file, [name])
            )

    def _first_misfit(self, name: str, target: pa.DataType) -> object:
        """Find a value that the earlier type does not hold."""

        def fits(values: pa.Array) -> bool:
            if not is_text(values.type) or target in _SPELLED:
                return _fitted(values, target) is not None
            try:
                return bool(values.cast(target).cast(values.type).equals(values))
            except pa.ArrowException:
                return False

        with pq.ParquetFile(self.parquet) as file:
            for batch in parquet_batches(file, [name]):
                if not fits(batch[0]):
                    return first_misfit(batch[0], fits)[0].as_py() if len(batch) else None
        return None


def _fitted(values: pa.Array, target: pa.DataType) -> pa.Array | None:
    """Return the values as `target`, or None if that would change one."""
    if target not in _SPELLED or not (is_text(values.type) or pa.types.is_integer(values.type)):
        return exact_cast(values, target)
    try:
        return convert_text(values.cast(pa.string()), "", ColumnSpec(type=_SPELLED[target]))
    except DataError:
        return None


def _no_common_type(new: pa.Field, earlier: pa.DataType) -> DataError:
    return DataError(
        tr(
            "the earlier rows are {earlier} and the new ones {type}, and neither type is sure to "
            "hold the other's values.",
            earlier=type_name(earlier),
            type=type_name(new.type),
        ),
        column=new.name,
        fix=tr(
            "Declare it `{earlier}` or `string`, or load everything again with `mode: replace`.",
            earlier=type_name(earlier),
        ),
    )


def refuse_changes(changes: list[Change], destination: str) -> DataError:
    fix = tr("Nothing was written. If the change is right, run it with --accept-schema-change.")
    hints = dict.fromkeys(tr(change.hint) for change in changes if change.hint)
    return DataError(
        "\n  ".join([tr("this load would change the columns:"), *(each.text for each in changes)]),
        file=destination,
        fix="\n".join([fix, *hints]),
    )


def conform(batch: pa.RecordBatch, schema: pa.Schema, destination: str) -> pa.Table:
    """Give a batch the schema's columns and types; a column that it lacks is NULL."""
    columns = []
    for target in schema:
        if target.name not in batch.schema.names:
            columns.append(pa.nulls(batch.num_rows, target.type))
            continue
        values = batch[target.name]
        cast = _fitted(values, target.type)
        if cast is None and is_text(target.type) and not pa.types.is_nested(values.type):
            cast = values.cast(target.type)
        if cast is None:
            raise DataError(
                tr(
                    "its {type} values do not all fit {target}.",
                    type=type_name(values.type),
                    target=type_name(target.type),
                ),
                file=destination,
                column=target.name,
                fix=tr(
                    "Declare the column `string`, or load everything again with `mode: replace`."
                ),
            )
        columns.append(cast)
    return pa.Table.from_arrays(columns, schema=schema)


def conformed_rows(parquet: Path, schema: pa.Schema, destination: str) -> Iterator[pa.Table]:
    """Yield a file's rows under the schema's names and types, which match by position."""
    with pq.ParquetFile(parquet) as file:
        for batch in parquet_batches(file):
            yield conform(batch.rename_columns(schema.names), schema, destination)
