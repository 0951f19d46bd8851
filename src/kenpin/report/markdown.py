"""A diff as a pull request comment. It holds no data values unless they are asked for."""

import re
from collections.abc import Iterator, Sequence

from kenpin.language import tr, tr_plural, translatable
from kenpin.report import differences, words
from kenpin.report.terminal.text import printable
from kenpin.results import Outcome
from kenpin.results.diff import TableDiff

# GitHub refuses a comment of more than 65,536 characters.
_LONGEST_COMMENT = 60_000
_TITLES = {
    "pass": translatable("no differences"),
    "fail": translatable("differences found"),
    "error": translatable("could not run"),
}
_WITHHELD = translatable(
    "The message may quote data, so it is left out. Run the diff with --show-values."
)


def to_markdown(outcome: Outcome, show_values: bool = False) -> str:
    tables = differences.in_reading_order(outcome.tables or [])
    failed = [table for table in tables if table.failed]
    title = tr(_TITLES[outcome.status])
    if outcome.status == "pass" and any(table.status == "unchecked" for table in tables):
        title = tr("no differences found, but some tables are unchecked")
    blocks = [f"### kenpin diff: {title}"]
    blocks += [_text(differences.base(outcome.base))] if outcome.base else []
    blocks += [differences.tally(tables)] if tables else []
    blocks += [_fenced(str(error)) if show_values else tr(_WITHHELD) for error in outcome.errors]
    blocks += ["\n".join(_summary(failed))] if failed else []
    blocks += [
        "\n".join(_details(table, show_values))
        for table in tables
        if table.failed or any(differences.remarks(table))
    ]
    blocks += [_text(note) for note in outcome.notes]
    return _within_limit(blocks)


def _summary(tables: Sequence[TableDiff], most: int = 100) -> Iterator[str]:
    yield tr("| Table | Status | Cause | Rows added | Rows removed | Rows changed | Columns |")
    yield "|---|---|---|--:|--:|--:|--:|"
    for table in tables[:most]:
        numbers = (table.rows_added, table.rows_removed, table.rows_changed, len(table.columns))
        texts = (_text(table.model), words.word(table.status), _text(differences.cause(table)))
        yield f"| {' | '.join([*texts, *(f'{number:,}' for number in numbers)])} |"
    if len(tables) > most:
        yield "\n" + tr_plural(
            "and {count:,} more table", "and {count:,} more tables", len(tables) - most
        )


def _details(table: TableDiff, show_values: bool) -> Iterator[str]:
    yield f"#### {_text(table.model)}: {words.word(table.status)}\n"
    if lines := differences.sql_change(table):
        yield _fenced("\n".join(lines), "diff") + "\n"
    if table.status == "error" and table.error:
        yield (_fenced(table.error) if show_values else tr(_WITHHELD)) + "\n"
    if table.failed and (rows := differences.rows(table)):
        yield tr("- Rows: {rows}", rows=_text(rows))
    if table.status == "different" and table.error:
        yield f"- {_text(table.error)}"
    for change in table.column_changes:
        yield tr(
            "- Column **{name}**: {change}",
            name=_text(change.name),
            change=_text(differences.column(change)),
        )
    yield from (f"- {_text(remark)}" for remark in differences.remarks(table))
    if show_values and table.samples:
        samples = (
            "  ".join([words.word(r.kind), r.key, r.values]) for r in differences.samples(table)
        )
        yield "\n" + _fenced("\n".join(samples))


def _text(text: str) -> str:
    r"""Keep a name from becoming markup, a link or a mention.

    >>> print(_text("a|b <i> @ann _x_ stg_orders"))
    a\|b \<i\> @&#8203;ann \_x\_ stg_orders
    """
    one_line = " ".join(printable(text).splitlines())
    escaped = re.sub(r"[\\`*\[\]<>|~&$#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", one_line)
    return escaped.replace("@", "@&#8203;")


def _fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def _within_limit(blocks: list[str]) -> str:
    kept, size = [], 0
    for block in blocks:
        if size + len(block) <= _LONGEST_COMMENT:
            kept.append(block)
            size += len(block) + 2
    if left_out := len(blocks) - len(kept):
        kept.append(
            tr_plural(
                "{count:,} section did not fit: see --format json.",
                "{count:,} sections did not fit: see --format json.",
                left_out,
            )
        )
    return "\n\n".join(kept) + "\n"
