"""A difference with no cause in the code or the inputs may be one that any two builds have."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from kenpin.diff.models.all_models import ModelComparer
from kenpin.diff.models.build import Build
from kenpin.diff.models.graph import Graph
from kenpin.language import tr
from kenpin.results.diff import TableDiff


@dataclass
class Repeats:
    comparer: ModelComparer
    graph: Graph
    # The nodes that a changed file or another dbt may affect.
    reached: Collection[str]
    # Builds these nodes of the base anew. None where the head is the base's second build already.
    build_again: Callable[[Collection[str]], Build] | None

    def set_aside(self, results: dict[str, TableDiff], base: Build, head: Build) -> None:
        """Leave out of each result what two builds of the base do not agree on either."""
        suspects: list[str] = []
        for id, result in results.items():
            is_unexplained = result.status == "different" and not result.sql_change
            is_query = id in head.nodes and head.nodes[id].kind in ("model", "snapshot")
            may_be_noise = is_query and is_unexplained and _has_other_rows(result)
            if may_be_noise and not self._has_changed_input(id, results, unless=suspects):
                suspects.append(id)
        if not suspects:
            return
        repeats = dict(results)
        if self.build_again:
            names = ", ".join(results[id].model for id in suspects)
            self.comparer.progress.log(
                tr("Building the base again, to see if these repeat: {names}", names=names)
            )
            repeats = self.comparer.compare(base, self.build_again(suspects), suspects)
        rest = self._without_varying_columns(
            results, {id: repeats[id] for id in suspects}, base, head
        )
        for id in suspects:
            if self._has_changed_input(id, results):
                self.comparer.unrepeatable.pop(id, None)
            else:
                results[id] = self._judge(id, rest.get(id, results[id]), repeats[id])
        self._warn_readers(results, suspects)

    def _has_changed_input(
        self, id: str, results: Mapping[str, TableDiff], unless: Collection[str] = ()
    ) -> bool:
        new_data = self.comparer.with_new_data
        inputs = self.graph.inputs(id, {*results, *new_data}) - {*unless}
        return id in new_data or any(one in new_data or results[one].failed for one in inputs)

    def _without_varying_columns(
        self,
        results: Mapping[str, TableDiff],
        repeats: Mapping[str, TableDiff],
        base: Build,
        head: Build,
    ) -> dict[str, TableDiff]:
        varying = {id: _varying_columns(results[id], repeat) for id, repeat in repeats.items()}
        # A key that numbers the rows in any order makes every other column look changed.
        keys = {id: one.key for id, one in repeats.items() if 0 < len(one.key) < len(varying[id])}
        rest: dict[str, TableDiff] = {}
        for attempt in (keys, varying):
            untried = {
                id: columns
                for id, columns in attempt.items()
                if columns and (id not in rest or rest[id].failed)
            }
            self.comparer.unrepeatable |= untried
            rest |= self.comparer.compare(base, head, untried) if untried else {}
        return rest

    def _judge(self, id: str, result: TableDiff, repeat: TableDiff) -> TableDiff:
        """`result` is without the columns that vary. Its rows may vary as well."""
        has_other_columns = any(c.type_before != c.type_after for c in result.column_changes)
        if result.status != "different" or has_other_columns:
            return result
        # Few rows may come out alike twice by chance.
        is_chance = id not in self.reached and self.comparer.tracer.is_random(id)
        has_own_size = repeat.rows_before == repeat.rows_after != result.rows_after
        rows_vary = (repeat.rows_added or repeat.rows_removed) and not has_own_size
        if self.build_again and not rows_vary and not is_chance:
            return result
        self.comparer.unrepeatable.setdefault(id, ())
        return TableDiff(
            result.model,
            "unchecked",
            rows_before=result.rows_before,
            rows_after=result.rows_after,
            notes=[
                tr("Its rows differ between two builds of the same code, so were not compared.")
            ],
        )

    def _warn_readers(self, results: Mapping[str, TableDiff], suspects: Collection[str]) -> None:
        unrepeatable = {id for id in suspects if id in self.comparer.unrepeatable}
        for id, result in results.items():
            if result.status == "different" and id not in suspects:
                result.notes += [
                    tr(
                        "It reads {model}, which differs between two builds of the same code and "
                        "may be the cause. With --defer, both sides read one table.",
                        model=results[one].model,
                    )
                    for one in sorted(self.graph.inputs(id, results) & unrepeatable)
                ]


def _has_other_rows(result: TableDiff) -> bool:
    return bool(result.rows_added or result.rows_removed or result.rows_changed)


def _varying_columns(result: TableDiff, repeat: TableDiff) -> list[str]:
    changed = [change.name for change in repeat.column_changes if change.values_changed]
    return changed + [one.column for one in repeat.not_compared if one not in result.not_compared]
