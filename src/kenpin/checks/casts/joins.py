"""Losses in the keys of a join. Such a row finds no partner, so it is counted before the join."""

from itertools import takewhile

from sqlglot import exp

from kenpin.checks.casts.downstream_filters import Conditions, Rows
from kenpin.checks.casts.expression_marks import Evaluation, ExpressionMarks
from kenpin.checks.casts.marks import CLEAN, Frame, Mark, choose, counted_in, either
from kenpin.sql.tree import (
    all_in,
    is_inside,
    operands_of,
    rows_from,
    sources_of,
    sources_read,
)


def is_join_in_where(condition: exp.Expr) -> bool:
    """Whether a condition is all that ties two tables, or a subquery and its outer row."""
    if not isinstance(condition, exp.EQ):
        return False
    sources = sources_read(condition)
    return len(sources) > 1 and any(
        source.parent_select is not condition.parent_select or _is_crossed(source)
        for source in sources
    )


def _is_crossed(source: exp.Expr) -> bool:
    is_table = isinstance(source, exp.Table | exp.Subquery) and not sources_read(source)
    return is_table and isinstance(source.parent, exp.Join) and not source.parent.args.get("on")


class Joins:
    def __init__(self, values: ExpressionMarks) -> None:
        self._values = values
        self._conditions = Conditions(values)

    def of_keys(self, condition: exp.Expr, evaluation: Evaluation) -> Mark:
        """Count each part of a join's condition in the rows of the one table that it reads."""
        found = []
        waiting: list[tuple[exp.Expr, list[exp.Expr]]] = [(condition, [])]
        while waiting:
            part, guards = waiting.pop()
            if (mark := self._values.of(part, evaluation)) is CLEAN:
                continue
            sources = sources_read(part)
            if not sources:
                found.append(Mark(elsewhere=mark.elsewhere))
            elif len(sources) == 1 or isinstance(part, exp.Query):
                for guard in guards:
                    if all_in(sources_read(guard), sources[:1]):
                        mark = choose([(guard, mark)])
                rows = _rows_before(condition, sources[0])
                found.append(counted_in(self.frame(condition, rows), mark))
            elif isinstance(part, exp.And):
                siblings = operands_of(part, exp.And)
                sound = [other for other in siblings if self._values.of(other, evaluation) is CLEAN]
                waiting += [(sibling, guards + sound) for sibling in siblings]
            elif isinstance(part, exp.If):
                waiting += [(part.this, guards), (part.args["true"], [*guards, part.this])]
                waiting += [(part.args["false"], guards)] if part.args.get("false") else []
            else:
                waiting += [(child, guards) for child in part.iter_expressions()]
        return either(found)

    def of_table_function(self, source: exp.Expr, evaluation: Evaluation) -> Mark:
        """Count what UNNEST or the like is given: a lost list yields no rows to count in."""
        if isinstance(source, exp.Table) and isinstance(source.this, exp.Identifier):
            return CLEAN
        mark = either(self._values.of(child, evaluation) for child in source.iter_expressions())
        if mark is CLEAN:
            return mark
        read = sources_read(source)
        owner = read[0].parent_select if read else source.parent_select
        assert owner is not None
        before = takewhile(lambda other: not is_inside(source, other), sources_of(owner))
        return counted_in(self.frame(source, Rows(owner, list(before), source)), mark)

    def frame(self, place: exp.Expr, rows: Rows) -> Frame:
        def narrower() -> exp.Select:
            return rows_from(rows.sources, self._conditions.all(rows))

        def near() -> exp.Select:
            return rows_from(rows.sources, self._conditions.near(rows))

        return Frame(place, near, Frame(place, narrower))


def _rows_before(condition: exp.Expr, source: exp.Expr) -> Rows:
    """Return the rows of a source that this condition decides about."""
    owner = source.parent_select
    assert owner is not None
    sources = sources_of(owner)
    position = next(index for index, other in enumerate(sources) if other is source)
    join = next((one for one in owner.args.get("joins") or [] if is_inside(condition, one)), None)
    if join and join.this is not source:
        kept = sources[: (join.index or 0) + 1]
    elif not join and owner is not condition.parent_select:
        kept = sources
    else:
        kept = sources[: position + 1] if sources_read(source) else [source]
    return Rows(owner, kept, condition)
