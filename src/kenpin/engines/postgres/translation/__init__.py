"""PostgreSQL's SQL on DuckDB, for the logic tests."""

from kenpin.engines.postgres.translation import dates, json, text  # noqa: F401 (they add to the library)
from kenpin.engines.postgres.translation.syntax import PostgresWriter

WRITER = PostgresWriter
