"""BigQuery."""

from kenpin.unit.translate.bigquery import dates, json, text  # noqa: F401 (they add to the library)
from kenpin.unit.translate.bigquery.syntax import BigQueryWriter

WRITER = BigQueryWriter
