"""From what a user writes, a dbt target or a table's address, to a connection."""

import re
from collections.abc import Collection
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from types import ModuleType

from kenpin.engines.address import malformed, parse_url
from kenpin.engines.base import Relation, Warehouse
from kenpin.engines.catalog import all_engines, engine_for
from kenpin.engines.description import Engine, Target
from kenpin.engines.duckdb.connect import open_file
from kenpin.errors import KenpinError, MissingExtraError
from kenpin.language import tr
from kenpin.redact import remember_secrets_in


def can_open_profile(target: Target) -> bool:
    """Whether `open_profile` serves a target. Any other is reached through dbt's connection."""
    engine = engine_for(target.get("type"))
    return engine.can_connect(target) and not engine.in_process


def open_profile(target: Target, project_dir: Path, read_only: bool = False) -> Warehouse:
    """Connect to the warehouse of a rendered dbt target."""
    remember_secrets_in(target)
    if not can_open_profile(target):
        raise KenpinError(
            tr(
                "kenpin has no connection of its own to this `{adapter}` target.",
                adapter=target["type"],
            )
        )
    connect = _connect_module(engine_for(target["type"]))
    warehouse: Warehouse = connect.open_target(target, project_dir, read_only)
    return warehouse


def open_table(address: str, read_only: bool = False) -> tuple[Warehouse, Relation] | None:
    """Connect to `FILE.duckdb:TABLE` or a database URL. Return None for any other address."""
    scheme, is_url, _ = address.partition("://")
    schemes = {
        name: (engine, engine.driver.address_example)
        for engine in all_engines()
        if engine.driver
        for name in engine.driver.url_schemes
    }
    if is_url and scheme.lower() in schemes:
        engine, example = schemes[scheme.lower()]
        url = parse_url(address, example)
        opened: tuple[Warehouse, Relation] = _connect_module(engine).open_url(url, read_only)
        return opened
    if _is_mistyped_url(address, schemes):
        word = re.split(r"\W", address.strip().removeprefix("jdbc:"))[0].lower()
        meant = get_close_matches(word, schemes, n=1)
        examples = dict.fromkeys(schemes[name][1] for name in meant or schemes)
        example = tr(" or ").join(examples)
        raise malformed(address, tr("Write it as {example}", example=example))
    return open_file(address, read_only)


def _is_mistyped_url(address: str, schemes: Collection[str]) -> bool:
    """Taken for a file's path, such an address would be shown, with its password."""
    if address.lower().startswith("http"):
        return False
    if re.search(r"[?&]table=", address) or address.startswith("jdbc:"):
        return True
    start = re.match(r"\s*(\w+)(?:\+\w+)?(?::|//).*[@=]", address, re.DOTALL)
    return bool(start and get_close_matches(start[1].lower(), schemes, cutoff=0.8))


def _connect_module(engine: Engine) -> ModuleType:
    try:
        return import_module(f"{__package__}.{engine.name}.connect")
    except ImportError as error:
        if not (engine.driver and engine.driver.extra):
            raise
        raise MissingExtraError(engine.title, engine.driver.extra) from error
