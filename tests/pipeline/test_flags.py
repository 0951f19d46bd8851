"""dbt's flags, `kenpin retry`, and the faults that must not leave half a result."""

import json
import shutil
import signal
import subprocess
import sys

import pytest

from kenpin.results import Outcome
from tests.fixtures.projects import DBT, OFFLINE, by_model, checks_yaml, sources_yaml
from tests.pipeline.test_gate import TABLE

DAILY = """
    {{ config(materialized='incremental', incremental_strategy='microbatch', event_time='day',
       batch_size='day', begin='2024-01-01') }}
    select day, try_cast(v as int) as n from {{ ref('events') }}
"""
EVENTS = """
    {{ config(materialized='table', event_time='day') }}
    select date '2024-01-01' + n as day, v from (values (0, '5'), (1, '{{ var('v') }}')) t(n, v)
"""
TWO_DAYS = ("--event-time-start", "2024-01-01", "--event-time-end=2024-01-03")


def test_dbts_flags_reach_dbt_and_kenpins_do_not(shop, kenpin, monkeypatch):
    outputs = {
        name: {"type": "duckdb", "path": "shop.duckdb", "schema": name, **OFFLINE}
        for name in ("prod", "dev")
    }
    shop.write(
        {
            "profiles.yml": {"shop": {"target": "prod", "outputs": outputs}},
            "models/base.sql": TABLE + "select unnest([1, 1]) as id",
            "models/top.sql": TABLE + "from {{ ref('base') }}",
            "models/tests.yml": checks_yaml(top={"id": ["unique"]}),
        }
    )
    arguments = ["--quiet", "build", shop.flag, "--store-failures", "--as-of", "2031-02-03"]
    monkeypatch.setattr(sys, "argv", ["kenpin", *arguments, "--webhook", "https://chat/T0KEN"])
    stored = kenpin(*arguments)
    assert (stored.code, "START" in stored.stderr) == (1, False)
    assert shop.rows("from prod_dbt_test__audit.unique_top_id") == [(1, 2)]
    written = b"".join([*shop.files("logs").values(), *shop.files("target").values()])
    assert b"T0KEN" not in written
    assert b"--as-of" not in written

    shutil.copytree(shop.root / "target", shop.root / "state")
    flags = ["-t", "dev", "-s", "top", "--defer", "--state", "state", "--empty"]
    deferred = kenpin("build", shop.flag, *flags, "--resource-type", "model", "--format=json")
    assert (by_model(deferred.json["models"]), deferred.json["tests"]) == ({"top": "success"}, [])
    assert shop.rows("from dev.top") == []


def test_every_flag_of_dbt_build_is_passed_on_or_is_kenpins_own(kenpin, monkeypatch):
    from dbt.cli.main import build

    given = []
    monkeypatch.setattr(
        "kenpin.api.build", lambda *all, progress: given.append(all) or Outcome("build")
    )
    for option in build.params:
        for flag in {*option.opts, *option.secondary_opts} - {"--version", "-V", "-v"}:
            words = [flag] if option.is_flag else [flag, "7"]
            assert kenpin("build", *words).code == 0, flag
            options, settings, _ = given.pop()
            sent = [*options.flags_for("build"), *options.selection_flags(), *settings.dbt_flags]
            spelled = {*option.opts, *option.secondary_opts}
            assert spelled & set(sent) or options.target_path or options.log_path, flag


def test_a_flag_that_dbt_lacks_is_refused_before_anything_is_loaded(shop, kenpin):
    shop.write({"a.csv": "id\n1\n", "models/sources.yml": sources_yaml(a={"path": "a.csv"})})
    run = kenpin("build", shop.flag, "--stor-failures")
    assert (run.code, "--stor-failures" in run.stdout) == (2, True)
    assert not list(shop.root.glob("*.duckdb"))


def test_a_retry_takes_up_a_failed_load_and_then_a_failed_model(shop, kenpin):
    assert "no earlier build to retry" in kenpin("retry", shop.flag).stdout
    shop.write(
        {
            "a.csv": "id\nx\n",
            "models/sources.yml": sources_yaml(a={"path": "a.csv", "columns": {"id": "long"}}),
            "models/first.sql": TABLE
            + "select id + {{ var('n') }} id from {{ source('raw', 'a') }}",
            "models/second.sql": TABLE + "select nothing from {{ ref('first') }}",
            "models/other.sql": "select 1",
        }
    )
    assert kenpin("build", shop.flag, "--vars=n: 10", "--exclude", "other").code == 1

    loaded = kenpin("retry", shop.write({"a.csv": "id\n1\n"}).flag, "--format=json")
    assert by_model(loaded.json["models"]) == {"first": "success", "second": "error"}

    shop.write({"models/second.sql": TABLE + "select id + {{ var('n') }} from {{ ref('first') }}"})
    mended = kenpin("retry", shop.flag, "--format=json")
    assert (mended.code, by_model(mended.json["models"])) == (0, {"second": "success"})
    assert shop.rows("from second") == [(21,)]
    assert "cannot change the last build's --target" in kenpin("retry", shop.flag, "-t", "x").stdout
    assert "nothing to retry" in kenpin("retry", shop.flag).stdout


def test_a_secret_among_the_variables_is_not_kept_for_a_retry(shop, kenpin):
    shop.write({"models/sources.yml": sources_yaml(a={"path": "absent.csv"})})
    assert kenpin("build", shop.flag, "--vars=api_token: s3cr3t-v4lu3").code == 2
    assert b"s3cr3t-v4lu3" not in b"".join(shop.files("target/kenpin").values())
    assert "Give them again" in kenpin("retry", shop.flag).stdout


def test_a_retry_after_plain_dbt_is_gated(shop, kenpin):
    shop.write({"models/a.sql": TABLE + "select nothing"})
    subprocess.run([DBT, "run", "--vars", "v: x"], cwd=shop.root, capture_output=True)
    lossy = "select try_cast(v as int) as n from (select '{{ var('v') }}' as v)"
    run = kenpin("retry", shop.write({"models/a.sql": TABLE + lossy}).flag, "--format=json")
    assert (run.code, by_model(run.json["models"])) == (1, {"a": "held"}), run.output


def test_a_full_refresh_of_batches_loses_no_day_to_the_audit(shop, kenpin):
    shop.write({"models/events.sql": EVENTS, "models/daily.sql": DAILY})
    assert kenpin("build", shop.flag, *TWO_DAYS, "--vars=v: '6'").code == 0

    held = kenpin("build", shop.flag, *TWO_DAYS, "--vars=v: x", "--full-refresh", "--format=json")
    assert (held.code, by_model(held.json["models"])["daily"]) == (1, "held")
    assert shop.rows("select n from daily order by day") == [(5,), (6,)]


def test_no_source_is_swapped_in_when_anothers_table_refuses_a_value(shop, kenpin):
    tables = {name: {"path": f"{name}*.csv", "mode": "append"} for name in "abc"}
    shop.write({"models/sources.yml": sources_yaml(**tables)})
    assert kenpin("load", shop.write({f"{name}.csv": "id\n1\n" for name in "abc"}).flag).code == 0
    shop.rows("create unique index one on raw.b (id)")

    run = kenpin(
        "load", shop.write({f"{n}2.csv": "id\n2\n2\n" for n in "abc"}).flag, "--format=json"
    )
    assert [load["status"] for load in run.json["loads"]] == ["held", "failed", "held"]
    assert shop.rows("from raw.a, raw.b, raw.c") == [(1, 1, 1)]


@pytest.mark.skipif(sys.platform == "win32", reason="it sends a signal")
def test_ctrl_c_stops_the_users_own_dbt(shop):
    shop.write({"models/slow.sql": TABLE + "select sum(hash(i)) from range(100000000000) t(i)"})
    command = [sys.executable, "-m", "kenpin", "build", shop.flag, "--dbt", DBT]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as build:
        try:
            assert any("START sql table" in line for line in build.stderr)
            with pytest.raises(subprocess.TimeoutExpired):
                build.wait(2)
            build.send_signal(signal.SIGINT)
            printed = build.communicate(timeout=60)[1]
        finally:
            build.kill()
    assert (build.returncode, "Traceback" in printed) == (130, False), printed
    assert "slow" not in str(shop.rows("show tables"))
    assert json.loads((shop.root / "target/run_results.json").read_text())["results"] == []
