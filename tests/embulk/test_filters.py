import pytest

from tests.fixtures.embulk import columns, csv_input, write

WITH_NAMES = {"type": "stdout", "prints_column_names": True}
DAY = {"type": "timestamp", "format": "%F"}

RULES = [
    ({"rule": "lower_to_upper"}, "ab,市c", "AB,市C"),
    ({"rule": "upper_to_lower"}, "Ab,C", "ab,c"),
    ({"rule": "truncate", "max_length": 2}, "abc,d", "ab,d"),
    (
        {"rule": "regex_replace", "match": r"(\w)-(?<n>\d)", "replace": r"${n}\$$1"},
        "a-1,市-2",
        "1$a,市-2",
    ),
    (
        {"rule": "character_types", "pass_types": ["a-z"], "pass_characters": "]^"},
        "aB]1,^市",
        "a_]_,^_",
    ),
    ({"rule": "first_character_types", "pass_types": ["a-z"], "prefix": "_"}, "1a,b", "_1a,b"),
    ({"rule": "first_character_types", "pass_types": ["a-z"], "replace": "_"}, "1a,b", "_a,b"),
    ({"rule": "unique_number_suffix"}, "c,c,c_2,c", "c,c_3,c_2,c_4"),
    (
        {"rule": "unique_number_suffix", "max_length": 8, "digits": 2, "offset": 0},
        "abcdefghi,abcdefghi",
        "abcdefgh,abcde_01",
    ),
]


@pytest.mark.parametrize(("rule", "names", "renamed"), RULES)
def test_rename_rules(embulk, rule, names, renamed):
    values = ",".join(map(str, range(names.count(",") + 1)))
    write("in/a.csv", values)
    source = csv_input([{"name": name, "type": "long"} for name in names.split(",")])
    run = embulk(source, WITH_NAMES, [{"type": "rename", "rules": [rule]}])
    assert run.stdout == f"{renamed}\n{values}\n"


def column(**options):
    return {"type": "column", **options}


FILTERED = [
    ({"type": "rename", "columns": {"id": "on", "on": "id"}}, "on,id,j\n1,2024-03-04,[1]\n,,\n"),
    ({"type": "remove_columns", "remove": ["on"]}, "id,j\n1,[1]\n,\n"),
    (
        {"type": "remove_columns", "keep": ["j", "id", "x"], "accept_unmatched_columns": True},
        "id,j\n1,[1]\n,\n",
    ),
    (column(drop_columns=[{"name": "j"}]), "id,on\n1,2024-03-04\n,\n"),
    (
        column(
            columns=[
                {"name": "day", "src": "on", "default": "2000/01/02", "format": "%Y/%m/%d"},
                {"name": "id", "default": 0},
                {"name": "j", "default": {"a": 1}},
                {"name": "new", "type": "boolean", "default": True},
            ]
        ),
        'day,id,j,new\n2024-03-04,1,[1],true\n2000-01-02,0,{"a": 1},true\n',
    ),
    (
        column(
            drop_columns=[{"name": "on"}, {"name": "j"}],
            add_columns=[
                {"name": "copy", "src": "id"},
                {"name": "code", "type": "string", "default": ""},
                {"name": "at", **DAY, "default": "2000-01-02", "timezone": "Japan"},
            ],
        ),
        "id,copy,code,at\n1,1,,2000-01-01 15:00:00.000000 +0000\n"
        ",,,2000-01-01 15:00:00.000000 +0000\n",
    ),
]
REFUSED = [
    ({"type": "rename", "columns": {"idd": "x"}}, "Did you mean `id`?"),
    ({"type": "rename", "columns": {"id": "on"}}, "more than one column is called `on`"),
    ({"type": "remove_columns", "remove": ["idd"]}, "`idd`"),
    ({"type": "remove_columns", "keep": []}, "leave no column"),
    (column(drop_columns=[{"name": "idd"}]), "`idd`"),
    (column(columns=[{"name": "a", "src": "idd", "type": "long", "default": 1}]), "`idd`"),
    (column(columns=[{"name": "id", "type": "string"}]), "does not convert"),
    (column(columns=[{"name": "id", "default": "1.5"}]), 'default cannot be used: "1.5"'),
    (column(columns=[{"name": "$.j.a"}]), "JSON paths"),
    (column(add_columns=[{"name": "a"}]), "needs `src`"),
]


@pytest.fixture
def source(kenpin):
    write("in/a.csv", "1,2024-03-04,[1]\n,,\n")
    return csv_input(columns(id="long", on=DAY, j="json"))


@pytest.mark.parametrize(("step", "expected"), FILTERED)
def test_filter(embulk, source, step, expected):
    assert embulk(source, WITH_NAMES, [step]).stdout == expected


@pytest.mark.parametrize(("step", "mention"), REFUSED)
def test_refused(embulk, source, step, mention):
    run = embulk(source, WITH_NAMES, [step])
    assert (run.code, mention in run.stdout) == (2, True), run.stdout
