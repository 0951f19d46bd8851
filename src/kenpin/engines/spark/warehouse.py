"""Reading from Spark, and loading into it.

Plain Parquet tables have no transactions. So each load builds the whole new table under another
name, with its receipt as table properties, and two renames put it in place.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql.pandas.types import from_arrow_type

from kenpin.engines import fitting, staging
from kenpin.engines.arrow import empty_batch, is_list, unstorable, usual_type
from kenpin.engines.base import Column, Relation
from kenpin.engines.errors import QueryError, RefusedValueError
from kenpin.engines.publishing import Change, Publisher
from kenpin.engines.spark.types import arrow_type_of, sql_type_of
from kenpin.engines.values import parquet_batches, write_stored
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.samples import engine_message
from kenpin.storage import scratch_folder

_RECEIPT_PROPERTY = "kenpin.receipt."
# A Hive metastore may keep only 4,000 characters of a property, and only Latin-1.
_PROPERTY_LENGTH = 3000
_DEFAULT_FILE_SYSTEMS = ("file", "hdfs")
# SQLSTATE 22 is a data exception, but to_number files its own under syntax.
_ABOUT_A_VALUE = re.compile(r"SQLSTATE: 22|INVALID_FORMAT\.MISMATCH_INPUT")
_SECTIONS = ("# Partition Information", "# Detailed Table Information")
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "$": "\\u0024"})


class SparkWarehouse(Publisher):
    dialect = "spark"

    def __init__(self, session: Any, schema: str | None) -> None:
        self.session, self._schema = session, schema or "default"

    @property
    def identity(self) -> str:
        return f"spark {id(self.session)}"

    def quote(self, identifier: str) -> str:
        return "`" + identifier.replace("`", "``") + "`"

    def literal(self, text: str) -> str:
        return f"'{text.translate(_ESCAPES)}'"

    def render(self, relation: Relation) -> str:
        return super().render(replace(relation, schema=relation.schema or self._schema))

    def execute(self, sql: str) -> None:
        with _explained():
            self.session.sql(sql)

    def query(self, sql: str) -> pa.Table:
        with _explained():
            frame, schema = self._frame(sql)
            return pa.Table.from_arrays(frame.toArrow().columns, schema=schema)

    def stream(self, sql: str) -> Iterator[pa.RecordBatch]:
        # Runs on the executors, which need pyarrow but not kenpin.
        def packed(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for batch in batches:
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, batch.schema) as writer:
                    writer.write_batch(batch)
                yield pa.record_batch({"rows": [sink.getvalue().to_pybytes()]})

        with _explained():
            frame, schema = self._frame(sql)
            yield empty_batch(schema)
            for (data,) in frame.mapInArrow(packed, "rows binary").toLocalIterator():
                for batch in pa.ipc.open_stream(bytes(data)):
                    yield pa.RecordBatch.from_arrays(batch.columns, schema=schema)

    def describe(self, sql: str) -> list[Column]:
        with _explained():
            fields = self.session.sql(sql).schema.fields
        return [Column(f.name, sql_type_of(f.dataType), arrow_type_of(f.dataType)) for f in fields]

    def columns(self, relation: Relation) -> list[Column] | None:
        if not self._exists(relation):
            return None
        return self.describe(f"select * from {self.render(relation)}")

    def schemas(self, prefix: str = "") -> list[str]:
        return sorted(name for (name,) in self._rows("show schemas") if name.startswith(prefix))

    def copy_table(self, source: Relation, target: Relation) -> None:
        self.drop(target)
        self.execute(f"create table {self.render(target)} like {self.render(source)}")
        self.execute(f"insert into {self.render(target)} select * from {self.render(source)}")

    def stored_type(self, arrow_type: pa.DataType) -> pa.DataType:
        usual = usual_type(arrow_type)
        if pa.types.is_map(usual):
            return pa.map_(self.stored_type(usual.key_type), self.stored_type(usual.item_type))
        if is_list(usual):
            return pa.list_(pa.field("element", self.stored_type(usual.value_type)))
        if pa.types.is_struct(usual):
            return pa.struct(self.stored_schema(pa.schema(list(usual))))
        # Spark has no type for JSON text, and only its latest versions have a time of day.
        if usual == pa.json_() or pa.types.is_time(usual):
            return pa.string()
        is_odd = isinstance(usual, pa.Decimal256Type | pa.DurationType | pa.BaseExtensionType)
        if is_odd or pa.types.is_interval(usual):
            raise unstorable("Spark", arrow_type)
        return usual

    def stage(self, parquet: Path, relation: Relation) -> Relation:
        staging.refuse_options(relation, "Spark", [*staging.SQL_OPTIONS, "column_types"])
        stored = self.stored_schema(pq.read_schema(parquet))
        self._refuse_unless_plain(relation)
        home = self._render_schema(relation.schema or self._schema, relation.database)
        self.execute(f"create schema if not exists {home}")
        tables = self._rows(f"show tables in {home}")
        staged = staging.begin(self, relation, [name for _, name, _ in tables])
        types = [sql_type_of(from_arrow_type(t, prefer_timestamp_ntz=True)) for t in stored.types]
        columns = ", ".join(
            f"{self.quote(n)} {t}" for n, t in zip(stored.names, types, strict=True)
        )
        with scratch_folder() as folder, staging.dropped_on_failure(self, staged):
            write_stored(parquet, folder / "rows.parquet", stored, "Spark", lambda array: None)
            self.execute(f"create table {self.render(staged)} ({columns}) using parquet")
            self._upload(folder / "rows.parquet", staged)
            self.execute(f"refresh table {self.render(staged)}")
            if (found := self.count(staged)) != (sent := pq.read_metadata(parquet).num_rows):
                raise KenpinError(
                    tr(
                        "Spark finds {found:,} of the {sent:,} rows staged for {relation}.",
                        found=found,
                        sent=sent,
                        relation=relation,
                    ),
                    fix=tr(
                        "Put `spark.sql.warehouse.dir` on storage that every executor can read."
                    ),
                )
        return staged

    def store_receipt(self, relation: Relation, receipt: str) -> None:
        table, text = self.render(relation), _as_property(receipt)
        # A longer receipt's last pieces are emptied by the same statement.
        listed = self._rows(f"show tblproperties {table}")
        pieces = {name: "" for name, _ in listed if name.startswith(_RECEIPT_PROPERTY)}
        for number, piece in enumerate(re.findall(f".{{1,{_PROPERTY_LENGTH}}}", text)):
            pieces[f"{_RECEIPT_PROPERTY}{number:06}"] = piece
        if properties := ", ".join(f"'{k}' = {self.literal(v)}" for k, v in pieces.items()):
            self.execute(f"alter table {table} set tblproperties ({properties})")

    def _try_out(self, change: Change) -> None:
        if change.mode != "replace" and self._exists(change.relation):
            self._combined(change)

    def _commit(self, change: Change, receipt: str) -> None:
        staged, relation = change.staged, change.relation
        old, whole = self.columns(relation), staged
        if old is not None and change.mode != "replace":
            whole, rows = staging.beside(staged), self._combined(change)
            with staging.dropped_on_failure(self, whole):
                self.execute(f"create table {self.render(whole)} using parquet as {rows}")
        self.store_receipt(whole, receipt)
        backup = _backup_of(relation)
        try:
            if old is not None:
                self.drop(backup)
                self._rename(relation, backup)
            self._rename(whole, relation)
        except BaseException:
            # Puts the old table back.
            self._exists(relation)
            raise
        if old is not None:
            self.drop(backup)
        if whole != staged:
            self.drop(staged)

    def receipt(self, relation: Relation) -> str | None:
        if not self._exists(relation):
            return None
        properties = sorted(self._rows(f"show tblproperties {self.render(relation)}"))
        text = "".join(value for name, value in properties if name.startswith(_RECEIPT_PROPERTY))
        return text.encode().decode("unicode_escape") or None

    def drop(self, relation: Relation) -> None:
        if relation.name.startswith(staging.OWN_PREFIX):
            self.execute(f"drop table if exists {self.render(relation)}")
        elif self._exists(relation):
            kind = "view" if self._details(relation).get("Type") == "VIEW" else "table"
            self.execute(f"drop {kind} if exists {self.render(relation)}")

    def close(self) -> None:
        """The session is the process's, and dbt may need it; it ends with the process."""

    def _frame(self, sql: str) -> tuple[Any, pa.Schema]:
        frame = self.session.sql(sql)
        fields = frame.schema.fields
        schema = pa.schema([(field.name, arrow_type_of(field.dataType)) for field in fields])
        values = [
            f"cast(c{number} as string)" if pa.types.is_string(arrow_type) else f"c{number}"
            for number, arrow_type in enumerate(schema.types)
        ]
        return frame.toDF(*(f"c{number}" for number in range(len(fields)))).selectExpr(
            *values
        ), schema

    def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        with _explained():
            return [tuple(row) for row in self.session.sql(sql).collect()]

    def _exists(self, relation: Relation) -> bool:
        """Say whether a table exists, first undoing a swap that was killed between its renames."""
        with _explained():
            exists = self.session.catalog.tableExists
            if exists(self.render(relation)):
                return True
            is_own = relation.name.startswith(staging.OWN_PREFIX)
            if is_own or not exists(self.render(_backup_of(relation))):
                return False
        self._rename(_backup_of(relation), relation)
        return True

    def _rename(self, relation: Relation, new: Relation) -> None:
        try:
            self.execute(f"alter table {self.render(relation)} rename to {self.render(new)}")
        except QueryError as error:
            error.fix = tr(
                "A load needs a catalog that can rename tables, and AWS Glue's cannot. There, "
                "load into a Parquet file, and declare an external table over its folder."
            )
            raise

    def _details(self, relation: Relation) -> dict[str, str]:
        rows = [row[:2] for row in self._rows(f"describe table extended {self.render(relation)}")]
        # A column may have the name of a detail.
        starts = [number for number, (name, _) in enumerate(rows) if name in _SECTIONS]
        return dict(rows[starts[0] :] if starts else [])

    def _refuse_unless_plain(self, relation: Relation) -> None:
        if not self._exists(relation):
            return
        details = self._details(relation)
        if details.get("Type") == "VIEW":
            raise staging.not_a_table(relation)
        is_plain = (details.get("Type"), details.get("Provider", "").lower()) == (
            "MANAGED",
            "parquet",
        )
        if not is_plain or details.keys() & {"# Partition Information", "Num Buckets"}:
            raise KenpinError(
                tr(
                    "{relation} is not a managed Parquet table without partitions or buckets, the "
                    "one kind that kenpin can swap on Spark.",
                    relation=relation,
                ),
                fix=tr("Load into another name, and let a dbt model fill this table from there."),
            )

    def _upload(self, file: Path, staged: Relation) -> None:
        location = f"{self._details(staged)['Location']}/{file.name}"
        with _explained():
            if not hasattr(self.session, "_jvm"):
                self._send_through_connect(file, staged, location)
                return
            hadoop_path = self.session._jvm.org.apache.hadoop.fs.Path
            configuration = self.session._jsparkSession.sessionState().newHadoopConf()
            storage = hadoop_path(location).getFileSystem(configuration)
            storage.copyFromLocalFile(hadoop_path(f"file://{file}"), hadoop_path(location))

    def _send_through_connect(self, file: Path, staged: Relation, location: str) -> None:
        """Spark Connect copies a file only to the default file system, and takes no bucket."""
        scheme, _, path = re.split(r":(//[^/]*)?", location, maxsplit=1)
        if scheme in _DEFAULT_FILE_SYSTEMS:
            self.session.copyFromLocalToFs(str(file), path)
            return
        schema = self.session.table(self.render(staged)).schema
        with pq.ParquetFile(file) as rows:
            for batch in filter(len, parquet_batches(rows)):
                frame = self.session.createDataFrame(pa.Table.from_batches([batch]), schema)
                frame.write.insertInto(self.render(staged))

    def _combined(self, change: Change) -> str:
        """Return a SELECT of the table as it will be, or raise if a value would change."""
        relation, staged, new, key = change.relation, change.staged, change.columns, change.key
        table, rows, old = self.render(relation), self.render(staged), self.columns(relation) or []
        changes = fitting.plan_changes(self, relation, old, new)
        for was, column in changes.retyped:
            name = self.quote(was.name)
            back = f"try_cast(try_cast({name} as {column.sql_type}) as {was.sql_type})"
            fitting.refuse_changed_values(
                self, table, was, column.sql_type, f"not ({back} <=> {name})"
            )
        types = {was.name: column.sql_type for was, column in changes.retyped}
        earlier = fitting.cast_rows(self, table, old, types)
        if removed := change.removed:
            names = [self.quote(column.name) for column in self.columns(removed) or []]
            same = " and ".join(f"t.{name} = r.{name}" for name in names)
            gone = f"left anti join {self.render(removed)} as r on {same}"  # not a message
            earlier = f"(select * from {earlier} as t {gone})"
        same_key = " and ".join(f"t.{self.quote(n)} = s.{self.quote(n)}" for n in key)
        kept, added = [], []
        for column in [*old, *changes.added]:
            name = self.quote(column.name)
            before = "null" if column in changes.added else f"t.{name}"
            is_given = column not in changes.others
            if key and is_given:
                before = f"if(s.{self.quote(key[0])} is null, {before}, s.{name})"
            kept.append(f"{before} as {name}")
            added.append(f"s.{name}" if is_given else "null")
        joined = f" left join {rows} as s on {same_key}" if key else ""
        unmatched = f" left anti join {earlier} as t on {same_key}" if key else ""  # not a message
        return (
            f"select {', '.join(kept)} from {earlier} as t{joined} "
            f"union all select {', '.join(added)} from {rows} as s{unmatched}"
        )


def _backup_of(relation: Relation) -> Relation:
    return replace(relation, name=staging.own_name("old", Relation(relation.name.lower())))


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except (PySparkException, Py4JError, ConnectionError) as error:
        kind = RefusedValueError if _ABOUT_A_VALUE.search(str(error)) else QueryError
        raise kind(f"Spark: {engine_message(first_lines(error))}") from error


def first_lines(error: Exception) -> str:
    """Leave out the query plan and the Java stack."""
    return re.split(r"; line \d+ pos|;\n|\n\s+at |\n\nJVM stacktrace", str(error))[0].strip()


def _as_property(text: str) -> str:
    r"""Spark masks a property that holds a word such as `url` or `token`, so vowels are escaped.

    >>> print(_as_property("url/髙"))
    \x75rl/\u9ad9
    """
    return "".join(
        f"\\x{ord(each):02x}" if each in "aeiouAEIOU" else each.encode("unicode_escape").decode()
        for each in text
    )
