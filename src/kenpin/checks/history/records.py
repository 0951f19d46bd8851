"""What one run leaves for later runs. It holds counts, names and dates, but no data values."""

from datetime import date, datetime

from pydantic import BaseModel, JsonValue

from kenpin.language import translatable
from kenpin.stored import StoredFormat

_FORMAT = StoredFormat(translatable("this history record"), 2, translatable("Delete it."))

# What one check keeps of one model, under keys of its own.
Measures = dict[str, JsonValue]


class Observation(BaseModel):
    """One table, as one run found it."""

    rows: int
    # As the engine spells them, by column.
    types: dict[str, str]
    # Empty where counting would have been billed.
    nulls: dict[str, int] = {}
    newest: date | None = None
    # Since version 2. False where even a count of its rows would have been billed.
    is_counted: bool = True


class Problem(BaseModel):
    """Something that an alert has told of."""

    # What has to be checked again before the problem counts as gone.
    subject: str
    text: str
    # Since version 2. What an alert says once it is gone.
    recovery: str | None = None


class RunRecord(BaseModel):
    format_version: int = _FORMAT.version
    # Sorts in the order that the runs were recorded.
    id: str
    at: datetime
    tables: dict[str, Observation] = {}
    # Since version 2. Of each model that the run published, by the name of the check.
    measures: dict[str, dict[str, Measures]] = {}
    # Since version 2. The labels of what the run published.
    published: list[str] = []
    # Since version 2. A hash of each note, so that the next run need not repeat it.
    notes: list[str] = []
    # By key; None if the run had no webhook.
    problems: dict[str, Problem] | None = None
    # Messages that could not be sent, by id, and the ids of those that have been since.
    unsent: dict[str, str] = {}
    sent: list[str] = []


def parse_record(text: str, where: str) -> RunRecord:
    with _FORMAT.open(text, where) as stored:
        return RunRecord.model_validate(stored)
