import socket
from datetime import UTC, datetime

import pytest

from kenpin.checks.history.records import RunRecord
from kenpin.errors import DataError
from kenpin.pipeline import alerts
from kenpin.results import Outcome
from kenpin.results.audit import Finding
from kenpin.results.build import ModelResult

LOST = Finding("stg", "<!channel>", "nulled", "error", rows=3, total_rows=9, samples=["090-1234"])
FAULTY = Outcome("build", models=[ModelResult("stg", "held")], findings=[LOST])
CLEAN = Outcome("build", models=[ModelResult("stg", "success")])
ELSEWHERE = Outcome("build", models=[ModelResult("stg", "skipped")])
BAD_LOAD = Outcome("build", errors=[DataError('"090-1234" is not a long.', file="a.csv", line=7)])


@pytest.fixture
def night(webhook):
    records = []

    def run(outcome, with_values=False, url=None):
        record = RunRecord(id=str(len(records)), at=datetime.now(UTC))
        now, checked = (
            alerts.problems_in(outcome, with_values),
            alerts.checked_subjects(outcome, []),
        )
        results = alerts.announce(url or webhook.url, "heading", now, checked, records, record)
        records.append(record)
        return results

    return run


def test_a_problem_is_told_once_and_recovers_only_when_checked(night, webhook):
    for outcome in (CLEAN, FAULTY, FAULTY, ELSEWHERE, FAULTY, ELSEWHERE, CLEAN, CLEAN):
        night(outcome)

    assert webhook.messages == [
        "heading\nNew:\n• stg.&lt;!channel&gt; has the finding `nulled`. 3 of 9 rows lost a value.",
        "heading\nRecovered:\n• stg.&lt;!channel&gt; no longer has the finding `nulled`.",
    ]


@pytest.mark.parametrize("outcome", [FAULTY, BAD_LOAD])
@pytest.mark.parametrize("with_values", [False, True])
def test_values_are_sent_only_when_asked(night, webhook, outcome, with_values):
    night(outcome, with_values)

    assert ("090-1234" in webhook.messages[0]) == with_values


def test_a_failed_delivery_is_tried_again_in_order_even_after_recovery(night, webhook):
    webhook.status = 500
    refused = night(FAULTY)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        unreachable = night(CLEAN, url=f"http://127.0.0.1:{closed.getsockname()[1]}/")
    webhook.status = 200
    night(CLEAN)
    night(CLEAN)

    assert [alert.reason for alert in refused] == ["the webhook answered 500"]
    assert [alert.delivered for alert in unreachable] == [False, False]
    assert [text.split("\n")[1] for text in webhook.messages] == ["New:", "Recovered:"]


@pytest.mark.parametrize(("status", "stand_ins"), [(400, 1), (403, 0)])
def test_a_message_that_is_refused_for_good_blocks_no_later_one(night, webhook, status, stand_ins):
    webhook.refuses = lambda text: "lost a value" in text and status
    night(FAULTY)
    night(Outcome("build", models=[ModelResult("mart", "error")]))

    assert night(ELSEWHERE) == []
    assert len(webhook.messages) == stand_ins + 1
    assert webhook.messages[-1].endswith("dbt could not build mart.")
