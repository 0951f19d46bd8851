"""What a load lets through but someone should look at, as findings."""

from collections.abc import Sequence

from kenpin.errors import some_of
from kenpin.load.job import LoadJob
from kenpin.redact import redact_url
from kenpin.results.audit import Finding
from kenpin.results.kinds import FindingKind


def _warning(job: LoadJob, kind: FindingKind, reason: str, fix: str) -> Finding:
    return Finding(job.name, None, kind, "warn", reason=reason, fix=fix)


def rejected(
    job: LoadJob, rows: int, of: int, files: Sequence[str], kept_in: str | None
) -> Finding:
    finding = _warning(
        job,
        "rejected",
        f"The rejected rows of {some_of(files)} are missing from the destination.",
        "Correct the file, or the settings that its rows do not fit.",
    )
    finding.rows, finding.total_rows, finding.file = rows, of, kept_in
    return finding


def empty_inbox(job: LoadJob) -> Finding:
    reason = f"No file matches {redact_url(job.spec.path)}."
    return _warning(job, "empty", reason, "If a file was due, check its sender and the path.")


def empty_files(job: LoadJob, names: Sequence[str]) -> Finding:
    reason = f"There are no rows in {some_of(names)}."
    return _warning(job, "empty", reason, "Unless it was a closed day, ask for the file again.")


def incomplete(job: LoadJob, name: str, sign: str) -> Finding:
    finding = _warning(job, "incomplete", sign, "Check that the whole file arrived.")
    finding.file = name
    return finding


def appended_again(job: LoadJob, name: str) -> Finding:
    reason = f"{name} was appended before, so its rows are now there twice."
    return _warning(job, "doubled", reason, "`incremental: true` skips such files.")


def loaded_copy(job: LoadJob, name: str, original: str) -> Finding:
    reason = f"{name} has the same bytes as {original}, so its rows are there twice."
    fix = "If it is a copy, delete it or set `copies: skip`. If it counts, set `copies: load`."
    return _warning(job, "doubled", reason, fix)


def dropped_keys(job: LoadJob, rows: int, names: Sequence[str]) -> Finding:
    finding = _warning(
        job,
        "removed",
        f"Rows were removed, because their keys are no longer in {some_of(names)}: {rows:,}.",
        "If such a file holds only each day's changes, set `reused_name: true`.",
    )
    finding.rows = rows
    return finding
