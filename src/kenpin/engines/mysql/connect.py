"""MySQL and MariaDB, through PyMySQL."""

import os
import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kenpin.engines.address import DatabaseUrl
from kenpin.engines.base import Relation
from kenpin.engines.mysql.warehouse import MySQLWarehouse
from kenpin.errors import KenpinError, suggest
from kenpin.language import tr
from kenpin.redact import remember_secret

_SSL_MODES = ("disable", "enable", "verify")


def open_target(target: Mapping[str, Any], project_dir: Path, read_only: bool) -> MySQLWarehouse:
    password = target.get("password") or os.environ.get("MYSQL_PWD", "")
    remember_secret(str(password))
    settings = {
        "host": target.get("host") or target.get("server") or "localhost",
        "port": int(target.get("port") or 3306),
        "user": target.get("user") or target.get("username"),
        "password": str(password).encode(),
        "database": target.get("database") or target.get("schema"),
    }
    return MySQLWarehouse(settings | _encryption(target, project_dir), read_only)


def open_url(url: DatabaseUrl, read_only: bool) -> tuple[MySQLWarehouse, Relation]:
    url.refuse_other_options("ssl", "ssl_ca")
    target = {"host": url.host, "port": url.port, "user": url.user, "password": url.password}
    return open_target(
        target | url.options | {"database": url.path}, Path.cwd(), read_only
    ), url.relation


def _encryption(target: Mapping[str, Any], project_dir: Path) -> dict[str, Any]:
    authority = target.get("ssl_ca")
    mode = target.get("ssl") or ("verify" if authority else None)
    if mode is None:
        return {}
    if mode not in _SSL_MODES:
        raise KenpinError(
            tr("`ssl` cannot be `{mode}`.", mode=mode), fix=suggest(str(mode), _SSL_MODES)
        )
    if mode == "disable":
        return {"ssl_disabled": True}
    try:
        context = ssl.create_default_context(cafile=authority and project_dir / authority)
    except OSError as error:
        raise KenpinError(
            tr("could not read the certificate: {error}", error=error), file=authority
        ) from error
    if mode == "enable":
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return {"ssl": context}
