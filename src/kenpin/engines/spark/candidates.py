"""Candidates on Spark: a rename for a managed table of plain files, else a second write."""

from kenpin.engines.base import Relation
from kenpin.engines.candidates import Candidates, Config

# dbt replaces these in place, which keeps their history and needs no gap.
_VERSIONED = ("delta", "iceberg", "hudi")


class SparkCandidates(Candidates):
    def obstacle(self, config: Config) -> str | None:
        return "options" if "path" in (config.get("options") or {}) else None

    def plain_table(self, table: str, select: str, config: Config) -> str:
        kind = config.get("file_format") if config.get("file_format") in _VERSIONED else "parquet"
        return f"create table {table} using {kind} as\n{select}"

    def empty_copy(self, source: str, table: str) -> None:
        return None

    def move(self, candidate: str, relation: Relation, config: Config) -> str | None:
        if config.get("location_root") or config.get("file_format") in _VERSIONED:
            return None
        return f"alter table {candidate} rename to {{target}}"


CANDIDATES = SparkCandidates
