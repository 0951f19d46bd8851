"""Data values inside messages, which `samples: false` keeps out."""

from collections.abc import Iterator
from contextlib import contextmanager

from kenpin.language import tr, translatable
from kenpin.redact import MASK

_LONGEST_QUOTATION = 200
WITHHELD = translatable("The message is not shown, since it may quote data and `samples` is false.")

# One entry for each block that hides. Not a context variable: a load's own threads must see it.
_hiding: list[None] = []


@contextmanager
def hiding_values(hide: bool = True) -> Iterator[None]:
    """Have the functions below leave values out, in every thread, during this block."""
    if not hide:
        yield
        return
    _hiding.append(None)
    try:
        yield
    finally:
        _hiding.pop()


def values_are_hidden() -> bool:
    return bool(_hiding)


def shown(value: str) -> str:
    """Return data, such as a key or a line of a file, as a result may hold it."""
    return MASK if _hiding else value


def quotation(value: str) -> str:
    """Return a data value as a message quotes it.

    >>> with hiding_values():
    ...     quotation("090-1234")
    '"***"'
    """
    value = shown(value)
    return f'"{value[:_LONGEST_QUOTATION]}{"..." * (len(value) > _LONGEST_QUOTATION)}"'


def engine_message(text: str) -> str:
    """Return an engine's or a library's own words, which may quote a value anywhere."""
    return tr(WITHHELD) if _hiding else text
