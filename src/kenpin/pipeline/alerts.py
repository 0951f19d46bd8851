"""Says once what is newly wrong, and once that it is right again."""

import json
import urllib.error
import urllib.request
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from http.client import HTTPException
from typing import NamedTuple

from kenpin.checks.history.records import Problem, RunRecord
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.redact import redact
from kenpin.results import AlertResult, Outcome
from kenpin.results.audit import Finding

_LINES_SHOWN = 20
_LONGEST_LINE = 500
_TIMEOUT_SECONDS = 15
# The webhook works, and will never take this message.
_BAD_MESSAGE = (400, 413, 415, 422)
_BUSY = (408, 429)


class _Failure(NamedTuple):
    reason: str
    status: int | None = None

    @property
    def may_pass(self) -> bool:
        """Whether the same request may succeed later."""
        return self.status is None or self.status in _BUSY or self.status >= 500


def problems_in(outcome: Outcome, with_values: bool) -> dict[str, Problem]:
    """Return what is wrong, by a key that stays the same from night to night."""
    return {
        f"{subject} {key}": Problem(subject=subject, text=redact(text), recovery=recovery)
        for subject, key, text, recovery in _problems(outcome, with_values)
    }


def _problems(outcome: Outcome, with_values: bool) -> Iterator[tuple[str, str, str, str]]:
    """Yield each subject, key and text, and what to say when it is gone; "" for an event."""
    # An error's own words often quote a value.
    for error in outcome.errors:
        place = KenpinError(
            tr("the run failed."), file=error.file, line=error.line, column=error.column
        )
        recovery = (
            tr("{file} no longer stops the run.", file=error.file)
            if error.file
            else tr("It runs again.")
        )
        text = str(error if with_values else place)
        yield f"run {outcome.command}", f"{error.file} {error.column}", text, recovery
    for finding in outcome.findings or []:
        about, name = finding.about, ".".join(filter(None, (finding.model, finding.column)))
        event = f" {finding.file} {finding.rows} {finding.expression}" if about.is_event else ""
        key = f"{finding.column} {finding.kind}{event}"
        recovery = (
            ""
            if about.is_event
            else tr("{name} no longer has the finding `{kind}`.", name=name, kind=finding.kind)
        )
        text = _describe(name, finding, with_values)
        yield f"{about.subject} {finding.model}", key, text, recovery
    for model in outcome.models or []:
        if model.status == "error":
            text = tr("dbt could not build {model}.", model=model.model)
            text = f"{text} {model.message}" if with_values else text
            yield (
                f"model {model.model}",
                "error",
                text,
                tr("{model} builds again.", model=model.model),
            )
    for test in outcome.tests or []:
        if test.failed:
            text = tr("The test {name} failed.", name=test.name)
            if test.failures:
                text = tr(
                    "The test {name} failed. Rows found: {failures:,}.",
                    name=test.name,
                    failures=test.failures,
                )
            recovery = tr("The test {name} passes again.", name=test.name)
            yield f"test {test.model} {test.name}", "failed", text, recovery


def _describe(name: str, finding: Finding, with_values: bool) -> str:
    sentences = [tr("{name} has the finding `{kind}`.", name=name, kind=finding.kind)]
    if with_values and finding.headline:
        sentences.append(tr("{headline}.", headline=finding.headline))
    elif headline := replace(finding, amount=None).headline:
        sentences.append(tr("{headline}.", headline=headline))
    if finding.since:
        sentences.append(tr("It began on {since}.", since=finding.since))
    if with_values and finding.samples:
        sentences.append(
            tr("Values: {values}.", values=json.dumps(finding.samples[:3], ensure_ascii=False))
        )
    if finding.reason and (with_values or not finding.about.quotes_values):
        sentences.append(finding.reason)
    return " ".join(sentences)


def checked_subjects(outcome: Outcome, observed: Collection[str]) -> set[str]:
    """Return what this run looked at. A problem with anything else may well still be there."""
    models = outcome.models or []
    unchecked = {each.model for each in outcome.findings or [] if each.kind == "unchecked"}
    audited = [
        *(m.model for m in models if m.status in ("success", "held")),
        *(outcome.audited_models or []),
    ]
    return {
        *([] if outcome.status == "error" else [f"run {outcome.command}"]),
        *(f"audit {name}" for name in audited if name not in unchecked),
        *(f"history {name}" for name in observed),
        *(f"load {load.name}" for load in outcome.loads or [] if load.status != "failed"),
        *(f"model {model.model}" for model in models if model.status == "success"),
        *(
            f"test {test.model} {test.name}"
            for test in outcome.tests or []
            if test.status in ("pass", "warn")
        ),
    }


def announce(
    webhook: str,
    heading: str,
    now: Mapping[str, Problem],
    checked: Collection[str],
    earlier: Sequence[RunRecord],
    record: RunRecord,
) -> list[AlertResult]:
    """Send what earlier runs could not, then this run's news. `record` gets the new state."""
    known = next((run.problems for run in reversed(earlier) if run.problems is not None), {})
    new = [problem.text for key, problem in now.items() if key not in known]
    gone = {key: old for key, old in known.items() if key not in now and old.subject in checked}
    record.problems = {key: old for key, old in known.items() if key not in gone} | {
        key: known.get(key, problem) for key, problem in now.items()
    }
    recovered = [
        tr("No longer so: {text}", text=old.text) if old.recovery is None else old.recovery
        for old in gone.values()
        if old.recovery != ""
    ]
    sent = {id for run in earlier for id in run.sent}
    waiting = {id: text for run in earlier for id, text in run.unsent.items() if id not in sent}
    if new or recovered:
        waiting[record.id] = _message(heading, new, recovered)
    results, unsent = _send(webhook, heading, waiting)
    record.unsent = unsent
    record.sent = [id for id in waiting if id not in unsent and id != record.id]
    return results


def _send(
    webhook: str, heading: str, messages: Mapping[str, str]
) -> tuple[list[AlertResult], dict[str, str]]:
    """Return what became of each message, and those to try again."""
    results: list[AlertResult] = []
    unsent: dict[str, str] = {}
    failure = None
    for id, text in messages.items():
        # After a passing fault the rest wait too, so that no recovery comes before its alert.
        if not (failure and failure.may_pass):
            failure = _post(webhook, text)
        results.append(AlertResult(text, failure is None, failure and failure.reason))
        if failure is None:
            # The webhook works, so what it refused before this will never go through.
            unsent.clear()
        elif failure.status not in _BAD_MESSAGE or _post(webhook, _stand_in(heading)):
            unsent[id] = text
    return results, unsent


def _stand_in(heading: str) -> str:
    return tr(
        "{heading}\nThe webhook refused an alert. See the run's output or its report.",
        heading=heading,
    )


def _message(heading: str, new: Sequence[str], recovered: Sequence[str]) -> str:
    lines = [heading]
    for title, texts in ((tr("New:"), new), (tr("Recovered:"), recovered)):
        shown = [f"• {' '.join(text.split())[:_LONGEST_LINE]}" for text in texts[:_LINES_SHOWN]]
        more = (
            [tr("and {count:,} more", count=len(texts) - len(shown))]
            if len(texts) > len(shown)
            else []
        )
        lines += [title, *shown, *more] if texts else []
    return "\n".join(lines)


def _post(webhook: str, text: str) -> _Failure | None:
    """Return why the message did not arrive, without the URL, which is a secret."""
    # Slack reads <!channel> and <url|label> even where Markdown is off.
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = json.dumps({"text": escaped, "mrkdwn": False}, ensure_ascii=False).encode()
    request = urllib.request.Request(webhook, body, {"Content-Type": "application/json"})
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            # A redirect turns the POST into a GET, which drops the message.
            is_there = response.url == webhook
            return None if is_there else _Failure(tr("the webhook redirects elsewhere"))
    except urllib.error.HTTPError as error:
        return _Failure(tr("the webhook answered {code}", code=error.code), error.code)
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        words = getattr(cause, "strerror", None) or type(cause).__name__
        return _Failure(tr("the webhook could not be reached ({words})", words=words))
