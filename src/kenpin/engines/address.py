"""Reads the address of a table: `FILE.duckdb:TABLE`, or a database URL."""

import csv
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from kenpin.engines.base import Relation
from kenpin.errors import KenpinError, suggest
from kenpin.language import tr
from kenpin.redact import remember_secret, remember_secrets_in

# Stricter parsers end the password at a `/`, `?` or `#`, and then show the rest as a bad port.
_URL = re.compile(
    r"(?P<scheme>\w+)://(?:(?P<user>[^:/?]*?)(?::(?P<password>.*?))?@)?"
    r"(?P<host>\[[^\]]+\]|[^@/?:]*)(?::(?P<port>\d{1,5}))?(?:/(?P<path>[^?@]*))?"
    r"\?(?P<query>(?:.*&)?table=.*)",
    re.DOTALL,
)


@dataclass
class DatabaseUrl:
    scheme: str = field(repr=False)
    relation: Relation
    host: str | None
    port: int | None
    user: str | None
    password: str | None = field(repr=False)
    path: str | None
    options: dict[str, str] = field(repr=False)

    def refuse_other_options(self, *known: str) -> None:
        for name in self.options:
            if name not in known:
                problem = tr("`{name}` is not an option of this URL.", name=name)
                raise KenpinError(problem, fix=suggest(name, ["table", *known]))


def parse_url(address: str, example: str) -> DatabaseUrl:
    """Read a database URL, and remember its secrets.

    >>> parse_url("postgresql://ann:p@ss/w@db:5433/sales?table=raw.t&sslmode=require", "")
    ... # doctest: +ELLIPSIS
    DatabaseUrl(relation=Relation(name='t', ...), host='db', port=5433, user='ann', path='sales')
    """
    match = _URL.fullmatch(address)
    # An option after a second `?` would become part of the table's name, and be shown with it.
    if not match or re.search(r"(^|&)table=[^&]*[?;]\w+=", match["query"]):
        raise malformed(address, tr("Write it as {example}", example=example))
    parts = {name: unquote(text) if text else None for name, text in match.groupdict().items()}
    pairs = (pair.partition("=") for pair in match["query"].split("&") if pair)
    options = {unquote(name): unquote(value) for name, _, value in pairs}
    remember_secret(match["password"])
    remember_secret(parts["password"])
    remember_secrets_in(options)
    return DatabaseUrl(
        scheme=match["scheme"].lower(),
        relation=parse_table(options.pop("table")),
        host=parts["host"] and parts["host"].strip("[]"),
        port=int(match["port"]) if match["port"] else None,
        user=parts["user"],
        password=parts["password"],
        path=parts["path"],
        options=options,
    )


def malformed(address: str, fix: str) -> KenpinError:
    """Return an error that shows none of a URL: where the password lies in it is not known."""
    if password := re.search(r":/*[^:/]*:(.*)@", address, re.DOTALL):
        remember_secret(password[1])
    return KenpinError(tr("the database URL is malformed, or names no table."), fix=fix)


def parse_table(text: str) -> Relation:
    """Read `name`, `schema.name` or `database.schema.name`. Double quotes keep a dot in a name.

    >>> parse_table('raw."2024.csv"')
    Relation(name='2024.csv', schema='raw', database=None)
    """
    try:
        (parts,) = csv.reader([text], delimiter=".", strict=True)
    except csv.Error:
        parts = []
    if not 1 <= len(parts) <= 3 or not all(parts):
        raise KenpinError(
            tr("`{text}` is not a table's name.", text=text),
            fix=tr(
                'Write NAME or SCHEMA.NAME, with double quotes around a part that has a dot: "a.b".'
            ),
        )
    name, schema, database = (*reversed(parts), None, None)[:3]
    return Relation(str(name), schema, database)
