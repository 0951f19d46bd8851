"""Spark, through the session that dbt-spark uses, or through Spark Connect."""

import os
import socket
import sys
import warnings
from collections.abc import Mapping
from contextlib import chdir
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from kenpin.engines.address import DatabaseUrl
from kenpin.engines.base import Relation
from kenpin.engines.errors import ConnectionLostError
from kenpin.engines.spark.warehouse import SparkWarehouse, first_lines
from kenpin.errors import KenpinError
from kenpin.language import tr

_PORTS = {"spark": 7077, "sc": 15002}


def open_target(target: Mapping[str, Any], project_dir: Path, read_only: bool) -> SparkWarehouse:
    # As dbt-spark does. Whichever of the two comes first starts the session for both.
    settings = {**(target.get("server_side_parameters") or {}), "spark.sql.ansi.enabled": "false"}
    if (remote := urlsplit(os.environ.get("SPARK_REMOTE", "").partition(";")[0])).hostname:
        _refuse_unless_listening(remote.hostname, remote.port or _PORTS["sc"])
    with chdir(project_dir):
        return SparkWarehouse(_session(SparkSession.builder, settings), target.get("schema"))


def open_url(url: DatabaseUrl, read_only: bool) -> tuple[SparkWarehouse, Relation]:
    """`spark://HOST:PORT` is a master, `spark://` this machine, `sc://` a Spark Connect server."""
    settings = {name: value for name, value in url.options.items() if name.startswith("spark.")}
    others = {name: value for name, value in url.options.items() if name not in settings}
    server = f"{url.scheme}://{url.host}:{url.port or _PORTS[url.scheme]}"
    builder = SparkSession.builder
    if url.host:
        _refuse_unless_listening(url.host, url.port or _PORTS[url.scheme])
    if url.scheme == "sc":
        builder = builder.remote(f"{server}/" + "".join(f";{k}={v}" for k, v in others.items()))
    else:
        url.refuse_other_options(*settings)
        builder = builder.master(server) if url.host else builder
    return SparkWarehouse(_session(builder, settings), None), url.relation


def _refuse_unless_listening(host: str, port: int) -> None:
    """Spark's own clients go on trying for many minutes."""
    try:
        socket.create_connection((host, port), timeout=10).close()
    except OSError as error:
        problem = tr(
            "could not connect to Spark at {host}:{port}: {error}",
            host=host,
            port=port,
            error=error.strerror or error,
        )
        raise ConnectionLostError(problem, fix=tr("Check the host and the port.")) from error


def _session(builder: Any, settings: Mapping[str, object]) -> Any:
    # No row passes through pandas here.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")  # not a message
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    for name, value in settings.items():
        builder = builder.config(name, str(value))
    try:
        return builder.enableHiveSupport().getOrCreate()
    except (PySparkException, Py4JError, ImportError, OSError) as error:
        raise KenpinError(
            tr("could not start Spark: {error}", error=first_lines(error)),
            fix=tr("Check that Java 17 or later is installed, and check the Spark settings."),
        ) from error
