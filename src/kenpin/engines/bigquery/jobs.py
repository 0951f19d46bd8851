"""Runs BigQuery jobs: priced first, capped, labelled, and never started twice."""

import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import requests
from google.api_core import exceptions
from google.api_core.retry import if_exception_type
from google.auth.exceptions import GoogleAuthError, TransportError
from google.cloud import bigquery
from google.resumable_media import DataCorruption, InvalidResponse

from kenpin.engines.bigquery.layout import key_of
from kenpin.engines.budget import ScanBudget, size_text
from kenpin.engines.errors import ConnectionLostError, QueryError, RefusedValueError
from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.samples import engine_message

LABELS = {"tool": "kenpin"}
_SUBMIT_ATTEMPTS = 3
# A request for a running query's rows is held open for a while, so this cannot be much less.
_REQUEST_SECONDS = 120
# BigQuery bills at least 10 MiB for each table that a query names.
_SMALLEST_CAP = 100 * 2**20
# A table takes five changes in ten seconds.
_PAUSES_IN_SECONDS = (2, 10)
_PASSING_REASONS = {
    "backendError",
    "internalError",
    "jobBackendError",
    "jobInternalError",
    "jobRateLimitExceeded",
    "rateLimitExceeded",
}
# BigQuery gives these the same reason as a syntax error.
_ABOUT_A_VALUE = re.compile(
    r"Bad \w+ value|Invalid (date|time|datetime|timestamp|(BIG)?NUMERIC value)( string)?[: ]"
    r"|Failed to parse input string|Required field .* cannot be null"
)
_FIXES = {
    "accessDenied": translatable(
        "Have the account granted that right. A load needs the roles BigQuery Job User on the "
        "project and BigQuery Data Editor on the dataset; a column with a policy tag needs "
        "bigquery.tables.setCategory, and a new dataset, as for a diff, needs "
        "bigquery.datasets.create."
    ),
}
# After one of these, a request may or may not have reached BigQuery.
_UNANSWERED = (
    exceptions.RetryError,
    exceptions.ServerError,
    requests.RequestException,
    ConnectionError,
    TimeoutError,
    TransportError,
    DataCorruption,
    InvalidResponse,
)


class _PassingError(QueryError):
    """A job failed, and so changed nothing, for a reason that may soon be gone."""


class Client(bigquery.Client):
    """Google's client waits for ever for an answer, unless each call names a timeout."""

    def _call_api(self, *arguments: Any, **request: Any) -> Any:
        if not isinstance(request.get("timeout"), int | float):
            request["timeout"] = _REQUEST_SECONDS
        return super()._call_api(*arguments, **request)


@dataclass(frozen=True)
class JobSettings:
    maximum_bytes_billed: int | None = None
    priority: str = "INTERACTIVE"
    reservation: str | None = None
    timeout_seconds: int | None = None
    # How long to repeat a request that gets no answer.
    retry_seconds: int = 60


def new_job_id() -> str:
    return f"kenpin_{uuid.uuid4().hex}"


@contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except _UNANSWERED as error:
        reason = getattr(error, "cause", None) or error
        raise ConnectionLostError(
            tr("BigQuery did not answer: {reason}", reason=reason), fix=tr("Run it again.")
        ) from error
    except exceptions.GoogleAPICallError as error:
        raise _refusal(QueryError, error.errors or [{"message": error.message}]) from error
    except GoogleAuthError as error:
        raise KenpinError(
            tr("could not sign in to BigQuery: {error}", error=error),
            fix=tr("Renew the credentials, as with `gcloud auth application-default login`."),
        ) from error


def _refusal(kind: type[QueryError], errors: Sequence[Mapping[str, str]]) -> QueryError:
    said = dict.fromkeys(each["message"] for each in errors if "message" in each)
    if kind is QueryError and any(map(_ABOUT_A_VALUE.search, said)):
        kind = RefusedValueError
    fix = _FIXES.get(errors[0].get("reason", ""))
    return kind(f"BigQuery: {engine_message(' '.join(said))}", fix=fix and tr(fix))


def with_new_ids(run: Callable[[str], Any]) -> Any:
    """Give `run` a job id, and another each time that its job fails for a passing reason."""
    for pause in _PAUSES_IN_SECONDS:
        with suppress(_PassingError):
            return run(new_job_id())
        time.sleep(pause)
    return run(new_job_id())


class Jobs:
    def __init__(self, client: bigquery.Client, settings: JobSettings) -> None:
        self.client, self.settings = client, settings
        # The client's own default waits for ten minutes.
        self.retry = bigquery.DEFAULT_RETRY.with_timeout(settings.retry_seconds)

    def dry_run(self, sql: str) -> bigquery.QueryJob:
        config = bigquery.QueryJobConfig(dry_run=True, labels=LABELS)
        with explained():
            return self.client.query(sql, config, retry=self.retry, job_retry=None)

    def query(
        self, sql: str, log: Callable[[str], None], budget: ScanBudget, job_id: str | None = None
    ) -> Any:
        """Run a statement, and return its rows."""
        plan = self.dry_run(sql)
        price, cap = plan.total_bytes_processed or 0, self.settings.maximum_bytes_billed
        if cap and price > cap:
            raise QueryError(
                tr(
                    "a query would scan {price} ({exact:,} bytes) on BigQuery, and "
                    "`maximum_bytes_billed` allows {cap}. It was not run.",
                    price=size_text(price),
                    exact=price,
                    cap=size_text(cap),
                ),
                fix=tr("Select fewer models, or raise `maximum_bytes_billed`."),
            )
        left = budget.reserve(price)
        log(tr("BigQuery will scan {price}.", price=size_text(price)))
        config = self._configured(bigquery.QueryJobConfig(priority=self.settings.priority))
        if not price and left is not None:
            # An external table or a row access policy hides the price from a dry run.
            allowed = max(left, _SMALLEST_CAP)
            cap = min(cap or allowed, allowed)
        if cap:
            config.maximum_bytes_billed = cap

        def run(job_id: str) -> Any:
            return self._run(
                job_id,
                lambda: self.client.query(sql, config, job_id, retry=self.retry, job_retry=None),
                plan.location,
                job_retry=None,
            )

        scanned = 0
        try:
            rows = run(job_id) if job_id else with_new_ids(run)
            scanned = getattr(rows, "total_bytes_processed", None) or price
            return rows
        finally:
            budget.settle(price, scanned)

    def load(self, parquet: Path, table: bigquery.Table) -> int:
        """Make a file the whole content of a table, so that a repeat cannot double it."""
        options = bigquery.ParquetOptions()  # type: ignore[no-untyped-call]
        options.enable_list_inference = True
        config = bigquery.LoadJobConfig(
            source_format="PARQUET",
            schema=table.schema,
            write_disposition="WRITE_TRUNCATE",
            # A project's own default may be to rewrite every name that is not ASCII.
            column_name_character_map="STRICT",
            decimal_target_types=["NUMERIC", "BIGNUMERIC"],
            parquet_options=options,
            time_partitioning=table.time_partitioning,
            range_partitioning=table.range_partitioning,
            clustering_fields=table.clustering_fields,
        )
        if key := key_of(table):
            config.destination_encryption_configuration = key

        def upload(job_id: str) -> bigquery.LoadJob:
            try:
                with parquet.open("rb") as file:
                    return self.client.load_table_from_file(
                        file,
                        table.reference,
                        job_id=job_id,
                        location=table.location,
                        job_config=self._configured(config),
                        timeout=self.settings.retry_seconds * 10,
                    )
            # An upload that the server no longer knows must start over.
            except exceptions.NotFound as error:
                raise ConnectionError(error.message) from error

        job = with_new_ids(lambda new: self._run(new, partial(upload, new), table.location))
        return int(job.output_rows or 0)

    def copy(self, source: bigquery.Table, target: bigquery.Table, how: str, job_id: str) -> None:
        config = self._configured(bigquery.CopyJobConfig(write_disposition=how))
        # A job that names no key gives an overwritten table the dataset's default, or none.
        if key := key_of(target):
            config.destination_encryption_configuration = key
        self._run(
            job_id,
            lambda: self.client.copy_table(
                source.reference,
                target.reference,
                job_id=job_id,
                location=source.location,
                job_config=config,
                retry=self.retry,
            ),
            source.location,
        )

    def succeeded(self, job_id: str, project: str, location: str | None) -> Any:
        """Wait for a job, and return it unless it failed or was never started."""
        with explained():
            try:
                job = self.client.get_job(job_id, project, location, retry=self.retry)
            except exceptions.NotFound:
                return None
            try:
                job.result(retry=self.retry)
            except exceptions.GoogleAPICallError:
                if not job.error_result:
                    raise
        return None if job.error_result else job

    def _configured(self, config: Any) -> Any:
        config.labels = LABELS
        if self.settings.timeout_seconds:
            config.job_timeout_ms = self.settings.timeout_seconds * 1000
        if self.settings.reservation:
            config.reservation = self.settings.reservation
        return config

    def _run(
        self, job_id: str, submit: Callable[[], Any], location: str | None = None, **waiting: None
    ) -> Any:
        with explained():
            job = self._submit(job_id, submit, location)
            try:
                return job.result(retry=self.retry, **waiting)
            except KeyboardInterrupt:
                with suppress(Exception):
                    job.cancel(retry=None, timeout=5)
                raise
            except (exceptions.GoogleAPICallError, exceptions.RetryError) as error:
                # A query that fails as it runs fails the request for its rows, not yet the job.
                if job.state != "DONE":
                    job.reload(retry=self.retry)
                # A job that failed, for whatever reason, is an answer.
                if job.error_result:
                    is_passing = job.error_result.get("reason") in _PASSING_REASONS
                    kind = _PassingError if is_passing else QueryError
                    raise _refusal(kind, [job.error_result, *(job.errors or ())]) from error
                raise

    def _submit(self, job_id: str, submit: Callable[[], Any], location: str | None) -> Any:
        """BigQuery starts one job an id, so a request whose answer was lost is safe to repeat."""
        attempts_left = _SUBMIT_ATTEMPTS
        while True:
            try:
                return submit()
            except exceptions.Conflict:
                # For a moment BigQuery may deny the job that it has just said exists.
                unseen = if_exception_type(exceptions.NotFound, *_UNANSWERED)
                retry = self.retry.with_predicate(unseen)
                return self.client.get_job(job_id, location=location, retry=retry)
            # The client has repeated this one already.
            except exceptions.RetryError:
                raise
            except _UNANSWERED:
                attempts_left -= 1
                if not attempts_left:
                    raise
