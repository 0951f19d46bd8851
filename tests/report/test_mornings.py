"""The page and the log that real runs leave."""

import re
import signal
import subprocess
import sys
import time
from datetime import date, timedelta

import pytest

from tests.fixtures.browser import facts, is_on_screen
from tests.fixtures.projects import checks_yaml, sources_yaml

TABLE = "{{ config(materialized='table') }} "
BAD_DELIVERY = "delivery: data/events_until_07_15.csv"


def page_of(project):
    return project.root / "target/kenpin/report.html"


def test_the_incident_is_on_the_first_screen_and_its_html_is_text(example, kenpin, show):
    incident = example("incident")
    delivery = incident.root / "data/events_until_07_15.csv"
    *rows, last = delivery.read_text().splitlines()
    cells = dict(zip(rows[0].split(","), last.split(","), strict=True))
    cells["aaa"] = "<img src=x onerror=alert(1)>"
    delivery.write_text("\n".join([*rows, *[",".join(cells.values())] * 3]) + "\n")
    exposure = {"name": "kpis", "type": "dashboard", "owner": {"name": "Finance"}}
    uses = {"exposures": [exposure | {"depends_on": ["ref('daily_totals')"]}]}
    incident.write({"models/exposures.yml": uses})
    kenpin("build", incident.flag, "--vars", "staging: view")

    run = kenpin("build", incident.flag, "--vars", f"{{staging: view, {BAD_DELIVERY}}}")
    first_time = page_of(incident).read_text()
    page_of(incident).unlink()

    assert (run.code, kenpin("report", incident.flag).code) == (1, 0)
    assert page_of(incident).read_text() == first_time
    page = show(page_of(incident))
    problem = page.locator(".problem")
    found = facts(problem)
    assert page.inner_text("h1") == "Failed"
    assert re.search(r"stg_events\.aaa \d+ of \d+ rows lost a value", problem.inner_text())
    assert found["Since"] == "2023-07-13 (by event_date)"
    assert cells["aaa"] in found["Values"]
    assert found["Readers"].startswith("It was not replaced. Readers see the rows published at")
    assert found["Fix"].startswith("Correct the source")
    assert {"stg_events", "daily_totals", "partner.events"} <= set(found["Holds back"].split())
    assert found["Exposures"] == "kpis (Finance)"
    assert all(map(is_on_screen, problem.locator("dd, figure").all()))
    assert page.inner_text(".onset") == "2023-07-13"
    assert page.text_content("#graph .bad .name") == "stg_events"
    assert page.locator("img").count() == 0


def test_in_japanese_the_log_and_the_page_have_no_english_sentence(example, kenpin, show, japanese):
    incident = example("incident")

    run = kenpin("build", incident.flag, "--vars", BAD_DELIVERY)

    page = show(page_of(incident))
    assert page.inner_text("h1") == "失敗"
    assert "行で値が失われました" in page.inner_text(".problem summary")
    assert "まだ存在しないため" in facts(page.locator(".problem"))["参照側"]
    assert run.stdout.endswith("失敗。\n")
    assert re.findall(r"(?:\b[A-Za-z]+,? ){2}[a-z]+", run.stdout + page.inner_text("body")) == []


def test_rejects_are_a_warning_and_stay_after_an_unchanged_night(shop, kenpin, show):
    settings = {
        "path": "in/*.csv",
        "columns": {"n": "long"},
        "allow_rejects": True,
        "max_reject_share": 1,
    }
    shop.write(
        {
            "models/sources.yml": sources_yaml(sales=settings),
            "in/a.csv": "n\n" + "1\n" * 84 + "x\n" * 130,
            "in/b.csv": "n\n" + "y\n" * 23 + "2\n",
        }
    )

    for command in ("load", "build"):
        page_of(shop).unlink(missing_ok=True)
        run = kenpin(command, shop.flag)

        page = show(page_of(shop))
        assert run.stdout.endswith("Passed with 1 warning.\n")
        assert page.inner_text("header.warn h1") == "Passed with 1 warning"
        assert "153 of 238 rows were rejected" in page.inner_text(".problem summary")
        tables = page.locator(".rejects tbody").all()
        assert [table.locator("tr").count() for table in tables] == [100, 23]
        assert page.inner_text(".rejects .more").endswith("and 30 more are not.")
        assert page.inner_text(".load summary").endswith("85 rows 153 rejected")
    assert page.inner_text(".load .badge") == "unchanged"


def test_a_file_that_cannot_be_loaded_says_what_it_holds_back(shop, kenpin, show):
    shop.write(
        {
            "models/sources.yml": sources_yaml(sales={"path": "a.csv", "columns": {"n": "long"}}),
            "models/t.sql": TABLE + "from {{ source('raw', 'sales') }}",
            "a.csv": "n\n1\nx\n",
        }
    )

    kenpin("build", shop.flag)

    found = facts(show(page_of(shop)).locator(".problem"))
    assert found["Where"].endswith("a.csv, line 3, column n")
    assert found["Readers"].endswith("the table is as it was.")
    assert found["Holds back"] == "t"


def test_a_failing_data_test_shows_its_rows(shop, kenpin, show):
    shop.write(
        {
            "models/t.sql": TABLE + "select * from (values (7), (7), (8)) as v(id)",
            "models/u.sql": TABLE + "from {{ ref('t') }}",
            "models/t.yml": checks_yaml(t={"id": ["unique"]}),
        }
    )

    kenpin("build", shop.flag)

    problem = show(page_of(shop)).locator(".problem")
    assert problem.locator(".rows td").all_inner_texts() == ["7", "2"]
    assert facts(problem)["Holds back"].split() == ["t", "u"]


def test_a_unit_test_has_one_table_under_build_and_test(shop, kenpin, show, any_dbt):
    given = [{"input": "ref('a')", "rows": [{"id": 1, "n": 10}]}]
    case = {"name": "adds", "model": "b", "given": given, "expect": {"rows": [{"id": 1, "n": 12}]}}
    shop.write(
        {
            "models/a.sql": "select 1 as id, 1 as n",
            "models/b.sql": "select id, n + 1 as n from {{ ref('a') }}",
            "models/b.yml": {"unit_tests": [case]},
        }
    )

    tables = []
    for command in (["build", *any_dbt], ["test"]):
        assert kenpin(*command, shop.flag).code == 1
        page = show(page_of(shop))
        tables.append(page.inner_html(".problem table"))

    assert tables[0] == tables[1]
    for cell, text, is_red in (("td.expected", "12", False), ("td.actual", "11", True)):
        colour = page.eval_on_selector(cell, "cell => getComputedStyle(cell).backgroundColor")
        red, green, _ = map(int, re.findall(r"\d+", colour))
        assert (page.inner_text(cell), red > green) == (text, is_red)


def test_a_drop_is_drawn_against_its_history_and_a_standing_note_is_said_once(shop, kenpin, show):
    shop.write(
        {
            "models/sources.yml": sources_yaml(stock={"path": "a.csv"}),
            "models/t.sql": TABLE + "from {{ source('raw', 'stock') }}",
        }
    )
    logs = []
    for night in range(9):
        rows, gap = (300, 2) if night == 8 else (1000 + 7 * (night % 3), 50)
        lines = (f"{n},{'Kanda' if n % gap else ''}\n" for n in range(rows))
        shop.write({"a.csv": "id,shop\n" + "".join(lines)})
        logs.append(
            kenpin("build", shop.flag, "--as-of", date(2025, 1, 6) + timedelta(night)).stdout
        )

    page = show(page_of(shop))
    assert page.inner_text("header.warn h1") == "Passed with 4 warnings"
    assert page.inner_text("#as-of") == "as of 2025-01-14"
    rows, nulls = (page.locator(f"#problem-{n} .trend") for n in (1, 2))
    low, high = re.findall(r"is ([\d,]+) to ([\d,]+)", rows.inner_text())[0]
    assert 700 < int(low) < 1000 < int(high.replace(",", "")) < 1400
    assert len(rows.locator("polyline").get_attribute("points").split()) == 9
    band = rows.locator(".expected").bounding_box()
    assert rows.locator(".now.bad").bounding_box()["y"] > band["y"] + band["height"]
    assert "50% on 2025-01-14. The expected range, shaded, is 0% to 7.1%." in nulls.inner_text()
    note = page.inner_text(".note")
    assert [note in log for log in logs] == [True] + [False] * 8
    assert logs[1].endswith("1 note is as in the last run: see the report.\nPassed.\n")


@pytest.mark.parametrize(
    ("stop", "heading"), [(signal.SIGINT, "Interrupted"), (signal.SIGKILL, "Not finished")]
)
def test_a_run_that_is_cut_short_does_not_leave_passed_up(shop, kenpin, show, stop, heading):
    shop.write({"models/a.sql": "select 1 as a"})
    assert kenpin("build", shop.flag).code == 0
    started = shop.root / "started"
    slow = f"""
        import pathlib, time
        def model(dbt, session):
            pathlib.Path({str(started)!r}).touch()
            time.sleep(2)
            return session.sql("select 1 as a")
    """
    shop.write({"models/slow.py": slow})

    with subprocess.Popen(
        [sys.executable, "-m", "kenpin", "build", shop.flag],
        # A test that is run in the background would hand down its ignoring of Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as build:
        while not started.exists() and build.poll() is None:
            time.sleep(0.02)
        build.send_signal(stop)

    assert show(page_of(shop)).inner_text("h1") == heading
