"""A fresh build never takes the `is_incremental()` branch, so run again on the real rows."""

from collections.abc import Sequence

from kenpin.diff.models.all_models import ModelComparer
from kenpin.diff.models.graph import Graph, is_stateful
from kenpin.diff.models.root_causes import code_change
from kenpin.diff.repeats import Repeats
from kenpin.diff.scratch.version import ScratchVersion, build_both
from kenpin.language import tr
from kenpin.results.diff import TableDiff


def add_incremental_runs(
    results: dict[str, TableDiff],
    versions: Sequence[ScratchVersion],
    comparer: ModelComparer,
    full_refresh: bool,
    is_one_version: bool,
) -> None:
    """Put into each incremental model's and snapshot's result how its second run went."""
    ready = set()
    for id, result in results.items():
        stateful = [version for version in versions if is_stateful(version.project.nodes.get(id))]
        if stateful and result.status in ("same", "different"):
            if not full_refresh and all(id in version.existing for version in stateful):
                ready.add(id)
                continue
            result.incremental = "unchecked"
            result.notes.append(
                tr("unchecked: its run on an existing table, since --full-refresh was given.")
                if full_refresh
                else tr(
                    "unchecked: its run on an existing table, since its table does not exist yet."
                )
            )
    if not ready:
        return
    comparer.progress.log(tr("Running incremental models and snapshots on copies of their tables"))
    sizes = {id: size for version in versions for id, size in version.restore(ready).items()}
    graph = Graph(*(version.project.nodes for version in versions))
    base, head = build_both(versions, graph.downstream(ready) & graph.upstream(ready))
    second_runs = comparer.compare(base, head, ready)
    if is_one_version:
        Repeats(comparer, graph, (), None).set_aside(second_runs, base, head)
    for id, again in second_runs.items():
        is_changed = bool(code_change(id, base, head, comparer.dialect))
        results[id] = _merge(results[id], again, sizes[id], is_changed)


def _merge(fresh: TableDiff, again: TableDiff, existing_rows: int, is_changed: bool) -> TableDiff:
    """Report the fresh build, unless only the run on the existing table differs."""
    result = again if again.failed and not fresh.failed else fresh
    status = again.status
    result.incremental = "different" if status == "added" or status == "removed" else status
    run = tr(
        "its run on a copy of the existing table (rows: {existing_rows:,})",
        existing_rows=existing_rows,
    )
    if result is again:
        result.notes.append(tr("A fresh build is the same; this is {run}.", run=run))
    elif again.failed:
        result.notes.append(
            tr("This is the fresh build; {run} is {status} too.", run=run, status=tr(again.status))
        )
    elif again.status == "unchecked":
        result.notes.append(tr("unchecked: {run} could not be compared.", run=run))
        result.notes += [*again.notes, *filter(None, [again.error])]
    elif again.rows_after == existing_rows and is_changed:
        result.incremental = "unchecked"
        result.notes.append(
            tr("unchecked: its code changed, but {run} had no new row to try it on.", run=run)
        )
    elif again.rows_after == existing_rows:
        result.notes.append(tr("Same in {run}, which added no row.", run=run))
    else:
        result.notes.append(tr("Same in {run}.", run=run))
    result.not_compared += [one for one in again.not_compared if one not in result.not_compared]
    return result
