"""Where the records are inside an archive, a workbook or a JSON document."""

from typing import Literal

from kenpin.load.settings.base import Settings, Texts

Compression = Literal["none", "gzip", "bzip2", "zstd", "zip"]


class ContainerSettings(Settings):
    compression: Compression | None = None
    # A glob that picks files inside a zip.
    member: str = "*"
    # The environment variable that holds a zip's password.
    password_env: str = "KENPIN_ZIP_PASSWORD"
    # Names or globs. Several sheets are read as several files are.
    sheet: Texts = []
    # Which cells that are merged down rows are repeated in each.
    fill_merged: Literal["labels", "all", "none"] = "labels"

    # JSON
    # A pointer to the record inside each document.
    root: str | None = None
    # Read each element of an array as a record.
    flatten_arrays: bool = True
    # Load each record whole, as a json column of this name.
    record_column: str | None = None
    invalid_escapes: Literal["fail", "skip", "unescape"] = "fail"
