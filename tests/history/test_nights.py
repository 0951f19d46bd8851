import random
import shutil
from datetime import date, timedelta

from tests.fixtures.projects import sources_yaml

FAULTY_NIGHT = 24


def test_thirty_nights_with_one_fault_send_one_alert_and_one_recovery(shop, kenpin, webhook):
    shop.write(
        {
            "models/sources.yml": sources_yaml(sales={"path": "data/*.csv", "mode": "append"}),
            "models/t.sql": "{{ config(materialized='table') }} from {{ source('raw', 'sales') }}",
        }
    )
    rng, nights_with_news = random.Random(1), []
    for night in range(30):
        day = date(2025, 1, 6) + timedelta(night)
        rows = round((400 if day.weekday() < 5 else 120) * rng.uniform(0.95, 1.05) * 1.005**night)
        customers = ("" if night == FAULTY_NIGHT and row % 2 else "Kanda" for row in range(rows))
        shop.write(
            {f"data/{day}.csv": "day,customer\n" + "".join(f"{day},{c}\n" for c in customers)}
        )
        already = len(webhook.messages)

        run = kenpin("build", shop.flag, "--as-of", day, "--webhook", webhook.url)

        assert run.code == 0, run.output
        assert "secret-token" not in run.output
        nights_with_news += [night] * (len(webhook.messages) - already)
        if night == 20:
            shutil.rmtree(shop.root / "target")  # as `dbt clean` does

    assert nights_with_news == [FAULTY_NIGHT, FAULTY_NIGHT + 1]
    assert "New:\n• raw.sales.customer has the finding `null_shift`. 50% of" in webhook.messages[0]
    assert "Recovered:" in webhook.messages[1]
    assert "New:" not in webhook.messages[1]
    assert not any(b"secret-token" in content for content in shop.files(".").values())


def test_a_run_that_cannot_start_alerts_once_and_has_a_report(shop, kenpin, webhook, monkeypatch):
    monkeypatch.setenv("KENPIN_WEBHOOK_URL", webhook.url)
    shop.write({"models/a.sql": "select {{ ref('gone') }}"})

    codes = [kenpin("build", shop.flag).code for _ in range(2)]
    report = (shop.root / "target/kenpin/report.html").read_text()
    shop.write({"models/a.sql": "select 1 as a"})

    assert [*codes, kenpin("build", shop.flag).code] == [2, 2, 0]
    assert [text.split("\n")[1] for text in webhook.messages] == ["New:", "Recovered:"]
    assert "Could not run" in report


def test_a_source_whose_columns_change_is_a_warning(shop, kenpin):
    shop.write({"models/sources.yml": sources_yaml(sales={"path": "a.csv"}), "a.csv": "id\n1\n"})
    kenpin("build", shop.flag, "--history", "warehouse")
    shop.write({"a.csv": "id,note\n1,x\n"})

    run = kenpin(
        "build", shop.flag, "--history", "warehouse", "--accept-schema-change", "--format", "json"
    )

    assert run.code == 0
    assert [(f["kind"], f["reason"]) for f in run.json["findings"]] == [
        ("columns_changed", "Its columns changed: note is new.")
    ]
    assert not (shop.root / ".kenpin").exists()
