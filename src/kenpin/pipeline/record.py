"""Runs a command, then compares its tables with their history and sends the news."""

import re
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime

from kenpin.checks.history.changes import find_changes
from kenpin.checks.history.observe import observe, watched_nodes
from kenpin.checks.history.records import RunRecord
from kenpin.checks.history.series import Seen
from kenpin.checks.history.stores import IN_WAREHOUSE, Store, open_store
from kenpin.errors import KenpinError
from kenpin.pipeline import alerts
from kenpin.progress import SILENT, Progress
from kenpin.project import Node, Project, ProjectOptions
from kenpin.project.lineage import lineage_of
from kenpin.redact import remember_secret
from kenpin.results import Outcome
from kenpin.results.audit import Finding

OFF = "off"
_FIXES = {
    "volume": "Check the latest delivery for missing or repeated rows.",
    "null_shift": "Check whether the source stopped filling it, or a join stopped matching.",
    "stale": "Check the job that delivers it.",
    "columns_changed": "Check the models that read it.",
}


@dataclass(frozen=True)
class MonitorSettings:
    # A folder, an s3:// or gs:// URL, "warehouse" or "off". None is .kenpin/history.
    history: str | None = None
    webhook: str | None = field(default=None, repr=False)
    # Let alerts quote data values.
    alert_values: bool = False
    # The time that the run stands for, as in a backfill. None is now.
    as_of: datetime | None = None


def monitored(
    command: str,
    job: Callable[[Project], Outcome],
    options: ProjectOptions,
    settings: MonitorSettings,
    progress: Progress = SILENT,
) -> Outcome:
    """A job that cannot run gives an outcome with its error, since that is news too."""
    try:
        _check(command, settings)
    except KenpinError as error:
        return Outcome(command, errors=[error])
    project, outcome = None, Outcome(command)
    record = RunRecord(id="", at=(settings.as_of or datetime.now()).astimezone(UTC))
    nodes: list[Node] = []
    try:
        project = Project(options, progress)
        outcome = job(project)
        outcome.lineage = lineage_of(project.nodes)
        if settings.history != OFF and not outcome.errors:
            nodes = _observe(project, outcome, record)
    except KenpinError as error:
        outcome.errors.append(error)
    except Exception as error:
        outcome.errors.append(KenpinError.unexpected(error))
    with ExitStack() as stack:
        store: Store | None = None
        earlier: list[RunRecord] = []
        if project and settings.history != OFF:
            with _unchecked_on_error(outcome, "history", "The history could not be read."):
                opened = stack.enter_context(open_store(settings.history, project))
                earlier, store = opened.recent(), opened
        record.id = f"{time.time_ns():020}-{uuid.uuid4().hex[:8]}"
        _add_findings(outcome, nodes, earlier, record)
        if settings.webhook:
            name = f"{project.name} ({project.profile.target_name})" if project else "a project"
            _send_news(
                settings,
                f"kenpin {command} of {name}, {record.at:%Y-%m-%d %H:%M} UTC",
                outcome,
                earlier,
                record,
            )
        if store and (record.tables or settings.webhook):
            with _unchecked_on_error(
                outcome, "history", "This run could not be added to the history."
            ):
                store.add(record)
    return outcome


def _check(command: str, settings: MonitorSettings) -> None:
    if command == "audit" and settings.history == IN_WAREHOUSE:
        raise KenpinError(
            "An audit writes nothing to the warehouse, so its history cannot live there.",
            fix="Give --history a folder or an s3:// or gs:// URL, or `off`.",
        )
    if settings.webhook is None:
        return
    remember_secret(settings.webhook)
    if not re.fullmatch(r"https?://[^/\s@]+(/[!-~]*)?", settings.webhook):
        raise KenpinError(
            "The webhook is not an http or https URL.", fix="Check KENPIN_WEBHOOK_URL."
        )
    if settings.history == OFF:
        raise KenpinError(
            "Alerts need the history, to know what they have said already.",
            fix="Leave out --history off.",
        )


@contextmanager
def _unchecked_on_error(outcome: Outcome, model: str, what: str) -> Iterator[None]:
    """The build itself stands, so trouble with its history is a warning."""
    try:
        yield
    except KenpinError as error:
        finding = Finding(model, None, "unchecked", "warn", reason=f"{what} {error}")
        outcome.findings = [*(outcome.findings or []), finding]


def _observe(project: Project, outcome: Outcome, record: RunRecord) -> list[Node]:
    nodes = watched_nodes(project, outcome)
    if not nodes:
        return []
    with (
        _unchecked_on_error(outcome, "history", "The tables could not be counted."),
        project.warehouse(read_only=True) as warehouse,
        project.progress.task("Counting for the history", len(nodes), "tables") as advance,
    ):
        for node in nodes:
            with _unchecked_on_error(
                outcome, node.label, "It could not be counted for the history."
            ):
                if table := observe(node, warehouse, record.at.date()):
                    record.tables[node.label] = table
            advance(1)
    return [node for node in nodes if node.label in record.tables]


def _add_findings(
    outcome: Outcome, nodes: list[Node], earlier: list[RunRecord], record: RunRecord
) -> None:
    runs = [
        *sorted((run for run in earlier if run.at <= record.at), key=lambda run: run.at),
        record,
    ]
    explained = {
        (finding.model, finding.column) for finding in outcome.findings or [] if finding.column
    }
    for node in nodes:
        seen = [Seen(run.at, run.tables[node.label]) for run in runs if node.label in run.tables]
        for kind, text, column in find_changes(seen, is_source=node.kind == "source"):
            if (node.label, column) not in explained:
                finding = Finding(
                    node.label, column, kind, "warn", file=node.path, reason=text, fix=_FIXES[kind]
                )
                outcome.findings = [*(outcome.findings or []), finding]


def _send_news(
    settings: MonitorSettings,
    heading: str,
    outcome: Outcome,
    earlier: list[RunRecord],
    record: RunRecord,
) -> None:
    assert settings.webhook
    now = alerts.problems_in(outcome, settings.alert_values)
    checked = alerts.checked_subjects(outcome, record.tables)
    outcome.alerts = alerts.announce(settings.webhook, heading, now, checked, earlier, record)
    if reason := next((alert.reason for alert in outcome.alerts if not alert.delivered), None):
        outcome.notes.append(f"An alert was not sent: {reason}.")
    elif outcome.alerts:
        outcome.notes.append("An alert was sent.")
