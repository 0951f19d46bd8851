"""Refuses the loads in which BigQuery would lose rows, values or protection without an error."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow.parquet as pq
from google.api_core.exceptions import Forbidden
from google.cloud import bigquery

from kenpin.engines.base import Relation
from kenpin.engines.bigquery import partitions, schema
from kenpin.engines.bigquery.jobs import explained
from kenpin.engines.bigquery.session import BigQuerySession
from kenpin.engines.errors import QueryError
from kenpin.engines.values import parquet_batches
from kenpin.errors import DataError, KenpinError
from kenpin.language import tr, translatable

CHANGE_IT_YOURSELF = translatable(
    "Nothing was written. Change the table's columns yourself, then run it again."
)
_DAY_MS = 86_400_000


def refuse_too_many_partitions(parquet: Path, table: bigquery.Table, relation: Relation) -> None:
    if (filled := partitions.count_filled(parquet, table)) > partitions.MOST_IN_A_JOB:
        raise KenpinError(
            tr(
                "the rows belong to {filled:,} partitions of {relation}, and one BigQuery job can "
                "write {most_in_a_job:,}.",
                filled=filled,
                relation=relation,
                most_in_a_job=partitions.MOST_IN_A_JOB,
            ),
            fix=tr(
                "Nothing was written. Use larger partitions, as with `partition_unit=month`, or "
                "append the files in several loads."
            ),
        )


def refuse_lost_values(
    session: BigQuerySession, parquet: Path, staged: Relation, table: bigquery.Table
) -> None:
    """A load job that fails to match a column's name fills it with NULL, and reports success."""
    # A guarded column cannot be read without a right that a loader need not have.
    fields = [f for f in table.schema if f.mode != "REPEATED" and not schema.has_policies([f])]
    sent = dict.fromkeys((field.name for field in fields), 0)
    with pq.ParquetFile(parquet) as file:
        if not (fields and file.metadata.num_rows):
            return
        # The table's own spelling of a name may differ in case.
        names = {session.fold(name): name for name in file.schema_arrow.names}
        for batch in parquet_batches(file):
            for name in sent:
                sent[name] += batch.num_rows - batch[names[session.fold(name)]].null_count
    counts = ", ".join(
        f"countif(kenpin__rows.{session.quote(name)} is not null) as c{number}"
        for number, name in enumerate(sent)
    )
    found = session.query(f"select {counts} from {session.render(staged)} as kenpin__rows")
    for (name, count), column in zip(sent.items(), found.columns, strict=True):
        if (kept := column[0].as_py() or 0) != count:
            raise KenpinError(
                tr(
                    "BigQuery stored {kept:,} values in this column, and the file has {count:,}.",
                    kept=kept,
                    count=count,
                ),
                column=name,
                fix=tr(
                    "Nothing was written. Rename the column with ASCII letters, digits and _ only."
                ),
            )


def refuse_rows_dropped_on_arrival(
    session: BigQuerySession, staged: Relation, table: bigquery.Table, source: Relation | int
) -> None:
    """A dataset can give new tables' partitions an age, past which rows vanish as they land."""
    if not (age := table.time_partitioning and table.time_partitioning.expiration_ms):
        return
    sent = source if isinstance(source, int) else session.count(source)
    if lost := sent - session.count(staged):
        raise DataError(
            tr(
                "partitions in {dataset_id} expire after {age:g} days, so BigQuery would drop "
                "{lost:,} of the rows at once.",
                dataset_id=table.dataset_id,
                age=age / _DAY_MS,
                lost=lost,
            ),
            fix=tr(
                "Nothing was written. Remove the dataset's default partition expiration, or leave "
                "out the older rows."
            ),
        )


def refuse_expired_rows(
    session: BigQuerySession, staged: Relation, relation: Relation, existing: bigquery.Table | None
) -> None:
    """The same for the age that the destination has, or is about to get."""
    table = session.table(staged)
    earlier = existing and existing.time_partitioning and existing.time_partitioning.expiration_ms
    age = relation.layout.partition_expiration_ms or earlier
    if not (age and table and table.time_partitioning and table.time_partitioning.field):
        return
    name, sql_type = partitions.column_of(table) or ("", "")
    # A partition's age counts from its end.
    oldest = datetime.now(UTC) - timedelta(milliseconds=age)
    limits = partitions.FIRST_TIME, partitions.start_of(oldest, table.time_partitioning.type_)
    low, high = (partitions.literal(sql_type, limit) for limit in limits)
    value = f"kenpin__rows.{session.quote(name)}"
    found = session.query(
        f"select count(*) from {session.render(staged)} as kenpin__rows "
        f"where {value} >= {low} and {value} < {high}"
    )
    if lost := found[0][0].as_py():
        raise DataError(
            tr(
                "the partitions of {relation} expire after {age:g} days, so BigQuery would drop "
                "{lost:,} of the rows at once.",
                relation=relation,
                age=age / _DAY_MS,
                lost=lost,
            ),
            column=name,
            fix=tr(
                "Nothing was written. Lengthen the table's partition expiration, or leave out the "
                "older rows."
            ),
        )


def refuse_unsafe_overwrite(
    session: BigQuerySession,
    relation: Relation,
    table: bigquery.Table,
    fields: Sequence[bigquery.SchemaField],
) -> None:
    """Overwriting a table ends its row access policies, and so shows every row to all."""
    try:
        with explained():
            found = session.client._call_api(
                session.jobs.retry, method="GET", path=f"{table.path}/rowAccessPolicies"
            )
    except QueryError as error:
        if not isinstance(error.__cause__, Forbidden):
            raise
        raise KenpinError(
            tr(
                "overwriting {relation} would remove any row access policies that it has, and "
                "this account may not list them.",
                relation=relation,
            ),
            fix=tr(
                "Nothing was written. Have the account granted bigquery.rowAccessPolicies.list on "
                "the dataset, which the role BigQuery Data Owner includes."
            ),
        ) from error
    if found.get("rowAccessPolicies"):
        raise KenpinError(
            tr("overwriting {relation} would remove its row access policies.", relation=relation),
            fix=tr(
                "Nothing was written. Append or merge with the table's own types, or load another "
                "table and fill this one from there."
            ),
        )
    if schema.shape_of(table.schema) != schema.shape_of(fields) and schema.has_policies(
        table.schema
    ):
        raise KenpinError(
            tr(
                "new columns or types for {relation} would remove its policy tags.",
                relation=relation,
            ),
            fix=tr(CHANGE_IT_YOURSELF),
        )
