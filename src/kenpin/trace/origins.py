"""Read the source rows that a trail has reached."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path

from kenpin.engines import ConnectionLostError, QueryError
from kenpin.language import tr
from kenpin.load.provenance import FILE, LINE, SHEET, is_provenance
from kenpin.results import Outcome
from kenpin.results.trace import FileRows, SourceRow, TracedSource, TrailEnd
from kenpin.storage import explain_storage_errors, publish_file, scratch_folder
from kenpin.trace.conditions import any_of
from kenpin.trace.graph import Graph
from kenpin.trace.operators import Source
from kenpin.trace.trail import Reached, Trail

MOST_LISTED = 1000


class SourceRows:
    def __init__(self, source: Source, reached: Reached, graph: Graph) -> None:
        self._source, self._reached, self._graph = source, reached, graph
        self._queries = queries = graph.queries
        self._rows = queries.source(source, any_of(reached.conditions))
        stored = {one.name.lower(): one.name for one in queries.columns(source).values()}
        self.has_lines = {FILE, LINE} <= stored.keys()
        self._place = {
            name: queries.warehouse.quote(stored[name])
            for name in (FILE, SHEET, LINE)
            if self.has_lines and name in stored
        }

    def summary(self) -> TracedSource:
        ids = sorted(self._reached.way, key=self._graph.ranks.__getitem__)
        way = [self._graph.nodes[id].label for id in ids]
        if not self.has_lines:
            ((count,),) = self._queries.rows(f"select count(*) as n from {self._rows}")
            return TracedSource(self._source.label, int(count), way, fix=self._fix())
        *keys, line = self._place.values()
        listed = ", ".join(keys)
        found = self._queries.rows(
            f"select count(*) as n, min({line}) as a, max({line}) as b, {listed}"
            f" from {self._rows} group by {listed} order by {listed}"
        )
        files = [
            FileRows(file, next(iter(sheet), None), int(count), first, last)
            for count, first, last, file, *sheet in found
        ]
        return TracedSource(self._source.label, sum(file.rows for file in files), way, files)

    def rows(self, limit: int | None, with_values: bool = True) -> Iterator[SourceRow]:
        place = ", ".join(self._place.values())
        shows = with_values and not self._graph.hides(self._source.node)
        select = f"select {'*' if shows else place or '1 as _kenpin_loaded_at'} from {self._rows}"
        select += f" order by {place}" * bool(place) + f" limit {limit}" * bool(limit)
        for batch in self._queries.warehouse.stream(self._queries.complete(select)):
            for row in batch.to_pylist():
                own = {name.lower(): row.pop(name) for name in list(filter(is_provenance, row))}
                own = own if self.has_lines else {}
                values = {name: None if one is None else str(one) for name, one in row.items()}
                label = self._source.label
                yield SourceRow(label, own.get(FILE), own.get(LINE), own.get(SHEET), values)

    def _fix(self) -> str:
        node = self._source.node
        if node and node.kind == "seed":
            return tr(
                "dbt keeps no line numbers for the seed {path}. To get them, load the file as a "
                "source with `provenance: true`.",
                path=node.path,
            )
        if node and "kenpin" in node.meta:
            return tr(
                "To get files and lines, add `provenance: true` under this source's `meta.kenpin` "
                "in {path}, and build again.",
                path=node.path,
            )
        return tr("To get files and lines, have kenpin load this table with `provenance: true`.")


def origins_of(trail: Trail, graph: Graph, output: Path | None = None) -> Outcome:
    origins, sources, ends = list[SourceRow](), list[TracedSource](), list(trail.ends)
    readers = []
    for source, reached in sorted(trail.sources.items(), key=lambda pair: pair[0].label):
        try:
            reader = SourceRows(source, reached, graph)
            if (summary := reader.summary()).rows:
                origins += reader.rows(MOST_LISTED)
                sources.append(summary)
                readers.append(reader)
        except ConnectionLostError:
            raise
        except QueryError as error:
            ends.append(TrailEnd(source.label, graph.why(error, source.node)))
    outcome = Outcome("trace", origins=origins, traced_sources=sources, trail_ends=ends)
    if output:
        _write_all(readers, output)
        outcome.written = [str(output)]
    return outcome


def _write_all(readers: list[SourceRows], output: Path) -> None:
    with scratch_folder(beside=str(output)) as folder:
        with (
            explain_storage_errors(tr("write the file"), str(output)),
            (folder / "rows").open("w", encoding="utf-8", newline="") as file,
        ):
            writer = csv.writer(file)
            writer.writerow(["source", "file", "sheet", "line", "values"])
            for row in (row for reader in readers for row in reader.rows(None)):
                names = map(_as_text, (row.source, row.file, row.sheet))
                writer.writerow([*names, row.line, json.dumps(row.values, ensure_ascii=False)])
        publish_file(folder / "rows", str(output))


def _as_text(name: str | None) -> str | None:
    """A spreadsheet must not take a file's name for a formula."""
    return f"'{name}" if name and name[0] in "=+-@\t\r" else name
