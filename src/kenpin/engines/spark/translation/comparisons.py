"""Spark's comparisons, which cast text to the other side's type."""

import operator
import re
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from functools import partial
from typing import Any

from kenpin.engines.spark.translation.dates import to_date, to_timestamp
from kenpin.engines.spark.translation.library import SPARK
from kenpin.engines.spark.translation.text import to_string
from kenpin.sql.translate import moments
from kenpin.sql.translate.library import sure

add, function = SPARK.add, SPARK.function


def _compare(test: Callable[[Any, Any], bool], left: Any, right: Any) -> bool:
    return test(_beside(left, right), _beside(right, left))


def _beside(value: Any, other: Any) -> Any:
    """Return a value as Spark compares it with the other. DuckDB would round '1.5' to 2."""
    sure(isinstance(value, str | int | float | Decimal | date))
    if isinstance(value, str) and not isinstance(other, str):
        if isinstance(other, date):
            moment = to_timestamp(value) if isinstance(other, datetime) else to_date(value)
            sure(moment)
            return _beside(moment, other)
        sure(not isinstance(other, bool) and re.fullmatch(r"-?[0-9]{1,9}", value))
        return int(value)
    if isinstance(value, date):
        return moments.as_instant(value, SPARK.zone)
    return float(value) if isinstance(other, float) else value


for _sign, _name in {"=": "eq", "<>": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}.items():
    add(_sign, "BOOLEAN", partial(_compare, getattr(operator, _name)))


@function("in", "BOOLEAN", nulls=True)
def _in(value: Any, *items: Any) -> bool | None:
    known = [item for item in items if item is not None]
    if value is None:
        return None
    if any(isinstance(item, str) for item in (value, *known)):
        value, *known = map(to_string, (value, *known))
    found = any(_compare(operator.eq, value, item) for item in known)
    return found or (None if len(known) < len(items) else False)
