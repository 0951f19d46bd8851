"""Compare the tables of two builds, several at a time."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from kenpin.diff.models.build import Build
from kenpin.diff.models.graph import Graph
from kenpin.diff.models.noise import CLOCK, RANDOM, NoiseTracer, Traits
from kenpin.diff.models.root_causes import code_change
from kenpin.diff.rows.compare import MovingRowsError, compare
from kenpin.diff.rows.local_duckdb import Found, LocalDuckDB, find_side, open_local_duckdb
from kenpin.diff.rows.side import ROW, Side
from kenpin.diff.rules import DiffOptions, Key, Rules
from kenpin.errors import KenpinError
from kenpin.progress import Progress
from kenpin.results.diff import TableDiff
from kenpin.warehouses import QueryError

_THREADS = min(8, max(4, os.cpu_count() or 1))


@dataclass
class Comparison:
    base: Build
    head: Build
    dialect: str
    options: DiffOptions
    progress: Progress
    # How each node's code differed in the last run.
    changes: Mapping[str, str | None] = field(default_factory=dict, init=False)
    _used: set[str] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        self._tracer = NoiseTracer(self.dialect)

    @property
    def builds(self) -> tuple[Build, Build]:
        return self.base, self.head

    def run(self, ids: Collection[str]) -> dict[str, TableDiff]:
        """Return a result for each node, parents first."""
        graph = Graph(self.base.nodes, self.head.nodes)
        order = graph.in_order(ids)
        changes = self.changes = {
            id: code_change(id, self.base, self.head, self.dialect) for id in graph.upstream(ids)
        }
        touched = graph.downstream(
            id for id, change in changes.items() if change or not self.base.is_its_own_code
        )
        with ExitStack() as stack:
            local = stack.enter_context(open_local_duckdb(self.options.memory_limit, self.progress))
            old, new = (self._read(build, order, local, stack) for build in self.builds)
            pool = ThreadPoolExecutor(_THREADS)
            stack.callback(pool.shutdown, cancel_futures=True)
            futures = {}
            for id in order:
                before, after = old.get(id), new.get(id)
                traits = Traits()
                if isinstance(before, Side) and isinstance(after, Side):
                    traits = self._tracer.trace(id, after.names, self.builds)
                table = _Table(self, id, traits, id in touched)
                futures[id] = pool.submit(table.compare, before, after, local)
            for number, future in enumerate(as_completed(futures.values()), 1):
                done = future.result()
                self.progress.log(
                    f"compared {number} of {len(futures)}: {done.model}, {done.status}"
                )
        results = {id: future.result() for id, future in futures.items()}
        for id, result in results.items():
            result.sql_change = changes[id] if result.failed else None
        return results

    def _read(
        self, build: Build, ids: Sequence[str], local: LocalDuckDB, stack: ExitStack
    ) -> Mapping[str, Found]:
        nodes = [build.nodes[id] for id in ids if id in build.nodes]
        failed = {id: KenpinError(build.errors[id]) for id in ids if id in build.errors}
        relations = {n.id: n.relation for n in nodes if n.relation and n.id not in failed}
        with ExitStack() as connection:
            warehouse = connection.enter_context(build.connect())
            warehouse.progress = self.progress
            if warehouse.capabilities.in_process:
                return {**local.take(warehouse, relations), **failed}
            stack.enter_context(connection.pop_all())
        return {**{id: find_side(warehouse, place) for id, place in relations.items()}, **failed}

    def columns_for(
        self, flag: str, values: Sequence[str], label: str, known: list[str]
    ) -> list[str]:
        """Return the columns of one table that a flag names, as `column` or `model.column`."""
        own = [value for value in values if value.startswith(f"{label}.")]
        found = []
        for value in own if own and flag == "--key" else values:
            text = value.removeprefix(f"{label}.")
            names = [text] if text in known else text.split(",")
            if flag == "--key" and not {*names} <= {*known}:
                continue
            if present := [name for name in names if name in known]:
                found += present
                self.use(f"{flag} {value}")
        return found

    def use(self, flag: str) -> None:
        self._used.add(flag)

    def unused_flags(self) -> Iterator[str]:
        options = self.options
        flags = {"--key": options.key, "--ignore-column": options.ignore_columns}
        flags["--where"] = [options.where] if options.where else []
        given = (f"{flag} {value}" for flag, values in flags.items() for value in values)
        yield from (
            f"{flag} fits no table that was compared." for flag in given if flag not in self._used
        )


@dataclass
class _Table:
    comparison: Comparison
    id: str
    traits: Traits
    # Whether its code, or any code upstream, may differ between the builds.
    is_touched: bool

    @property
    def label(self) -> str:
        base, head = self.comparison.base, self.comparison.head
        return (head.nodes.get(self.id) or base.nodes[self.id]).label

    def compare(self, before: Found | None, after: Found | None, local: LocalDuckDB) -> TableDiff:
        errors = [
            f"In the {build.label}: {side}"
            for build, side in zip(self.comparison.builds, (before, after), strict=True)
            if isinstance(side, KenpinError)
        ]
        try:
            if isinstance(before, Side) and isinstance(after, Side):
                return self._both(before, after, local)
            if isinstance(after, Side) and not errors:
                rows = _count(after)
                return TableDiff(self.label, "added", rows_added=rows, rows_after=rows)
            if isinstance(before, Side) and not errors:
                rows = _count(before)
                return TableDiff(self.label, "removed", rows_removed=rows, rows_before=rows)
        except KenpinError as error:
            errors.append(str(error))
        return TableDiff(self.label, "error", error="\n".join(errors) or "Neither build has it.")

    def _both(self, before: Side, after: Side, local: LocalDuckDB) -> TableDiff:
        notes = []
        if where := self.comparison.options.where:
            try:
                before, after = before.where(where), after.where(where)
                self.comparison.use(f"--where {where}")
                notes.append(f"Only rows where {where} were compared.")
            except QueryError:
                notes.append("--where does not fit its columns, so every row was compared.")
        sides = local.meet(before, after)
        rules = self._rules(before, after)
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
        result.notes += [*notes, *self._suspicions(result)]
        return result

    def _rules(self, before: Side, after: Side) -> Rules:
        comparison, options = self.comparison, self.comparison.options
        known = list(dict.fromkeys([*after.names, *before.names]))
        given = comparison.columns_for("--key", options.key, self.label, known)
        keys = [Key(tuple(given), "--key")] if given else []
        spelled = {name.lower(): name for name in known}
        for build in (comparison.head, comparison.base):
            for names, origin in build.keys(build.nodes[self.id]):
                bare = (name.strip(' "`') for name in names)
                columns = (
                    name if name in known else spelled.get(name.lower(), name) for name in bare
                )
                keys.append(Key(tuple(columns), origin))
        ignored = comparison.columns_for(
            "--ignore-column", options.ignore_columns, self.label, known
        )
        # A view on a server gives new random numbers to each query.
        is_view = "view" in (build.nodes[self.id].materialized for build in comparison.builds)
        is_live = is_view and not after.warehouse.capabilities.in_process
        return Rules(
            keys=keys,
            ignored=dict.fromkeys(ignored, "--ignore-column"),
            volatile={
                name: noise.reason
                for name, noise in self.traits.noise.items()
                if noise.is_pure or (is_live and RANDOM in noise.source)
            },
            tolerance=options.tolerance,
            exact=frozenset(self.traits.exact),
            samples=options.samples,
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
            and not (self.is_touched and all(CLOCK in part for part in noise.source.split(" and ")))
        }

    def _suspicions(self, result: TableDiff) -> Iterator[str]:
        suspects = [
            name for name in result.columns if name in {*self.traits.noise, *self.traits.rewritten}
        ]
        for name in suspects:
            yield (
                f"{name} can vary from run to run, but the code behind it may have changed, "
                f"so it counts. --ignore-column {self.label}.{name} leaves it out."
            )
        moved = result.rows_added or result.rows_removed
        if moved and not self.is_touched and self.traits.calls:
            yield f"Its SQL uses {' and '.join(sorted(self.traits.calls))}, which may be the cause."


def _count(side: Side) -> int:
    return int(side.fetch(f"select count(*) as size from {side.rows} as {ROW}")[0]["size"])
