"""`kenpin test` beside `dbt test` on its own unit tests, on DuckDB.

The tests are of one model in a copy of dbt-labs/jaffle_shop_duckdb, with three mocks each, and run
just after that model was edited. Under `--watch`, the time is from the save to the verdict. With
200 tests, the goal is 4 times as fast, and under `--watch` at least 10 and if possible 20.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml
from measure import DBT, KENPIN, Measurement, compare, measure, print_table

PACKAGE_TEST = """{{{{ config(tags=['unit-test']) }}}}
{{% call dbt_unit_testing.test('customers', 'sums payments {n}') %}}
  {{% call dbt_unit_testing.mock_ref('stg_customers') %}}
    select {n} as customer_id
  {{% endcall %}}
  {{% call dbt_unit_testing.mock_ref('stg_orders') %}}
    select 1 as order_id, {n} as customer_id union all select 2, {n}
  {{% endcall %}}
  {{% call dbt_unit_testing.mock_ref('stg_payments') %}}
    select 1 as order_id, 10 as amount union all select 2, {n}
  {{% endcall %}}
  {{% call dbt_unit_testing.expect() %}}
    select {n} as customer_id, 10 + {n} as customer_lifetime_value
  {{% endcall %}}
{{% endcall %}}
"""
EDITS = itertools.count()


def native_test(n: int) -> dict[str, object]:
    given = {
        "stg_customers": [{"customer_id": n}],
        "stg_orders": [{"order_id": 1, "customer_id": n}, {"order_id": 2, "customer_id": n}],
        "stg_payments": [{"order_id": 1, "amount": 10}, {"order_id": 2, "amount": n}],
    }
    return {
        "name": f"sums_payments_{n}",
        "model": "customers",
        "given": [{"input": f"ref('{name}')", "rows": rows} for name, rows in given.items()],
        "expect": {"rows": [{"customer_id": n, "customer_lifetime_value": 10 + n}]},
    }


def make_project(source: Path, folder: Path, tests: int, native: bool) -> Path:
    shutil.copytree(source, folder, ignore=shutil.ignore_patterns(".*", "target", "*.duckdb"))
    profiles = yaml.safe_load((folder / "profiles.yml").read_text())
    for target in profiles["jaffle_shop"]["outputs"].values():
        target["config_options"] = {"autoinstall_known_extensions": False}
    (folder / "profiles.yml").write_text(yaml.safe_dump(profiles))
    if native:
        listed = {"unit_tests": list(map(native_test, range(tests)))}
        (folder / "models" / "unit_tests.yml").write_text(yaml.safe_dump(listed))
        # dbt needs the parents built. This also leaves its parse cache warm.
        measure([DBT, "seed"], folder)
        measure([DBT, "run"], folder)
    else:
        (folder / "tests").mkdir(exist_ok=True)
        for n in range(tests):
            (folder / "tests" / f"sums_payments_{n}.sql").write_text(PACKAGE_TEST.format(n=n))
    measure([KENPIN, "test"], folder)
    return folder


def edit_model(project: Path, jinja: bool = False) -> None:
    model, number = project / "models" / "customers.sql", next(EDITS)
    line = f"{{% set edit = {number} %}}" if jinja else f"-- edit {number}"
    model.write_text(f"{line}\n{model.read_text()}")


def after_an_edit(project: Path, *command: str) -> Measurement:
    edit_model(project)
    return measure(command, project)


class Watcher:
    def __init__(self, project: Path, process: subprocess.Popen[str]) -> None:
        self.project, self.process = project, process

    def wait(self) -> None:
        assert self.process.stdout
        for line in self.process.stdout:
            if line.startswith("Passed."):
                return
            if line.startswith(("Failed.", "Could not run.")):
                break
        sys.exit("kenpin test --watch did not pass.")

    def answer(self, jinja: bool) -> Measurement:
        """From saving the file to the verdict. CPU time and memory are not taken."""
        time.sleep(0.2)
        started = time.perf_counter()
        edit_model(self.project, jinja)
        self.wait()
        return Measurement(time.perf_counter() - started, 0, 0)


@contextmanager
def watching(project: Path) -> Iterator[Watcher]:
    with subprocess.Popen(
        [KENPIN, "test", "--watch"],
        cwd=project,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
    ) as process:
        try:
            watcher = Watcher(project, process)
            watcher.wait()
            yield watcher
        finally:
            process.terminate()


def run(source: Path, scratch: Path, tests: int, repeats: int) -> None:
    native = make_project(source, scratch / "native", tests, native=True)
    package = make_project(source, scratch / "package", tests, native=False)
    watched = shutil.copytree(native, scratch / "watched")
    dbt_test = (DBT, "test", "--select", "test_type:unit")
    with watching(watched) as watcher:
        runs = {
            "dbt test": lambda: after_an_edit(native, *dbt_test),
            "kenpin test": lambda: after_an_edit(native, KENPIN, "test"),
            "kenpin test, package syntax": lambda: after_an_edit(package, KENPIN, "test"),
            "--watch, SQL edited": lambda: watcher.answer(jinja=False),
            "--watch, Jinja edited": lambda: watcher.answer(jinja=True),
        }
        taken = compare(runs, repeats)
    print_table(f"{tests} tests of one model, just after it was edited", taken, "dbt test")
    print()
    for name, own in list(taken.items())[1:]:
        print(f"{name}: {taken['dbt test'].seconds / own.seconds:.1f} times as fast")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("project", type=Path, help="a checkout of jaffle_shop_duckdb")
    parser.add_argument("--tests", type=int, nargs="+", default=[200, 5])
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for count in arguments.tests:
        with tempfile.TemporaryDirectory() as folder:
            run(arguments.project.resolve(), Path(folder), count, arguments.repeats)
