"""The keys that say how to reach PostgreSQL and MySQL, for inputs and outputs alike."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationInfo, field_validator

from kenpin.embulk.settings import Secret, Settings
from kenpin.engines import Warehouse, open_profile
from kenpin.language import tr

# JDBC properties that tune the driver or its character set. kenpin always speaks UTF-8.
_TUNING = {
    "characterEncoding",
    "connectTimeout",
    "loginTimeout",
    "loglevel",
    "rewriteBatchedStatements",
    "socketTimeout",
    "tcpKeepAlive",
    "useCompression",
    "useUnicode",
}
_LIBPQ_OPTIONS = {"sslmode", "sslrootcert", "sslcert", "sslkey"}


class Connection(Settings):
    host: str
    user: str
    password: Secret = ""
    database: str
    options: dict[str, Any] = Field(default={})

    def target(self) -> dict[str, Any]:
        """Return the connection as a dbt profile spells it."""
        raise NotImplementedError

    def table_schema(self) -> str:
        raise NotImplementedError

    def connect(self, base_dir: Path, read_only: bool = False) -> Warehouse:
        login = {"host": self.host, "user": self.user, "password": self.password}
        return open_profile(login | self.target(), base_dir, read_only)

    @field_validator("options")
    @classmethod
    def _check_options(cls, options: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        kept = _LIBPQ_OPTIONS if issubclass(cls, PostgresConnection) else set()
        for name in options.keys() - kept:
            if name not in _TUNING:
                raise ValueError(
                    tr("kenpin has no JDBC driver to pass `{name}` to. Remove it.", name=name)
                )
            if info.context is not None:
                info.context.append(f"options.{name}")
        return {name: value for name, value in options.items() if name in kept}


class PostgresConnection(Connection):
    type: Literal["postgresql"]
    port: int = 5432
    schema_name: str = Field(default="public", alias="schema")
    ssl: bool = False
    role_name: str | None = None

    def table_schema(self) -> str:
        return self.schema_name

    def target(self) -> dict[str, Any]:
        return {
            "type": "postgres",
            "port": self.port,
            "dbname": self.database,
            "schema": self.schema_name,
            "role": self.role_name,
            "search_path": '"' + self.schema_name.replace('"', '""') + '", public',
            "sslmode": "require" if self.ssl else None,
            **self.options,
        }


class MysqlConnection(Connection):
    type: Literal["mysql"]
    port: int = 3306
    ssl: Literal["disable", "enable", "verify", True, False] = "disable"

    def table_schema(self) -> str:
        return self.database

    def target(self) -> dict[str, Any]:
        ssl = self.ssl if isinstance(self.ssl, str) else "enable" if self.ssl else "disable"
        return {"type": "mysql", "port": self.port, "database": self.database, "ssl": ssl}
