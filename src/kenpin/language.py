"""Messages in the user's language, from the gettext catalogues in locale/: one for each package.

A message is one whole sentence with named placeholders. Programs match on kinds and keys, never
on what these functions return.
"""

import locale
import os
import sys
from functools import cache
from pathlib import Path

CATALOGUES = Path(__file__).with_name("locale")
# After kenpin's own, in the order that gettext reads them.
_VARIABLES = ("KENPIN_LANG", "LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG")


def language() -> str:
    """Return `ja` or `en`."""
    # Windows sets none of the variables, and calls the locale Japanese_Japan.
    name = next(filter(None, map(os.environ.get, _VARIABLES)), None)
    name = name or locale.setlocale(locale.LC_CTYPE)
    return "ja" if name.lower().startswith("ja") else "en"


def tr(message: str, /, **values: object) -> str:
    """Translate a message and fill it in. Without values, its braces are plain text.

    >>> tr("{file} has no column {name!r}.", file="a.csv", name="id")
    "a.csv has no column 'id'."
    """
    text = _translation(message) or message
    return text.format(**values) if values else text


def tr_plural(one: str, many: str, count: int, /, **values: object) -> str:
    """
    >>> tr_plural("{count:,} row was lost.", "{count:,} rows were lost.", 1200)
    '1,200 rows were lost.'
    """
    # Japanese has one form for every number.
    text = _translation(one) or (one if count == 1 else many)
    return text.format(count=count, **values)


def translatable(message: str) -> str:
    """Mark a text in a table or a constant. Pass it to `tr` where it is shown."""
    return message


def catalogue_name(module: str) -> str:
    """
    >>> catalogue_name("kenpin.load.values.times"), catalogue_name("kenpin.errors")
    ('load', 'kenpin')
    """
    package = module.removeprefix("kenpin.").partition(".")[0]
    return package if package in _packages() else "kenpin"


def _translation(message: str) -> str | None:
    if (code := language()) == "en":
        return None
    # The caller's own catalogue comes first, so that a command reads only those that it needs.
    caller = sys._getframe(2).f_globals.get("__name__") or ""
    for name in (catalogue_name(caller), "results", *_packages(), "kenpin"):
        if text := _catalogue(code, name).get(message):
            return text
    return None


@cache
def _packages() -> list[str]:
    return sorted(file.parent.name for file in CATALOGUES.parent.glob("*/__init__.py"))


@cache
def _catalogue(code: str, name: str) -> dict[str, str]:
    from babel.messages.pofile import read_po

    file = CATALOGUES / code / f"{name}.po"
    if not file.is_file():
        return {}
    with file.open("rb") as source:
        return {_first(each.id): _first(each.string) for each in read_po(source) if each.id}


def _first(forms: str | tuple[str, ...] | list[str] | None) -> str:
    return forms[0] if isinstance(forms, tuple | list) else forms or ""
