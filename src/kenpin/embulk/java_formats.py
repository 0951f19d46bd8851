"""Timestamp formats with a `ruby:` or `java:` prefix, as plain Ruby formats."""

import re
from typing import Annotated

from pydantic import AfterValidator

from kenpin.language import tr

_JAVA_TOKEN = re.compile(r"'((?:[^']|'')*)'|([A-Za-z])\2*|.", re.DOTALL)
# `yy` is absent: Java reads 99 as 2099 and Ruby as 1999.
_DIRECTIVES = {
    "%Y": "y yyy yyyy u uuu uuuu",
    "%-m": "M L",
    "%m": "MM LL",
    "%b": "MMM LLL",
    "%B": "MMMM LLLL",
    "%-d": "d",
    "%d": "dd",
    "%-j": "D",
    "%j": "DDD",
    "%a": "E EE EEE",
    "%A": "EEEE",
    "%p": "a",
    "%-H": "H",
    "%H": "HH",
    "%-I": "h",
    "%I": "hh",
    "%-M": "m",
    "%M": "mm",
    "%-S": "s",
    "%S": "ss",
    "%z": "X XX x xx Z ZZ ZZZ",
    "%:z": "XXX xxx ZZZZZ",
    "%Z": "z zz zzz VV",
}
_RUBY = {java: ruby for ruby, spellings in _DIRECTIVES.items() for java in spellings.split()}
_RUBY |= {"S" * digits: f"%{digits}N" for digits in range(1, 10)}


def to_ruby(time_format: str) -> str:
    """
    >>> to_ruby("java:yyyy-MM-dd'T'HH:mm:ss.SSSXXX"), to_ruby("ruby:%F")
    ('%Y-%m-%dT%H:%M:%S.%3N%:z', '%F')
    """
    if time_format.startswith("java:"):
        return _JAVA_TOKEN.sub(_translate, time_format.removeprefix("java:"))
    return time_format.removeprefix("ruby:")


def _translate(token: re.Match[str]) -> str:
    if token[1] is not None:
        return (token[1].replace("''", "'") or "'").replace("%", "%%")
    if token[0] in _RUBY:
        return _RUBY[token[0]]
    if token[2] or token[0] in "[]{}#'":
        raise ValueError(
            tr(
                "`{token}` in a `java:` format is not supported. Write a Ruby format, such as "
                "'%Y-%m-%d %H:%M:%S'.",
                token=token[0],
            )
        )
    return token[0].replace("%", "%%")


TimeFormat = Annotated[str, AfterValidator(to_ruby)]
