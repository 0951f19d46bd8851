"""PostgreSQL, through psycopg and COPY."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kenpin.engines.address import DatabaseUrl
from kenpin.engines.base import Relation
from kenpin.engines.postgres.warehouse import PostgresWarehouse

_LIBPQ_KEYS = ("host", "port", "user", "connect_timeout", "keepalives_idle", "sslmode")
_FILE_KEYS = ("sslcert", "sslkey", "sslrootcert")


def open_target(target: Mapping[str, Any], project_dir: Path, read_only: bool) -> PostgresWarehouse:
    settings = {key: target.get(key) for key in _LIBPQ_KEYS}
    for key in _FILE_KEYS:
        if path := target.get(key):
            settings[key] = path if path == "system" else str(project_dir / Path(path).expanduser())
    settings["dbname"] = target.get("dbname") or target.get("database")
    settings["password"] = target.get("password") or target.get("pass")
    session = {key: target[key] for key in ("role", "search_path") if target.get(key)}
    return PostgresWarehouse(settings, session, read_only)


def open_url(url: DatabaseUrl, read_only: bool) -> tuple[PostgresWarehouse, Relation]:
    """The URL's other options are libpq's, which also reads PGPASSWORD and ~/.pgpass."""
    settings = {"host": url.host, "port": url.port, "user": url.user, "password": url.password}
    settings |= {"dbname": url.path, **url.options}
    return PostgresWarehouse(settings, {}, read_only), url.relation
