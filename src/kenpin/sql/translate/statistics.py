"""Variances and standard deviations, worked out exactly from the list of a group's values.

An engine rounds on the way, so a result's last digits are marked as lost.
"""

import math
import statistics
from collections.abc import Callable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import partial

from kenpin.sql.translate.arithmetic import WIDE_PLACES, Number, is_long, rounded
from kenpin.sql.translate.library import Library, Signatures, sure

# By name: the variance, and whether its root is taken.
SPREADS: dict[str, tuple[Callable[[list[Fraction]], Fraction], bool]] = {
    **dict.fromkeys(("variance", "var_samp"), (statistics.variance, False)),
    **dict.fromkeys(("stddev", "stddev_samp"), (statistics.variance, True)),
    "var_pop": (statistics.pvariance, False),
    "stddev_pop": (statistics.pvariance, True),
}


def add_spreads(library: Library, returns: Signatures) -> None:
    """Each takes one of the values, for its type, and then the list."""
    for name in SPREADS:
        library.add(name, returns, partial(_spread, library, name))


def _spread(library: Library, name: str, _: Number, values: Sequence[Number]) -> Decimal | None:
    variance, is_root = SPREADS[name]
    if len(values) == 1 and variance is statistics.variance:
        return None
    result = variance(list(map(Fraction, values)))
    if is_root:
        result = Fraction(math.isqrt(math.floor(result * 10**60)), 10**30)
    sure(not result or result >= Fraction(1, 10**5))
    if is_long(number := rounded(result, WIDE_PLACES)):
        library.lost_digits |= {Decimal, float}
    return number
