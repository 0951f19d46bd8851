"""Receipts as released versions stored them, spelled out. Add forms here; change none."""

from kenpin.load.destinations import TableDestination
from kenpin.load.receipt import LoadedFile, Receipt

TEXT = (
    '{"format_version": 1, "settings": "ab12", "files": {"売上.csv": ["cd34"]}, '
    '"rows": 1, "bookmark": null}'
)
STATEMENTS = {
    "duckdb": [
        "create table {schema}.t as select 1::bigint as id",
        "comment on table {schema}.t is 'mine\nkenpin receipt: {text}'",
    ],
    "postgres": [
        "create table {schema}.t as select 1::bigint as id",
        "create table {schema}.kenpin__receipts "
        "(relation regclass primary key, receipt text not null)",
        "insert into {schema}.kenpin__receipts values ('{schema}.t', '{text}')",
    ],
    "mysql": [
        "create table {schema}.t (id bigint) comment 'mine kenpin table 0123456789abcdef'",
        "insert into {schema}.t values (1)",
        "create table {schema}.kenpin__receipts (id char(16) primary key, "
        "staged varchar(64) not null, receipt longtext not null) charset utf8mb4",
        "insert into {schema}.kenpin__receipts values "
        "('0123456789abcdef', 'kenpin__stage_e3b98a4da31a_00112233aabbccdd', '{text}')",
    ],
    "bigquery": [
        "create table {schema}.t as select 1 as id",
        "create table {schema}.kenpin__receipt_e3b98a4da31a as "
        "select 'kenpin_1' as job_id, 'gone' as job_project, '' as follows, '{{}}' as receipt "
        "union all select 'kenpin_2', 'gone', 'kenpin_1', '{text}'",
    ],
    "spark": [
        "create table {schema}.t using parquet as select 1L as id",
        "alter table {schema}.t set tblproperties ("
        r"""'kenpin.receipt.000001' = '4e0a.csv": ["cd34"]}}, "rows": 1, "bookmark": null}}', """
        r"""'kenpin.receipt.000000' = '{{"format_version": 1, "settings": "ab12", """
        r""""files": {{"\\u58f2\\u')""",
    ],
}


def test_a_released_versions_receipt_is_read_and_then_succeeded(engine):
    warehouse, relation = engine.warehouse, engine.relation("t")
    for statement in STATEMENTS[engine.name]:
        warehouse.execute(statement.format(schema=engine.schema, text=TEXT))
    if engine.name == "bigquery":
        table = warehouse.table(relation)
        table.labels = {"kenpin_receipt": "kenpin_2"}
        warehouse.client.update_table(table, ["labels"])

    found = TableDestination(warehouse, relation).existing().receipt
    engine.load(relation, {"id": [2]}, "append", receipt="next")

    assert found == Receipt("ab12", [LoadedFile("売上.csv", "cd34")], 1, other_rows="accepted")
    assert (warehouse.receipt(relation), engine.rows(relation)) == ("next", [(1,), (2,)])
