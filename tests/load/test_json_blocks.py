"""The fast parser gives what the scanner gives, row for row and fault for fault."""

import json
import random

import pytest

from kenpin.errors import DataError
from kenpin.load import json_scanner
from kenpin.load.json_blocks import parse_flat_records

KEYS = ['"id"', '"名前"', r'"\u540d\u524d"', '"a,b"', r'"q\"}"', '":"']
VALUES = [
    *("1", "-0", "1.10", "2e-3", "12345678901234567890123", "true", "false", "null"),
    *('""', '"null"', '" x "', '"007"', '"{,:}"', '"髙①"', '"2024-01-02"'),
    *(r'"\""', r'"\\"', r'"\\\""', r'"a\nb"', r'"\ud83d\ude00"', r'"\u0000"'),
]
FAULTS = ["01", "NaN", '"\t"', r'"\q"', r'"\ud83d"', "[1]", '{"x": 1}', "1,", ""]
LAYOUTS = {
    "lines": lambda records: "\n".join(records),
    "windows": lambda records: "\r\n\r\n".join(records) + "\r\n",
    "array": lambda records: "[\n  " + " ,\n  ".join(records) + "\n]",
}


def random_records(rng):
    choices = {key: rng.sample(VALUES, rng.choice([1, 2, 6])) for key in KEYS}
    keys = rng.sample(KEYS, 4)
    space = rng.choice(["", " ", "\n\t"])
    for _ in range(60):
        members = [
            f"{key}{space}:{space}{rng.choice(FAULTS if rng.random() < 0.003 else choices[key])}"
            for key in rng.sample(keys, rng.randint(1, 4)) + keys[:1] * (rng.random() < 0.003)
        ]
        yield "{" + space + f",{space}".join(members) + space + "}"


def outcome_of(load, text):
    try:
        loaded = load(text, path="in.json", allow_rejects=True)
    except DataError as error:
        return str(error)
    return loaded.table.to_pydict(), loaded.types, loaded.notes, loaded.result.first_rejects


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("seed", range(25))
def test_both_parsers_agree(load, small_blocks, monkeypatch, layout, seed):
    monkeypatch.setattr("kenpin.load.json_reader._BATCH_CHARACTERS", 400)
    text = LAYOUTS[layout](list(random_records(random.Random(seed))))
    fast = outcome_of(load, text)

    monkeypatch.setattr(json_scanner, "parse_flat_records", lambda *arguments: None)

    assert fast == outcome_of(load, text)


@pytest.mark.parametrize("value", VALUES)
def test_every_scalar_is_taken(value):
    batch = parse_flat_records(f'{{"v": {value}}}', "", 1, 100)

    expected = json.loads(value) if value[0] in '"n' else value
    assert batch.table.to_pydict() == {"v": [expected]}


def test_a_misfit_is_named_by_its_line(load):
    with pytest.raises(DataError, match='line 4, column n: "x" is not a long'):
        load('[{"n": 1},\n{"n":\n 2},\n{"n": "x"}]', path="in.json", columns={"n": "long"})
