"""Starts PostgreSQL, MariaDB and the BigQuery emulator.

`python -m tests.servers.servers COMMAND...` runs a command with all three up, and tells it their
ports in the environment, so that the workers of a test run share them.
"""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

HOST = "127.0.0.1"
USER = "kenpin"
# Has characters that a URL must escape.
PASSWORD = "s3cret/p@ss"
POOL_SIZE = 4
EMULATOR_PYTHON = Path(__file__).parents[2] / ".ci" / "bigquery-emulator" / "bin" / "python"


class NotInstalledError(Exception):
    pass


def free_port():
    with socket.socket() as listener:
        listener.bind((HOST, 0))
        return listener.getsockname()[1]


def find_program(*names):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    folders = os.pathsep.join([*map(str, debian), os.environ["PATH"], "/usr/sbin"])
    for name in names:
        if found := shutil.which(name, path=folders):
            return found
    raise NotInstalledError(f"{names[0]} is not installed")


@contextmanager
def _home():
    """Yield a folder, and how to run a program in it: neither database will run as root."""
    with tempfile.TemporaryDirectory(prefix="kenpin-server-") as folder:
        how = {"cwd": folder}
        if os.geteuid() == 0:
            shutil.chown(folder, "nobody")
            how["user"] = "nobody"
        yield Path(folder), how


def _prepare(command, how):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **how)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")


@contextmanager
def _serving(command, ready, stop=signal.SIGTERM, **how):
    with tempfile.NamedTemporaryFile() as log:
        server = subprocess.Popen(
            list(map(str, command)), stdin=subprocess.DEVNULL, stdout=log, stderr=log, **how
        )
        try:
            deadline = time.monotonic() + 120
            while ready not in (said := Path(log.name).read_text(errors="replace")):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{said}")
                time.sleep(0.1)
            yield
        finally:
            server.send_signal(stop)
            try:
                server.wait(30)
            except subprocess.TimeoutExpired:
                server.kill()
                server.wait()


@contextmanager
def postgres(durable=False):
    """Yield the port. `durable` keeps PostgreSQL's own defaults for writing to disk."""
    initdb, server, port = find_program("initdb"), find_program("postgres"), free_port()
    with _home() as (folder, how):
        (folder / "password").write_text(PASSWORD)
        accounts = ["-U", USER, "--pwfile", "password", "-A", "scram-sha-256"]
        _prepare([initdb, "-D", "data", *accounts, "-E", "UTF8", "--locale=C", "--no-sync"], how)
        settings = [
            f"listen_addresses={HOST}",
            f"port={port}",
            "unix_socket_directories=",
            f"fsync={durable}",
            # Not UTC, so that a test notices if a result depends on it.
            "timezone=Asia/Tokyo",
        ]
        command = [server, "-D", "data", *(f"--{setting}" for setting in settings)]
        with _serving(command, "ready to accept connections", signal.SIGINT, **how):
            yield port


@contextmanager
def pgbouncer(postgres_port):
    """Yield the port of a pooler in transaction mode, which hands its connections out in turn."""
    program, port = find_program("pgbouncer"), free_port()
    with _home() as (folder, how):
        (folder / "users").write_text(f'"{USER}" "{PASSWORD}"\n')
        settings = [
            "[databases]",
            f"* = host={HOST} port={postgres_port}",
            "[pgbouncer]",
            f"listen_addr = {HOST}",
            f"listen_port = {port}",
            "unix_socket_dir =",
            "auth_type = scram-sha-256",
            "auth_file = users",
            "pool_mode = transaction",
            f"default_pool_size = {POOL_SIZE}",
            "server_round_robin = 1",
        ]
        (folder / "pgbouncer.ini").write_text("\n".join(settings))
        with _serving([program, "pgbouncer.ini"], "process up", **how):
            yield port


@contextmanager
def mysql(*more_settings):
    install, server = find_program("mariadb-install-db"), find_program("mariadbd")
    port = free_port()
    with _home() as (folder, how):
        common = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=16M"]
        _prepare([install, *common, "--skip-test-db"], how)
        (folder / "accounts.sql").write_text(
            f"grant all on *.* to '{USER}'@'{HOST}' identified by '{PASSWORD}' with grant option;\n"
        )
        settings = [
            f"bind-address={HOST}",
            f"port={port}",
            f"socket={folder}/socket",
            f"init-file={folder}/accounts.sql",
            "skip-name-resolve",
            "innodb-flush-log-at-trx-commit=0",
            # Unhelpful defaults, so that a test notices if a result depends on them.
            "default-time-zone=+09:00",
            "sql-mode=",
            "character-set-server=latin1",
            *more_settings,
        ]
        command = [server, *common, *(f"--{setting}" for setting in settings)]
        with _serving(command, "ready for connections", **how):
            yield port


@contextmanager
def bigquery():
    if not EMULATOR_PYTHON.exists():
        raise NotInstalledError("the BigQuery emulator is not installed")
    port = free_port()
    launcher = Path(__file__).with_name("bigquery_emulator.py")
    ports = ["--rest-host", HOST, "--rest-port", port, "--grpc-host", HOST]
    command = [
        EMULATOR_PYTHON,
        launcher,
        "start",
        "--ephemeral",
        *ports,
        "--grpc-port",
        free_port(),
    ]
    environment = os.environ | {"BQEMU_ENABLE_FORMAT_EXTENSIONS": "false", "PYTHONUNBUFFERED": "1"}
    with (
        tempfile.TemporaryDirectory(prefix="kenpin-server-") as folder,
        _serving(command, "rest.listen", cwd=folder, env=environment),
    ):
        yield port


SERVERS = {"postgres": postgres, "mysql": mysql, "bigquery": bigquery}


def port_variable(name):
    return f"KENPIN_TEST_{name.upper()}_PORT"


def main(command):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    with ExitStack() as stack:
        ports = {port_variable(name): stack.enter_context(run()) for name, run in SERVERS.items()}
        environment = os.environ | {name: str(port) for name, port in ports.items()}
        return subprocess.run(command, env=environment).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
