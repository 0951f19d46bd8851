"""Time zones by name or offset, and wall-clock times placed in them."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
from numpy.typing import NDArray

from kenpin.errors import KenpinError
from kenpin.language import tr

DAY = 86_400
_EPOCH = datetime(1970, 1, 1)
_OFFSET = re.compile(
    r"(?:gmt|utc|ut)?([-+])(?:(\d\d?)(?::(\d\d)(?::(\d\d))?)?|(\d\d)(\d\d)(\d\d)?)"
)
# Hours east of UTC. Where an abbreviation has several meanings, it has Ruby's.
_NAMES_BY_HOURS = {
    -11: "sst",
    -10: "hst hast hawaiian",
    -9: "akst hadt alaskan",
    -8: "pst akdt pacific",
    -7: "mst pdt mountain",
    -6: "cst mdt central",
    -5: "est cdt eastern",
    -4: "ast edt atlantic",
    -3.5: "nst newfoundland",
    -3: "adt art brt",
    -2.5: "ndt",
    0: "z ut utc gmt wet greenwich",
    1: "bst cet met wat west",
    2: "cest mest eet cat sast",
    3: "eest msk eat",
    4: "gst",
    5: "pkt",
    5.5: "ist india",
    7: "ict wib",
    8: "awst hkt sgt pht china",
    9: "jst kst tokyo osaka sapporo korea",
    9.5: "acst",
    10: "aest",
    10.5: "acdt",
    11: "aedt",
    12: "nzst",
    13: "nzdt",
}
_SECONDS_BY_NAME = {
    name: int(hours * 3600) for hours, names in _NAMES_BY_HOURS.items() for name in names.split()
}


def fixed_offset(name: str) -> int | None:
    """Return the seconds east of UTC that an offset or an abbreviation stands for.

    >>> [fixed_offset(name) for name in ("+09:00", "PDT", "Mountain Daylight Time", "Japan")]
    [32400, -25200, -21600, None]
    """
    name = name.lower()
    if match := _OFFSET.fullmatch(name):
        hours, minutes, seconds = (int(match[i] or match[i + 3] or 0) for i in (2, 3, 4))
        if hours > 23 or minutes > 59 or seconds > 59:
            return None
        return (hours * 3600 + minutes * 60 + seconds) * (-1 if match[1] == "-" else 1)
    base, _, season = name.partition(" ")
    shift = {"": 0, "standard time": 0, "daylight time": 3600, "dst": 3600}.get(season)
    return None if shift is None or base not in _SECONDS_BY_NAME else _SECONDS_BY_NAME[base] + shift


@cache
def _regions() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones() - {"localtime", "Factory"}}


def find_region(name: str) -> ZoneInfo | None:
    region = _regions().get(name.lower())
    return ZoneInfo(region) if region else None


def find_zone(name: str) -> tzinfo:
    """Return the zone that a config names: Asia/Tokyo, Japan, JST or +09:00."""
    if name.upper() != "UTC" and (region := find_region(name)):
        return region
    offset = fixed_offset(name)
    if offset is None:
        raise KenpinError(
            tr("`{name}` is not a time zone.", name=name),
            fix=tr(
                'Write a name such as Asia/Tokyo or UTC, or an offset in quotes, such as "+09:00".'
            ),
        )
    return timezone(timedelta(seconds=offset))


def offsets_in(
    zone: tzinfo, wall: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Return each wall-clock second's UTC offset, and whether it has exactly one.

    It has none or two when the clocks change. Arrow's own zone rules end in 2037.
    """

    def offsets_at(seconds: NDArray[np.int64], fold: int) -> NDArray[np.int64]:
        moments = (
            (_EPOCH + timedelta(seconds=each)).replace(fold=fold) for each in seconds.tolist()
        )
        found = [(zone.utcoffset(moment) or timedelta()).total_seconds() for moment in moments]
        return np.array(found, np.int64)

    days, day_of = np.unique(wall // DAY, return_inverse=True)
    at_start = offsets_at(days * DAY, fold=0)
    offsets, is_single = at_start[day_of], np.ones(len(wall), np.bool_)
    changing = (at_start != offsets_at(days * DAY + DAY - 1, fold=1))[day_of]
    offsets[changing] = offsets_at(wall[changing], fold=0)
    is_single[changing] = offsets[changing] == offsets_at(wall[changing], fold=1)
    return offsets, is_single
