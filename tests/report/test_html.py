"""The page, from outcomes that are written out here."""

import re
from datetime import datetime
from decimal import Decimal

import pytest

from kenpin.errors import DataError
from kenpin.report.html import to_html
from kenpin.report.saved import SavedRun, read_run, save_run
from kenpin.results import Outcome
from kenpin.results.audit import DayCount, Finding
from kenpin.results.build import FileResult, ModelResult
from kenpin.results.diff import RowSample, TableDiff
from kenpin.results.history import Point, Trend
from kenpin.results.lineage import LineageNode
from kenpin.results.load import FileAccount, LoadResult, Reject
from kenpin.results.tests import DifferingRow, RowDiff, TestResult
from kenpin.results.trace import Cause, SourceRow, TotalStep, TracedSource
from tests.fixtures.browser import PHONE, facts, is_on_screen

HTML = "</script><img src=x onerror=\"document.title='run'\"><b>東京</b>"


def written(tmp_path, outcome):
    file = tmp_path / "report.html"
    file.write_text(to_html(SavedRun(outcome, "shop", datetime.now().astimezone())))
    return file


def everything_named(text):
    row = DifferingRow("+", 1, [text], [text])
    return Outcome(
        "build",
        loads=[
            LoadResult(
                text,
                files=[FileAccount(text, inferred={"sheet": text})],
                rows_rejected=1,
                first_rejects=[Reject(text, 1, text, text)],
                notes=[text],
            )
        ],
        models=[ModelResult(text, "error", file=text, message=text)],
        findings=[
            Finding(
                text,
                text,
                "nulled",
                "error",
                samples=[text],
                expression=text,
                by_day=[DayCount("2023-07-13", 2, 1)],
            )
        ],
        tests=[TestResult(text, text, "fail", diff=RowDiff([text], [row], 1, 1))],
        tables=[
            TableDiff(
                text,
                "different",
                sql_change=text,
                samples=[RowSample("changed", {"id": "7"}, {text: None}, {text: text})],
            )
        ],
        lineage=[
            LineageNode(text, "model", [], text, text),
            LineageNode(text, "exposure", [0], text, owner=text),
        ],
        trends=[Trend(text, text, [Point(1, "2025-01-01", 0.5), Point(0, "2025-01-02", 1.0)])],
        base=text,
        errors=[DataError(text, file=text, line=1)],
        notes=[text],
    )


def test_no_name_or_value_anywhere_becomes_markup(tmp_path, show):
    page = show(written(tmp_path, everything_named(HTML)))

    assert page.locator("img").count() == 0
    assert page.title() == "shop: kenpin build"
    assert page.text_content("#graph .name") == HTML
    assert page.locator(".cells .before, .cells .after").all_inner_texts() == ["NULL", HTML]
    assert page.inner_text(".test td.actual") == HTML


def test_a_saved_run_gives_the_same_page(tmp_path):
    run = SavedRun(everything_named("名前"), "shop", datetime.now().astimezone())

    save_run(run, tmp_path)

    assert to_html(read_run(tmp_path)) == to_html(run)


def test_a_diff_names_its_base_and_shows_each_difference(tmp_path, show):
    long, wide = "x" * 600, {f"c{n}": "1" for n in range(42)}
    before, after = {"name": "Kanda", "note": long + "a"}, {"name": "Kanda ", "note": long + "b"}
    samples = [RowSample("changed", {"id": "7"}, before, after), RowSample("added", after=wide)]
    tables = [TableDiff("shops", "different", samples=samples)]

    page = show(written(tmp_path, Outcome("diff", tables=tables, base="main (1a2b3c4)")))

    assert page.inner_text("#base") == "Base: main (1a2b3c4)"
    assert page.locator(".cells .before").all_inner_texts() == ["Kanda", "...xxxxxxxxxxa"]
    assert page.locator(".cells .after").all_inner_texts()[:2] == ['"Kanda "', "...xxxxxxxxxxb"]
    assert page.inner_text(".cells .more") == "and 12 more columns: see --format json"


def test_a_table_that_could_not_be_compared_is_a_warning(tmp_path, show):
    tables = [TableDiff("a", "same"), TableDiff("b", "unchecked", error="It is a Python model.")]

    page = show(written(tmp_path, Outcome("diff", tables=tables)))

    assert page.inner_text("header.warn h1") == "Passed with 1 warning"
    assert page.inner_text("main").count("It is a Python model.") == 1


def test_a_view_that_already_shows_the_lost_values_is_not_called_held(tmp_path, show):
    outcome = Outcome(
        "build",
        models=[ModelResult("stg", "held", materialized="view", readers_see="current_rows")],
        findings=[Finding("stg", "amount", "nulled", "error", rows=3, total_rows=9)],
        lineage=[LineageNode("stg", "model", [], "", materialized="view")],
    )

    page = show(written(tmp_path, outcome))

    assert facts(page.locator(".problem")).keys() == {"Readers", "Fix"}
    assert "readers already see" in facts(page.locator(".problem"))["Readers"]
    assert page.inner_text("#readers .badge.bad") == "already visible"
    assert "held" not in page.inner_text("header") + page.text_content("#graph")


def name(number):
    return f"int_marketing_attribution__sessions_joined_to_orders_{number}"


@pytest.fixture
def five_hundred(tmp_path, show):
    """A binary tree of models, in which 40 and 70 fail."""
    lineage = [LineageNode(name(n), "model", [n // 2] if n else [], "") for n in range(500)]
    lineage += [LineageNode("Weekly sales", "exposure", [320], "", owner="Sales team")]
    models = [ModelResult(name(n), "success") for n in range(500)]
    for failed in (40, 70):
        for n in (n for n in range(500) if f"{n:b}".startswith(f"{failed:b}")):
            models[n].status = "error" if n == failed else "skipped"
    files = [FileResult(name(327), "out/sales.csv", published=False)]
    return show(written(tmp_path, Outcome("build", models=models, files=files, lineage=lineage)))


def drawn(page):
    return {text.rpartition("_")[2] for text in page.locator("#graph .name").all_text_contents()}


def test_each_fault_lists_all_that_it_holds_back(five_hundred):
    first, second = five_hundred.locator(".problem").all()

    below_40 = [80, 81, *range(160, 164), *range(320, 328)]
    assert first.locator(".held a").all_text_contents() == list(map(name, below_40))
    assert first.locator(".held code").inner_text() == "out/sales.csv"
    assert facts(first)["Exposures"] == "Weekly sales (Sales team)"
    assert second.locator(".held a").count() == 6
    assert "Exposures" not in facts(second)


def test_the_graph_opens_on_what_is_held_back_with_whole_names(five_hundred):
    held = [40, 80, 81, *range(160, 164), *range(320, 328), 70, 140, 141, *range(280, 284)]

    assert drawn(five_hundred) == {*map(str, [20, 35, *held]), "Weekly sales"}
    node = five_hundred.locator("#graph .bad").first
    node.scroll_into_view_if_needed()
    assert node.locator(".name").text_content() == name(40)
    assert (
        node.locator(".name").bounding_box()["width"] < node.locator("rect").bounding_box()["width"]
    )
    assert is_on_screen(node)


def test_the_graph_follows_the_keyboard_and_back_undoes_each_step(five_hundred):
    page = five_hundred
    at_first = drawn(page)

    def wait_for(count):
        page.locator("#shown", has_text=re.compile(f"^{count} / 501$")).wait_for()

    page.focus("#troubled")
    for key in ("Tab", "ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    wait_for(14)
    assert page.text_content("#graph a:focus .name") == page.inner_text("#chosen b") == name(81)
    page.locator("#search").press_sequentially("_499")
    assert drawn(page) == {"249", "499"}
    page.go_back()
    wait_for(14)
    page.go_back()
    wait_for(len(at_first))
    assert drawn(page) == at_first
    page.uncheck("#troubled")
    wait_for(501)


def test_a_traced_total_is_a_waterfall(tmp_path, show):
    causes = [
        Cause("filtered", -3, Decimal(-400), "The filter removed rows."),
        Cause("unexplained", 0, Decimal(100), "Unexplained."),
    ]
    steps = [
        TotalStep("raw.sales", "amount", 10, Decimal(1000), is_source=True),
        TotalStep("mart", "total", 7, Decimal(700), causes=causes),
    ]
    origins = [SourceRow("raw.sales", "in/a.csv", 12, values={"amount": "400"})]
    sources = [TracedSource("raw.sales", 1, ["mart"])]

    page = show(
        written(tmp_path, Outcome("trace", steps=steps, origins=origins, traced_sources=sources))
    )

    assert page.locator(".amount").all_inner_texts() == ["1,000", "-400", "+100", "700"]
    edges = page.eval_on_selector_all(".track i", "bars => bars.map(b => b.style.cssText)")
    assert edges == [
        f"left: {a}%; width: {b}%;" for a, b in ((0, 100), (60, 40), (60, 10), (0, 70))
    ]
    assert page.locator(".rows td").all_inner_texts() == ["in/a.csv:12", "400"]


@pytest.mark.parametrize("language", ["en", "ja"])
def test_a_phone_shows_everything_at_a_readable_size(tmp_path, show, monkeypatch, language):
    monkeypatch.setenv("KENPIN_LANG", language)

    page = show(written(tmp_path, everything_named("売上明細_" + name(1))), PHONE)

    assert page.get_attribute("html", "lang") == language
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    for part in page.locator(".files td, .cells .after, .plot, .days span").all():
        box = part.bounding_box()
        assert box["x"] + box["width"] <= PHONE["width"]
        assert box["width"] >= 60
