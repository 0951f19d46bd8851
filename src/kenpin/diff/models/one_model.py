"""Compare one model of two builds, with its keys, and with its noise set aside."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from kenpin.diff.models.build import Build
from kenpin.diff.models.flags import Flags
from kenpin.diff.models.noise import CLOCK, RANDOM, TODAY, Traits, in_words
from kenpin.diff.rows.compare import MovingRowsError, compare
from kenpin.diff.rows.local_duckdb import LocalDuckDB
from kenpin.diff.rows.side import ROW, Found, NoTableError, Side
from kenpin.diff.rules import SUM_TOLERANCE, Key, Rules
from kenpin.engines import OverBudgetError
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.results.diff import TableDiff


@dataclass
class OneModel:
    id: str
    builds: tuple[Build, Build]
    flags: Flags
    traits: Traits
    # Whether code or data, here or upstream, may differ between the builds.
    is_touched: bool
    # Columns that were seen to differ between two builds of the same code.
    unrepeatable: Collection[str]
    # Whether `samples: false` covers it.
    hides_values: bool

    @property
    def label(self) -> str:
        base, head = self.builds
        return (head.nodes.get(self.id) or base.nodes[self.id]).label

    @property
    def _was_built(self) -> bool:
        return all(build.is_scratch for build in self.builds)

    def compare(self, before: Found | None, after: Found | None, local: LocalDuckDB) -> TableDiff:
        errors = [
            tr("In the {side}: {error}", side=tr(build.label), error=side)
            for build, side in zip(self.builds, (before, after), strict=True)
            if isinstance(side, KenpinError)
        ]
        if isinstance(before, NoTableError) and isinstance(after, NoTableError) and self._was_built:
            note = tr("dbt built it, but a hook or its materialization left no table to compare.")
            return TableDiff(self.label, "unchecked", notes=[note])
        try:
            if isinstance(before, Side) and isinstance(after, Side):
                return self._both(before, after, local)
            if isinstance(after, Side) and not errors:
                rows = _count(after)
                return TableDiff(self.label, "added", rows_added=rows, rows_after=rows)
            if isinstance(before, Side) and not errors:
                rows = _count(before)
                return TableDiff(self.label, "removed", rows_removed=rows, rows_before=rows)
        except OverBudgetError as error:
            return TableDiff(self.label, "unchecked", error=error.problem)
        except KenpinError as error:
            errors.append(str(error))
        return TableDiff(
            self.label, "error", error="\n".join(errors) or tr("Neither build has it.")
        )

    def _both(self, before: Side, after: Side, local: LocalDuckDB) -> TableDiff:
        before, after, notes = self.flags.filtered(before, after)
        sides = local.meet(before, after)
        rules = self._rules(before, after)
        try:
            result = self._without_noise(sides, rules)
        except MovingRowsError:
            if self.is_touched or not self.traits.is_random:
                raise
            note = tr("Its rows depend on random numbers, and change from one query to the next.")
            return TableDiff(self.label, "unchecked", notes=[note])
        left_out = {one.column for one in result.not_compared}
        if self.unrepeatable and not result.failed and left_out >= {*after.names}:
            result.status = "unchecked"
        result.notes += [*notes, *self._suspicions(result)]
        return result

    def _without_noise(self, sides: tuple[Side, Side], rules: Rules) -> TableDiff:
        try:
            result = compare(self.label, *sides, rules)
            noisy = self._noisy_columns(result)
        except MovingRowsError:
            noisy = {name: noise.reason for name, noise in self.traits.noise.items()}
            if noisy.keys() <= rules.volatile.keys():
                raise
        if noisy.keys() - rules.volatile.keys():
            volatile = {**rules.volatile, **noisy}
            result = compare(self.label, *sides, replace(rules, volatile=volatile))
        return result

    def _rules(self, before: Side, after: Side) -> Rules:
        known = list(dict.fromkeys([*after.names, *before.names]))
        given = self.flags.key(self.label, known)
        keys = [Key(tuple(given), "--key")] if given else []
        spelled = {name.lower(): name for name in known}
        for build in reversed(self.builds):
            for names, origin in build.keys(build.nodes[self.id]):
                bare = (name.strip(' "`') for name in names)
                columns = (
                    name if name in known else spelled.get(name.lower(), name) for name in bare
                )
                keys.append(Key(tuple(columns), origin))
        # A view on a server gives new random numbers to each query.
        is_view = "view" in (build.nodes[self.id].materialized for build in self.builds)
        is_live = is_view and not after.warehouse.engine.in_process
        options, exact = self.flags.options, frozenset[str]()
        # Where nothing changed, code that cannot be traced may be taken to hold a sum.
        if options.tolerance is None and (self.traits.is_traced or self.is_touched):
            exact = frozenset(known) - self.traits.summed
        return Rules(
            keys=keys,
            ignored=dict.fromkeys(self.flags.ignored(self.label, known), "--ignore-column"),
            volatile=dict.fromkeys(
                self.unrepeatable, tr("differs between two builds of the same code")
            )
            | {
                name: noise.reason
                for name, noise in self.traits.noise.items()
                if noise.is_pure or (is_live and RANDOM in noise.sources)
            },
            tolerance=SUM_TOLERANCE if options.tolerance is None else options.tolerance,
            exact=exact,
            samples=0 if self.hides_values else options.samples,
        )

    def _noisy_columns(self, result: TableDiff) -> dict[str, str]:
        """A column of both data and noise is compared, and set aside only if it acts like noise."""
        paired = (result.rows_after or 0) - result.rows_added
        suspects = [
            change.name
            for change in result.column_changes
            if change.rows and (not self.is_touched or change.rows > paired / 2)
        ]
        if result.rows_added and result.rows_removed:
            suspects += result.key or list(self.traits.noise)
        # The clock often only picks rows, as in `due < now()`, so changed code may be the cause.
        return {
            name: noise.reason
            for name in suspects
            if (noise := self.traits.noise.get(name))
            and not (self.is_touched and noise.sources <= {CLOCK, TODAY})
        }

    def _suspicions(self, result: TableDiff) -> Iterator[str]:
        suspects = [
            name for name in result.columns if name in {*self.traits.noise, *self.traits.rewritten}
        ]
        for name in suspects:
            yield (
                tr(
                    "{name} can vary from run to run, but the code or data behind it may have "
                    "changed, so it counts. --ignore-column {model}.{name} leaves it out.",
                    name=name,
                    model=self.label,
                )
            )
        moved = result.rows_added or result.rows_removed
        if moved and self.traits.calls:
            yield tr(
                "Its SQL uses {calls}, which may be the cause.",
                calls=in_words(self.traits.calls),
            )


def _count(side: Side) -> int:
    return int(side.fetch(f"select count(*) as size from {side.rows} as {ROW}")[0]["size"])
