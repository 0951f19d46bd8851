"""`kenpin run` into PostgreSQL, beside psql's \\copy of the same rows in UTF-8.

The data is the load benchmark's: nine columns of codes, Japanese text, numbers, dates and times.
Each whole process is timed, loading a new table on a server that this script starts on loopback
with PostgreSQL's default durability. psql is given the table; kenpin infers it and checks every
value. The two tables are then compared. One run replaces a table that a view reads, which
deletes the old rows and writes the new ones twice. The goal is at most 1.5 times psql's time.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from load import write_data
from measure import KENPIN, Measurement, compare, measure, print_table

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.servers import servers

BASELINE = "psql \\copy of UTF-8"
NO_TABLE = "drop table if exists loaded cascade"
VIEW = "create view above as select * from loaded"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    os.environ |= {"PGPASSWORD": servers.PASSWORD, "PGCLIENTENCODING": "UTF8"}
    with tempfile.TemporaryDirectory() as name, servers.postgres(durable=True) as port:
        folder = Path(name)
        write_data(folder, arguments.rows)
        database = f"postgresql://{servers.USER}@{servers.HOST}:{port}/postgres"
        psql = [servers.find_program("psql"), database, "-XAtq", "-v", "ON_ERROR_STOP=1", "-c"]

        def sql(statement: str) -> str:
            return subprocess.check_output([*psql, statement], text=True).strip()

        def timed(preparation: str, command: list[str]) -> Measurement:
            # No run pays for writing out the one before it.
            sql(f"set client_min_messages = warning; {preparation}")
            sql("checkpoint")
            return measure(command, folder)

        def kenpin(file: str, preparation: str = NO_TABLE) -> Measurement:
            command = [KENPIN, "run", file, "--to", f"{database}?table=loaded", "--mode", "replace"]
            return timed(preparation, command)

        runs = {
            "kenpin from UTF-8": partial(kenpin, "utf8.csv"),
            "kenpin from Shift JIS": partial(kenpin, "sjis.csv"),
            "kenpin from UTF-8, under a view": partial(kenpin, "utf8.csv", VIEW),
            BASELINE: partial(
                timed,
                "drop table if exists copied; create table copied (like loaded)",
                [*psql, "\\copy copied from utf8.csv (format csv, header)"],
            ),
        }
        results = compare(runs, arguments.repeats)
        differing = sql(
            "select count(*) from loaded l full join copied c using (伝票番号) "
            "where l is distinct from c"
        )
        assert differing == "0", "kenpin's rows are not psql's"
        print_table(f"{arguments.rows:,} rows by 9 columns", results, BASELINE)
        print("\nCPU seconds and memory are the client's alone.")


if __name__ == "__main__":
    main()
