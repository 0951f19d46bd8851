"""Of all that a run found, the one thing to look at first."""

from datetime import datetime

from kenpin.report.terminal.text import count
from kenpin.results import Outcome
from kenpin.results.build import ModelResult


def first_thing_to_fix(outcome: Outcome) -> str | None:
    for load in outcome.loads or []:
        if load.status == "failed":
            return f"the load of {load.name}."
    for finding in outcome.findings or []:
        if finding.failed:
            if finding.column:
                return f"the column {finding.column} of {finding.model} ({finding.kind})."
            return f"{finding.about.culprit.format(model=finding.model)} ({finding.kind})."
    # dbt reports in the order that it ran, so the first failure has no failed parent.
    for model in outcome.models or []:
        if model.status == "error":
            return f"the {model.kind} {model.model}, in {model.file}."
    for test in outcome.tests or []:
        if test.failed:
            found = f" found {count(test.failures, 'row')}" if test.failures else " failed"
            return f"the test {test.name}{found}. It is defined in {test.file}."
    for table in sorted(outcome.tables or [], key=lambda table: not table.root_cause):
        if table.failed:
            return f"{table.model} ({table.status})."
    for error in outcome.errors:
        return str(error).partition("\n")[0]
    if outcome.warn_error and outcome.findings:
        finding = outcome.findings[0]
        return (
            f"the warning on {finding.model} ({finding.kind}), which --warn-error makes an error."
        )
    return None


def what_readers_see(model: ModelResult) -> str:
    """
    >>> what_readers_see(ModelResult("a", "held", readers_see="nothing"))
    'Readers see nothing: it does not exist.'
    """
    if model.readers_see == "nothing":
        return "Readers see nothing: it does not exist."
    if model.readers_see == "current_rows":
        return "It is a view, so readers already see the current rows of its parents."
    if model.published_at is None:
        return "Readers see its earlier rows."
    at = datetime.fromisoformat(model.published_at).astimezone()
    return f"Readers see the rows published at {at:%Y-%m-%d %H:%M %Z}."
