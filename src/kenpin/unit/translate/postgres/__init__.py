"""PostgreSQL."""

from kenpin.unit.translate.postgres import dates, json, text  # noqa: F401 (they add to the library)
from kenpin.unit.translate.postgres.syntax import PostgresWriter

WRITER = PostgresWriter
