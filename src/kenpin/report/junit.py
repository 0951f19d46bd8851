"""Tests' results as JUnit XML, which CI servers show."""

import re
from xml.etree import ElementTree

from kenpin.language import tr
from kenpin.report.terminal.tests import failure
from kenpin.report.terminal.text import Line, printable
from kenpin.results import Outcome
from kenpin.results.tests import TestResult

_ELEMENTS = {"fail": "failure", "error": "error", "skipped": "skipped"}
_NOT_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")


def to_junit(outcome: Outcome) -> str:
    """A run that could not start is one test with an error, so that it never looks green."""
    tests = [
        *(outcome.tests or []),
        *(TestResult(None, f"kenpin {outcome.command}", "error", str(e)) for e in outcome.errors),
    ]
    statuses = [test.status for test in tests]
    totals = {
        "name": "kenpin",
        "tests": str(len(tests)),
        "failures": str(statuses.count("fail")),
        "errors": str(statuses.count("error")),
        "skipped": str(statuses.count("skipped")),
        "time": f"{sum(test.seconds or 0 for test in tests):.3f}",
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(root, "testsuite", totals)
    for test in tests:
        facts = {
            "classname": test.model or "kenpin",
            "name": test.name,
            "file": test.file,
            "line": test.line,
        }
        known = {name: _plain(str(value)) for name, value in facts.items() if value is not None}
        case = ElementTree.SubElement(suite, "testcase", known, time=f"{test.seconds or 0:.3f}")
        if tag := _ELEMENTS.get(test.status):
            summary = (
                tr("The rows differ.") if test.diff else (test.message or "").partition("\n")[0]
            )
            detail = ElementTree.SubElement(case, tag, message=_plain(summary))
            detail.text = "\n".join(map(_plain, failure(test)))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, "unicode") + "\n"


def _plain(line: Line) -> str:
    pieces = line if isinstance(line, list) else [line]
    text = "".join(piece if isinstance(piece, str) else piece.text for piece in pieces)
    return _NOT_XML.sub("\ufffd", printable(text))
