"""The columns of a UNION, in which an engine gives a bare literal the type of the other rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest

from sqlglot import exp

from kenpin.sql.translate.quoting import quoted


@dataclass(frozen=True)
class UnionColumn:
    arms: list[exp.Expr]
    # Each arm's item at this place.
    items: list[exp.Expr]
    place: int

    @property
    def cells(self) -> list[exp.Expr]:
        return [item.unalias() for item in self.items]

    def sample(
        self, is_bare: Callable[[exp.Expr], bool], write: Callable[[exp.Expr], str]
    ) -> str | None:
        """Return SQL of the type of the first cell that is not bare, if there is one."""
        typed = (
            pair
            for pair in zip(self.arms, self.items, strict=True)
            if not is_bare(pair[1].unalias())
        )
        arm, item = next(typed, (None, None))
        if arm is None or item is None:
            return None
        if isinstance(cell := item.unalias(), exp.Cast):
            return write(exp.Cast(this=exp.Null(), to=cell.to.copy()))
        # After a star, a column's place in the text is not its place in the result.
        is_shifted = any(
            other.is_star and is_bare(cell)
            for other, cell in zip(self.arms, self.cells, strict=True)
        )
        if is_shifted and (item.is_star or not item.output_name):
            return None
        column = quoted(item.output_name) if is_shifted else f"#{self.place + 1}"
        return f"(select {column} from ({write(arm.copy())}))"


def columns_of(union: exp.SetOperation) -> Iterator[UnionColumn]:
    """Yield nothing for a part of a longer union, which is taken as a whole."""
    outer = union.find_ancestor(exp.With)
    if (
        type(union.parent) is type(union)
        or union.args.get("by_name")
        or (outer and outer.recursive)
    ):
        return
    # Its WITH, ORDER BY and LIMIT are among its parts too.
    arms = [part for part in union.flatten() if part.arg_key in ("this", "expression")]
    listed = [getattr(arm, "selects", ()) for arm in arms]
    for place, items in enumerate(zip_longest(*listed, fillvalue=exp.Star())):
        yield UnionColumn(arms, list(items), place)
