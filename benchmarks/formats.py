"""`kenpin run` with no config, from a workbook and from nested JSON to checked, typed Parquet.

The workbook has seven columns of text, codes, numbers and dates. Its baseline is python-calamine
reading the cells into Python, with no typing and no output, and the limit is 4 times that. Each
JSON record holds an object and an array of objects. Its baseline is DuckDB copying the file to
Parquet, and the limit is 6 times that. Memory must stay under 700 MB.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
import xlsxwriter
from measure import KENPIN, compare, measure, print_table

CALAMINE = """
from python_calamine import CalamineWorkbook
CalamineWorkbook.from_path("sales.xlsx").get_sheet_by_index(0).to_python()
"""
DUCKDB = "import duckdb; duckdb.sql(\"copy (from 'orders.jsonl') to 'duckdb.parquet'\")"
GOODS = ["鉛筆", "消しゴム", "ノート①", "定規"]
HEADER = ["伝票番号", "市区町村コード", "取引先", "品名", "数量", "単価", "計上日"]


def sales(rows: int) -> Iterator[list[object]]:
    for i in range(rows):
        yield [
            i,
            f"{i * 7919 % 47000:05}",
            f"㈱髙台商店{i * 31 % 90000}",
            GOODS[i % 4],
            i * 13 % 1000,
            i * 7907 % 1000000 / 100,
            date(2020, 1, 1) + timedelta(i % 1500),
        ]


def orders(rows: int) -> Iterator[dict[str, object]]:
    for i, (_, code, name, good, quantity, price, day) in enumerate(sales(rows)):
        item = {"sku": good, "quantity": quantity, "price": price}
        yield {
            "id": i,
            "day": str(day),
            "customer": {"name": name, "address": {"code": code, "country": "JP"}},
            "items": [item] * (1 + i % 3),
            "tags": GOODS[: i % 3],
        }


def time_both(folder: Path, file: str, peer: str, code: str, title: str, repeats: int) -> None:
    commands = {
        peer: [sys.executable, "-c", code],
        "kenpin": [KENPIN, "run", file, "--to", f"{file}.parquet"],
    }
    runs = {name: partial(measure, command, folder) for name, command in commands.items()}
    print_table(title, compare(runs, repeats), peer)


def compare_workbook(folder: Path, rows: int, repeats: int) -> None:
    with xlsxwriter.Workbook(folder / "sales.xlsx", {"default_date_format": "yyyy/m/d"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([HEADER, *sales(rows)]):
            sheet.write_row(number, 0, row)
    title = f"{rows:,} rows by 7 columns of .xlsx"
    time_both(folder, "sales.xlsx", "python-calamine", CALAMINE, title, repeats)
    loaded = pq.read_table(folder / "sales.xlsx.parquet").to_pylist()
    values = [list((row | {"単価": float(row["単価"])}).values()) for row in loaded]
    assert values == list(sales(rows)), "kenpin's rows are not the workbook's"


def compare_json(folder: Path, rows: int, repeats: int) -> None:
    with (folder / "orders.jsonl").open("w", encoding="utf-8") as file:
        file.writelines(f"{json.dumps(order, ensure_ascii=False)}\n" for order in orders(rows))
    time_both(folder, "orders.jsonl", "DuckDB", DUCKDB, f"{rows:,} lines of nested JSON", repeats)
    batches = pq.ParquetFile(folder / "orders.jsonl.parquet").iter_batches()
    loaded = (row for batch in batches for row in batch.to_pylist())
    for row, order in zip(loaded, orders(rows), strict=True):
        nested = {key: json.loads(row[key]) for key in ("customer", "items", "tags")}
        assert row | nested | {"day": str(row["day"])} == order, "kenpin's rows are not the file's"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sheet-rows", type=int, default=200_000)
    parser.add_argument("--json-lines", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        compare_workbook(Path(name), arguments.sheet_rows, arguments.repeats)
        compare_json(Path(name), arguments.json_lines, arguments.repeats)


if __name__ == "__main__":
    main()
