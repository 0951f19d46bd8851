"""Flags that several commands share."""

from enum import StrEnum
from typing import Annotated

import typer


class OutputFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class LoadMode(StrEnum):
    REPLACE = "replace"
    APPEND = "append"
    MERGE = "merge"
    BY_FILE = "by_file"


FormatOption = Annotated[OutputFormat, typer.Option("--format", help="How to print the result.")]
DbtWarnErrorOption = Annotated[
    bool,
    typer.Option(
        "--warn-error",
        envvar=["DBT_ENGINE_WARN_ERROR", "DBT_WARN_ERROR"],
        help="Treat the audit's warnings, and dbt's, as errors.",
    ),
]
FailFastOption = Annotated[
    bool, typer.Option("--fail-fast", "-x", help="Stop at the first failure.")
]
AcceptSchemaChangeOption = Annotated[
    bool,
    typer.Option(
        "--accept-schema-change", help="Let a load change the columns or types of its destination."
    ),
]
