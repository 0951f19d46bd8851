"""Candidates on BigQuery: copies and clones, which scan nothing and keep the partitioning."""

from kenpin.engines.base import Relation
from kenpin.engines.candidates import Candidates, Config
from kenpin.sql.literals import literal_sql


class BigQueryCandidates(Candidates):
    moves_by_copy = True
    incremental_header = (
        "{{ declare_dbt_max_partition("
        "this, adapter.parse_partition_by(config.get('partition_by')), compiled_code) }}"
    )

    def obstacle(self, config: Config) -> str | None:
        if (config.get("partition_by") or {}).get("time_ingestion_partitioning"):
            return "time_ingestion_partitioning"
        return next((key for key in ("catalog", "catalog_name") if config.get(key)), None)

    def plain_table(self, table: str, select: str, config: Config) -> str:
        key = str(config.get("kms_key_name") or "").strip("'\"")
        options = f" options (kms_key_name = {literal_sql(key, 'bigquery')})" if key else ""
        return f"create or replace table {table}{options} as (\n{select}\n)"

    def copy(self, source: str, table: str, config: Config) -> str:
        # Rows go back by dbt's own merge, so clones never form a chain.
        return f"create or replace table {table} clone {source}"

    def empty_copy(self, source: str, table: str) -> None:
        return None

    def move(self, candidate: str, relation: Relation, config: Config) -> str:
        return f"create or replace table {{target}} copy {candidate}"


CANDIDATES = BigQueryCandidates
