"""The earlier way into the lineage, until its callers have moved."""

from sqlglot import exp

from kenpin.sql.lineage import ColumnsOf, Lineage, Origin

__all__ = ["Origin", "Origins"]


class Origins:
    def __init__(self, query: exp.Query, columns_of: ColumnsOf) -> None:
        self._query, self._lineage = query, Lineage(columns_of)

    def of(self, column: str) -> Origin:
        return self._lineage.of_output(self._query, column)
