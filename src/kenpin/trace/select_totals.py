"""What a SELECT's joins, filters, groups and expressions each do to a total."""

from collections.abc import Iterator

from sqlglot import exp

from kenpin.language import tr, translatable
from kenpin.results.trace import Cause
from kenpin.sql.tree import bare, fill, is_grouped, sources_of
from kenpin.trace.amounts import Total, as_number
from kenpin.trace.conditions import (
    aliases_in,
    cannot_fail,
    equal_columns,
    filters_of,
    reads_only,
    substituted,
    unqualified,
)
from kenpin.trace.operators import Select
from kenpin.trace.queries import Condition, Queries
from kenpin.trace.selects import (
    has_aggregate,
    is_present,
    join_clauses,
    joined_rows,
    outputs_of,
    unnests,
)
from kenpin.trace.splitting import wording_of

NARROWED = translatable("--where can be applied only from here on, and leaves these rows out.")


class SelectTotals:
    """`carried` is the input's column that the output `value` hands on."""

    def __init__(
        self,
        select: Select,
        value: exp.Expr,
        carried: exp.Column,
        condition: Condition,
        queries: Queries,
    ) -> None:
        self._select, self._tree, self._queries = select, select.tree, queries
        self._value, self._alias = value, carried.table
        self.input = select.inputs[self._alias]
        column = queries.columns(self.input)[queries.fold(carried.name)]
        self._amount = as_number(carried.copy(), column)
        outputs = outputs_of(select, queries.fold)
        moved = {part: substituted(part, outputs, queries.fold) for part in condition}
        # The parts of the condition that do not wait for the groups' totals.
        self.by_row = tuple(
            part for part, inner in moved.items() if not has_aggregate(inner) and not unnests(inner)
        )
        self._chosen = [moved[part] for part in self.by_row]
        self._marked = {alias: f"{rows.ref} as t" for alias, rows in select.inputs.items()}

    def on_input(self) -> Condition:
        """Return as much of the condition as can be tested before the joins."""
        twins = {
            other: own
            for other, own in equal_columns(self._tree)
            if own.table == self._alias and self._type(own) == self._type(other)
        }
        parts = (
            part.transform(lambda x: twins[x].copy() if x in twins else x) for part in self._chosen
        )
        return tuple(unqualified(part) for part in parts if reads_only(part, self._alias))

    def causes(self, on_input: Condition, start: Total, end: Total) -> Iterator[Cause]:
        """`start` is the input's total under `on_input`, and `end` the output's under `by_row`."""
        self._marked[self._alias] = self._queries.source(self.input, on_input)
        clauses, items = join_clauses(self._tree), sources_of(self._tree)
        place = next(n for n, item in enumerate(items) if item.alias == self._alias)
        first, total = max(place, 1), start
        scope = self._scope({item.alias for item in items[: first + 1]})
        for count in range(first, len(clauses) + 1):
            for cause in self._join(clauses[:count], count == place, scope, total):
                total += Total.of(cause.rows, cause.amount)
                yield cause
        is_narrowed = len(on_input) == len(self._chosen) and not clauses
        for cause in self._filters(scope, [] if is_narrowed else self._chosen):
            total += Total.of(cause.rows, cause.amount)
            yield cause
        yield from self._output(end - total)

    def _type(self, column: exp.Column) -> str | None:
        rows = self._select.inputs.get(column.table)
        found = rows and self._queries.columns(rows).get(self._queries.fold(column.name))
        return found.kind if found else None

    def _scope(self, aliases: set[str]) -> list[exp.Expr]:
        """Keep out the rows that an outer join adds for other days than the chosen one."""
        known = [part for part in self._chosen if aliases_in(part) <= aliases and cannot_fail(part)]
        return [exp.or_(is_present(self._alias), exp.and_(*known))] if known else []

    def _totals(
        self, clauses: list[exp.Expr], scope: list[exp.Expr], bucket: exp.Expr
    ) -> dict[int, Total]:
        rows = joined_rows(self._tree, clauses, self._marked).where(*scope)
        sql = self._queries.sql(rows.select(bucket.as_("b"), self._amount.as_("a"), copy=False))
        found = self._queries.rows(
            f"select b, count(*) as n, sum(a) as a from ({sql}) as t group by b"
        )
        return {int(number): Total.of(count, amount) for number, count, amount in found}

    def _join(
        self, clauses: list[exp.Expr], is_right: bool, scope: list[exp.Expr], before: Total
    ) -> Iterator[Cause]:
        """The last clause is the join. With `is_right`, the amounts are on its right side."""
        join, items = clauses[-1], sources_of(self._tree)[: len(clauses) + 1]
        others = items[:-1] if is_right else items[-1:]
        name = ", ".join(item.meta_get("label") or item.alias_or_name for item in others)
        repeated = tr("The join with {name} repeated rows that have several partners.", name=name)
        dropped = tr("The join with {name} dropped rows that have no partner.", name=name)

        def actual() -> Total:
            return self._totals(clauses, scope, exp.convert(0)).get(0, Total())

        marked = [item.alias for item in others if item.alias in self._marked]
        if not (isinstance(join, exp.Join) and _is_plain(join) and marked):
            change = actual() - before
            if join.args.get("kind") in ("SEMI", "ANTI"):
                yield change.because(
                    "filtered", tr("The join with {name} filtered rows out.", name=name)
                )
            else:
                yield change.because(
                    *(("repeated", repeated) if change.rows > 0 else ("dropped", dropped))
                )
            return
        own, opposite = ("RIGHT", "LEFT") if is_right else ("LEFT", "RIGHT")
        keeping = join.copy()
        keeping.set("side", own)
        keeping.set("kind", None)
        bucket = fill("CASE WHEN :found THEN 1 ELSE 0 END", found=exp.or_(*map(is_present, marked)))
        totals = self._totals([*clauses[:-1], keeping], scope, bucket)
        kept = sum(totals.values(), Total())
        lost = Total() if join.side in (own, "FULL") else totals.get(0, Total())
        yield (-lost).because("dropped", dropped)
        yield (kept - before).because("repeated", repeated)
        if join.side in (opposite, "FULL"):
            text = tr("The outer join added the rows of {name} that have no partner.", name=name)
            yield (actual() - kept + lost).because("added", text)

    def _filters(self, scope: list[exp.Expr], chosen: list[exp.Expr]) -> Iterator[Cause]:
        """A row counts against the first filter that it fails."""
        own = filters_of(self._tree)
        tests = [*filter(cannot_fail, chosen), *own, *(p for p in chosen if not cannot_fail(p))]
        if not tests:
            return
        bucket = exp.case().else_(exp.convert(-1))
        for number, test in enumerate(tests):
            fails = fill("NOT COALESCE(:test, FALSE)", test=test)
            bucket.when(fails, exp.convert(number), copy=False)
        totals = self._totals(join_clauses(self._tree), scope, bucket)
        for number, test in enumerate(tests):
            removed = -totals.get(number, Total())
            if any(test is one for one in own):
                written = wording_of(test, self._queries.dialect)
                yield removed.because(
                    "filtered", tr("The filter `{written}` removed rows.", written=written)
                )
            else:
                yield removed.because("narrowed", tr(NARROWED))

    def _output(self, change: Total) -> Iterator[Cause]:
        value, written = bare(self._value), wording_of(self._value, self._queries.dialect)
        if any(map(unnests, self._tree.expressions)):
            text = tr("Unnesting a list gave each row once for each of its elements.")
            yield change.because("repeated" if change.rows > 0 else "dropped", text)
            return
        if is_grouped(self._tree):
            if not value.find(exp.Sum):
                yield change.because(
                    "grouped",
                    tr(
                        "GROUP BY merged rows, and kept `{written}` of each group.", written=written
                    ),
                )
                return
            yield Total(change.rows).because("grouped", tr("GROUP BY merged rows."))
            value = bare(value.this) if isinstance(value, exp.Sum) else value
        if not isinstance(value, exp.Column):
            yield Total(0, change.amount).because(
                "converted", tr("`{written}` changed the values.", written=written)
            )


def _is_plain(join: exp.Join) -> bool:
    is_table = join.this.meta_get("operator") is not None
    return is_table and bool(join.args.get("on")) and join.kind in ("", "INNER", "OUTER")
