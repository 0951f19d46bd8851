"""Spark, with ANSI mode off, as dbt-spark sets it."""

from kenpin.unit.translate.spark import comparisons, dates, text  # noqa: F401 (they add to the library)
from kenpin.unit.translate.spark.syntax import SparkWriter

WRITER = SparkWriter
