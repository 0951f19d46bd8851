"""Where the records are inside an archive, a workbook or a JSON document."""

from typing import Literal

from kenpin.load.settings.base import Settings

Compression = Literal["none", "gzip", "bzip2", "zstd", "zip"]


class ContainerSettings(Settings):
    compression: Compression | None = None
    # A glob that picks files inside a zip.
    member: str = "*"
    sheet: str | None = None

    # JSON
    # A pointer to the record inside each document.
    root: str | None = None
    # Read each element of an array as a record.
    flatten_arrays: bool = True
    # Load each record whole, as a json column of this name.
    record_column: str | None = None
    invalid_escapes: Literal["fail", "skip", "unescape"] = "fail"
