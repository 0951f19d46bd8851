"""Random tables in random dialects and encodings come back value for value."""

import gzip
import random
from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kenpin.load.csv_blocks import parse_block
from kenpin.load.csv_tokens import Dialect, tokenize

PIECES = [*"aZ9 ,;|\t\"'\\#", "\n", "\r\n", "\r", "東京", "表", "ソ", "ポ", "ｶﾅ", "　"]


def text(rng):
    value = "".join(rng.choices(PIECES, k=rng.randrange(6)))
    return (f"名{value}",) * 2 if value else ("", "")


def code(rng):
    return (f"0{rng.randrange(10**4):04}",) * 2


def whole(rng):
    value = rng.randrange(-(10 ** rng.randrange(1, 19)), 10**18)
    return value, rng.choice([str(value), f"{value:,}"])


def decimal(rng):
    value = Decimal(rng.randrange(-(10**25), 10**25)).scaleb(-rng.choice([1, 2, 4]))
    return value, f"{value:f}"


def day(rng):
    value = date(1900, 1, 1) + timedelta(days=rng.randrange(70_000))
    year, month, number = value.timetuple()[:3]
    return value, rng.choice(
        [str(value), f"{year}/{month}/{number}", f"{year}年{month}月{number}日"]
    )


def moment(rng):
    value = datetime(1950, 1, 1) + timedelta(
        seconds=rng.randrange(2**32), microseconds=rng.choice([0, 120])
    )
    return value, str(value)


@pytest.mark.parametrize("seed", range(150))
def test_a_random_table_comes_back(load, small_blocks, seed):
    rng = random.Random(seed)
    delimiter, line_end = rng.choice(",;\t|"), rng.choice(["\n", "\r\n", "\r"])
    encoding = rng.choice(["utf-8", "utf-8-sig", "cp932", "euc_jp", "utf-16"])
    quotes_all = rng.random() < 0.3
    makers = [whole, *rng.choices([text, code, whole, decimal, day, moment], k=rng.randrange(1, 6))]
    names = [f"項目の名前{index}" for index in range(len(makers))]
    cells = [
        [
            (None, None) if index and rng.random() < 0.1 else make(rng)
            for index, make in enumerate(makers)
        ]
        for _ in range(rng.choice([3, 30, 120]))
    ]

    def field(spelled):
        if spelled is None:
            return ""
        needs_quotes = not spelled or any(mark in spelled for mark in f'{delimiter}"\r\n')
        return '"' + spelled.replace('"', '""') + '"' if quotes_all or needs_quotes else spelled

    lines = [names, *([spelled for _, spelled in row] for row in cells)]
    content = line_end.join(delimiter.join(map(field, line)) for line in lines)
    data = (content + rng.choice(["", line_end])).encode(encoding)

    table = load(gzip.compress(data) if rng.random() < 0.2 else data).table

    assert table.column_names == names
    assert [list(row.values()) for row in table.to_pylist()] == [
        [v for v, _ in row] for row in cells
    ]


@settings(derandomize=True, max_examples=1000, database=None, deadline=None)
@given(
    pieces=st.lists(
        st.sampled_from(
            ["a", ",", ",", '"', '""', "\n", "\r", "\r\n", " ", "\\", "#", "\0", "\ufeff"]
        ),
        max_size=12,
    ),
    dialect=st.builds(
        Dialect,
        delimiter=st.sampled_from([",", ",", ",,"]),
        quote=st.sampled_from(['"', '"', ""]),
        escape=st.sampled_from(["", "\\"]),
        comment=st.sampled_from([None, "#"]),
        trim=st.booleans(),
        stray_quotes=st.booleans(),
        padding_after_quote=st.booleans(),
        line_end=st.sampled_from([None, None, "LF", "CRLF"]),
    ),
)
def test_the_fast_parser_agrees_with_the_tokenizer_or_declines(pieces, dialect):
    block = "".join(pieces) + "\n"
    records = [record for record, _ in tokenize(block, dialect)]
    names = [str(index) for index in range(max(len(record.fields) for record in records))]

    if parsed := parse_block(block.encode(), dialect, names):
        table, lines = parsed
        assert not any(record.fault or record.is_comment for record in records)
        assert lines == sum(record.lines for record in records)
        assert [list(row.values()) for row in table.to_pylist()] == [
            record.fields if record.text else [None] * len(names) for record in records
        ]
