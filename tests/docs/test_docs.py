"""The manual's commands run, its links lead somewhere, and its lists are complete."""

import gzip
import re
import shlex

import openpyxl
import pytest

from kenpin.load.settings.values import ColumnSpec
from kenpin.load.spec import LoadSpec
from tests.docs.commands_page import PAGE, commands_page
from tests.fixtures.command import REPOSITORY
from tests.fixtures.projects import DbtFolder

PAGES = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])
SALES = "id,amount,at\n1,100,2024-01-05 10:00\n2,250,2024-01-06 11:30\n"
REFUND = {
    "name": "a_refund_counts",
    "model": "customers",
    "given": [{"input": "ref('orders')", "rows": [{"amount": -5}]}],
    "expect": {"rows": [{"total": -5}]},
}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (REPOSITORY / page).read_text())


def commands(page):
    lines = (
        line.removeprefix("uv run ") for block in blocks(page, "sh") for line in block.splitlines()
    )
    return [line.removeprefix("kenpin ") for line in lines if line.startswith("kenpin ")]


@pytest.fixture
def playground(tmp_path, shop, example):
    """The files and the project that the manual's commands take for granted."""
    for file in shop.root.iterdir():
        file.rename(tmp_path / file.name)
    shop.root.rmdir()
    (tmp_path / "examples").mkdir()
    for name in ("census", "incident", "bigquery"):
        example(name).root.rename(tmp_path / "examples" / name)
    DbtFolder(tmp_path).write(
        {
            "sales.csv": SALES,
            "sales.json": '[{"id": 1, "amount": 100}]',
            "data/sales.csv": SALES,
            "data/2024-01.csv.gz": gzip.compress(SALES.encode()),
            "models/orders.sql": "select 5 as amount",
            "models/customers.sql": "select sum(amount) as total from {{ ref('orders') }}",
            "models/tests.yml": {"unit_tests": [REFUND]},
        }
    )
    book = openpyxl.Workbook()
    for row in (["id", "name"], [1, "神田"]):
        book.active.append(row)
    for name in ("customers.xlsx", "data/stores.xlsx"):
        book.save(tmp_path / name)


@pytest.mark.parametrize("page", [str(p.relative_to(REPOSITORY)) for p in PAGES if commands(p)])
def test_the_commands_on_a_page_run(page, playground, kenpin, request):
    for command in commands(page):
        if "s3://bucket/" in command:
            bucket = request.getfixturevalue("bucket")
            bucket.fs.pipe(
                bucket.url("census.csv"), "市区町村名,1970年\n札幌市,-\n".encode("cp932")
            )
            command = command.replace("s3://bucket/", bucket.url(""))
        if "postgresql://" in command:
            url = request.getfixturevalue("postgres").url("sales")
            command = re.sub(r"postgresql://[^']*", url, command)
        if "examples/bigquery" in command:
            pytest.importorskip("dbt.adapters.bigquery", reason="the bigquery extra is missing")

        # A watch would never end.
        run = kenpin(*(word for word in shlex.split(command, comments=True) if word != "--watch"))

        assert run.code == 0, f"kenpin {command}\n{run.output}"


def test_the_python_example_runs(playground, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    exec(blocks("docs/reference.md", "python")[0], {})

    report = tmp_path / "examples/incident/target/kenpin/report.html"
    assert capsys.readouterr().out.split() == ["2", str(report)]


def test_the_commands_page_is_current():
    assert PAGE.read_text() == commands_page(), "run: python -m tests.docs.commands_page"


def test_every_load_setting_is_documented():
    page = "".join(file.read_text() for file in REPOSITORY.glob("docs/*.md"))

    assert [name for name in LoadSpec.model_fields if f"`{name}`" not in page] == []
    assert [name for name in ColumnSpec.model_fields if name not in page] == []


def test_links_lead_to_a_file_and_a_heading():
    def anchors(file):
        headings = re.findall(r"(?m)^#+ (.*)", file.read_text())
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        prose = re.sub(r"(?ms)^```.*?^```|`[^`\n]*`", "", page.read_text())
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []
