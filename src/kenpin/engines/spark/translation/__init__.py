"""Spark's SQL on DuckDB, for the logic tests. ANSI mode is off, as dbt-spark sets it."""

from kenpin.engines.spark.translation import comparisons, dates, text  # noqa: F401 (they add to the library)
from kenpin.engines.spark.translation.syntax import SparkWriter

WRITER = SparkWriter
