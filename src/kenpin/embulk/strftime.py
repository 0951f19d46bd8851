"""Ruby's strftime on Arrow arrays."""

import calendar
import re
from collections.abc import Callable

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.embulk.zones import offsets_at
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.load.values.zones import find_zone

_DIRECTIVE = re.compile(r"%([-0_^]?)(\d{0,2})(:?)(.?)", re.DOTALL)
_SHORTHANDS = {
    "F": "%Y-%m-%d",
    "T": "%H:%M:%S",
    "X": "%H:%M:%S",
    "D": "%m/%d/%y",
    "x": "%m/%d/%y",
    "R": "%H:%M",
    "r": "%I:%M:%S %p",
    "c": "%a %b %e %H:%M:%S %Y",
}
_LITERALS = {"%": "%", "n": "\n", "t": "\t"}
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def _modulo(numbers: pa.Array, divisor: int) -> pa.Array:
    return pc.subtract(numbers, pc.multiply(pc.divide(numbers, divisor), divisor))


def _hour_of_12(times: pa.Array) -> pa.Array:
    return pc.add(_modulo(pc.add(pc.hour(times), 11), 12), 1)


# The number, its width and its padding.
_NUMBERS: dict[str, tuple[Callable[[pa.Array], pa.Array], int, str]] = {
    "Y": (pc.year, 4, "0"),
    "C": (lambda times: pc.divide(pc.year(times), 100), 2, "0"),
    "y": (lambda times: _modulo(pc.year(times), 100), 2, "0"),
    "G": (pc.iso_year, 4, "0"),
    "V": (pc.iso_week, 2, "0"),
    "m": (pc.month, 2, "0"),
    "d": (pc.day, 2, "0"),
    "e": (pc.day, 2, " "),
    "j": (pc.day_of_year, 3, "0"),
    "u": (lambda times: pc.day_of_week(times, count_from_zero=False), 1, "0"),
    "w": (lambda times: pc.day_of_week(times, week_start=7), 1, "0"),
    "H": (pc.hour, 2, "0"),
    "k": (pc.hour, 2, " "),
    "I": (_hour_of_12, 2, "0"),
    "l": (_hour_of_12, 2, " "),
    "M": (pc.minute, 2, "0"),
    "S": (pc.second, 2, "0"),
}
_NAMES: dict[str, tuple[Callable[[pa.Array], pa.Array], list[str]]] = {
    "B": (pc.month, list(calendar.month_name)),
    "b": (pc.month, list(calendar.month_abbr)),
    "h": (pc.month, list(calendar.month_abbr)),
    "A": (pc.day_of_week, list(calendar.day_name)),
    "a": (pc.day_of_week, list(calendar.day_abbr)),
    "p": (pc.hour, ["AM"] * 12 + ["PM"] * 12),
    "P": (pc.hour, ["am"] * 12 + ["pm"] * 12),
}


def strftime(times: pa.Array, time_format: str, zone: str = "UTC") -> pa.Array:
    """Format instants as they are in `zone`, and wall-clock times as they stand.

    >>> times = pa.array([1422354229_500000], pa.timestamp("us", "UTC"))
    >>> strftime(times, "%F %T.%L %:z", "Japan")[0].as_py()
    '2015-01-27 19:23:49.500 +09:00'
    """
    return _Clock(times, zone).format(time_format)


def _padded(numbers: pa.Array, width: int, padding: str = "0") -> pa.Array:
    return pc.utf8_lpad(numbers.cast(pa.string()), width, padding)


class _Clock:
    def __init__(self, times: pa.Array, zone: str) -> None:
        self.times, self.zone = times, zone if times.type.tz else None
        self.per_second = TICKS_PER_SECOND[times.type.unit]
        self.ticks = times.cast(pa.int64()).fill_null(0).to_numpy()
        self.offsets = offsets_at(self.ticks // self.per_second, find_zone(self.zone or "UTC"))
        wall = self.ticks + self.offsets * self.per_second
        self.wall = pa.array(wall, pa.timestamp(times.type.unit))

    def format(self, time_format: str) -> pa.Array:
        pieces, position = [pc.if_else(self.times.is_valid(), "", None)], 0
        for directive in _DIRECTIVE.finditer(time_format):
            pieces += [time_format[position : directive.start()], self._render(directive)]
            position = directive.end()
        return pc.binary_join_element_wise(*pieces, time_format[position:], "")

    def _render(self, directive: re.Match[str]) -> pa.Array | str:
        flag, digits, colon, letter = directive.groups()
        if letter in _NUMBERS:
            number, width, padding = _NUMBERS[letter]
            width = 0 if flag == "-" else int(digits or width)
            return _padded(number(self.wall), width, {"0": "0", "_": " "}.get(flag, padding))
        if letter in _NAMES:
            index, names = _NAMES[letter]
            return pa.array(map(str.upper, names) if flag == "^" else names).take(index(self.wall))
        if letter in _SHORTHANDS:
            return self.format(_SHORTHANDS[letter])
        if letter in _LITERALS:
            return _LITERALS[letter]
        if letter in ("N", "L"):
            nine = _padded(pa.array(self.ticks % self.per_second * (10**9 // self.per_second)), 9)
            width = int(digits or (9 if letter == "N" else 3))
            return pc.utf8_rpad(pc.utf8_slice_codeunits(nine, 0, width), width, "0")
        if letter not in ("s", "Q", "z", "Z"):
            problem = tr(
                "`{directive}` is not a timestamp directive that kenpin writes.",
                directive=directive[0],
            )
            raise KenpinError(problem, fix=tr("Write %% for a percent sign."))
        if self.zone is None:
            raise KenpinError(
                tr(
                    "`{directive}` needs a time zone, and these times have none.",
                    directive=directive[0],
                ),
                fix=tr("Remove it from the format, or give the column `type: timestamp`."),
            )
        if letter in ("s", "Q"):
            seconds, rest = divmod(self.ticks, self.per_second)
            count = seconds if letter == "s" else seconds * 1000 + rest * 1000 // self.per_second
            return pa.array(count).cast(pa.string())
        if letter == "Z" and self.zone == "UTC":
            return "UTC"
        return self._offset(":" if letter == "Z" else colon)

    def _offset(self, colon: str) -> pa.Array:
        def spell(offset: int) -> str:
            minutes, seconds = divmod(abs(offset), 60)
            # Local mean times, such as Tokyo's before 1888, are not whole minutes from UTC.
            parts = [*divmod(minutes, 60), *([seconds] if seconds else [])]
            return ("-" if offset < 0 else "+") + colon.join(f"{part:02}" for part in parts)

        encoded = pa.array(self.offsets).dictionary_encode()
        spellings = pa.array(map(spell, encoded.dictionary.to_pylist()), pa.string())
        return spellings.take(encoded.indices)
