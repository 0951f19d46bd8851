"""Spark's types, as SQL and as Arrow."""

from inspect import signature
from typing import Any

import pyarrow as pa
from pyspark.errors import PySparkException
from pyspark.sql.pandas.types import to_arrow_type

# Later versions of PySpark ask for the zone that earlier ones assume.
_IN_UTC: dict[str, Any] = (
    {"timezone": "UTC"} if "timezone" in signature(to_arrow_type).parameters else {}
)


def sql_type_of(spark_type: Any) -> str:
    """Spark's own spelling leaves the names inside a struct unquoted."""
    kind = spark_type.typeName()
    if kind == "struct":
        parts = (f"`{f.name.replace('`', '``')}`: {sql_type_of(f.dataType)}" for f in spark_type)
        return f"struct<{', '.join(parts)}>"
    if kind == "array":
        return f"array<{sql_type_of(spark_type.elementType)}>"
    if kind == "map":
        return f"map<{sql_type_of(spark_type.keyType)}, {sql_type_of(spark_type.valueType)}>"
    return str(spark_type.simpleString())


def arrow_type_of(spark_type: Any) -> pa.DataType:
    if spark_type.typeName() == "variant":
        return pa.string()
    try:
        return to_arrow_type(spark_type, **_IN_UTC)
    except PySparkException:
        return pa.string()
