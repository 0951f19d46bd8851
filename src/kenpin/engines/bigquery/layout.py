"""What a table has besides its columns and rows: partitions, clustering and settings."""

import re

from google.cloud import bigquery

from kenpin.engines.base import Layout, Relation
from kenpin.errors import KenpinError, suggest
from kenpin.language import tr


def arrange(table: bigquery.Table, relation: Relation, existing: bigquery.Table | None) -> None:
    """Partition and cluster a new table as the layout asks, else as the existing one is."""
    layout = relation.layout
    if layout.partition_range:
        start, end, step = layout.partition_range
        bounds = bigquery.PartitionRange(start, end, step)
        table.range_partitioning = bigquery.RangePartitioning(bounds, layout.partition_by)
    elif layout.partition_by or layout.partition_unit:
        unit = layout.partition_unit or "DAY"
        table.time_partitioning = bigquery.TimePartitioning(unit, layout.partition_by)
    if existing:
        if partitioning(table) not in (None, partitioning(existing)):
            raise KenpinError(
                tr(
                    "{relation} exists with other partitions, and BigQuery cannot change those.",
                    relation=relation,
                ),
                fix=tr("Drop the table, or ask for the partitioning that it has."),
            )
        # Without the partitions' expiry, which would drop rows before they are counted.
        if old := existing.time_partitioning:
            table.time_partitioning = bigquery.TimePartitioning(old.type_, old.field)
        table.range_partitioning = existing.range_partitioning
    # A copy job fails unless both tables are clustered alike. Other clustering is set afterwards.
    table.clustering_fields = (
        existing.clustering_fields if existing else list(layout.cluster_by) or None
    )
    if layout.require_partition_filter and not partitioning(table):
        raise KenpinError("`require_partition_filter` needs `partition_by`.")
    names = [field.name for field in table.schema]
    for name in [
        (partitioning(table) or [None])[0],
        *(table.clustering_fields or []),
        *layout.cluster_by,
    ]:
        if name and name.lower() not in map(str.lower, names):
            problem = tr(
                "{relation} is partitioned or clustered by `{name}`, which the rows lack.",
                relation=relation,
                name=name,
            )
            raise KenpinError(problem, fix=suggest(name, names))


def partitioning(table: bigquery.Table) -> tuple[str | None, str] | None:
    """Return the column, and the unit of time or the range, that a table is partitioned by."""
    if by_time := table.time_partitioning:
        return by_time.field, by_time.type_
    if by_range := table.range_partitioning:
        bounds = by_range.range_
        return by_range.field, f"{bounds.start}, {bounds.end}, {bounds.interval}"
    return None


def key_of(table: bigquery.Table) -> bigquery.EncryptionConfiguration | None:
    """Return a table's own KMS key, less the version, which a job does not accept."""
    name = table.encryption_configuration and table.encryption_configuration.kms_key_name
    if not name:
        return None
    return bigquery.EncryptionConfiguration(re.sub(r"/cryptoKeyVersions/\d+$", "", name))


def needs_filter(table: bigquery.Table) -> bool:
    """Whether a query must filter on the table's partitions."""
    older_setting = table.to_api_repr().get("timePartitioning", {}).get("requirePartitionFilter")
    return bool(table.require_partition_filter or older_setting)


def missing_settings(
    table: bigquery.Table, before: bigquery.Table | None, asked: Layout
) -> dict[str, object]:
    """Return what no job sets: what the layout asks for, else what the table had before."""
    before = before or bigquery.Table(table.reference)
    wanted: dict[str, object] = {
        "description": asked.description or before.description,
        "require_partition_filter": asked.require_partition_filter or needs_filter(before),
        "clustering_fields": list(asked.cluster_by),
    }
    earlier = before.time_partitioning
    expiry = asked.partition_expiration_ms or (earlier and earlier.expiration_ms)
    if expiry and (by_time := table.time_partitioning):
        wanted["time_partitioning"] = bigquery.TimePartitioning(
            by_time.type_, by_time.field, expiry
        )
    missing = {name: new for name, new in wanted.items() if new and new != getattr(table, name)}
    # A copy job takes its source's keys, which are none.
    if before.table_constraints and not table.table_constraints:
        missing["table_constraints"] = before.table_constraints
    return missing
