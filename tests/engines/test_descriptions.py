"""Only `engines` knows an engine by name; other code asks its description."""

import ast
import re
import subprocess
import sys
from dataclasses import MISSING, fields
from fnmatch import fnmatch
from pathlib import Path

import pytest

import kenpin
from kenpin.engines import all_engines, engine_for
from kenpin.engines.description import CastRules, Driver, Engine, Syntax

SOURCE = Path(kenpin.__file__).parent
FOLDERS = {engine.name for engine in all_engines()}
NAMES = {"snowflake", *FOLDERS}.union(
    *(engine.compatible for engine in all_engines()),
    *(engine.driver.url_schemes for engine in all_engines() if engine.driver),
) - {"sc"}
# kenpin itself computes with this engine, whatever the project's is, so its folder may be used.
OWN_ENGINE = "duckdb"
# By file, the names that it may hold, and why.
EXCEPTIONS = {
    # The `type` of Embulk's own plugins, and the engine that each one reaches.
    "embulk/bigquery_output.py": {"bigquery"},
    "embulk/connections.py": {"mysql", "postgres", "postgresql"},
    "embulk/outputs.py": {"duckdb"},
    # dbt-duckdb's own names: for itself, for what a profile attaches, and for one of its plugins.
    "plugin.py": {"duckdb"},
    "diff/scratch/databases.py": {"duckdb", "glue"},
    # The dialects in which sqlglot takes JSON's arrow for a lambda's.
    "sql/parse.py": {"duckdb", "mysql", "postgres", "redshift"},
    # The dialect that every translation is written in. `sql` lies below `engines`.
    "sql/translate/quoting.py": {"duckdb"},
    # The parser for the notation of a mock's arrays and structs.
    "sql/exact_values.py": {"bigquery"},
}


def names_in(source):
    """Return the engines that code names in a string, imports from, or compares a dialect with."""
    found = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            found |= {node.value.lower()} & NAMES
        elif isinstance(node, ast.Import | ast.ImportFrom):
            start = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            paths = [f"{start}{alias.name}." for alias in node.names]
            folders = FOLDERS - {OWN_ENGINE}
            found |= {n for n in folders for p in paths if p.startswith(f"kenpin.engines.{n}.")}
        elif isinstance(node, ast.Compare):
            sides = [ast.unparse(side) for side in (node.left, *node.comparators)]
            # A name inside a call is that call's argument, not what is compared.
            words = set(re.findall(r"\w+", re.sub(r"\w\([^()]*\)", "", " ".join(sides))))
            found |= {OWN_ENGINE} if words & {"DIALECT", "ENGINE"} else set()
    return found


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("if dialect in ('postgres', 'Spark'): pass", {"postgres", "spark"}),
        ("from kenpin.engines.bigquery.jobs import Jobs", {"bigquery"}),
        ("from kenpin.engines import mysql", {"mysql"}),
        ("x = dialect == duckdb.DIALECT", {"duckdb"}),
        ("from kenpin.engines.duckdb import DIALECT; parse(sql, DIALECT)", set()),
        ("x = parse(sql, DIALECT).kind == 'text'", set()),
        ("'DuckDB reads this.'", set()),
    ],
)
def test_an_engines_name_is_found(source, expected):
    assert names_in(source) == expected


def test_no_code_outside_an_engines_folder_names_it():
    found = {}
    for file in SOURCE.rglob("*.py"):
        path = file.relative_to(SOURCE).as_posix()
        names = names_in(file.read_text(encoding="utf-8"))
        if not any(fnmatch(path, f"engines/{name}/*") for name in FOLDERS) and names:
            found[path] = names

    assert found == EXCEPTIONS


@pytest.mark.parametrize("description", [Engine, CastRules, Syntax, Driver])
def test_a_description_has_no_defaults(description):
    assert {(f.default, f.default_factory) for f in fields(description)} == {(MISSING, MISSING)}


def test_the_descriptions_import_no_driver():
    drivers = {"duckdb", "psycopg", "pymysql", "google.cloud.bigquery", "pyspark", "sqlglot"}
    program = (
        "import sys; from kenpin.engines import all_engines; all_engines(); "
        f"print({drivers} & sys.modules.keys())"
    )

    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


def test_each_folder_is_the_engine_of_its_name():
    folders = {path.parent.name for path in (SOURCE / "engines").glob("*/__init__.py")}

    assert {engine_for(name) for name in folders} == set(all_engines())


def test_an_adapter_without_a_folder_gets_no_connection_and_no_guess():
    unknown, related = engine_for("snowflake"), engine_for("alloydb")

    assert (unknown.dialect, unknown.casts.insert_converts) == ("snowflake", None)
    assert (related.dialect, related.casts) == ("postgres", engine_for("postgres").casts)
    for engine, name in [(unknown, "snowflake"), (related, "alloydb")]:
        assert (engine.can_connect({"type": name}), engine.dbt_sends_through) == (False, None)
    assert unknown.module("hashing") is None
