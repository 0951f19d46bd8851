"""The fast parser gives what the scanner gives, row for row and fault for fault."""

import json
import random

import pytest

from kenpin.errors import DataError
from kenpin.load import json_blocks, json_scanner
from kenpin.load.json_blocks import parse_records
from kenpin.load.json_values import decoder, to_text

KEYS = ['"id"', '"名前"', r'"\u540d\u524d"', '"a,b"', r'"q\"}"', '":"']
VALUES = [
    *("1", "-0", "1.10", "2e-3", "12345678901234567890123", "true", "false", "null"),
    *('""', '"null"', '" x "', '"007"', '"{,:}"', '"髙①"', '"2024-01-02"'),
    *(r'"\""', r'"\\"', r'"\\\""', r'"a\nb"', r'"\ud83d\ude00"', r'"\u0000"'),
]
NESTED = [
    *(
        "[]",
        "{ }",
        "[ [1.10], [], null ]",
        r'{"a": {"a": "\u3042 \/ \u0022\u000a"}, "b": [{"a": 1}]}',
    ),
    r'[{"k": "a b\\", "K": "]"}, {"k": "\\u0041"}]',
]
FAULTS = [
    *(
        "01",
        "NaN",
        '"\t"',
        r'"\q"',
        r'"\ud83d"',
        r'["\ud83d"]',
        "1,",
        "",
        "[1,]",
        "[1 2]",
        "[{}{}]",
    ),
    *('[{"a": 1]}', '[1, "a": 2]', '{"a": 1, 2}', r'{"a": 1, "\u0061": 2}', "[1", "1]", "1}, 2, {"),
    "[" * 201 + "]" * 201,
]
LAYOUTS = {
    "lines": lambda records: "\n".join(records),
    "windows": lambda records: "\r\n\r\n".join(records) + "\r\n",
    "array": lambda records: "[\n  " + " ,\n  ".join(records) + "\n]",
}


def random_records(rng):
    choices = {key: rng.sample(VALUES + NESTED * 2, rng.choice([1, 2, 6])) for key in KEYS}
    keys = rng.sample(KEYS, 4)
    space = rng.choice(["", " ", "\n\t"])
    for _ in range(60):
        members = [
            f"{key}{space}:{space}{rng.choice(FAULTS if rng.random() < 0.003 else choices[key])}"
            for key in rng.sample(keys, rng.randint(1, 4)) + keys[:1] * (rng.random() < 0.003)
        ]
        yield "{" + space + f",{space}".join(members) + space + "}"


def outcome_of(load, text, **settings):
    try:
        loaded = load(text, path="in.json", allow_rejects=True, provenance=True, **settings)
    except DataError as error:
        return str(error)
    rows = loaded.table.drop_columns("_kenpin_loaded_at").to_pydict()
    return rows, loaded.types, loaded.notes, loaded.result.first_rejects


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("seed", range(25))
def test_both_parsers_agree(load, small_blocks, monkeypatch, layout, seed):
    monkeypatch.setattr("kenpin.load.json_reader._BATCH_CHARACTERS", 400)
    monkeypatch.setattr(json_blocks, "_RECORDS_WORTH_SPLITTING", 3)
    text = LAYOUTS[layout](list(random_records(random.Random(seed))))
    settings = {"columns": {"id": "json"}} if seed % 3 == 0 else {}
    fast = outcome_of(load, text, **settings)

    monkeypatch.setattr(json_scanner, "parse_records", lambda *arguments: None)

    assert fast == outcome_of(load, text, **settings)


@pytest.mark.parametrize("value", VALUES)
def test_every_scalar_is_taken(value):
    [batch], _ = parse_records(f'{{"v": {value}}}', "", 1, 100)

    expected = json.loads(value) if value[0] in '"n' else value
    assert batch.table.to_pydict() == {"v": [expected]}


def test_a_misfit_is_named_by_its_line(load):
    with pytest.raises(DataError, match='line 4, column n: "x" is not a long'):
        load('[{"n": 1},\n{"n":\n 2},\n{"n": "x"}]', path="in.json", columns={"n": "long"})


@pytest.mark.parametrize("value", NESTED)
def test_a_nested_value_is_taken_in_its_compact_spelling(value):
    [batch], _ = parse_records(f'{{"v": {value}}}', "", 1, 100)

    assert batch.table.to_pydict() == {"v": [to_text(decoder.decode(value))]}


@pytest.mark.parametrize("separator", ["", ","])
@pytest.mark.parametrize("fault", FAULTS)
def test_no_fault_is_taken(fault, separator):
    text = f'{{"a": 1}}{separator}\n{{"v": {fault}}}{separator}\n{{"a": 1}}'

    parsed = parse_records(text, separator, 1, 1000)

    if parsed:
        taken = json.loads("[" + text[: parsed.characters].replace("}\n{", "},{") + "]")
        assert len(taken) == parsed.batches[0].table.num_rows
        assert parsed.characters < len(text)


def test_a_rename_parts_two_keys_that_differ_in_case(load, small_blocks, monkeypatch):
    monkeypatch.setattr("kenpin.load.json_reader._BATCH_CHARACTERS", 100)
    with pytest.raises(DataError, match="--rename 'ID=ID_2'"):
        load('{"id": 1}\n' * 50 + '{"id": 2, "ID": "x"}\n', path="in.json")

    loaded = load(path="in.json", columns={"ID": {"rename": "ID_2"}, "id": "long"})

    assert loaded.table.to_pydict() == {"id": [1] * 50 + [2], "ID_2": [None] * 50 + ["x"]}
