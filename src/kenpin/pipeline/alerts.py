"""Says once what is newly wrong, and once that it is right again."""

import json
import urllib.error
import urllib.request
from collections.abc import Collection, Iterator, Mapping, Sequence
from http.client import HTTPException

from kenpin.checks.history.records import Problem, RunRecord
from kenpin.errors import KenpinError
from kenpin.redact import redact
from kenpin.results import AlertResult, Outcome
from kenpin.results.audit import Finding

HISTORY_KINDS = ("volume", "null_shift", "stale", "columns_changed")
# It happens once, so there is nothing to recover from.
_EVENT = "columns_changed"
_LINES_SHOWN = 20
_LONGEST_LINE = 500
_TIMEOUT_SECONDS = 15


def problems_in(outcome: Outcome, with_values: bool) -> dict[str, Problem]:
    """Return what is wrong, by a key that stays the same from night to night."""
    return {
        f"{subject} {key}": Problem(subject=subject, text=redact(text))
        for subject, key, text in _problems(outcome, with_values)
    }


def _problems(outcome: Outcome, with_values: bool) -> Iterator[tuple[str, str, str]]:
    # An error's own words often quote a value.
    for error in outcome.errors:
        place = KenpinError(
            "the run failed.", file=error.file, line=error.line, column=error.column
        )
        yield (
            f"run {outcome.command}",
            f"{error.file} {error.column}",
            str(error if with_values else place),
        )
    for finding in outcome.findings or []:
        check = "history" if finding.kind in HISTORY_KINDS else "audit"
        key = f"{finding.column} {finding.kind}" + (
            f" {finding.reason}" if finding.kind == _EVENT else ""
        )
        yield f"{check} {finding.model}", key, _describe(finding, with_values)
    for model in outcome.models or []:
        if model.status == "error":
            detail = f": {model.message}" if with_values else "."
            yield f"model {model.model}", "error", f"The {model.kind} {model.model} failed{detail}"
    for test in outcome.tests or []:
        if test.failed:
            found = f", with {test.failures:,} rows" if test.failures else ""
            yield f"test {test.model} {test.name}", "failed", f"The test {test.name} failed{found}."


def _describe(finding: Finding, with_values: bool) -> str:
    name = ".".join(filter(None, (finding.model, finding.column)))
    parts = [f"{name}: {finding.kind}"]
    if finding.rows is not None:
        parts.append(f"{finding.rows:,} rows")
    if finding.since:
        parts.append(f"since {finding.since}")
    if with_values and finding.samples:
        parts.append(f"such as {json.dumps(finding.samples[:3], ensure_ascii=False)}")
    reason = finding.reason if with_values or finding.kind in HISTORY_KINDS else None
    return f"{', '.join(parts)}. {reason or ''}".strip()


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
    recovered = [old.text for key, old in gone.items() if f" {_EVENT} " not in key]
    sent = {id for run in earlier for id in run.sent}
    waiting = {id: text for run in earlier for id, text in run.unsent.items() if id not in sent}
    if new or recovered:
        waiting[record.id] = _message(heading, new, recovered)
    results: list[AlertResult] = []
    reason = None
    for id, text in waiting.items():
        # After one failure the rest wait too, so that a recovery never comes before its alert.
        reason = reason or _post(webhook, text)
        results.append(AlertResult(text, reason is None, reason))
        if reason:
            record.unsent[id] = text
        elif id != record.id:
            record.sent.append(id)
    return results


def _message(heading: str, new: Sequence[str], recovered: Sequence[str]) -> str:
    lines = [heading]
    for title, texts in (("New:", new), ("Recovered:", recovered)):
        shown = [f"• {' '.join(text.split())[:_LONGEST_LINE]}" for text in texts[:_LINES_SHOWN]]
        more = [f"and {len(texts) - len(shown):,} more"] if len(texts) > len(shown) else []
        lines += [title, *shown, *more] if texts else []
    return "\n".join(lines)


def _post(webhook: str, text: str) -> str | None:
    """Return why the message did not arrive, without the URL, which is a secret."""
    # Slack reads <!channel> and <url|label> even where Markdown is off.
    escaped = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    body = json.dumps({"text": escaped, "mrkdwn": False}, ensure_ascii=False).encode()
    request = urllib.request.Request(webhook, body, {"Content-Type": "application/json"})
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS) as response:
            # A redirect turns the POST into a GET, which drops the message.
            return None if response.url == webhook else "the webhook redirects elsewhere"
    except urllib.error.HTTPError as error:
        return f"the webhook answered {error.code}"
    except (OSError, HTTPException) as error:
        cause = getattr(error, "reason", error)
        words = getattr(cause, "strerror", None) or type(cause).__name__
        return f"the webhook could not be reached ({words})"
