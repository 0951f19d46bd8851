"""What a load lets through but someone should look at, as findings."""

from collections.abc import Sequence

from kenpin.errors import some_of
from kenpin.language import tr
from kenpin.load.job import LoadJob
from kenpin.redact import redact_missing_path
from kenpin.results.audit import Finding
from kenpin.results.kinds import FindingKind


def _warning(
    job: LoadJob, kind: FindingKind, reason: str, fix: str, file: str | None = None
) -> Finding:
    return Finding(job.name, None, kind, "warn", reason=reason, fix=fix, file=file)


def rejected(
    job: LoadJob, rows: int, of: int, files: Sequence[str], kept_in: str | None
) -> Finding:
    finding = _warning(
        job,
        "rejected",
        tr("The rejected rows of {files} are missing from the destination.", files=some_of(files)),
        tr("Correct the file, or the settings that its rows do not fit."),
    )
    finding.rows, finding.total_rows, finding.file = rows, of, kept_in
    return finding


def empty_inbox(job: LoadJob) -> Finding:
    reason = tr("No file matches {path}.", path=redact_missing_path(job.spec.path))
    return _warning(job, "empty", reason, tr("If a file was due, check its sender and the path."))


def empty_files(job: LoadJob, names: Sequence[str]) -> Finding:
    reason = tr("There are no rows in {names}.", names=some_of(names))
    return _warning(job, "empty", reason, tr("Unless it was a closed day, ask for the file again."))


def incomplete(job: LoadJob, name: str, sign: str) -> Finding:
    return _warning(job, "incomplete", sign, tr("Check that the whole file arrived."), name)


def appended_again(job: LoadJob, name: str) -> Finding:
    reason = tr("{name} was appended before, so its rows are now there twice.", name=name)
    return _warning(job, "doubled", reason, tr("`incremental: true` skips such files."), name)


def loaded_copy(job: LoadJob, name: str, original: str) -> Finding:
    reason = tr(
        "{name} has the same bytes as {original}, so its rows are there twice.",
        name=name,
        original=original,
    )
    fix = tr("If it is a copy, delete it or set `copies: skip`. If it counts, set `copies: load`.")
    return _warning(job, "doubled", reason, fix, name)


def dropped_keys(job: LoadJob, rows: int, names: Sequence[str]) -> Finding:
    finding = _warning(
        job,
        "removed",
        tr(
            "Rows were removed, because their keys are no longer in {names}: {rows:,}.",
            names=some_of(names),
            rows=rows,
        ),
        tr("If such a file holds only each day's changes, set `reused_name: true`."),
    )
    finding.rows, finding.file = rows, names[0]
    return finding
