"""For a diff: moves dbt's nodes to scratch places, and asks kenpin before each statement."""

from __future__ import annotations

import importlib
import re
from contextlib import ExitStack, contextmanager
from typing import Any, Callable, Iterator

from . import private


def patches(
    plan: dict[str, Any], admit: Callable[[str], str], admit_schema: Callable[[str], None]
) -> Callable[[], Any]:
    """`admit` returns the SQL to send. Neither function returns if the answer is no."""

    @contextmanager
    def isolated() -> Iterator[None]:
        guard = (
            _guarding_requests(admit, admit_schema)
            if plan["sends_through"] == "client"
            else private.on_query(admit)
        )
        with private.on_parsed(lambda manifest: _rearrange(manifest, plan)), guard:
            yield

    return isolated


def _rearrange(manifest: Any, plan: Any) -> None:
    """Applied to the parsed nodes, so that no macro or config can name another schema."""
    functions = getattr(manifest, "functions", {})
    for id, node in [*manifest.nodes.items(), *manifest.sources.items(), *functions.items()]:
        place = plan["places"].get(id) or (plan["default_place"] if id in functions else None)
        if place:
            node.database, node.schema = place["database"], place["schema"]
            node.relation_name = place.get("relation_name")
        if node.resource_type == "operation" and plan["skip_hooks"]:
            node.raw_code = ""
        if id not in plan["build"] and id not in functions:
            continue
        node.tags = [*node.tags, plan["tag"]]
        node.config.grants = {}
        for name in plan["dropped_configs"]:
            private.drop_config(node, name)
        if plan["skip_hooks"]:
            node.config.pre_hook, node.config.post_hook = [], []
        if node.config.materialized == "external":
            node.config.materialized = "table"
        for parent in plan["build"].get(id, ()):
            if parent not in node.depends_on.nodes:
                node.depends_on.nodes.append(parent)


@contextmanager
def _guarding_requests(
    admit: Callable[[str], str], admit_schema: Callable[[str], None]
) -> Iterator[None]:
    """dbt-bigquery works through Google's client, with jobs as well as statements."""
    client = importlib.import_module("google.cloud.bigquery").Client
    connection = importlib.import_module("google.cloud.bigquery._http").Connection

    def check_body(body: Any) -> None:
        for key, value in body.items():
            if key == "query" and isinstance(value, str):
                body[key] = admit(value)
            elif key in ("destinationTable", "datasetReference"):
                admit_schema(value["datasetId"])
            elif key == "extract":
                admit_schema("an export")  # not a message
            elif isinstance(value, dict):
                check_body(value)

    def check_request(_: Any, method: str, path: str, data: Any = None, **__: Any) -> None:
        if method != "GET":
            for dataset in re.findall("/datasets/([^/]+)", path):
                admit_schema(dataset)
            check_body(data or {})

    def request(original: Any, *given: Any, **named: Any) -> Any:
        check_request(*given, **named)
        return original(*given, **named)

    def upload(original: Any, sender: Any, stream: Any, job: Any, *given: Any, **named: Any) -> Any:
        check_body(job)
        return original(sender, stream, job, *given, **named)

    with ExitStack() as stack:
        stack.enter_context(private.wrapped(connection, "api_request", request))
        for name in ("_do_resumable_upload", "_do_multipart_upload"):
            stack.enter_context(private.wrapped(client, name, upload))
        yield
