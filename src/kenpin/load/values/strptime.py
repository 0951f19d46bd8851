"""Ruby's strptime formats as patterns with the groups that `moments` reads."""

import re

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.load.values.moments import MONTHS

_WEEKDAYS = ("sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday")


def _names(words: tuple[str, ...]) -> str:
    return "(?i:" + "|".join(f"{word[:3]}(?:{word[3:]})?" for word in words) + ")"


MONTH_NAME = f"(?P<month_name>{_names(MONTHS)})"
_ZONE = (
    r"(?P<zone>(?i:gmt|utc?)?[-+]\d[\d:]*|[A-Za-z]+(?:/[\w+-]+)*"
    r"(?i: (?:standard|daylight) time| dst)?)"
)
_SHORTHANDS = {
    "c": "%a %b %e %H:%M:%S %Y",
    "D": "%m/%d/%y",
    "x": "%m/%d/%y",
    "F": "%Y-%m-%d",
    "R": "%H:%M",
    "r": "%I:%M:%S %p",
    "T": "%H:%M:%S",
    "X": "%H:%M:%S",
    "v": "%e-%b-%Y",
    "+": "%a %b %e %H:%M:%S %Z %Y",
    "n": " ",
    "t": " ",
}
_PATTERNS = {
    # Ruby would read 23 as the year 23, which no file means.
    "Y": r"(?P<year>\d{4})",
    "C": r"(?P<century>\d\d)",
    "y": r"(?P<short_year>\d\d?)",
    "m": r"(?P<month>\d\d?)",
    "Bbh": MONTH_NAME,
    "de": r" ?(?P<day>\d\d?)",
    "j": r"(?P<day_of_year>\d{1,3})",
    "Hk": r" ?(?P<hour>\d\d?)",
    "Il": r" ?(?P<hour12>\d\d?)",
    "pP": r"(?P<meridiem>(?i:[ap](?:m|\.m\.)))",
    "M": r"(?P<minute>\d\d?)",
    "S": r"(?P<second>\d\d?)",
    "LNf": r"(?P<fraction>\d+)",
    "zZ": _ZONE,
    "s": r"(?P<epoch>-?\d{1,15})",
    "Q": r"(?P<epoch_ms>-?\d{1,18})",
    "Aa": _names(_WEEKDAYS),
    "%": "%",
}
_DIRECTIVES = {letter: pattern for letters, pattern in _PATTERNS.items() for letter in letters}
_TOKEN = re.compile(r"%[-0_^#:]*\d*(.?)|(\s+)|.", re.DOTALL)
_FIXED_WIDTHS = {r"\d\d?)": r"\d\d)", r"\d{1,3})": r"\d{3})"}


def format_pattern(time_format: str) -> str:
    """Return the pattern of a format. It has to match a value whole.

    >>> re.fullmatch(format_pattern("%d-%b-%y"), "06-DEC-99").groupdict()
    {'day': '06', 'month_name': 'DEC', 'short_year': '99'}
    """
    expanded = _TOKEN.sub(lambda token: _SHORTHANDS.get(token[1] or "", token[0]), time_format)
    pieces = []
    for token in _TOKEN.finditer(expanded):
        if token[1] is None:
            is_mark = token[0].isascii() and not token[0].isalnum()
            pieces.append(
                r"\s*" if token[2] else f"\\x{ord(token[0]):02x}" if is_mark else token[0]
            )
        elif token[1] in _DIRECTIVES:
            pieces.append(_DIRECTIVES[token[1]])
        else:
            raise KenpinError(
                tr(
                    "the format `{time_format}` has the unknown directive `{token}`.",
                    time_format=time_format,
                    token=token[0],
                ),
                fix=tr("Use these: %{letters}", letters=" %".join([*_DIRECTIVES, *_SHORTHANDS])),
            )
    # Between two numbers with nothing to part them, only the full width is certain.
    for index, following in enumerate(pieces[1:]):
        if re.match(r"(?: \?)?\(\?P<\w+>\\d", following):
            for loose, fixed in _FIXED_WIDTHS.items():
                pieces[index] = pieces[index].replace(loose, fixed)
    pattern = "".join(pieces)
    groups = re.findall(r"\(\?P<(\w+)>", pattern)
    if not groups or len(set(groups)) < len(groups):
        raise KenpinError(
            tr(
                "the format `{time_format}` names a part of a time twice, or no part at all.",
                time_format=time_format,
            ),
            fix=tr("Write it as in %Y-%m-%d %H:%M:%S."),
        )
    return pattern
