"""Compare the tables of two builds, several at a time."""

import os
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack

from kenpin.diff.models.build import Build
from kenpin.diff.models.flags import Flags
from kenpin.diff.models.graph import Graph
from kenpin.diff.models.noise import NoiseTracer, Traits
from kenpin.diff.models.one_model import OneModel
from kenpin.diff.models.root_causes import code_change, written_change
from kenpin.diff.rows.local_duckdb import LocalDuckDB, open_local_duckdb
from kenpin.diff.rows.side import Found, Side, find_side
from kenpin.diff.rules import DiffOptions
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.progress import Progress
from kenpin.results.diff import TableDiff

_THREADS = min(8, max(4, os.cpu_count() or 1))


class ModelComparer:
    """What it learns of a model's noise serves that model's children in a later call too."""

    def __init__(
        self,
        dialect: str,
        options: DiffOptions,
        progress: Progress,
        hidden: Collection[str],
        with_new_data: Collection[str] = (),
    ) -> None:
        self.dialect = dialect
        self.flags = Flags(options)
        self.progress = progress
        # The nodes whose rows may differ though their code does not.
        self.with_new_data = with_new_data
        # By node, the columns that were seen to differ between two builds of the same code.
        self.unrepeatable: dict[str, Collection[str]] = {}
        self.tracer = NoiseTracer(dialect)
        # The nodes that `samples: false` covers.
        self._hidden = hidden

    def compare(self, base: Build, head: Build, ids: Collection[str]) -> dict[str, TableDiff]:
        """Return a result for each node, parents first."""
        builds, graph = (base, head), Graph(base.nodes, head.nodes)
        order = graph.in_order(ids)
        changes = {id: code_change(id, base, head, self.dialect) for id in graph.upstream(ids)}
        touched = graph.downstream(
            id
            for id, change in changes.items()
            if change or id in self.with_new_data or not base.is_its_own_code
        )
        with ExitStack() as stack:
            local = stack.enter_context(
                open_local_duckdb(self.flags.options.memory_limit, self.progress)
            )
            old, new = (self._read(build, order, local, stack) for build in builds)
            pool = ThreadPoolExecutor(_THREADS)
            stack.callback(pool.shutdown, cancel_futures=True)
            futures = {}
            for id in order:
                before, after = old.get(id), new.get(id)
                traits = Traits()
                if isinstance(before, Side) and isinstance(after, Side):
                    traits = self.tracer.trace(id, after.names, builds)
                unrepeatable = self.unrepeatable.get(id, ())
                model = OneModel(
                    id, builds, self.flags, traits, id in touched, unrepeatable, id in self._hidden
                )
                futures[id] = pool.submit(model.compare, before, after, local)
            for number, future in enumerate(as_completed(futures.values()), 1):
                done = future.result()
                self.progress.log(
                    tr(
                        "compared {number} of {total}: {model}, {status}",
                        number=number,
                        total=len(futures),
                        model=done.model,
                        status=tr(done.status),
                    )
                )
        results = {id: future.result() for id, future in futures.items()}
        for id, result in results.items():
            result.sql_change = changes[id] if result.failed else None
            # A macro may have written values from the warehouse into the compiled SQL.
            if result.sql_change and id in self._hidden:
                result.sql_change = written_change(base.nodes[id], head.nodes[id])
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
            if warehouse.engine.in_process:
                return {**local.take(warehouse, relations), **failed}
            stack.enter_context(connection.pop_all())
        return {**{id: find_side(warehouse, place) for id, place in relations.items()}, **failed}
