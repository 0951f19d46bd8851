"""The stored tables behind a query, followed through views, for engines that bill each scan."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlglot import exp

from kenpin.engines import (
    ConnectionLostError,
    Partition,
    Partitioning,
    QueryError,
    Relation,
    TableMetadata,
    Warehouse,
)
from kenpin.sql.parse import SqlError, parse_query, to_sql
from kenpin.sql.relations import relation_key, tables_read
from kenpin.sql.tree import put_query

# Views that read each other twice double in number at each level.
_MOST_VIEWS = 200
# By the name of a stored table.
Chosen = Mapping[str, Sequence[Partition]]


@dataclass(frozen=True)
class StoredTable:
    # None where the engine does not say, or the user may read only a view over it.
    metadata: TableMetadata | None
    partitioning: Partitioning | None

    @property
    def changed_at(self) -> datetime | None:
        """The last change that is known."""
        parts = [self.metadata, *(self.partitioning.partitions if self.partitioning else ())]
        return max((part.changed_at for part in parts if part and part.changed_at), default=None)

    @property
    def tells_every_change(self) -> bool:
        """An external table does not, nor one that rows are being streamed into."""
        return bool(self.metadata and self.metadata.changed_at)

    @property
    def size(self) -> int:
        return (self.metadata and self.metadata.size_bytes) or 0


class StoredInputs:
    def __init__(self, query: exp.Query, warehouse: Warehouse) -> None:
        self._warehouse = warehouse
        self._known: dict[str, StoredTable] = {}
        self._as_written = query
        # With each view's SQL in its place, taken as given.
        self.query = query.copy()
        self.tables: dict[str, StoredTable] = {}
        waiting, views = list(tables_read(self.query)), 0
        while waiting:
            name = self.name_of(table := waiting.pop())
            stored = self._look_up(name, table)
            if views < _MOST_VIEWS and (view := self._view_behind(stored)):
                views += 1
                # Its names are its own, whatever CTEs the reader has.
                waiting += tables_read(view)
                put_query(table, view)
            else:
                self.tables[name] = stored

    @property
    def partitioned(self) -> dict[str, Partitioning]:
        """The largest table first."""
        tables = sorted(self.tables.items(), key=lambda item: -item[1].size)
        return {name: table.partitioning for name, table in tables if table.partitioning}

    def name_of(self, table: exp.Table) -> str:
        return ".".join(relation_key(table, self._warehouse.dialect))

    def narrowed(self, chosen: Chosen) -> exp.Query:
        """Return a query that reads only these partitions, and all those of the other tables."""
        partitioned = self.partitioned
        required = {name: by.partitions for name, by in partitioned.items() if by.requires_filter}
        if not (filters := {**required, **chosen}):
            return self._as_written.copy()
        query = self.query.copy()
        for table in list(tables_read(query)):
            if (name := self.name_of(table)) in filters:
                self._filter(table, partitioned[name], filters[name])
        return query

    def _filter(self, table: exp.Table, by: Partitioning, partitions: Sequence[Partition]) -> None:
        dialect, select = self._warehouse.dialect, table.parent_select
        joins = (select.args.get("joins") if select else None) or []
        is_kept_whole = any(join.side in ("RIGHT", "FULL") for join in joins)
        # Beside the author's own filter, where the SELECT can still name a pseudo column.
        if select is None or not isinstance(table.parent, exp.From) or is_kept_whole:
            inner = exp.table_(table.this.copy(), table.args.get("db"), table.args.get("catalog"))
            put_query(table, select := exp.select("*").from_(inner, copy=False))
            table = inner
        if not table.alias:
            table.set("alias", exp.TableAlias(this=table.parts[-1].copy()))
        column = exp.column(by.column, quoted=not by.is_pseudo_column)
        column.set("table", exp.to_identifier(table.alias, quoted=True))
        condition = by.condition(partitions, to_sql(column, dialect))
        select.where(condition, dialect=dialect, copy=False)

    def _look_up(self, name: str, table: exp.Table) -> StoredTable:
        if name not in self._known:
            *_, database, schema, own = None, None, *relation_key(table, self._warehouse.dialect)
            relation = Relation(str(own), schema, database)
            try:
                metadata = self._warehouse.metadata(relation)
                is_table = metadata is not None and metadata.view_sql is None
                by = self._warehouse.partitioning(relation) if is_table else None
                self._known[name] = StoredTable(metadata, by)
            except ConnectionLostError:
                raise
            except QueryError:
                self._known[name] = StoredTable(None, None)
        return self._known[name]

    def _view_behind(self, stored: StoredTable) -> exp.Query | None:
        """A view that cannot be followed is read as it is."""
        if stored.metadata is None or stored.metadata.view_sql is None:
            return None
        try:
            view = parse_query(stored.metadata.view_sql, self._warehouse.dialect)
        except SqlError:
            return None
        behind = [self._look_up(self.name_of(table), table) for table in tables_read(view)]
        # A load that waits is shown by a view over its own table, whose name leads back here.
        return view if all(table.metadata and table != stored for table in behind) else None
