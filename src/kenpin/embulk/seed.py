"""PATH as a config, whether it is one or names data files."""

from pathlib import Path
from typing import Any

from kenpin.embulk import is_config
from kenpin.embulk.document import Document, read_document
from kenpin.errors import KenpinError
from kenpin.language import tr


def read_seed(path: str, settings: dict[str, Any]) -> Document:
    """`settings` are load settings from the command line, which only a data file takes."""
    if not is_config(path):
        source = {"type": "file", "path": path, "parser": {"type": "auto", **settings}}
        return {"in": source, "out": {"type": "stdout"}}
    if settings:
        problem = tr(
            "`{name}` cannot be set by a flag when PATH is a config.", name=next(iter(settings))
        )
        raise KenpinError(problem, fix=tr("Set it in the config."))
    return read_document(Path(path))
