"""Splits delimited text into records. It defines what the fast parser has to match."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from kenpin.language import translatable
from kenpin.load.records import Record

LINE_ENDS = {"CRLF": "\r\n", "LF": "\n", "CR": "\r"}
UNCLOSED_QUOTE = translatable("a quote opens here and never closes.")
TEXT_AFTER_QUOTE = translatable("text follows a closing quote.")


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","
    quote: str = '"'
    escape: str = ""
    comment: str | None = None
    trim: bool = False
    stray_quotes: bool = False
    # Whether spaces and tabs may follow a closing quote, as banks write after long numbers.
    padding_after_quote: bool = False
    line_end: str | None = None

    @cached_property
    def _ending(self) -> str:
        return LINE_ENDS[self.line_end] if self.line_end else r"\r\n|\n|\r"

    @cached_property
    def line_end_pattern(self) -> re.Pattern[str]:
        return re.compile(self._ending)

    @cached_property
    def field_pattern(self) -> re.Pattern[str]:
        """Match a field: `quoted` and its `close`, any `bare` text, then `more` or the `end`."""
        delimiter, quote = re.escape(self.delimiter), re.escape(self.quote)
        escape = re.escape(self.escape) if self.escape != self.quote else ""
        stop = f"{delimiter}|{self._ending}"
        first = re.escape(self.delimiter[0])
        bare = rf"(?P<bare>(?:[^{first}\r\n]++|(?!{stop})[\s\S])*+)"
        ending = rf"(?:(?P<more>{delimiter})|(?P<end>{self._ending})|\Z)"
        if not self.quote:
            return re.compile(f"(?P<quoted>(?!))?(?P<close>)?{bare}{ending}")
        inside = [f"[^{quote}{escape}]++", f"{quote}{quote}"]
        if escape:
            inside.append(f"{escape}[{quote}{escape}]?")
        before = after = " *" if self.trim and self.delimiter != " " else ""
        if self.padding_after_quote:
            after = rf"(?:(?!{delimiter})[ \t])*"
        if self.stray_quotes:
            inside.append(rf"{quote}(?!{after if self.padding_after_quote else ''}(?:{stop}|\Z))")
        quoted = f"{before}{quote}(?P<quoted>(?:{'|'.join(inside)})*+)(?P<close>{quote}{after})?"
        return re.compile(f"(?:{quoted})?{bare}{ending}")

    @cached_property
    def _escaped(self) -> re.Pattern[str]:
        quote, escape = re.escape(self.quote), re.escape(self.escape or self.quote)
        return re.compile(f"{quote}({quote})|{escape}([{quote}{escape}])")

    def count_line_ends(self, text: str) -> int:
        if self.line_end:
            return text.count(self._ending)
        return text.count("\n") + text.count("\r") - text.count("\r\n")

    def unescape(self, quoted: str) -> str:
        if self.escape and self.escape in quoted:
            return self._escaped.sub(lambda match: match[1] or match[2], quoted)
        return quoted.replace(self.quote * 2, self.quote)


def tokenize(text: str, dialect: Dialect, line: int = 1) -> Iterator[tuple[Record, int | None]]:
    r"""Yield each record and where the next starts; None if the text ends before a line end.

    >>> [record.fields for record, _ in tokenize('a,"b\n""c""."\r\n,""', Dialect())]
    [['a', 'b\n"c".'], [None, '']]
    """
    position = 0
    while position < len(text):
        line_end = dialect.line_end_pattern.search(text, position)
        first_line = text[position : line_end.start() if line_end else len(text)]
        end = line_end.end() if line_end else None
        if dialect.comment and first_line.startswith(dialect.comment):
            record = Record(line, [first_line], first_line, is_comment=True)
        elif dialect.quote and dialect.quote in first_line:
            record, end = _read_with_quotes(text, position, dialect, line)
        else:
            fields = first_line.split(dialect.delimiter)
            if dialect.trim:
                fields = [field.strip(" ") for field in fields]
            record = Record(line, [field or None for field in fields], first_line)
        record.is_ended = end is not None
        yield record, end
        position = end or len(text)
        line += record.lines


def _read_with_quotes(
    text: str, start: int, dialect: Dialect, line: int
) -> tuple[Record, int | None]:
    fields: list[str | None] = []
    fault = None
    position = start
    while True:
        match = dialect.field_pattern.match(text, position)
        assert match, "a field may be empty, so the pattern matches anywhere"
        quoted, bare = match["quoted"], match["bare"]
        if quoted is None:
            fields.append((bare.strip(" ") if dialect.trim else bare) or None)
        else:
            fields.append(dialect.unescape(quoted) + bare)
            if match["close"] is None:
                fault = UNCLOSED_QUOTE
            elif bare:
                fault = TEXT_AFTER_QUOTE
        position = match.end()
        if match["more"] is None:
            break
    whole = text[start : match.end("bare")]
    lines = 1 + dialect.count_line_ends(whole)
    return Record(line, fields, whole, lines, fault=fault), position if match["end"] else None
