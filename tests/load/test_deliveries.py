"""Files that come late, twice, corrected or moved count once."""

import gzip
import json
import os
import zipfile
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

from tests.fixtures.inbox import Inbox

APPEND = "in --mode append --incremental"
BY_FILE = "in --mode by_file"
MERGE = "in --mode merge --key k --incremental"
REUSED = " --set reused_name=true"
PROVENANCE = " --set provenance=true"


def csv(**rows):
    return "k,n\n" + "".join(f"{key},{value}\n" for key, value in rows.items())


def rows(**values):
    return sorted(values.items())


def test_the_shared_cases(shared, kenpin, tmp_path, request, subtests):
    cases = json.loads((shared / "cases/deliveries.json").read_text())["cases"]
    postgres = request.getfixturevalue("postgres")
    for case in cases:
        for kind in ("duckdb", "parquet", "postgres"):
            if kind == "parquet" and any("sql" in step for step in case["steps"]):
                continue
            work = tmp_path / kind / case["id"]
            work.mkdir(parents=True)
            address = {"duckdb": f"{work}/db.duckdb:t", "parquet": f"{work}/out.parquet"}
            place = Inbox(kenpin, work, address.get(kind) or postgres.url(case["id"]))
            with subtests.test(case=case["id"], on=kind):
                for step in case["steps"]:
                    run = _take_step(place, step, step.get("run", case["run"]))
                    assert (run.code != 0) == ("stops" in step), run.output
                    assert [word for word in step.get("stops", []) if word not in run.output] == []
                    t = place.table()
                    found = t and duckdb.sql(f"select {case['select']} from t order by all")
                    assert (t and list(map(list, found.fetchall()))) == step.get("rows")


def _take_step(place, step, arguments):
    for old, new in step.get("move", {}).items():
        place.move(old, new)
    if "sql" in step:
        place.sql(step["sql"].replace(" t ", " {t} "))
    place.put(step.get("write", {}))
    place.command = [each.format(work=place.folder) for each in arguments]
    return place.run(cwd=step.get("cwd", "."))


def test_a_moved_file_is_skipped_and_known_at_its_new_place(any_inbox):
    any_inbox.using(APPEND).loads({"in/1.csv": csv(a=1)})

    moved = any_inbox.move("in/1.csv", "in/done/1.csv").loads()

    assert "in/done/1.csv (was in/1.csv)" in moved.stdout
    assert "was in/1.csv" not in any_inbox.loads().stdout
    any_inbox.stops({"in/done/1.csv": csv(a=1, b=2)}, "has changed", "by_file", "reused_name")
    assert any_inbox.rows() == rows(a=1)


def test_a_file_that_is_compressed_after_loading_is_the_same_file(inbox):
    inbox.using(APPEND).loads({"in/1.csv": csv(a=1)})
    inbox.stops({"in/1.csv.gz": gzip.compress(csv(a=1).encode())}, "as in/1.csv")

    Path("in/1.csv").unlink()
    inbox.loads()
    inbox.loads({"in/2.csv": csv(b=2)})

    assert inbox.rows() == rows(a=1, b=2)


def test_what_earlier_files_did_is_kept_between_runs(inbox):
    table = "shop,qty,yen\nnorth,2,300\nsouth,1,{}\n合計,3,450"
    inbox.using(BY_FILE).loads({"in/1.csv": table.format(150) + "\n"})

    inbox.stops({"in/2.csv": table.format(100) + "\n"}, "450", "400")
    assert inbox.warnings({"in/2.csv": table.format(150)}) == ["incomplete"]


def test_a_renamed_inbox_keeps_its_corrected_files(inbox):
    inbox.using(BY_FILE).loads({"in/1.csv": csv(a=1), "in/2.csv": csv(b=2, c=3)})

    inbox.move("in", "nas").using("nas --mode by_file").loads({"nas/2.csv": csv(b=2, c=4)})

    assert inbox.rows() == rows(a=1, b=2, c=4)


@pytest.mark.parametrize("command", [APPEND, APPEND + PROVENANCE, BY_FILE, MERGE])
@pytest.mark.parametrize("first", ["in/1.csv", "in/new/1.csv"])
def test_a_file_that_was_moved_and_changed_is_not_taken_for_a_new_one(any_inbox, command, first):
    any_inbox.using(command).loads({first: csv(a=1, b=2), "in/2.csv": csv(c=3)})
    any_inbox.move(first, "in/done/1.csv")

    run = any_inbox.stops({"in/done/1.csv": csv(a=1, b=5)}, first, "moved and changed")

    if command != APPEND:
        assert f"--remove {first}" in run.stdout
        any_inbox.loads({}, "--remove", first)
        any_inbox.loads()
        assert any_inbox.rows() == rows(a=1, b=5, c=3)


@pytest.mark.parametrize("command", [BY_FILE, MERGE])
@pytest.mark.parametrize("corrected", ["in/done/2.csv", "in/2.csv"])
def test_a_correction_is_known_on_either_side_of_the_usual_move(inbox, command, corrected):
    inbox.using(command).loads({"in/1.csv": csv(a=1), "in/2.csv": csv(b=2, c=3)})
    inbox.move("in/1.csv", "in/done/1.csv").move("in/2.csv", "in/done/2.csv")

    inbox.loads({corrected: csv(b=2, d=4)})
    inbox.loads()
    assert inbox.rows() == rows(a=1, b=2, d=4)
    inbox.move(corrected, "in/done/2.csv").loads()
    assert inbox.rows() == rows(a=1, b=2, d=4)


def test_an_append_stops_at_a_correction_whose_first_version_was_filed_away(inbox):
    inbox.using(APPEND).loads({"in/1.csv": csv(a=1, b=2)})
    inbox.move("in/1.csv", "in/done/1.csv").loads()

    inbox.stops({"in/1.csv": csv(a=1, b=3)}, "has changed")


@pytest.mark.parametrize("command", [BY_FILE, MERGE])
def test_another_inbox_with_no_file_in_common_replaces_nothing_unasked(inbox, command):
    inbox.using(command).loads({"in/1.csv": csv(a=1, b=2)})
    inbox.move("in", "nas").using(command.replace("in", "nas", 1))

    inbox.stops({"nas/1.csv": csv(a=1, b=3)}, "--remove in/1.csv")
    inbox.loads({}, "--remove", "in/1.csv")

    assert inbox.rows() == rows(a=1, b=3)


@pytest.mark.parametrize("command", [APPEND, BY_FILE])
@pytest.mark.parametrize(
    ("first", "second", "other"),
    [("in/0713", "in/0714", {"a": 1, "c": 3}), ("in/north", "in/south", {"c": 3})],
)
def test_an_archived_files_name_is_free_for_another_day_or_shop(
    inbox, command, first, second, other
):
    inbox.using(command).loads({f"{first}/s.csv": csv(a=1, b=2)})

    inbox.move(first, "archive").loads({f"{second}/s.csv": csv(**other)})

    assert inbox.rows() == sorted(rows(a=1, b=2) + rows(**other))


@pytest.mark.parametrize("command", [APPEND, BY_FILE, MERGE])
def test_a_file_that_went_into_a_subfolder_is_suspected_with_no_row_in_common(inbox, command):
    inbox.using(command).loads({"in/1.csv": csv(a=1)})

    inbox.move("in/1.csv", "in/done/1.csv").stops({"in/done/1.csv": csv(b=2)}, "moved and changed")

    inbox.loads({}, "--set=reused_name=true")
    inbox.loads()
    assert inbox.rows() == rows(a=1, b=2)


def test_an_emptied_file_is_not_taken_for_another_empty_one(inbox):
    inbox.using(BY_FILE).loads({"in/a/1.csv": csv(), "in/b/1.csv": csv(a=1)})

    inbox.move("in/a", "archive").stops({"in/b/1.csv": csv()}, "now has none")


def test_two_shops_may_use_one_file_name(inbox):
    inbox.put({"north/1.csv": csv(a=1), "south/1.csv": csv(b=2)})
    inbox.using("*.csv --mode append --incremental")

    inbox.loads(cwd="north")
    inbox.loads(cwd="south")

    assert inbox.rows() == rows(a=1, b=2)


def test_a_link_to_the_inbox_is_the_inbox(inbox):
    inbox.using(BY_FILE).loads({"in/1.csv": csv(a=1, b=2)})
    Path("link").symlink_to("in")

    inbox.using("link --mode by_file").loads({"in/1.csv": csv(a=1, b=3)})

    assert inbox.rows() == rows(a=1, b=3)


@pytest.mark.parametrize("command", [APPEND, BY_FILE, "in/[23]* --mode append"])
@pytest.mark.parametrize(("copies", "count"), [("skip", 1), ("load", 2)])
def test_a_copy_stops_until_a_setting_says_what_it_is(inbox, command, copies, count):
    inbox.using(command).stops({"in/2.csv": csv(a=1), "in/3.csv": csv(a=1)}, "2.csv", "3.csv")

    inbox.loads({}, f"--set=copies={copies}")

    assert inbox.rows() == rows(a=1) * count


def test_a_copy_in_another_folder_stops_while_the_original_is_there(inbox):
    inbox.using(APPEND).loads({"in/1.csv": csv(a=1)})

    inbox.stops({"in/backup/1.csv": csv(a=1)}, "in/backup/1.csv", "as in/1.csv", "copies: skip")


def test_doubled_rows_are_a_warning_where_the_user_asked_for_every_file(inbox):
    inbox.using("in/1.csv --mode append").loads({"in/1.csv": csv(a=1)})
    assert inbox.warnings() == ["doubled"]
    assert inbox.using("in --mode replace").warnings({"in/2.csv": csv(a=1)}) == ["doubled"]


def test_a_correction_that_keeps_size_and_time_is_seen(inbox):
    inbox.using(BY_FILE).loads({"in/1.csv": csv(a=1, b=2)})
    before = Path("in/1.csv").stat()
    inbox.put({"in/1.csv": csv(a=1, b=3)})
    os.utime("in/1.csv", ns=(before.st_atime_ns, before.st_mtime_ns))

    inbox.loads()

    assert inbox.rows() == rows(a=1, b=3)


@pytest.mark.parametrize("command", [APPEND, BY_FILE])
def test_a_reused_name_brings_each_days_rows(inbox, command):
    inbox.using(command).loads({"in/SALES.CSV": csv(a=1)})
    inbox.stops({"in/SALES.CSV": csv(b=2)}, "reused_name")

    inbox.using(command + REUSED).loads()
    inbox.loads()
    inbox.loads({"in/SALES.CSV": csv()})
    inbox.loads({"in/SALES.CSV": csv(c=3), "in/old/SALES.CSV": csv(a=1)})

    assert inbox.rows() == rows(a=1, b=2, c=3)
    inbox.stops({"in/SALES.CSV": csv(c=3, d=4)}, "starts with all that it held")
    inbox.stops({"in/SALES.CSV": csv(b=2)}, "same bytes")


def test_a_files_rows_can_be_replaced_and_taken_out_on_every_engine(kenpin, tmp_path, engine):
    inbox = Inbox(kenpin, tmp_path, engine.url("t")).using(BY_FILE)
    inbox.loads({"in/it's.csv": csv(a=1, b=2), "in/IT'S.csv": csv(c=3)})

    inbox.loads({"in/it's.csv": csv(a=1, d=4)})
    inbox.move("in/IT'S.csv", "in/done/IT'S.csv").loads()
    assert inbox.rows("k", "_kenpin_file", "_kenpin_line") == [
        ("a", "in/it's.csv", 2),
        ("c", "in/IT'S.csv", 2),
        ("d", "in/it's.csv", 3),
    ]
    inbox.loads({}, "--remove", "in/done/IT'S.csv")
    inbox.loads()
    assert inbox.rows() == rows(a=1, d=4)


def test_a_correction_with_no_row_in_common_goes_in_with_remove(any_inbox):
    any_inbox.using(BY_FILE).loads({"in/1.csv": csv(a=1), "in/2.csv": csv(b=2)})
    any_inbox.stops({"in/1.csv": csv(b=2, c=3)}, "shares no row", "--remove in/1.csv")
    any_inbox.stops({"in/1.csv": ""}, "now has none")

    run = any_inbox.loads({"in/1.csv": csv(a=9)}, "--remove", "in/1.csv")

    assert "1 earlier row taken out" in run.stdout
    assert any_inbox.rows() == rows(a=9, b=2)


def test_one_day_of_a_reused_name_can_be_taken_out(any_inbox):
    any_inbox.using(BY_FILE + REUSED).loads({"in/S.CSV": csv(a=1)})
    any_inbox.loads({"in/S.CSV": csv(b=2)})

    refused = any_inbox.run("--remove", "in/S.CSV")
    first = next(line.strip() for line in refused.stdout.splitlines() if "S.CSV@" in line)
    any_inbox.loads({}, "--remove", first)

    assert (refused.code, any_inbox.rows()) == (2, rows(b=2))


def test_an_archive_owns_its_members_rows(inbox):
    def deliver(**members):
        with zipfile.ZipFile("1.zip", "w") as archive:
            for name, text in members.items():
                archive.writestr(f"{name}.csv", text)
        inbox.using("*.zip --mode by_file").loads()

    deliver(x=csv(a=1), y=csv(b=2))
    deliver(x=csv(a=1), z=csv(c=3))

    assert inbox.rows("k", "_kenpin_file") == [("a", "1.zip!x.csv"), ("c", "1.zip!z.csv")]


def test_rows_without_provenance_cannot_be_corrected(inbox):
    inbox.using(APPEND).loads({"in/1.csv": csv(a=1)})
    inbox.using(BY_FILE).loads({"in/2.csv": csv(b=2)})

    inbox.stops({"in/1.csv": csv(a=1, c=3)}, "no provenance")
    inbox.using("in --mode replace" + PROVENANCE).loads()
    inbox.using(BY_FILE).loads({"in/1.csv": csv(a=1, c=4)})

    assert inbox.rows() == rows(a=1, b=2, c=4)


@pytest.mark.parametrize("provenance", ["", PROVENANCE])
def test_a_merge_equals_a_fresh_load_after_late_and_corrected_files(any_inbox, provenance):
    any_inbox.using(MERGE + provenance).loads({"in/day10.csv": csv(a=10, b=10, c=10)})
    any_inbox.loads({"in/day8.csv": csv(a=8, d=8), "in/day9.csv": csv(b=9, d=9)})
    assert any_inbox.rows() == rows(a=10, b=10, c=10, d=9)

    any_inbox.loads({"in/day8.csv": csv(a=7, d=7, e=7)})
    assert any_inbox.rows() == rows(a=10, b=10, c=10, d=9, e=7)
    assert any_inbox.warnings({"in/day10.csv": csv(a=11)}) == ["removed"]
    assert any_inbox.rows() == rows(a=11, b=9, d=9, e=7)
    any_inbox.loads({}, "--remove", "in/day9.csv")
    assert any_inbox.rows() == rows(a=11, d=7, e=7)


def test_a_merge_stops_only_for_a_gone_file_that_it_needs(inbox):
    inbox.using(MERGE).loads({"in/1.csv": csv(z=1), "in/5.csv": csv(a=5), "in/6.csv": csv(b=6)})
    inbox.move("in/1.csv", "1.csv").move("in/5.csv", "5.csv")

    inbox.loads({"in/4.csv": csv(b=4, c=4)})
    inbox.stops({"in/3.csv": csv(a=3)}, "in/3.csv", "in/5.csv")
    inbox.move("5.csv", "in/back/5.csv").loads()

    assert inbox.rows() == rows(a=5, b=6, c=4, z=1)


@pytest.mark.parametrize("provenance", ["", PROVENANCE])
def test_a_merge_stops_at_dropped_keys_that_a_gone_file_may_have(any_inbox, provenance):
    inbox = any_inbox.using(MERGE + provenance)
    inbox.loads({"in/1.csv": csv(b=1, c=1), "in/2.csv": csv(a=2, b=2)})
    inbox.move("in/1.csv", "1.csv").loads({"in/2.csv": csv(b=2, a=3)})

    inbox.stops({"in/2.csv": csv(a=3, c=3)}, "files that are gone", "in/1.csv")
    inbox.move("1.csv", "in/1.csv").loads()

    assert inbox.rows() == rows(a=3, b=1, c=3)


@pytest.mark.parametrize(
    "gained", [csv(x=9, a=3, y=9, b=2), csv(a=3, b=2, c=9, d=9), csv(a=3, c=9, x=9, b=2)]
)
def test_a_correction_that_only_gains_keys_needs_no_gone_file(inbox, gained):
    inbox.using(MERGE).loads({"in/1.csv": csv(c=1, d=1), "in/2.csv": csv(a=2, b=2)})

    run = inbox.move("in/1.csv", "1.csv").loads({"in/2.csv": gained})

    assert (inbox.rows()[:2], len(inbox.rows())) == (
        rows(a=3, b=2),
        4 + gained.count("x") + gained.count("y"),
    )
    assert "earlier version" not in run.stdout


def test_a_dropped_key_can_be_removed_without_the_gone_files(inbox):
    inbox.using(MERGE + PROVENANCE).loads({"in/1.csv": csv(c=1), "in/2.csv": csv(a=2, b=2)})
    inbox.move("in/1.csv", "1.csv").stops({"in/2.csv": csv(a=3)}, "--remove in/2.csv")

    inbox.loads({}, "--remove", "in/2.csv")

    assert inbox.rows() == rows(a=3, c=1)


def test_a_merge_into_other_rows_stops_at_dropped_keys(inbox):
    inbox.sql("create table {t} as select 'z' as k, 1::bigint as n")
    inbox.using(MERGE).loads({"in/1.csv": csv(a=1, b=1)})
    inbox.loads({"in/1.csv": csv(a=2, b=1)})

    inbox.stops({"in/1.csv": csv(a=2, c=1)}, "may have dropped keys")


def test_provenance_spares_a_merge_its_gone_files(inbox):
    inbox.using(MERGE + PROVENANCE).loads({"in/1.csv": csv(z=1), "in/5.csv": csv(a=5)})

    inbox.move("in", "archive").loads({"in/3.csv": csv(a=3, z=3)})

    assert inbox.rows() == rows(a=5, z=3)


def test_a_merge_knows_its_files_from_another_working_folder(inbox):
    inbox.using(MERGE + PROVENANCE).loads({"in/1.csv": csv(a=1, b=1), "in/2.csv": csv(a=2, c=2)})
    inbox.move("in", "box").using(MERGE.replace("in", ".", 1) + PROVENANCE)
    inbox.loads({"box/2.csv": csv(c=2)}, cwd="box")
    inbox.loads({"box/1.csv": csv(a=1, b=1, c=1)}, cwd="box")
    assert inbox.rows() == rows(a=1, b=1, c=2)

    inbox.using(MERGE.replace("in", "box", 1) + PROVENANCE).loads({"box/1.csv": csv(b=1)})

    assert inbox.rows() == rows(b=1, c=2)


def test_moving_a_file_does_not_change_its_turn_in_a_merge(inbox):
    inbox.using(MERGE).loads({"in/2.csv": csv(a=2)})

    inbox.move("in/2.csv", "in/0_done/2.csv").loads({"in/1.csv": csv(a=1)})
    assert inbox.rows() == rows(a=2)
    inbox.move("in", "box").using(MERGE.replace("in", "box", 1)).loads({"box/3.csv": csv(a=3)})
    assert inbox.rows() == rows(a=3)


@pytest.mark.parametrize(
    ("first", "second", "winner"), [("in/1.csv", "box/2.csv", 2), ("14/a.csv", "13/b.csv", 1)]
)
def test_another_folder_is_the_inbox_again_unless_it_is_another_days(inbox, first, second, winner):
    for number, name in enumerate((first, second), 1):
        inbox.using(MERGE.replace("in", name.split("/")[0], 1)).loads({name: csv(a=number)})

    assert inbox.rows() == rows(a=winner)


@pytest.mark.parametrize(
    "command",
    [MERGE + REUSED, MERGE + " --set file_order=arrival", MERGE.replace("in", "in/s.csv", 1)],
)
def test_a_merge_of_each_days_changes_removes_nothing(inbox, command):
    for day in (csv(a=1, b=1), csv(b=2, c=2), csv(a=1, b=1)):
        inbox.using(command).loads({"in/s.csv": day})

    assert inbox.rows() == rows(a=1, b=1, c=2)


def test_a_merge_stops_at_a_changed_file_with_other_keys(inbox):
    inbox.using(MERGE).loads({"in/s.csv": csv(a=1)})

    inbox.stops({"in/s.csv": csv(b=2)}, "reused_name")


@pytest.mark.parametrize(("told", "found"), [("keep", [("a", 1)] * 2), ("adopt", [("a", 1)])])
def test_rows_of_unknown_origin_stop_an_incremental_append(inbox, told, found):
    inbox.sql("create table {t} as select 'a' as k, 1::bigint as n")
    inbox.using("0.csv --mode append").loads({"0.csv": csv()})
    inbox.using(APPEND).stops({"in/1.csv": csv(a=1)}, "unknown_rows: keep", "unknown_rows: adopt")

    inbox.loads({}, f"--set=unknown_rows={told}")
    inbox.loads({"in/2.csv": csv(b=2)})

    assert inbox.rows() == found + rows(b=2)


def test_rows_added_by_hand_stop_it_too_and_a_purge_does_not(inbox):
    inbox.using(APPEND).loads({"in/1.csv": csv(a=1, b=2)})
    inbox.sql("delete from {t} where k = 'a'")
    inbox.loads({"in/2.csv": csv(c=3)})
    inbox.sql("insert into {t} values ('d', 4)")

    inbox.stops({"in/3.csv": csv(d=4)}, "unknown_rows")


def test_the_receipt_survives_export_and_import(inbox, tmp_path):
    inbox.using(APPEND).loads({"in/1.csv": csv(a=1)})
    inbox.sql("export database 'dump'")
    inbox.address = str(tmp_path / "copy.duckdb:t")
    inbox.sql("import database 'dump'")

    inbox.loads({"in/2.csv": csv(b=2)})

    assert inbox.rows() == rows(a=1, b=2)


@pytest.mark.parametrize("command", [APPEND, BY_FILE, MERGE])
def test_closed_days_and_an_empty_inbox_are_warnings(any_inbox, command):
    assert any_inbox.using(command).run().code == 2
    Path("in").mkdir()

    days = [
        {},
        {"in/1.csv": ""},
        {"in/2.csv": csv()},
        {"in/3.csv": csv(a=1)},
        {"in/4.csv": "\n"},
        {},
    ]

    assert list(map(any_inbox.warnings, days)) == [["empty"]] * 3 + [[], ["empty"], []]
    assert any_inbox.table()["n"].type == pa.int64()
    any_inbox.loads({"in/4.csv": csv(b=2)})
    assert any_inbox.rows() == rows(a=1, b=2)
    any_inbox.move("in", "archive")
    Path("in").mkdir()
    assert (any_inbox.warnings(), any_inbox.run("--warn-error").code) == (["empty"], 1)


@pytest.mark.parametrize("command", [APPEND, BY_FILE, MERGE])
def test_one_more_file_in_a_large_inbox_is_all_that_is_read(inbox, command, monkeypatch):
    inbox.using(command).loads({f"in/{day}.csv": csv(**{f"k{day}": day}) for day in range(30)})
    inbox.put({"in/30.csv": csv(new=1)})
    opened, open_file = set(), Path.open

    def watched(path, *arguments, **options):
        opened.add(path.name)
        return open_file(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", watched)
    inbox.loads()

    assert {name for name in opened if name.endswith(".csv")} == {"30.csv"}
    assert len(inbox.rows()) == 31
