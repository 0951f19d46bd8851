import json
from datetime import date
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenpin.errors import KenpinError
from kenpin.load.destinations import RECEIPT_KEY, ParquetDestination, open_destination
from kenpin.load.job import LoadJob
from kenpin.load.run import prepare_load, run_load
from kenpin.load.spec import LoadSpec
from tests.fixtures.command import duckdb_rows

TABLE = "w.duckdb:t"


class Place:
    def __init__(self, address, kenpin, folder):
        self.address, self.kenpin, self.folder = address, kenpin, folder

    def load(self, text, *flags, name="in.csv", path=None):
        (self.folder / name).write_text(text)
        return self.kenpin("run", path or name, "--to", self.address, *flags)

    @property
    def rows(self):
        if self.address == TABLE:
            return duckdb_rows("from t order by all", "w.duckdb")
        return duckdb_rows(f"from '{self.address}' order by all")


@pytest.fixture(params=[TABLE, "out.parquet"])
def place(request, kenpin, tmp_path):
    return Place(request.param, kenpin, tmp_path)


@pytest.fixture
def table(kenpin, tmp_path):
    return Place(TABLE, kenpin, tmp_path)


def test_a_file_is_replaced_but_a_table_needs_a_mode(place):
    place.load("a\n1\n")

    run = place.load("a\n2\n")

    assert (run.code, place.rows) == ((2, [(1,)]) if place.address == TABLE else (0, [(2,)]))


def test_append_matches_columns_by_name(place):
    place.load("id,name\n1,pen\n")

    assert place.load("NAME,id\nink,2\n", "--mode", "append").code == 0
    assert place.rows == [(1, "pen"), (2, "ink")]


def test_appended_rows_may_lack_a_column_only_if_that_is_set(place):
    place.load("id,name\n1,pen\n")
    allowed = ("--set", "allow_missing_fields=true")

    assert "set `allow_missing_fields: true`" in place.load("id\n2\n", "--mode", "append").stdout
    assert place.load("id\n1\n", "--mode", "merge", "--key", "id", *allowed).code == 1
    assert place.load("id\n2\n", "--mode", "append", *allowed).code == 0
    assert place.rows == [(1, "pen"), (2, None)]


def test_a_column_that_the_files_stop_sending_is_a_change_once(place):
    place.load("id,name\n1,pen\n")
    append = ("--mode", "append")

    codes = [
        place.load("id\n2\n", *append, "--accept-schema-change").code,
        place.load("id\n3\n", *append).code,
        place.load("id,name\n4,ink\n", *append).code,
        place.load("id\n5\n", *append).code,
    ]

    assert codes == [0, 0, 0, 1]
    assert place.rows == [(1, "pen"), (2, None), (3, None), (4, "ink")]


def test_boolean_and_json_columns_take_their_other_spellings(table):
    duckdb_rows("create table t (id int, paid boolean, sent boolean, extra json)", "w.duckdb")
    header, append = "id,paid,sent,extra\n", ("--mode", "append")

    assert table.load(header + '1,1,no,"{""a"": 1}"\n2,0,yes,\n', *append).code == 0
    assert table.rows == [(1, True, False, '{"a": 1}'), (2, False, True, None)]
    refused = table.load(header + "3,2,no,[]\n4,1,no,{oops\n", *append).stdout
    assert 'paid: boolean becomes string, for values such as "2"' in refused
    assert 'line 3, column extra: "{oops" is not a json' in refused


def test_the_existing_types_are_used_where_they_hold_every_value(place):
    place.load("code,price,qty,day\n007,1.25,1,2023-07-03\n")

    run = place.load('code,price,qty,day\n"1,234",123456,2.0,\n', "--mode", "append")

    assert run.code == 0, run.output
    assert place.rows == [
        ("007", Decimal("1.25"), 1, date(2023, 7, 3)),
        ("1,234", Decimal(123456), 2, None),
    ]


@pytest.mark.parametrize(
    ("text", "change", "rows"),
    [
        (
            "id,v\n2,1.5\n",
            'v: long becomes decimal(38,1), for values such as "1.5"',
            [(1, 5), (2, 1.5)],
        ),
        (
            "id,v\n2,6\n3,47O10\n",
            'line 3, column v: "47O10" is not a long',
            [(1, "5"), (2, "6"), (3, "47O10")],
        ),
        (
            "id,v\n2,A6\n3,47O10\n",
            'long becomes string, for values such as "A6"',
            [(1, "5"), (2, "A6"), (3, "47O10")],
        ),
        ("id,v\n2,2023/7/3\n", "v: long becomes string", [(1, "5"), (2, "2023/7/3")]),
        ("id,v,w\n2,6,x\n", "+ w (string) is new", [(1, 5, None), (2, 6, "x")]),
        ("id\n2\n", "- v (long) is not in the new rows", [(1, 5), (2, None)]),
    ],
)
def test_a_schema_change_stops_until_accepted_and_keeps_earlier_rows(place, text, change, rows):
    place.load("id,v\n1,5\n")

    refused = place.load(text, "--mode", "append")

    assert (refused.code, place.rows) == (1, [(1, 5)])
    assert change in refused.stdout
    assert place.load(text, "--mode", "append", "--accept-schema-change").code == 0
    assert place.rows == rows


def test_replacing_a_table_also_keeps_its_schema(table):
    table.load("id,v\n1,5\n")

    assert table.load("id,v\n1,x\n", "--mode", "replace").code == 1
    assert table.load("id,v\n1,x\n", "--mode", "replace", "--accept-schema-change").code == 0
    assert table.rows == [(1, "x")]


def test_wall_clock_times_are_never_mixed_with_instants(place):
    place.load("t\n2023-07-03 10:00\n")

    run = place.load("t\n2023-07-03 10:00+09\n", "--mode", "append", "--accept-schema-change")

    assert (run.code, len(place.rows)) == (1, 1)


def test_zero_rows_replace_nothing_unless_allowed(place):
    place.load("a,b\n1,2\n")

    assert place.load("a,b\n", "--mode", "replace").code == 1
    assert (
        place.load("a,b\nx,2\n", "--mode", "replace", "--column", "a=long", "--allow-rejects").code
        == 1
    )
    assert place.rows == [(1, 2)]
    assert place.load("a,b\n", "--mode", "replace", "--allow-empty").code == 0
    assert place.rows == []


def test_merge_replaces_rows_by_key_and_a_later_file_wins(place):
    merge = ("--mode", "merge", "--key", "shop,id")
    place.load("shop,id,qty\na,1,10\nb,1,20\n", *merge)
    (place.folder / "day1.csv").write_text("shop,id,qty\na,1,11\nc,1,30\n")

    run = place.load("shop,id,qty\na,1,12\n", *merge, name="day2.csv", path="day*.csv")

    assert "replaced by a later file's row with their key: 1" in run.stdout
    assert place.rows == [("a", 1, 12), ("b", 1, 20), ("c", 1, 30)]


@pytest.mark.parametrize(
    ("text", "message"), [("id,v\n1,a\n1,b\n", "same key: id = 1"), ("id,v\n,a\n1,b\n", "no key")]
)
def test_merge_refuses_a_key_that_does_not_name_one_row(place, text, message):
    run = place.load(text, "--mode", "merge", "--key", "id")

    assert run.code == 1
    assert message in run.stdout


def test_an_incremental_load_takes_each_file_once_whatever_its_name(place):
    flags = ("--mode", "append", "--incremental")
    place.load("a\n2\n", *flags, name="2.csv", path="*.csv")
    place.load("a\n1\n", *flags, name="1.csv", path="*.csv")

    assert "Skipped" in place.load("a\n1\n", *flags, name="1.csv", path="*.csv").stdout
    assert place.load("a\n1\n3\n", *flags, name="1.csv", path="*.csv").code == 1
    assert place.rows == [(1,), (2,)]


def test_an_append_that_another_has_overtaken_writes_nothing(place):
    place.load("a\n1\n", name="1.csv")
    (place.folder / "2.csv").write_text("a\n2\n")
    job = LoadJob("t", LoadSpec(path="*.csv", mode="append", incremental=True))

    with open_destination(place.address) as destination:
        slower = prepare_load(job, destination)
        run_load(job, destination)
        with pytest.raises(KenpinError, match="another load"):
            slower.commit(destination)

    assert place.rows == [(1,), (2,)]


def test_a_load_is_skipped_only_while_content_settings_and_rows_are_unchanged(table):
    def status(**settings):
        job = LoadJob("t", LoadSpec(path="in.csv", mode="replace", **settings), skip_unchanged=True)
        with open_destination(TABLE) as destination:
            return run_load(job, destination).status

    (table.folder / "in.csv").write_text("a\n1\n2\n")
    assert [status(), status()] == ["loaded", "skipped"]
    (table.folder / "in.csv").write_text("a\n1\n3\n")
    assert [status(), status(), status(null_markers=["3"]), status()] == [
        "loaded",
        "skipped",
        "loaded",
        "loaded",
    ]
    duckdb_rows("delete from t where a = 1", "w.duckdb")
    assert [status(), table.rows] == ["loaded", [(1,), (3,)]]


@pytest.mark.parametrize(("version", "expected"), [(1, "Skipped"), (5, "Upgrade kenpin")])
def test_a_stored_receipt_opens_by_its_format_version(kenpin, tmp_path, version, expected):
    (tmp_path / "in.csv").write_text("a\n1\n")
    digest = "sha256:309b0e45a73d3fc5325e2b6ed0a01ef8b9cde6b05a5633c1f893f970d52bfddc"
    receipt = {
        "format_version": version,
        "settings": "",
        "files": {"in.csv": [digest]},
        "rows": 1,
        "bookmark": None,
    }
    pq.write_table(pa.table({"a": [1]}, metadata={RECEIPT_KEY: json.dumps(receipt)}), "out.parquet")

    assert (
        expected
        in kenpin(
            "run", "in.csv", "--to", "out.parquet", "--mode", "append", "--incremental"
        ).stdout
    )


def test_a_load_does_not_read_its_own_output(kenpin, tmp_path):
    pq.write_table(pa.table({"a": [1]}), "all.parquet")

    assert "also an input" in kenpin("run", "*.parquet", "--to", "all.parquet").stdout


def test_a_renamed_column_keeps_its_new_name_and_type_across_loads(place):
    flags = ("--rename", "人口（男）=men", "--mode", "merge", "--key", "men")
    place.load("人口（男）\n007\n", *flags)

    assert place.load("人口（男）\n8\n", *flags).code == 0
    assert place.rows == [("007",), ("8",)]
    assert place.load("a,b\n1,2\n", "--rename", "a=B", "--mode", "replace").code == 2


def test_a_file_that_is_still_being_written_is_not_loaded(table):
    file = table.folder / "in.csv"
    file.write_text("a\n1\n")

    def write_more(rows):
        file.write_text("a\n1\n2\n")
        return rows

    job = LoadJob("t", LoadSpec(path="in.csv"), transform=write_more)
    with open_destination(TABLE) as destination, pytest.raises(KenpinError, match="changed while"):
        run_load(job, destination)


def test_files_are_known_again_after_the_project_moves_with_them(tmp_path):
    destination = ParquetDestination(str(tmp_path / "out.parquet"))
    spec = LoadSpec(path="../*.csv", mode="append", incremental=True)
    statuses = []
    for checkout in ("first", "second"):
        (tmp_path / checkout / "project").mkdir(parents=True)
        (tmp_path / checkout / "in.csv").write_text("a\n1\n")
        job = LoadJob("t", spec, base_dir=tmp_path / checkout / "project", is_in_project=True)
        statuses.append(run_load(job, destination).status)

    assert statuses == ["loaded", "skipped"]


def test_a_server_table_fills_its_own_columns(kenpin, tmp_path, postgres):
    table = Place(postgres.url("t"), kenpin, tmp_path)
    name = f"{postgres.schema}.t"
    postgres.warehouse.execute(f"create table {name} (id serial, n numeric, qty int default 0)")
    replace = ("--mode", "replace")

    assert table.load("n,qty\n1.5,7\n", "--mode", "append").code == 0
    assert table.load("n,qty\n2.0000000000123,8\n", *replace).code == 0
    assert "qty (int32) is not in the new rows" in table.load("n\n3\n", *replace).stdout
    assert postgres.warehouse.rows(f"select * from {name}") == [(2, Decimal("2.0000000000123"), 8)]
