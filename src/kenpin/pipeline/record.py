"""A run's place in the history: what came before it, what it leaves, and the news."""

import hashlib
import re
import time
import uuid
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from kenpin.checks import Auditor
from kenpin.checks.history.observe import watched_nodes
from kenpin.checks.history.records import RunRecord
from kenpin.checks.history.stores import IN_WAREHOUSE, Store, open_store, read_history
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.pipeline import alerts
from kenpin.project import Project
from kenpin.project.nodes import BUILT
from kenpin.redact import remember_secret
from kenpin.results import Outcome
from kenpin.results.audit import Finding

OFF = "off"
# Hourly jobs on a part of the project must not make the nightly job's notes new again.
_NOTES_REMEMBERED = timedelta(hours=26)


@dataclass(frozen=True)
class MonitorSettings:
    # A folder, an s3:// or gs:// URL, "warehouse" or "off". None is .kenpin/history.
    history: str | None = None
    webhook: str | None = field(default=None, repr=False)
    # Let alerts quote data values.
    alert_values: bool = False
    # The time that the run stands for, as in a backfill. None is now.
    as_of: datetime | None = None


class History:
    """Each step returns its part of the outcome. Trouble here is a warning: the run stands."""

    def __init__(self, command: str, settings: MonitorSettings, only_reads: bool = False) -> None:
        _check(command, settings)
        self.earlier: list[RunRecord] = []
        self.record = RunRecord(id="", at=(settings.as_of or datetime.now()).astimezone(UTC))
        self.as_of = settings.as_of.date().isoformat() if settings.as_of else None
        self._command = command
        self._settings = settings
        self._is_kept = settings.history != OFF and not only_reads
        self._is_readable = True

    def read(self, project: Project) -> Outcome:
        try:
            if self._settings.history != OFF:
                self.earlier = read_history(self._settings.history, project)
        except KenpinError as error:
            self._is_readable = False
            return self._unchecked(tr("The history could not be read. {error}", error=error))
        return Outcome(self._command)

    def observe(self, project: Project, auditor: Auditor, outcome: Outcome) -> Outcome:
        """Compare the run's sources and tables with their history, and keep what was measured."""
        if not self._is_kept or project.options.builds_part_of_the_rows:
            return Outcome(self._command)
        built = {model.model for model in outcome.models or [] if model.status == "success"}
        built -= {file.model for file in outcome.files or [] if not file.published}
        self.record.published = sorted(built)
        self.record.measures = auditor.measures(
            node for node in project.selected if node.kind in BUILT and node.label in built
        )
        nodes = [] if outcome.errors else watched_nodes(project, outcome)
        if not nodes:
            return Outcome(self._command)
        findings: list[Finding] = []
        try:
            with (
                project.warehouse(read_only=True) as warehouse,
                project.progress.task(
                    tr("Counting for the history"), len(nodes), "tables"
                ) as advance,
            ):
                for node in nodes:
                    findings += auditor.inspect("after_run", node, warehouse)
                    advance(1)
        except KenpinError as error:
            return self._unchecked(tr("The tables could not be counted. {error}", error=error))
        self.record.tables = auditor.observations()
        return Outcome(self._command, findings=findings or None, trends=auditor.trends())

    def add(self, project: Project | None, outcome: Outcome) -> Outcome:
        """Send the news and store the run. One that could not open its project is news too."""
        settings, record, added = self._settings, self.record, Outcome(self._command)
        if not self._is_kept or not (
            settings.webhook or record.tables or record.measures or record.published
        ):
            return added
        added.repeated_notes = self._remember_notes(outcome)
        with ExitStack() as stack:
            store: Store | None = None
            earlier: list[RunRecord] = []
            try:
                if project and self._is_readable:
                    opened = stack.enter_context(open_store(settings.history, project))
                    # Another run may have sent the same news meanwhile.
                    earlier, store = opened.recent() if settings.webhook else [], opened
            except KenpinError as error:
                added += self._unchecked(
                    tr("The history could not be opened. {error}", error=error)
                )
            record.id = f"{time.time_ns():020}-{uuid.uuid4().hex[:8]}"
            if settings.webhook:
                added += self._send_news(settings.webhook, project, outcome + added, earlier)
            try:
                if store:
                    store.add(record)
            except KenpinError as error:
                added += self._unchecked(
                    tr("This run could not be added to the history. {error}", error=error)
                )
        return added

    def _remember_notes(self, outcome: Outcome) -> list[str]:
        """Return those that the last runs had too. In another language, a note is a new one."""
        notes = [*outcome.notes, *(note for load in outcome.loads or [] for note in load.notes)]
        hashes = {
            note: hashlib.sha256(note.encode(errors="replace")).hexdigest()[:16] for note in notes
        }
        self.record.notes = sorted(hashes.values())
        recent = (run for run in self.earlier if run.at >= self.earlier[-1].at - _NOTES_REMEMBERED)
        said = {each for run in recent for each in run.notes}
        return [note for note in hashes if hashes[note] in said]

    def _send_news(
        self, webhook: str, project: Project | None, outcome: Outcome, earlier: Sequence[RunRecord]
    ) -> Outcome:
        name = f"{project.name} ({project.profile.target_name})" if project else tr("a project")
        heading = tr(
            "kenpin {command} of {name}, {at:%Y-%m-%d %H:%M} UTC",
            command=self._command,
            name=name,
            at=self.record.at,
        )
        now = alerts.problems_in(outcome, self._settings.alert_values)
        checked = alerts.checked_subjects(outcome, self.record.tables)
        sent = alerts.announce(webhook, heading, now, checked, earlier, self.record)
        notes = [tr("An alert was sent.")] if sent else []
        if reason := next((alert.reason for alert in sent if not alert.delivered), None):
            notes = [tr("An alert was not sent: {reason}.", reason=reason)]
        return Outcome(self._command, alerts=sent, notes=notes)

    def _unchecked(self, reason: str) -> Outcome:
        finding = Finding("history", None, "unchecked", "warn", reason=reason)
        return Outcome(self._command, findings=[finding])


def _check(command: str, settings: MonitorSettings) -> None:
    if command == "audit" and settings.history == IN_WAREHOUSE:
        raise KenpinError(
            tr("An audit writes nothing to the warehouse, so its history cannot live there."),
            fix=tr("Give --history a folder or an s3:// or gs:// URL, or `off`."),
        )
    if settings.webhook is None:
        return
    remember_secret(settings.webhook)
    if not re.fullmatch(r"https?://[^/\s@]+(/[!-~]*)?", settings.webhook):
        raise KenpinError(
            tr("The webhook is not an http or https URL."), fix=tr("Check KENPIN_WEBHOOK_URL.")
        )
    if settings.history == OFF:
        raise KenpinError(
            tr("Alerts need the history, to know what they have said already."),
            fix=tr("Leave out --history off."),
        )
