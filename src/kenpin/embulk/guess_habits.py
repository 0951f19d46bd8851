"""What Embulk guesses beyond kenpin's own inference. A seed config gets these too.

Each is a likely reading rather than a certain one, so it is made only where it is written into
a config for the user to see.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kenpin.embulk.guess_parsers import Findings
from kenpin.embulk.guess_rows import texts_in
from kenpin.engines.values import parquet_batches
from kenpin.errors import DataError
from kenpin.load.cells import looks_like_value
from kenpin.load.settings.values import ColumnSpec
from kenpin.load.values.column import convert_text

Sample = Callable[[dict[str, Any]], pa.Table | None]

_NULL_STRINGS = ["null", "NULL", "#N/A", r"\N"]
_DAY = r"(19|20)\d{6}"
# The type that a column may also have, if all its values have this form and read as it.
_HIDDEN_TYPES = {
    "long": [
        (_DAY, {"type": "timestamp", "format": "%Y%m%d"}),
        (_DAY + r"\d{6}", {"type": "timestamp", "format": "%Y%m%d%H%M%S"}),
    ],
    "string": [
        (r"(?s)(\{.*\}|\[.*\])", {"type": "json"}),
        # Few enough digits for a double to hold.
        (r"[-+]?((0|[1-9]\d{0,6})\.\d{1,8}([eE][-+]?\d\d?)?|NaN|Infinity)", {"type": "double"}),
    ],
}


def embulk_dialect(settings: dict[str, Any], sample: Sample) -> dict[str, Any]:
    """Return the settings for padded fields and single quotes, if the first rows have them."""
    cells, found = _cells(sample(settings)), dict[str, Any]()
    if "trim" not in settings and not settings.get("stray_quotes"):
        padded = (cell.strip(" ") for cell in cells if cell != cell.strip(" "))
        found |= {"trim": True} if any(map(looks_like_value, padded)) else {}
    if "quote" not in settings and any(len(c) > 1 and c[0] == c[-1] == "'" for c in cells):
        for escape in [settings["escape"]] if "escape" in settings else ["", '"', "\\"]:
            single = {"quote": "'", "escape": escape}
            read = _cells(sample(settings | found | single))
            if len(read) == len(cells) and not any(cell.startswith('"') for cell in read):
                return found | single
    return found


def embulk_markers(parquet: Path) -> dict[str, list[str]]:
    """Return Embulk's usual null strings, by the text column that has them."""
    return {name: found for name, found in texts_in(parquet, _NULL_STRINGS).items() if found}


def embulk_types(findings: Findings) -> dict[str, dict[str, str]]:
    """Return the columns that Embulk would type otherwise, each with that type."""
    types: dict[str, dict[str, str]] = {}
    for column in findings.result.columns:
        if column.type in ("date", "datetime") and column.format:
            is_short = _all_match(_texts(findings.parquet, column.name), r"[^.]*\.\d{3}0*")
            time_format = column.format.replace("%N", "%L") if is_short else column.format
            types[column.name] = {"type": "timestamp", "format": time_format}
        elif column.type == "time":
            types[column.name] = {"type": "string"}
        elif findings.shared("format") == "csv":
            for form, reading in _HIDDEN_TYPES.get(column.type, []):
                if _all_read_as(_texts(findings.parquet, column.name), form, reading):
                    types[column.name] = reading
    return types


def _cells(rows: pa.Table | None) -> list[str]:
    columns = rows.columns if rows is not None else []
    return [cell for column in columns for cell in column.to_pylist() if cell is not None]


def _texts(parquet: Path, name: str) -> Iterator[pa.Array]:
    with pq.ParquetFile(parquet) as file:
        index = file.schema_arrow.names.index(name)
        yield from (batch[index].drop_null().cast(pa.string()) for batch in parquet_batches(file))


def _all_match(batches: Iterable[pa.Array], form: str) -> bool:
    return not any(pc.match_substring_regex(text, f"^{form}$").false_count for text in batches)


def _all_read_as(batches: Iterator[pa.Array], form: str, reading: dict[str, str]) -> bool:
    values = 0
    for text in batches:
        if not _all_match([text], form):
            return False
        try:
            convert_text(text, "", ColumnSpec.model_validate({**reading, "timezone": "UTC"}))
        except DataError:
            return False
        values += len(text)
    return values > 0
