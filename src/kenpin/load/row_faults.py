"""Says why a record is no row, and which setting would read it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.cells import kind_of
from kenpin.load.csv_tokens import TEXT_AFTER_QUOTE, UNCLOSED_QUOTE, Dialect, tokenize
from kenpin.load.layout import Layout
from kenpin.load.records import Record
from kenpin.load.spec import LoadSpec
from kenpin.samples import quotation

_LONGEST_FOOTER = 20


def refuse_long_field(spec: LoadSpec, file: str, line: int, column: str | None) -> DataError:
    return DataError(
        tr(
            "a field is longer than the limit of {max_field_size:,} characters.",
            max_field_size=spec.max_field_size,
        ),
        file=file,
        line=line,
        column=column,
        fix=tr(
            "Look for a quote that does not close. If the field is real, raise `max_field_size`."
        ),
    )


@dataclass
class RowFaults:
    layout: Layout
    file: str
    # None for a sheet or fixed-width records.
    dialect: Dialect | None

    def name_at(self, index: int) -> str | None:
        return self.layout.names[index] if index < len(self.layout.names) else None

    def _error(self, record: Record, problem: str, fix: str, column: str | None) -> DataError:
        value = record.text[:1000]
        return DataError(
            problem, file=self.file, line=record.line, column=column, value=value, fix=fix
        )

    def unsplit(self, record: Record) -> DataError:
        """Describe a record that its reader found a fault in."""
        if self.dialect is None:
            fix = tr("Check `widths` and `encoding`, or get the whole file again.")
            return self._error(record, f"{record.fault} {quotation(record.text)}", fix, None)
        is_unclosed = record.fault == UNCLOSED_QUOTE
        problem = UNCLOSED_QUOTE if record.lines > 1 or is_unclosed else TEXT_AFTER_QUOTE
        return self._error(
            record,
            tr("{problem} The row is {text}", problem=tr(problem), text=quotation(record.text)),
            self._quoting_advice(record)
            or tr("Close the quote, and double any quote inside a quoted field."),
            self.name_at(len(record.fields) - 1) if is_unclosed else None,
        )

    def _quoting_advice(self, record: Record) -> str | None:
        """Offer a setting only if the record's first line is a row under it."""
        dialect = self.dialect
        if dialect is None or not dialect.quote or dialect.quote not in record.text:
            return None
        choices = {
            tr('If a backslash is ordinary text, set `escape: ""`.'): replace(dialect, escape=""),
            tr('If a backslash escapes quotes, set `escape: "\\\\"`.'): replace(
                dialect, escape="\\"
            ),
            tr(
                "If quotes inside quoted fields are not doubled, set `stray_quotes: true`."
            ): replace(dialect, stray_quotes=True),
            tr("If spaces stand before quotes, set `trim: true`."): replace(dialect, trim=True),
            tr('If the file quotes nothing, set `quote: ""`.'): replace(dialect, quote=""),
        }
        choices = {advice: each for advice, each in choices.items() if each != dialect}
        line = dialect.line_end_pattern.split(record.text, maxsplit=1)[0]
        return next((advice for advice, each in choices.items() if self._row(line, each)), None)

    def _row(self, line: str, dialect: Dialect) -> Record | None:
        record, _ = next(tokenize(line or " ", dialect))
        is_row = len(record.fields) == len(self.layout.names) and not record.fault
        return record if is_row else None

    def swallowed_rows(self, record: Record) -> DataError | None:
        """Notice two lone quote marks, such as ditto marks, with whole rows between them."""
        if self.dialect is None or len(self.layout.names) == 1:
            return None
        unquoted, typed = replace(self.dialect, quote=""), self.layout.body.typed
        lines = self.dialect.line_end_pattern.split(record.text)
        rows = []
        for line in filter(None, lines):
            row = self._row(line, unquoted)
            if row is None or not self.layout.body.fits(row):
                return None
            rows.append(row)
        values = min(sum(bool(kind_of(row.cell(index))) for index in typed) for row in rows)
        is_ditto = self.dialect.quote in rows[0].filled and self.dialect.quote in rows[-1].filled
        if not (is_ditto or values * 2 > len(typed) or (not typed and len(self.layout.names) > 3)):
            return None
        return self._error(
            record,
            tr(
                "a quote opens here and closes on line {line}, but each of these lines is a whole "
                "row.",
                line=record.line + record.lines - 1,
            ),
            tr(
                'If the file quotes nothing, set `quote: ""`. If one value spans these lines, set '
                "`quote: '{quote}'`.",
                quote=self.dialect.quote.replace(chr(39), chr(39) * 2),
            ),
            None,
        )

    def ragged(self, record: Record, last_lines: Sequence[Record]) -> DataError:
        """`last_lines` is the file's ending, if no row follows the record."""
        width = len(self.layout.names)
        return self._error(
            record,
            tr(
                "the row has {number} fields where {width} are expected: {text}",
                number=len(record.fields),
                width=width,
                text=quotation(record.text),
            ),
            self._width_advice(record, last_lines),
            self.name_at(min(len(record.fields), width - 1)),
        )

    def _width_advice(self, record: Record, last_lines: Sequence[Record]) -> str:
        layout, is_short = self.layout, len(record.fields) < len(self.layout.names)
        if advice := self._quoting_advice(record):
            return advice
        if self.dialect and record.text.startswith("#"):
            return tr('If such lines are comments, set `comment: "#"`.')
        if (start := layout.likely_start) and (
            record.line < start or len(record.fields) == layout.body.width
        ):
            advice = tr(
                "If the table starts on line {start}, set `skip_lines: {above}`.",
                start=start,
                above=start - 1,
            )
            if len(layout.names) == 1 and self.dialect and self.dialect.delimiter != "\t":
                return tr(
                    "{advice} If the file has one column, set `delimiter: tab`.", advice=advice
                )
            return advice
        if is_short:
            advice = tr("If rows may end early, set `allow_missing_fields: true`.")
        elif self.dialect:
            advice = tr("Quote the value that holds the delimiter.")
        else:
            advice = tr(
                "Give the column a name, or set `allow_extra_fields: true` to drop such cells."
            )
        if 0 < len(last_lines) <= _LONGEST_FOOTER and not any(
            map(layout.body.is_like_row, last_lines)
        ):
            lines = sum(each.lines for each in last_lines)
            return tr(
                "{advice} If it is part of a footer, set `skip_footer_lines: {lines}`.",
                advice=advice,
                lines=lines,
            )
        return advice
