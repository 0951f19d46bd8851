"""The steps of a publish that are the same on every engine."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pyarrow as pa

from kenpin.engines import fitting, staging
from kenpin.engines.base import Column, Mode, Relation, Removal, Warehouse
from kenpin.engines.budget import outside_budget
from kenpin.engines.errors import MissingParentError
from kenpin.errors import DataError, KenpinError
from kenpin.storage import scratch_folder


@dataclass(frozen=True)
class Change:
    """Staged rows, and what they are to do to a table."""

    staged: Relation
    relation: Relation
    mode: Mode
    # Empty unless it is a merge.
    key: Sequence[str]
    # The staged table's.
    columns: list[Column]
    # A staging table of the rows to delete first, if there are any.
    removed: Relation | None


class Publisher(Warehouse):
    """A warehouse that kenpin can load into."""

    def publish(
        self,
        staged: Relation,
        relation: Relation,
        mode: Mode,
        key: Sequence[str],
        receipt: str,
        remove: Removal | None = None,
    ) -> None:
        with self._prepared(staged, relation, mode, key, remove) as change:
            self._commit(change, receipt)

    def rehearse(
        self,
        staged: Relation,
        relation: Relation,
        mode: Mode,
        key: Sequence[str],
        remove: Removal | None = None,
    ) -> None:
        with self._prepared(staged, relation, mode, key, remove) as change:
            try:
                self._try_out(change)
            except DataError as error:
                # The rows that these refer to may be on their way in with them.
                is_orphan = isinstance(error.__cause__, MissingParentError)
                if not (is_orphan and any(map(self._is_being_loaded, self._parents(relation)))):
                    raise

    def _parents(self, relation: Relation) -> list[Relation]:
        """Return the other tables that its foreign keys refer to, if the engine enforces any."""
        return []

    def _is_being_loaded(self, relation: Relation) -> bool:
        prefix = staging.own_name("stage", relation)
        found = self.query(
            "select 1 as found from information_schema.tables "
            f"where table_schema = {self.literal(str(relation.schema))} "
            f"and left(table_name, {len(prefix)}) = '{prefix}'"
        )
        return bool(found.num_rows)

    @abstractmethod
    def _commit(self, change: Change, receipt: str) -> None:
        """Make the change and store the receipt, all or nothing, and drop the staged table."""

    @abstractmethod
    def _try_out(self, change: Change) -> None:
        """Raise what `_commit` would, and leave both tables as they are."""

    @contextmanager
    def _prepared(
        self,
        staged: Relation,
        relation: Relation,
        mode: Mode,
        key: Sequence[str],
        remove: Removal | None,
    ) -> Iterator[Change]:
        with outside_budget():
            columns = staging.staged_columns(self, staged, relation)
            removed = None
            if remove and remove.rows.num_rows and mode != "replace":
                removed = self._stage_removal(remove.rows, relation, columns)
            try:
                yield Change(
                    staged, relation, mode, key if mode == "merge" else (), columns, removed
                )
            finally:
                if removed:
                    with suppress(KenpinError):
                        self.drop(removed)

    def _stage_removal(
        self, rows: pa.Table, relation: Relation, new: list[Column]
    ) -> Relation | None:
        import pyarrow.parquet as pq

        old = self.columns(relation) or []
        if not {*map(self.fold, rows.column_names)} <= {self.fold(each.name) for each in old}:
            return None
        # The rows are deleted once the table has its new types.
        retyped = fitting.plan_changes(self, relation, old, new).retyped
        types = {self.fold(was.name): now.arrow_type for was, now in retyped}
        schema = pa.schema((f.name, types.get(self.fold(f.name), f.type)) for f in rows.schema)
        home = Relation(staging.own_name("remove", relation), relation.schema, relation.database)
        with scratch_folder() as folder:
            pq.write_table(rows.cast(schema), folder / "rows.parquet")
            return self.stage(folder / "rows.parquet", home)
