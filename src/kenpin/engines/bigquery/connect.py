"""BigQuery, through Google's client."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from google.auth.credentials import AnonymousCredentials

from kenpin.engines.address import DatabaseUrl
from kenpin.engines.base import Layout, PartitionUnit, Relation
from kenpin.engines.bigquery.jobs import Client, JobSettings
from kenpin.engines.bigquery.warehouse import BigQueryWarehouse
from kenpin.errors import KenpinError, suggest
from kenpin.language import tr

_CONNECTION_OPTIONS = (
    "api_endpoint",
    "execution_project",
    "impersonate_service_account",
    "keyfile",
    "location",
    "maximum_bytes_billed",
)
_LAYOUT_OPTIONS = ("cluster_by", "partition_by", "partition_unit", "require_partition_filter")


def open_target(target: Mapping[str, Any], project_dir: Path, read_only: bool) -> BigQueryWarehouse:
    project = target.get("project") or target.get("database")
    endpoint = target.get("api_endpoint") or os.environ.get("BIGQUERY_EMULATOR_HOST")
    try:
        # Only an emulator speaks plain HTTP, and real credentials must not travel that way.
        if endpoint and endpoint.startswith("http://"):
            credentials: Any = AnonymousCredentials()  # type: ignore[no-untyped-call]
        else:
            credentials = _credentials(target, project_dir)
        client = Client(
            target.get("execution_project") or project,
            credentials,
            location=target.get("location"),
            client_options={
                "api_endpoint": endpoint,
                "quota_project_id": target.get("quota_project"),
            },
        )
    # dbt's, Google's and a key file's errors share no base class.
    except Exception as error:
        raise KenpinError(
            tr("could not sign in to BigQuery: {error}", error=" ".join(str(error).split())),
            fix=tr("Run `gcloud auth application-default login`, or name a `keyfile`."),
        ) from error
    settings = JobSettings(
        maximum_bytes_billed=_whole_number(target, "maximum_bytes_billed"),
        priority=str(target.get("priority") or "interactive").upper(),
        reservation=target.get("reservation"),
        timeout_seconds=_whole_number(target, "job_execution_timeout_seconds")
        or _whole_number(target, "timeout_seconds"),
        retry_seconds=_whole_number(target, "job_retry_deadline_seconds") or 60,
    )
    dataset = target.get("dataset") or target.get("schema")
    return BigQueryWarehouse(client, settings, project or client.project, dataset)


def open_url(url: DatabaseUrl, read_only: bool) -> tuple[BigQueryWarehouse, Relation]:
    url.refuse_other_options(*_CONNECTION_OPTIONS, *_LAYOUT_OPTIONS)
    options, dataset = url.options, url.relation.schema or url.path
    if not url.host or not dataset:
        raise KenpinError(
            tr("a BigQuery URL needs a project and a dataset."),
            fix=tr("Write it as bigquery://PROJECT?table=DATASET.NAME"),
        )
    unit: Any = _choice(options, "partition_unit", get_args(PartitionUnit))
    layout = Layout(
        partition_by=options.get("partition_by"),
        partition_unit=unit,
        require_partition_filter=_choice(options, "require_partition_filter", ("TRUE", "FALSE"))
        == "TRUE",
        cluster_by=[name for name in options.get("cluster_by", "").split(",") if name],
    )
    method = "service-account" if "keyfile" in options else "oauth"
    target = {**options, "method": method, "project": url.host, "dataset": dataset}
    relation = replace(url.relation, schema=dataset, layout=layout)
    return open_target(target, Path.cwd(), read_only), relation


def _credentials(target: Mapping[str, Any], project_dir: Path) -> Any:
    """Sign in with the adapter's own code, so that every `method` of a profile works."""
    from dbt.adapters.bigquery.credentials import BigQueryCredentials, create_google_credentials

    settings = BigQueryCredentials.translate_aliases(dict(target))
    settings.pop("maximum_bytes_billed", None)
    settings.setdefault("schema", "unused")
    if keyfile := settings.get("keyfile"):
        settings["keyfile"] = str(project_dir / Path(keyfile).expanduser())
    return create_google_credentials(BigQueryCredentials.from_dict(settings))


def _whole_number(settings: Mapping[str, Any], key: str) -> int | None:
    value = settings.get(key)
    if value is not None and not str(value).isdecimal():
        raise KenpinError(
            tr("`{key}` must be a whole number, not `{value}`.", key=key, value=value)
        )
    return None if value is None else int(value)


def _choice(options: Mapping[str, str], key: str, choices: tuple[str, ...]) -> str | None:
    value = options.get(key, "").upper()
    if value and value not in choices:
        raise KenpinError(
            tr("`{key}` cannot be `{value}`.", key=key, value=options[key]),
            fix=suggest(value, choices),
        )
    return value or None
