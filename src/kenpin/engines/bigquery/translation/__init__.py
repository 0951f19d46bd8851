"""BigQuery's SQL on DuckDB, for the logic tests."""

from kenpin.engines.bigquery.translation import dates, json, text  # noqa: F401 (they add to the library)
from kenpin.engines.bigquery.translation.syntax import BigQueryWriter

WRITER = BigQueryWriter
