"""One run lists all of a file's faults, and rejected rows stay in sight."""

import pytest


def test_faults_are_grouped_by_column_and_kind(inbox):
    inbox.using("a.csv --mode merge --key id --column qty=long --column day=date")
    lines = [f"{number},x{number},2023-07-13" for number in range(10, 18)]
    lines += ["1,1,2023-02-30", "2,1,2023-07-13,extra", "3,1,2023-07-13", "3,2,2023-07-13"]

    run = inbox.stops({"a.csv": "\n".join(["id,qty,day", *lines, ",1,2023-07-13\n"])})

    listed = [line.strip() for line in run.stdout.splitlines()]
    assert listed[:2] == [
        'a.csv, line 2, column qty: "x10" is not a long.',
        "There are 12 faults in all:",
    ]
    assert {
        "a.csv, column qty (8):",
        "and 3 more, on lines 7, 8, 9",
        "a.csv, column day (1):",
        "line 12: 2 rows have the same key: id = 3 (lines 12, 13).",
        "line 14: a row has no key: id = NULL.",
    } <= set(listed)
    assert "line 11: the row has 4 fields" in run.stdout


def test_a_fault_that_ends_the_reading_comes_after_the_others(inbox):
    inbox.using("in --column qty=long")

    inbox.stops({"in/1.csv": "id,qty\n1,x\n", "in/2.csv": 'id,qty\n1,2\n2,"3\n'}, '"x"', "in/2.csv")


def test_a_stray_value_is_a_fault_at_its_line_or_a_reject(inbox):
    inbox.using("a.csv --mode replace --rename qty=n").loads({"a.csv": "id,qty\n1,5\n"})

    run = inbox.stops({"a.csv": "id,qty\n1,5\n2,4O\n3,7\n"}, 'line 3, column n: "4O" is not a long')
    assert "change the columns" not in run.stdout
    inbox.loads({}, "--allow-rejects")
    assert inbox.rows() == [(1, 5), (3, 7)]


def test_a_stray_value_does_not_hide_a_change_of_type(inbox):
    inbox.using("a.csv --mode replace --allow-rejects").loads({"a.csv": "id,code\n1,5\n"})

    inbox.stops({"a.csv": "id,code\n1,005\n2,x\n3,7\n"}, "long becomes string")


def test_a_new_column_can_be_accepted_without_a_new_type(inbox):
    inbox.using("in --mode by_file").loads({"in/1.csv": "id,n\n1,5\n"})
    inbox.stops({"in/2.csv": "id,n\n2,5\n", "in/3.csv": "id,n,memo\n3,6,x\n"}, "memo")

    inbox.using("in --mode by_file --set allow_new_columns=true").loads()
    assert inbox.rows() == [(1, 5, None), (2, 5, None), (3, 6, "x")]
    inbox.stops({"in/4.csv": "id,n,memo,more\n4,1.5,y,z\n"}, "long becomes decimal")
    inbox.stops({"in/4.csv": "id,n,memo\n4,1,y\n", "in/5.csv": "id,n\n5,1\n"}, "in/5.csv", "memo")


@pytest.mark.parametrize(
    ("bad", "share", "code"), [(5, None, 0), (6, None, 1), (9, "0.9", 0), (2, "0.1", 1)]
)
def test_only_a_share_of_a_files_rows_may_be_rejected(inbox, bad, share, code):
    inbox.put({"in/1.csv": "id,n\n" + "1,1\n" * 50})
    inbox.put({"in/2.csv": "id,n\n" + "1,x\n" * bad + "1,1\n" * (10 - bad)})
    flags = [f"--set=max_reject_share={share}"] if share else []

    assert inbox.using("in --column n=long --allow-rejects").run(*flags).code == code


def test_rejects_are_a_warning_for_as_long_as_their_file_is_there(inbox):
    inbox.using("in --mode by_file --column n=long --allow-rejects")
    for day in (1, 2):
        inbox.put({f"in/{day}.csv": "id,n\n" + f"{day},x\n" * 101 + f"{day},1\n" * 200})

    for status in ("loaded", "skipped"):
        run = inbox.loads({}, "--format=json").json
        (finding,), (load,) = run["findings"], run["loads"]
        assert (finding["kind"], finding["rows"], finding["total_rows"]) == ("rejected", 202, 602)
        assert (load["status"], len(load["first_rejects"])) == (status, 200)
    unchanged = inbox.run("--warn-error")
    assert unchanged.code == 1
    assert "2 files unchanged, 400 rows loaded + 202 rejected" in unchanged.stdout
    assert "and 199 more" in unchanged.stdout
    assert inbox.warnings({"in/1.csv": "id,n\n1,1\n", "in/2.csv": "id,n\n2,1\n"}) == []


def test_a_quiet_night_is_one_line_and_columns_are_listed_when_they_change(inbox):
    inbox.using("in --mode by_file --set allow_new_columns=true")
    days = [{"in/1.csv": "a,b\n1,1\n"}, {"in/2.csv": "a,b\n2,2\n"}, {"in/3.csv": "a,b,c\n3,3,3\n"}]

    assert ["columns:" in inbox.loads(day).stdout for day in days] == [True, False, True]
    assert inbox.loads().stdout.splitlines()[1:] == ["", "Passed."]
