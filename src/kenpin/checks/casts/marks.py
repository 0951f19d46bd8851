"""Marks: SQL that runs beside a value, and is NULL unless a conversion spoiled that value."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlglot import exp

from kenpin.checks.casts.conversions import Conversion
from kenpin.sql.tree import fill

# Between the values of rows that were merged into one.
SEPARATOR = "\x1e"
LONGEST_LIST = 4000
# What a mark holds: the values of spoiled rows, their count, or the first of their days.
MarkContent = Literal["value", "rows", "day"]


@dataclass(frozen=True)
class MarkRequest:
    """What a mark is to hold, and for which output."""

    content: MarkContent
    # The output column whose settings apply.
    column: str | None = None
    # Other conversions are left out.
    only: frozenset[Conversion] | None = None

    def nothing(self) -> exp.Expr:
        return fill("CAST(NULL AS BIGINT)" if self.content == "rows" else "CAST(NULL AS TEXT)")

    def zero(self) -> exp.Expr:
        """A stand-in for NULL, for functions that would skip it."""
        return exp.convert(0 if self.content == "rows" else "")


@dataclass(frozen=True, eq=False)
class Site:
    """One place where a conversion is evaluated, and the tests for its loss."""

    conversion: Conversion
    node: exp.Expr
    tests: Sequence[exp.Expr]
    # The loss is an error of the engine's, which no setting can accept.
    raises: bool = False


@dataclass(frozen=True, eq=False)
class Frame:
    """A set of rows to count in."""

    # Whose CTEs it may read.
    place: exp.Expr
    # A SELECT with no outputs yet. Call it after the marks are written: they add columns.
    rows: Callable[[], exp.Select]
    # The same, without the rows that the model drops later. Dearer, so only asked after a loss.
    narrower: "Frame | None" = None


@dataclass(frozen=True, eq=False)
class Mark:
    # None if nothing can spoil the value in this row.
    write: Callable[[MarkRequest], exp.Expr] | None = None
    sites: frozenset[Site] = frozenset()
    # Losses that bear on the value but must be counted in other rows, as a join's keys are.
    elsewhere: frozenset[tuple[Frame, "Mark"]] = frozenset()
    # Whether one row here can stand for several of the rows that were converted.
    merged: bool = False

    def sql(self, request: MarkRequest) -> exp.Expr:
        return self.write(request) if self.write else request.nothing()


CLEAN = Mark()


def derived(
    parts: Iterable[Mark], write: Callable[[MarkRequest], exp.Expr], merges: bool = False
) -> Mark:
    """Return the mark that `write` makes out of these."""
    parts = [part for part in parts if part is not CLEAN]
    if not parts:
        return CLEAN
    return Mark(
        write if any(part.write for part in parts) else None,
        frozenset(site for part in parts for site in part.sites),
        frozenset(other for part in parts for other in part.elsewhere),
        any(part.write and (merges or part.merged) for part in parts),
    )


def counted_in(frame: Frame, mark: Mark) -> Mark:
    return mark if mark is CLEAN else Mark(elsewhere=frozenset([(frame, mark)]))


def either(marks: Iterable[Mark]) -> Mark:
    parts = list(dict.fromkeys(marks))

    def write(request: MarkRequest) -> exp.Expr:
        first, *others = (part.sql(request) for part in parts if part.write)
        return exp.Coalesce(this=first, expressions=others) if others else first

    return derived(parts, write)


def choose(cases: Sequence[tuple[exp.Expr, Mark]], otherwise: Mark = CLEAN) -> Mark:
    """Return the mark of the first case whose condition holds."""

    def write(request: MarkRequest) -> exp.Expr:
        needed = list(cases)
        while needed and not needed[-1][1].write and not otherwise.write:
            needed.pop()
        if not needed:
            return otherwise.sql(request)
        ifs = [exp.If(this=condition.copy(), true=mark.sql(request)) for condition, mark in needed]
        return exp.Case(ifs=ifs, default=otherwise.sql(request) if otherwise.write else None)

    return derived([*(mark for _, mark in cases), otherwise], write)


def only_if(tests: Sequence[exp.Expr], value: exp.Expr) -> exp.Expr:
    """Nest the tests, since CASE is the one form whose order every engine keeps."""
    for test in reversed(tests):
        value = exp.Case(ifs=[exp.If(this=test.copy(), true=value)])
    return value


def over_group(mark: Mark) -> Mark:
    """Return the mark of a value that an aggregate makes from the rows of its group."""

    def write(request: MarkRequest) -> exp.Expr:
        if request.content != "value":
            return fill("SUM(:m)" if request.content == "rows" else "MIN(:m)", m=mark.sql(request))
        listed = exp.GroupConcat(this=mark.sql(request), separator=exp.convert(SEPARATOR))
        return fill(f"NULLIF(SUBSTRING(:listed, 1, {LONGEST_LIST}), '')", listed=listed)

    return derived([mark], write, merges=True)
