"""The kinds of finding, each with its wording. A new kind is a name and an entry here."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from kenpin.language import tr, translatable

Severity = Literal["error", "warn"]
FindingKind = Literal[
    "nulled",
    "altered",
    "null_onset",
    "unchecked",
    "dropped",
    "repeated",
    "missed",
    "bad_key",
    "misaligned",
    "unmatched",
    "unmapped",
    "tied",
    "volume",
    "null_shift",
    "stale",
    "columns_changed",
    "rejected",
    "empty",
    "incomplete",
    "doubled",
    "removed",
]


@dataclass(frozen=True)
class KindOfFinding:
    # What must be looked at again before the finding counts as gone.
    subject: Literal["audit", "history", "load"]
    # Unless the check or the user says otherwise.
    severity: Severity
    # {rows} is a number, and {total} a number of rows: "30 of 130 rows lost a value".
    headline: str | None = None
    # Unless the finding has a more exact one.
    fix: str | None = None
    # The caption of its chart by day.
    chart: str = translatable("Share of rows affected, by date")
    # What to look at, where the finding names no column.
    culprit: str = "{model}"
    # Whether its `reason` may quote a value of the data.
    quotes_values: bool = True
    # Whether it happens once, so that there is nothing to recover from.
    is_event: bool = False


def _of_load(headline: str | None = None, is_event: bool = False) -> KindOfFinding:
    return KindOfFinding(
        "load", "warn", headline, culprit=tr("the load of {model}"), is_event=is_event
    )


KINDS: Mapping[FindingKind, KindOfFinding] = {
    "nulled": KindOfFinding(
        "audit",
        "error",
        translatable("{rows} of {total} lost a value"),
        translatable(
            "Correct the source, or clean the text before the cast. If a value means that there "
            "is none, say so with NULLIF."
        ),
        translatable("Share of rows lost to NULL, by date"),
        culprit=translatable("a cast in {model}"),
    ),
    "altered": KindOfFinding(
        "audit",
        "error",
        translatable("{rows} of {total} had a value changed"),
        chart=translatable("Share of rows changed, by date"),
        culprit=translatable("a cast in {model}"),
    ),
    "null_onset": KindOfFinding(
        "audit",
        "warn",
        translatable("{rows} of {total} are empty"),
        translatable(
            "Look for what changed on that day: the source's columns, a join's keys, or the SQL."
        ),
        translatable("Share of rows that are empty, by date"),
    ),
    "unchecked": KindOfFinding("audit", "warn"),
    "dropped": KindOfFinding(
        "audit",
        "error",
        translatable("{rows} of {total} found no partner and were dropped"),
        translatable(
            "Add the missing keys to the other table, or use a LEFT JOIN to keep the rows."
        ),
        culprit=translatable("a join in {model}"),
    ),
    "repeated": KindOfFinding(
        "audit",
        "error",
        translatable("{rows} of {total} found several partners and were repeated"),
        translatable(
            "Remove the duplicate keys from the other table, or join on the rest of its key."
        ),
        culprit=translatable("a join in {model}"),
    ),
    "missed": KindOfFinding(
        "audit",
        "error",
        translatable("{rows} of {total} arrived behind the incremental filter"),
        translatable(
            "Give the filter a lookback and the model a unique_key, or run it with --full-refresh."
        ),
        culprit=translatable("the incremental filter of {model}"),
    ),
    "bad_key": KindOfFinding(
        "audit",
        "error",
        translatable("{rows} of {total} have a NULL or repeated unique_key"),
        translatable(
            "Correct the key in the source, or choose a unique_key that identifies each row."
        ),
        culprit=translatable("the unique_key of {model}"),
    ),
    "misaligned": KindOfFinding(
        "audit",
        "error",
        fix=translatable("List the columns in each branch of the union, in the same order."),
        culprit=translatable("a union in {model}"),
    ),
    "unmatched": KindOfFinding(
        "audit",
        "warn",
        translatable("{rows} of {total} found no partner"),
        translatable("Add the missing keys to the other table, or correct them in the source."),
        culprit=translatable("a join in {model}"),
    ),
    "unmapped": KindOfFinding(
        "audit",
        "warn",
        translatable("{rows} of {total} have a value that is not mapped"),
        translatable("Add the new values to the mapping, or add an ELSE that says what they mean."),
    ),
    "tied": KindOfFinding(
        "audit",
        "warn",
        translatable("{rows} of {total} tie for the one row that is kept"),
        translatable("Add a column to the ORDER BY that breaks the tie."),
        culprit=translatable("an ORDER BY in {model}"),
    ),
    "volume": KindOfFinding(
        "history",
        "warn",
        fix=translatable("Check the latest delivery for missing or repeated rows."),
        quotes_values=False,
    ),
    "null_shift": KindOfFinding(
        "history",
        "warn",
        fix=translatable(
            "Check whether the source stopped filling it, or a join stopped matching."
        ),
        quotes_values=False,
    ),
    "stale": KindOfFinding(
        "history", "warn", fix=translatable("Check the job that delivers it."), quotes_values=False
    ),
    "columns_changed": KindOfFinding(
        "history",
        "warn",
        fix=translatable("Check the models that read it."),
        quotes_values=False,
        is_event=True,
    ),
    "rejected": _of_load(translatable("{rows} of {total} were rejected")),
    "empty": _of_load(),
    "incomplete": _of_load(is_event=True),
    "doubled": _of_load(is_event=True),
    "removed": _of_load(is_event=True),
}
