"""`kenpin run` with no config, from a Shift JIS CSV file to checked, typed Parquet.

The nine columns hold text, codes, integers, decimals, dates and times. One has 90,000 distinct
names, with a quoted comma in every seventh row. The baseline is DuckDB
copying the same rows from UTF-8, unchecked; polars, pandas and dlt read the Shift JIS file, also
unchecked. The limit is 1.5 times DuckDB's time and the goal 1.1, with under 700 MB of memory at
any size. A quarter of the rows are also loaded from JSON Lines, which has no goal.
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import duckdb
from measure import KENPIN, compare, measure, print_table
from uv import find_uv_bin

BASELINE = "DuckDB on UTF-8"
ROWS = """
select
    i as 伝票番号,
    lpad((hash(i) % 47000)::text, 5, '0') as 市区町村コード,
    ['東京都 千代田区', '北海道 札幌市', '大阪府 堺市', '沖縄県 那覇市', '㈱髙台商店'][1 + i % 5]
        || if(i % 7 = 0, ',', '') || (hash(i + 1) % 9000) as 取引先,
    ['鉛筆', '消しゴム', 'ノート①', '定規'][1 + i % 4] as 品名,
    hash(i + 2) % 1000 as 数量,
    hash(i + 3) % 10000000 as 金額,
    ((hash(i + 4) % 1000000) / 100)::decimal(9, 2) as 単価,
    date '2020-01-01' + (i % 1500)::int as 計上日,
    timestamp '2020-01-01' + to_seconds(i * 31) as 受付日時
from range($rows) as t(i)
"""
DUCKDB = "import duckdb; duckdb.sql(\"copy (from 'utf8.csv') to 'duckdb.parquet'\")"
PEERS = {
    "polars": """
import polars
polars.read_csv("sjis.csv", encoding="cp932", try_parse_dates=True).write_parquet("peer.parquet")
""",
    "pandas": """
import pandas
frame = pandas.read_csv("sjis.csv", encoding="cp932", parse_dates=["計上日", "受付日時"])
frame.to_parquet("peer.parquet")
""",
    "dlt": """
import os, tempfile
os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
os.environ["SCHEMA__NAMING"] = "direct"
import dlt, pandas
with tempfile.TemporaryDirectory(dir=".") as folder:
    out = dlt.destinations.filesystem(os.path.abspath(folder) + "/out")
    pipeline = dlt.pipeline("load", pipelines_dir=folder, destination=out, dataset_name="d")
    frames = pandas.read_csv("sjis.csv", encoding="cp932", chunksize=200_000)
    pipeline.run(frames, table_name="t", loader_file_format="parquet")
""",
}


def write_data(folder: Path, rows: int) -> None:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.sql(ROWS, params={"rows": rows}).write_csv(str(folder / "utf8.csv"))
    with (
        (folder / "utf8.csv").open(encoding="utf-8") as source,
        (folder / "sjis.csv").open("w", encoding="cp932") as target,
    ):
        while text := source.read(1 << 20):
            target.write(text)


def install_peers(folder: Path) -> Path:
    python = folder / "peers/bin/python"
    subprocess.run(
        [find_uv_bin(), "venv", "-q", "-p", sys.executable, folder / "peers"], check=True
    )
    packages = ["--compile-bytecode", "polars", "pandas", "pyarrow", "dlt"]
    subprocess.run([find_uv_bin(), "pip", "install", "-q", "-p", python, *packages], check=True)
    return python


def compare_json(folder: Path, rows: int, repeats: int) -> None:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        database.execute(f"copy ({ROWS}) to '{folder}/utf8.jsonl'", {"rows": rows})
    commands = {
        BASELINE: [sys.executable, "-c", DUCKDB.replace("utf8.csv", "utf8.jsonl")],
        "kenpin": [KENPIN, "run", "utf8.jsonl", "--to", "kenpin.parquet"],
    }
    runs = {name: partial(measure, command, folder) for name, command in commands.items()}
    print_table(f"{rows:,} rows of JSON Lines", compare(runs, repeats), BASELINE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--ten-times", action="store_true", help="also load ten times the rows")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_data(folder, arguments.rows)
        commands = {
            BASELINE: [sys.executable, "-c", DUCKDB],
            "kenpin": [KENPIN, "run", "sjis.csv", "--to", "kenpin.parquet"],
        }
        runs = {name: partial(measure, command, folder) for name, command in commands.items()}
        peers = {}
        if not arguments.no_peers:
            python = install_peers(folder)
            peers = {n: partial(measure, [python, "-c", code], folder) for n, code in PEERS.items()}
        results = compare(runs | peers, arguments.repeats)
        differing = duckdb.sql(
            f"select count(*) from ((from '{folder}/duckdb.parquet')"
            f" except all (from '{folder}/kenpin.parquet'))"
        ).fetchall()
        assert differing == [(0,)], "kenpin's rows are not DuckDB's"
        print_table(f"{arguments.rows:,} rows by 9 columns", results, BASELINE)
        compare_json(folder, arguments.rows // 4, arguments.repeats)
        if arguments.ten_times:
            write_data(folder, arguments.rows * 10)
            print_table(f"{arguments.rows * 10:,} rows", compare(runs, 1), BASELINE)


if __name__ == "__main__":
    main()
