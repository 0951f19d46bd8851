"""The reference lists what the code has."""

import re
from dataclasses import fields
from importlib import import_module

from kenpin import api
from kenpin.cli import app
from kenpin.report.json import to_document
from kenpin.results import Outcome
from kenpin.results.kinds import KINDS
from tests.fixtures.command import REPOSITORY

PAGE = (REPOSITORY / "docs/reference.md").read_text(encoding="utf-8")
SOURCES = {
    file.relative_to(REPOSITORY / "src/kenpin").with_suffix("").as_posix(): file.read_text("utf-8")
    for file in (REPOSITORY / "src/kenpin").rglob("*.py")
}
# Each module that stores something, and how its row on the page starts.
STORED = {
    "load/receipt": "A load's receipt",
    "load/held": "The files of a held load",
    "load/rejects": "Rejected rows",
    "checks/history/records": "History",
    "report/saved": "The last run",
    "pipeline/retry": "What `kenpin retry` needs",
    "pipeline/remote_folder": "The plan of a partitioned export",
    "embulk/state": "Embulk's state file",
}


def missing(names):
    code = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", PAGE))))
    return sorted(set(names) - code)


def test_each_stored_format_has_its_version():
    defined = {}
    for name, text in SOURCES.items():
        if found := re.search(r"(?m)^(FORMAT_VERSION(?= =)|\w+(?= = StoredFormat\())", text):
            value = getattr(import_module(f"kenpin.{name.replace('/', '.')}"), found[1])
            defined[name] = getattr(value, "version", value)

    listed = {
        name: int(re.search(rf"(?m)^\| {re.escape(row)}.* (\d+) \|$", PAGE)[1])
        for name, row in STORED.items()
    }

    assert listed == defined


def test_every_key_and_kind_is_listed():
    lists = {field.name: [] for field in fields(Outcome) if "list" in str(field.type)}
    keys = to_document(Outcome("build", base="main", **lists))

    assert missing([*keys, *KINDS]) == []


def test_every_command_and_function_is_listed():
    assert missing([*(command.name for command in app.registered_commands), *api.__all__]) == []


def test_every_environment_variable_is_listed():
    assert missing(re.findall(r'"(KENPIN_[A-Z_]+)"', "".join(SOURCES.values()))) == []
