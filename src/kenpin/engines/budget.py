"""What kenpin's own queries may scan in one run, on an engine that bills for it."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from decimal import Decimal

from kenpin.engines.errors import QueryError
from kenpin.errors import KenpinError
from kenpin.language import tr

DEFAULT_LIMIT = 100 * 2**30
_PREFIXES = "KMGTP"
_is_exempt = ContextVar("is_exempt", default=False)


def size_text(count: int) -> str:
    """
    >>> size_text(999), size_text(3 * 2**29)
    ('999 B', '1.5 GiB')
    """
    power = min(max(count.bit_length() - 1, 0) // 10, len(_PREFIXES))
    return f"{count / 1024**power:.1f} {_PREFIXES[power - 1]}iB" if power else f"{count} B"


def parse_size(text: str) -> int:
    """
    >>> parse_size("1.5 GiB"), parse_size("2tb"), parse_size("0")
    (1610612736, 2000000000000, 0)
    """
    match = re.fullmatch(rf"(\d+(?:\.\d+)?) *(?:([{_PREFIXES}])(I?)B|B)?", text.strip().upper())
    if not match:
        raise KenpinError(
            tr("`{text}` is not a size.", text=text), fix=tr("Write one such as 500GiB or 2TiB.")
        )
    power = _PREFIXES.index(match[2]) + 1 if match[2] else 0
    return int(Decimal(match[1]) * (1024 if match[3] else 1000) ** power)


class OverBudgetError(QueryError):
    """A query was not run, because of its price."""

    def __init__(self, price: int, left: int, limit: int) -> None:
        super().__init__(
            tr(
                "The query would scan {price}, and {left} is left of this run's scan budget of "
                "{limit}, so it was not run.",
                price=size_text(price),
                left=size_text(left),
                limit=size_text(limit),
            ),
            fix=tr("Raise the budget with --scan-budget, or select fewer models."),
        )
        self.price, self.left = price, left


class ScanBudget:
    """A run's connections and threads share one."""

    def __init__(self, limit: int = DEFAULT_LIMIT) -> None:
        self.limit = limit
        # All that has been scanned, by exempt statements too.
        self.scanned = 0
        self._charged = 0
        self._lock = threading.Lock()

    def reserve(self, estimate: int) -> int | None:
        """Set a query's estimate aside and return what is left, or raise `OverBudgetError`."""
        if _is_exempt.get():
            return None
        with self._lock:
            left = max(self.limit - self._charged, 0)
            if estimate > left:
                raise OverBudgetError(estimate, left, self.limit)
            self._charged += estimate
            return left - estimate

    def settle(self, estimate: int, scanned: int) -> None:
        """Replace a query's estimate, which is an upper bound, with what it did scan."""
        with self._lock:
            self.scanned += scanned
            if not _is_exempt.get():
                self._charged += scanned - estimate


@contextmanager
def outside_budget() -> Iterator[None]:
    """Exempt this thread's statements: a load is work that the user asked for, as dbt's is."""
    token = _is_exempt.set(True)
    try:
        yield
    finally:
        _is_exempt.reset(token)
