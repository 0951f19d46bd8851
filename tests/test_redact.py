import json

import pytest

from kenpin import redact
from kenpin.errors import KenpinError
from kenpin.report.json import to_json
from kenpin.results import Outcome
from kenpin.results.tests import TestResult


@pytest.fixture(autouse=True)
def no_secrets_yet(monkeypatch):
    monkeypatch.setattr(redact, "_secrets", set())


def test_secrets_are_found_at_any_depth_and_of_any_type():
    redact.remember_secrets_in({"user": "ann", "password": 12345678, "s3": [{"secret": "a/b+c=d"}]})

    assert str(KenpinError("ann, 12345678 and a/b+c=d")) == "ann, *** and ***"


def test_a_password_that_is_a_common_word_leaves_the_json_keys_readable():
    redact.remember_secret("pass")
    test = TestResult("passengers", "pass", "pass", message="password pass was refused")

    (shown,) = json.loads(to_json(Outcome("test", tests=[test])))["tests"]

    assert (shown["model"], shown["status"]) == ("passengers", "pass")
    assert shown["message"] == "password *** was refused"


@pytest.mark.parametrize(
    ("url", "place"),
    [
        ("http://SECRET@host/a.csv", "http://host/a.csv"),
        ("https://host:8443/a@2x.csv?jwt=SECRET", "https://host:8443/a@2x.csv?"),
        ("https://host/a.csv?to=a@b.jp&anything=SECRET", "https://host/a.csv?"),
        ("https://ann:SECRET@host/a.csv?to=a@b.jp", "https://host/a.csv?"),
        ("https://[::1]:80/a@b.csv?SECRET", "https://[::1]:80/a@b.csv?"),
        ("postgres://ann:SE/CR@ET#SECRET@db:5432/sales", "postgres://db:5432/sales"),
        ("postgress://ann:SE?SECRET@db/sales", "postgress://db/sales"),
        ("s3://id:SECRET@bucket/a.csv", "s3://bucket/a.csv"),
    ],
)
def test_no_url_keeps_its_user_part_or_query(url, place):
    shown = redact.redact_url(url)

    assert shown.partition("***")[0] == place
    assert redact.redact_url(shown) == shown
    assert str(KenpinError(f"cannot get '{url}'.", file=url)) == f"{shown}: cannot get '{shown}'."


def test_a_hash_tells_two_queries_apart():
    assert len({redact.redact_url(f"https://host/a?date={day}") for day in ("0713", "0714")}) == 2


def test_a_remembered_url_is_masked_in_pieces_too():
    redact.remember_url("https://t0ken@host/a.csv?code=a%2Fb")

    assert redact.redact("user t0ken, query code=a/b") == "user ***, query ***"


def test_a_data_value_that_is_a_url_stays_whole():
    value = "https://shop.example/items?sortkey=price"

    assert str(KenpinError(f'"{value}" is not a long.', value=value, fix=value)).count(value) == 2
