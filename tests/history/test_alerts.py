import socket
from datetime import UTC, datetime

import pytest

from kenpin.checks.history.records import RunRecord
from kenpin.errors import DataError
from kenpin.pipeline import alerts
from kenpin.results import Outcome
from kenpin.results.audit import Finding
from kenpin.results.build import ModelResult

LOST = Finding("stg", "<!channel>", "nulled", "error", rows=3, samples=["090-1234"])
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
        f"heading\n{title}\n• stg.&lt;!channel&gt;: nulled, 3 rows."
        for title in ("New:", "Recovered:")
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
