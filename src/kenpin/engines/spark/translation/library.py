"""Spark's functions. The modules beside this one add to it."""

from kenpin.sql.translate.library import Library

SPARK = Library("Spark")
