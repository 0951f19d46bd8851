"""One column of text on its way to a type."""

from collections.abc import Callable
from datetime import date
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.errors import DataError, KenpinError
from kenpin.language import tr
from kenpin.load.batches import Origin
from kenpin.load.settings.values import ColumnSpec
from kenpin.load.spec import LoadSpec
from kenpin.load.types import ColumnType, Kind, type_name
from kenpin.load.values.family import (
    Convert,
    Doubt,
    Family,
    NumberHints,
    Reading,
    matching,
    matching_with,
    null_where,
    some,
    tidy,
)
from kenpin.load.values.markers import COMMON_MARKERS, without_markers
from kenpin.load.values.moments import EPOCH
from kenpin.load.values.numbers import CUT_BY_EXCEL, Numbers
from kenpin.load.values.simple import Booleans, JsonTexts
from kenpin.load.values.times import Times
from kenpin.load.values.zones import find_zone
from kenpin.results.load import LoadedColumn
from kenpin.samples import quotation, shown

TEXT = Reading(pa.string())
# The values that pick a column's family. All later ones then have to agree.
_SAMPLE = 50
# Once so many values are read the slow way, the rest of a first batch can often go the fast one.
_PREVIEW = 2000
# How an export keeps Excel from dropping a code's zeros.
_TEXT_FORMULA = r'="[^"]*"'


class Converted(NamedTuple):
    values: pa.Array
    # True where a value did not fit; None if all did.
    misfits: pa.Array | None = None


Finish = Callable[[Reading], Converted]


class TextColumn:
    def __init__(self, name: str, column: ColumnSpec, spec: LoadSpec) -> None:
        self.name, self._column, self._spec = name, column, spec
        self._null_markers = [*spec.null_markers, *column.null_markers]
        zone = column.timezone or spec.timezone
        self._zone = find_zone(zone) if zone else None
        self.declared = column.type or (ColumnType(Kind.STRING) if spec.types == "text" else None)
        self.family = self._declared_family()
        # Once true, no later value can change it.
        self._is_text = self.declared is not None and self.family is None
        self._origins: set[Origin] = set()
        self._markers_seen: dict[str, None] = {}
        self._reason_for_text: Doubt | None = None
        self._formula_example: str | None = None
        self._cut_example: str | None = None

    def _declared_family(self) -> Family | None:
        declared, column = self.declared, self._column
        kind = declared.kind if declared else None
        if kind is Kind.STRING or (kind is None and not column.format):
            return None
        if kind in (Kind.LONG, Kind.DECIMAL, Kind.DOUBLE):
            return Numbers(declared, self._spec.decimal_mark, is_plain=self._spec.like_embulk)
        if kind is Kind.BOOLEAN:
            return Booleans(is_declared=True)
        if kind is Kind.JSON:
            return JsonTexts()
        try:
            default = date.fromisoformat(column.default_date) if column.default_date else EPOCH
        except ValueError:
            problem = tr(
                "`default_date: {default_date}` is not a date.", default_date=column.default_date
            )
            raise KenpinError(
                problem, column=self.name, fix=tr("Write it as 1970-01-01.")
            ) from None
        is_of_day = kind is Kind.TIME
        return Times(
            declared,
            self._zone,
            column.format,
            EPOCH if is_of_day else default,
            is_of_day,
            past_midnight=not self._spec.like_embulk and kind is not Kind.DATE,
        )

    @property
    def _is_inferred(self) -> bool:
        return self.declared is None and self._column.format is None

    @property
    def _is_declared_number(self) -> bool:
        return self.declared is not None and isinstance(self.family, Numbers)

    def observe(self, text: pa.Array, origins: set[Origin], is_delimited: bool = False) -> Finish:
        """Take a batch as evidence, and return the function that converts it."""
        if not self._spec.blank_is_null and not origins:
            text = text.fill_null("")
        is_new = self._is_inferred and self.family is None and not self._is_text
        if is_new and len(text) > _PREVIEW:
            self.observe(text.drop_null()[:_PREVIEW], origins, is_delimited)
        if is_delimited and not self._spec.like_embulk and self._spec.types != "text":
            text = self._without_formulas(text)
            is_cut = matching_with(text, b"E+", CUT_BY_EXCEL)
            if is_cut is not None and not self._cut_example:
                self._cut_example = text.filter(is_cut)[0].as_py()
        text = without_markers(text, self._null_markers)
        if origins == {"number"} and self._spec.decimal_mark == "," and self._is_declared_number:
            text = pc.replace_substring(text, ".", ",")
        self._origins |= origins
        if len(self._origins) > 1 and self._is_inferred:
            kinds = ", ".join(sorted(self._origins))
            self._become_text(
                Doubt(tr("it mixes JSON values of several kinds: {kinds}.", kinds=kinds))
            )
        elif origins == {"json"} and self.family is None and not self._is_text:
            self.family = JsonTexts()
        if isinstance(self.family, JsonTexts):
            self.family.is_checked = origins == {"json"}
        if self._is_text:
            return lambda reading: Converted(text)
        values, convert = text, self.family.observe_plain(text) if self.family else None
        if convert is None:
            # Only a whole number can be a fixed-width code; "1.5 " and a date are still values.
            keep_padding = self._is_inferred and some(matching(text, r"\d+ +"))
            # Spreadsheets pad a marker as they pad the numbers beside it.
            bare = pc.utf8_trim_whitespace(text)
            unmarked = without_markers(text, self._null_markers, bare)
            values = tidy(unmarked, keep_padding)
            convert = (
                self._infer(bare, values) if self._is_inferred else self._observe_declared(values)
            )
            if not self._spec.blank_is_null:
                values = unmarked

        def finish(reading: Reading) -> Converted:
            if reading == TEXT or convert is None:
                return Converted(text)
            typed = convert(reading)
            if typed.null_count == values.null_count:
                return Converted(typed)
            return Converted(typed, pc.and_(values.is_valid(), typed.is_null()))

        return finish

    def _without_formulas(self, text: pa.Array) -> pa.Array:
        """Read ="0123" as the text 0123."""
        is_formula = matching_with(text, b'="', _TEXT_FORMULA)
        if is_formula is None:
            return text
        self._formula_example = self._formula_example or text.filter(is_formula)[0].as_py()
        if self._is_inferred:
            self._become_text(None)
        return pc.if_else(is_formula, pc.utf8_slice_codeunits(text, 2, -1), text)

    def passes_through(self, own_type: pa.DataType) -> bool:
        """Tell whether values of this type are already what is declared."""
        declared = self.declared
        if declared is None or declared == ColumnType(Kind.DECIMAL) or self._null_markers:
            return False
        return bool(declared.arrow == own_type)

    def _observe_declared(self, values: pa.Array) -> Convert:
        assert self.family, "a declared column that is not text has a family"
        return self.family.observe(values)

    def _infer(self, bare: pa.Array, values: pa.Array) -> Convert | None:
        is_marker = pc.and_(pc.is_in(bare, pa.array(sorted(COMMON_MARKERS))), values.is_valid())
        self._markers_seen.update(dict.fromkeys(bare.filter(is_marker).unique().to_pylist()))
        values = null_where(is_marker, values)
        if self.family is None:
            sample = values.drop_null()[:_SAMPLE]
            if not len(sample):
                return None
            fitting = (
                f for f in self._families() if f.matches(sample).true_count * 2 >= len(sample)
            )
            self.family = next(fitting, None)
        convert = self.family.observe(values) if self.family else None
        if self.family is None or not self.family.holds:
            self._become_text(self._why_not(self.family, values) if self.family else None)
            return None
        return convert

    @staticmethod
    def _why_not(family: Family, values: pa.Array) -> Doubt | None:
        odd = values.filter(pc.invert(family.matches(values)))
        if not len(odd):
            return Doubt(tr("its values are not all spelled one way."))
        # A leading zero marks a code, which is text as expected.
        value = odd[0].as_py()
        if value.strip().isdecimal():
            return None
        return Doubt(
            tr("it holds the value {value}.", value=quotation(value)), family.advice(value)
        )

    def _families(self) -> list[Family]:
        times = [Times(None, self._zone), Times(None, None, of_day=True)]
        by_origin: dict[Origin, list[Family]] = {
            "number": [Numbers(None, ".", may_be_codes=False, is_plain=True)],
            "boolean": [Booleans(is_declared=False)],
            # A JSON string of digits is a string on purpose.
            "string": [*times],
        }
        for origin in self._origins:
            return by_origin[origin]
        numbers = Numbers(None, self._spec.decimal_mark, is_plain=self._spec.like_embulk)
        return [numbers, Booleans(is_declared=False), *times]

    def _become_text(self, reason: Doubt | None) -> None:
        self._is_text, self.family, self._reason_for_text = True, None, reason

    def reading(self, hints: NumberHints) -> Reading | None:
        """Return how to read the values so far; None if a declared column is still in doubt."""
        if self.family is None or self._markers_seen:
            return TEXT
        verdict = self.family.reading(hints)
        if isinstance(verdict, Reading):
            return verdict
        return TEXT if self._is_inferred else None

    def doubt_error(self, hints: NumberHints, file: str | None) -> DataError:
        verdict = self.family and self.family.reading(hints)
        assert isinstance(verdict, Doubt), "only a column in doubt has no reading"
        return DataError(verdict.reason, file=file, column=self.name, fix=verdict.fix)

    def misfit_error(
        self, value: str, reading: Reading, file: str | None, line: int | None
    ) -> DataError:
        wanted = self.declared or type_name(reading.type)
        explained = self.family and self.family.explain(value)
        reason, fix = explained or Doubt(
            tr("{value} is not a {wanted}.", value=quotation(value), wanted=wanted)
        )
        if value.strip() in COMMON_MARKERS or not value.strip():
            fix = tr('If it means "no value", add it to `null_markers`.')
        elif not fix:
            fix = tr(
                "Correct the value, or declare the column `string` and clean it in SQL. If it "
                'means "no value", add it to `null_markers`.'
            )
        return DataError(reason, file=file, line=line, column=self.name, value=value, fix=fix)

    def describe(self, hints: NumberHints) -> tuple[LoadedColumn, list[str]]:
        """Return the column as the report shows it, and what the user should know about it."""
        reading = self.reading(hints) or TEXT
        column = LoadedColumn(
            self.name, type_name(reading.type), "inferred" if self._is_inferred else "declared"
        )
        verdict = self.family and self.family.reading(hints)
        doubt = verdict if isinstance(verdict, Doubt) else self._reason_for_text
        if isinstance(verdict, Reading) and self._markers_seen:
            column.proposed_null_markers = list(map(shown, self._markers_seen))
            column.proposed_type = type_name(verdict.type)
            markers = ", ".join(map(quotation, self._markers_seen))
            doubt = Doubt(
                tr("it holds {markers}.", markers=markers),
                tr(
                    'If that means "no value", set `null_markers: [{markers}]` and it loads as '
                    "{proposed_type}.",
                    markers=markers,
                    proposed_type=column.proposed_type,
                ),
            )
        remarks = self.family.remarks() if self.family and not doubt else []
        if self._formula_example:
            remarks.append(
                tr(
                    "values such as {formula_example} were read as what is quoted.",
                    formula_example=shown(self._formula_example),
                )
            )
        if self._cut_example and self.family is None:
            remarks.append(
                tr(
                    "Excel may have cut a long code to {cut_example}.",
                    cut_example=quotation(self._cut_example),
                )
            )
        notes = [tr("column {name}: {remark}", name=self.name, remark=remark) for remark in remarks]
        if doubt:
            note = tr(
                "column {name} stays text: {reason} {fix}",
                name=self.name,
                reason=doubt.reason,
                fix=doubt.fix,
            )
            notes.append(note.strip())
        if self.family and isinstance(verdict, Reading):
            column.format = self.family.format
        return column, notes


def convert_text(text: pa.Array, name: str, column: ColumnSpec) -> pa.Array:
    """Convert text from a config to a declared type, or raise `DataError`."""
    reader = TextColumn(name, column, LoadSpec(path="", like_embulk=True))
    finish = reader.observe(text, set())
    reading = reader.reading(NumberHints())
    if reading is None:
        raise reader.doubt_error(NumberHints(), None)
    values, misfits = finish(reading)
    if misfits is not None:
        raise reader.misfit_error(text.filter(misfits)[0].as_py(), reading, None, None)
    return values
