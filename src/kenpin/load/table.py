"""The columns of a load, matched by name across its files, and the plan for reading them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial

import pyarrow as pa

from kenpin.errors import DataError, KenpinError, suggest
from kenpin.language import tr
from kenpin.load.batches import RawBatch
from kenpin.load.settings.values import ColumnSpec
from kenpin.load.spec import LoadSpec, column_key
from kenpin.load.types import ColumnType, Kind, is_text, type_name
from kenpin.load.values.column import Converted, Finish, TextColumn
from kenpin.load.values.family import NumberHints, Reading
from kenpin.load.values.markers import without_markers
from kenpin.load.values.numbers import Numbers
from kenpin.results.load import LoadedColumn
from kenpin.sql.exact_cast import common_type, exact_cast, is_number

# How each column is read, by name; None where a declared column is still in doubt.
Plan = dict[str, Reading | None]


class TypedColumn:
    """A column that its format has typed. The type is kept, or widened to suit another file."""

    def __init__(self, name: str, null_markers: Sequence[str]) -> None:
        self.name, self.type, self._null_markers = name, pa.null(), null_markers

    def observe(self, values: pa.Array, file: str) -> Finish:
        if is_text(values.type) or is_number(values.type):
            values = without_markers(values, self._null_markers)
        wider = common_type(self.type, values.type)
        if wider is None and is_number(self.type) and is_number(values.type):
            # A data frame writes whole numbers as doubles once one is missing.
            wider = pa.float64()
        if wider is None:
            raise self._conflict(values.type, file)
        self.type = wider

        def finish(reading: Reading) -> Converted:
            cast = exact_cast(values, reading.type)
            if cast is None:
                raise self._conflict(values.type, file)
            return Converted(cast)

        return finish

    def _conflict(self, found: pa.DataType, file: str) -> DataError:
        return DataError(
            tr(
                "it is {found} here and {type} in another file.",
                found=type_name(found),
                type=type_name(self.type),
            ),
            file=file,
            column=self.name,
            fix=tr("Declare the column's type under `columns`."),
        )

    def reading(self, hints: NumberHints) -> Reading:
        return Reading(pa.string() if pa.types.is_null(self.type) else self.type)

    def describe(self, hints: NumberHints) -> tuple[LoadedColumn, list[str]]:
        return LoadedColumn(self.name, type_name(self.reading(hints).type), "file"), []


def _unchanged(values: pa.Array, reading: Reading) -> Converted:
    return Converted(values.cast(reading.type))


@dataclass
class Observed:
    """A batch that has been taken as evidence, and can now be converted."""

    text: dict[str, pa.Array] = field(default_factory=dict)
    finishes: dict[str, Finish] = field(default_factory=dict)


class Columns:
    def __init__(self, spec: LoadSpec, text_columns: Collection[str], may_differ: bool) -> None:
        self._spec = spec
        self._renamed = {name for name, column in spec.columns.items() if column.rename}
        self._declared = {self._key(name): column for name, column in spec.columns.items()}
        self._text_keys = set(map(column_key, text_columns))
        self._may_differ = may_differ or spec.allow_missing_fields
        self._columns: dict[str, TextColumn | TypedColumn] = {}
        self._by_name: dict[str, TextColumn | TypedColumn] = {}
        self._first_file: str | None = None
        self._delimiters: set[str | None] = set()
        self.notes: dict[str, None] = {}

    def __getitem__(self, name: str) -> TextColumn | TypedColumn:
        return self._by_name[column_key(name)]

    def observe(self, batch: RawBatch, file: str, delimiter: str | None) -> Observed:
        self._delimiters.add(delimiter)
        names = self._match_names(batch, file)
        observed = Observed()
        for (key, name), chunks in zip(names.items(), batch.table.columns, strict=True):
            values = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
            if pa.types.is_dictionary(values.type):
                values = values.dictionary_decode()
            column = self._column(key, name, values.type if batch.is_typed else None)
            if isinstance(column, TypedColumn):
                observed.finishes[column.name] = column.observe(values, file)
                continue
            if batch.is_typed and column.passes_through(values.type):
                observed.finishes[column.name] = partial(_unchanged, values)
                continue
            text = observed.text[column.name] = self._as_text(values, name, file)
            origins = batch.origins[name] if batch.origins else set()
            origins = {"number"} if is_number(values.type) else origins
            observed.finishes[column.name] = column.observe(text, origins, bool(delimiter))
        return observed

    def _key(self, name: str) -> str:
        """Spellings of one name share a key, unless `rename` sets one of them apart."""
        return f" {name}" if name in self._renamed else column_key(name)

    def _match_names(self, batch: RawBatch, file: str) -> dict[str, str]:
        """Return the batch's column names by their keys."""
        spelled, names = batch.table.column_names, dict[str, str]()
        # A JSON key's twin may come in any later record, so there only its own spelling is renamed.
        respelled = set() if batch.origins is not None else self._renamed.difference(spelled)
        declared_as = {column_key(name): name for name in respelled}
        for name in spelled:
            key = self._key(
                name if name in self._renamed else declared_as.get(column_key(name), name)
            )
            if key in names:
                raise DataError(
                    tr("`{other}` and `{name}` would be one column.", other=names[key], name=name),
                    file=file,
                    fix=tr(
                        "Give one a `rename` under `columns`, or --rename '{name}={name}_2'.",
                        name=name,
                    ),
                )
            names[key] = name
        if batch.origins is None and self._first_file is None:
            self._first_file = file
            self.refuse_absent(names, file)
        elif batch.origins is None and names.keys() != self._columns.keys():
            self._differing(names, file)
        return names

    def refuse_absent(self, names: dict[str, str], file: str) -> None:
        for name in self._spec.columns:
            if self._key(name) not in names:
                raise DataError(
                    tr("the declared column `{name}` is not in the file.", name=name),
                    file=file,
                    fix=suggest(name, names.values()),
                )

    def _differing(self, names: dict[str, str], file: str) -> None:
        lacks = ", ".join(column.name for key, column in self._columns.items() if key not in names)
        adds = ", ".join(name for key, name in names.items() if key not in self._columns)
        if not self._may_differ:
            if lacks and adds:
                problem = tr(
                    "compared with {first_file}, this file lacks {lacks} and adds {adds}.",
                    first_file=self._first_file,
                    lacks=lacks,
                    adds=adds,
                )
            elif lacks:
                problem = tr(
                    "compared with {first_file}, this file lacks {lacks}.",
                    first_file=self._first_file,
                    lacks=lacks,
                )
            else:
                problem = tr(
                    "compared with {first_file}, this file adds {adds}.",
                    first_file=self._first_file,
                    adds=adds,
                )
            fix = tr("If that is right, set `allow_missing_fields: true`: absent columns are NULL.")
            raise DataError(problem, file=file, fix=fix)
        self.notes[tr("the files' columns differ; a column is NULL where a file lacks it.")] = None

    def _column(
        self, key: str, name: str, own_type: pa.DataType | None
    ) -> TextColumn | TypedColumn:
        if key not in self._columns:
            declared = self._declared.get(key, ColumnSpec())
            name = declared.rename or name or f"c{len(self._columns)}"
            if column_key(name) in self._by_name:
                raise KenpinError(
                    tr("two columns would be named `{name}`.", name=name), fix=tr("Check `rename`.")
                )
            if column_key(name) in self._text_keys and declared.type is None:
                declared = declared.model_copy(update={"type": ColumnType(Kind.STRING)})
            markers = [*self._spec.null_markers, *declared.null_markers]
            self._columns[key] = (
                TextColumn(name, declared, self._spec)
                if own_type is None or self._needs_text(own_type, declared)
                else TypedColumn(name, markers)
            )
            self._by_name[column_key(name)] = self._columns[key]
        return self._columns[key]

    def _needs_text(self, own_type: pa.DataType, declared: ColumnSpec) -> bool:
        """Tell whether a setting applies to a typed column, which is then read from its text."""
        is_wall_clock = pa.types.is_timestamp(own_type) and not own_type.tz
        is_placed = is_wall_clock and (declared.timezone or self._spec.timezone)
        return bool(declared.type or declared.format or is_placed or self._spec.types == "text")

    @staticmethod
    def _as_text(values: pa.Array, name: str, file: str) -> pa.Array:
        try:
            return values.cast(pa.string())
        except pa.ArrowException:
            raise DataError(
                tr("a {type} column has no text form to convert from.", type=values.type),
                file=file,
                column=name,
                fix=tr("Leave its type undeclared, and it is kept."),
            ) from None

    @property
    def hints(self) -> NumberHints:
        families = (c.family for c in self._columns.values() if isinstance(c, TextColumn))
        marks = {family.evident_mark for family in families if isinstance(family, Numbers)} - {None}
        is_shown = len(marks) == 1
        # Excel writes semicolons exactly where the decimal mark is a comma.
        usual = None if ";" in self._delimiters else "."
        if None in self._delimiters:
            # A format with numbers of its own spells them with a point.
            marks = {"."}
        elif len(self._delimiters) > 1 and "," in marks:
            # Files from two sources say nothing about each other's marks.
            marks.add(".")
        return NumberHints(
            decimal_mark=marks.pop() if len(marks) == 1 else None if marks else usual,
            commas_may_separate=bool(self._delimiters & {",", None}),
            is_mark_shown=is_shown,
        )

    def plan(self) -> Plan:
        hints = self.hints
        return {column.name: column.reading(hints) for column in self._columns.values()}

    def check_finished(self, file: str) -> None:
        """Raise for what only the last row could have settled."""
        self.refuse_absent({key: column.name for key, column in self._columns.items()}, file)
        hints = self.hints
        for column in self._columns.values():
            if isinstance(column, TextColumn) and column.reading(hints) is None:
                raise column.doubt_error(hints, file)

    def describe(self) -> tuple[list[LoadedColumn], list[str]]:
        hints = self.hints
        described = [column.describe(hints) for column in self._columns.values()]
        for key, (column, _) in zip(self._columns, described, strict=True):
            declared = self._declared.get(key)
            if declared and declared.type:
                column.origin = "declared"
            elif column_key(column.name) in self._text_keys:
                column.origin = "existing"
        return [column for column, _ in described], [
            *self.notes,
            *(n for _, notes in described for n in notes),
        ]
