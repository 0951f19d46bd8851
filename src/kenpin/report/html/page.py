"""Fills the page's template. Every value is escaped, and masked if it holds a secret."""

import base64
import hashlib
from collections import defaultdict
from functools import cache
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from kenpin.language import language, tr, tr_plural
from kenpin.redact import redact
from kenpin.report import differences, verdict, words
from kenpin.report.html import chart
from kenpin.report.html.graph import graph_of, tone
from kenpin.report.html.problems import problems_of
from kenpin.report.html.rejects import rejects_of
from kenpin.report.saved import SavedRun

_NAME = "kenpin.report.html"


def to_html(run: SavedRun) -> str:
    outcome = run.outcome
    problems = problems_of(outcome)
    trends = defaultdict(list)
    for trend in outcome.trends or []:
        trends[trend.model].append(trend)
    return _render(
        "page.html",
        run=run,
        outcome=outcome,
        problems=problems,
        trends=trends,
        graph=graph_of(outcome, problems),
        sql={node.name: node.sql for node in outcome.lineage or [] if node.sql},
    )


def unfinished_page(run: SavedRun) -> str:
    """Return what stands in for the report while a command runs, and after it is killed."""
    return _render("unfinished.html", run=run, outcome=run.outcome)


def _render(template: str, **values: object) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(_NAME, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_masked,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = "{:,}".format
    style, script = (
        files(_NAME).joinpath(name).read_text("utf-8") for name in ("page.css", "page.js")
    )
    environment.globals.update(
        tr=tr,
        tr_plural=tr_plural,
        language=language,
        words=words,
        verdict=verdict,
        differences=differences,
        chart=chart,
        tone=tone,
        rejects_of=rejects_of,
        style=Markup(style),
        script=Markup(script),
        script_hash=Markup(base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()),
    )
    return environment


def _masked(value: object) -> object:
    if value is None:
        return ""
    return value if isinstance(value, Markup | int | float) else redact(str(value))
