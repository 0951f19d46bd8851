"""Signs that a transfer broke off, or delivered an error page in the file's place."""

import json
import re
from dataclasses import replace

from kenpin.errors import DataError
from kenpin.language import tr
from kenpin.load.batches import Tally
from kenpin.load.records import Record
from kenpin.load.spec import LoadSpec
from kenpin.samples import quotation, shown

# A header such as <TITLE>,<DATE> is no markup.
_MARKUP = re.compile(
    r"\s*<(?:\?xml\s|!doctype\s|!--|(?:html|head|body|table|title|meta|script|div|h1|pre|br|error)"
    r"(?:\s[^<>]*)?/?>(?![,;|\t]))",
    re.IGNORECASE,
)
_TITLE = re.compile(r"<(?:title|h1|message)[^<>]*>\s*([^<]+)", re.IGNORECASE)
_FOOTER_TEXT_CHARACTERS = 8


def refuse_web_page(start: str, file: str) -> None:
    if _MARKUP.match(start):
        title = _TITLE.search(start)
        said = title[1].strip() if title else start.strip().splitlines()[0]
        raise DataError(
            tr(
                "this is an HTML or XML page and not a table. It says {said}.", said=quotation(said)
            ),
            file=file,
            fix=tr(
                "If an error or login page came in place of the data, download the data again. If "
                "Excel opens it, save it from there as .xlsx."
            ),
        )


def check_last_line_end(is_ended: bool, line: int, spec: LoadSpec, tally: Tally) -> None:
    """A file that is cut inside its last value shows it in no other way."""
    if is_ended:
        tally.habits = replace(tally.habits, ends_last_line=True)
    elif spec.last_line_end == "require":
        raise DataError(
            tr("the last line has no line end, so the file may be cut short."),
            file=tally.account.path,
            line=line,
            fix=tr("Get the whole file again."),
        )
    elif spec.last_line_end is None and tally.habits.ends_last_line:
        tally.warnings.append(
            tr(
                "the last line, {line}, has no line end, though the source's earlier files had "
                "one, so the file may be cut short. If that is normal, set `last_line_end: "
                "ignore`.",
                line=line,
            )
        )


def cut_row_error(record: Record, file: str) -> DataError:
    return DataError(
        tr(
            "the file seems cut short: its last line is an incomplete row with no line end: {text}",
            text=quotation(record.text),
        ),
        file=file,
        line=record.line,
        value=record.text[:1000],
        fix=tr(
            "Get the whole file again. If this line is a footer, set `skip_footer_lines: 1` and "
            "`footer_text: {footer}`.",
            footer=_footer_text(record),
        ),
    )


def missing_footer_error(record: Record, file: str) -> DataError:
    return DataError(
        tr(
            "`skip_footer_lines` would drop a line that looks like a row: {text}. The file may be "
            "cut short, and its footer missing.",
            text=quotation(record.text),
        ),
        file=file,
        line=record.line,
        value=record.text[:1000],
        fix=tr(
            "Get the whole file again. If this line is the footer, say what it always holds, as "
            "in `footer_text: {footer}`.",
            footer=_footer_text(record),
        ),
    )


def _footer_text(record: Record) -> str:
    text = record.filled[0].partition('"')[0][:_FOOTER_TEXT_CHARACTERS]
    return json.dumps(shown(text), ensure_ascii=False)
