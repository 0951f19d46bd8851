"""What to count for one query: each place where spoiled values leave it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

from sqlglot import exp

from kenpin.checks import days
from kenpin.checks.casts.conversions import Conversion
from kenpin.checks.casts.losses import BLANKS, LossKind, Reading, text_read
from kenpin.checks.casts.marks import Frame, Mark, MarkContent, MarkRequest, Site, only_if
from kenpin.checks.casts.query_marks import QueryMarks
from kenpin.checks.model import AuditedModel
from kenpin.checks.reshape import reshape
from kenpin.checks.resolve import Resolved
from kenpin.sql.lineage import Lineage
from kenpin.sql.tree import (
    branches,
    fill,
    query_behind,
    sources_read,
    spans_rows,
    with_ctes,
)

LONGEST_VALUE = 200
# Sorts after every day.
_NO_DAY = "9999"


@dataclass(frozen=True, eq=False)
class Outlet:
    """One count: the rows of a frame in which a mark is set."""

    frame: Frame
    mark: Mark
    kind: LossKind
    # None where the conversion only selects, joins, groups or ranks rows.
    column: str | None
    only: frozenset[Conversion] | None = None

    @property
    def sites(self) -> list[Site]:
        wanted = (site for site in self.mark.sites if not self.only or site.conversion in self.only)
        return sorted(wanted, key=lambda site: site.conversion.number)

    def request(self, content: MarkContent) -> MarkRequest:
        return MarkRequest(content, self.column, self.only)


class Plan:
    """Takes over a resolved query, and writes the SQL that probes it."""

    def __init__(self, resolved: Resolved, model: AuditedModel) -> None:
        self.resolved, self.model = resolved, model
        self._read: dict[Site, set[str]] = {}
        self._shapes = _shapes(resolved.query)
        self._root = reshape(resolved.query, resolved.dialect)
        self._marks = QueryMarks(resolved.dialect, self.content)
        self.outlets = [outlet for kind in get_args(LossKind) for outlet in self._outlets(kind)]
        self.skipped = self._marks.skipped
        self._keep_dropped_rows()

    def _outlets(self, kind: LossKind) -> Iterator[Outlet]:
        frame = self._marks.frame(self._root)
        shown_in: dict[Conversion, str] = {}
        for output in self._root.expressions:
            column = self.spelling(output.output_name or "*")
            mark = self._marks.of_output(self._root, output, Reading(kind))
            for place in _places(frame, mark):
                yield Outlet(*place, kind, column)
                for site in place[1].sites:
                    shown_in.setdefault(site.conversion, column)
        for place in _places(frame, self._marks.of_rows(self._root, kind)):
            groups: dict[str | Conversion, set[Conversion]] = defaultdict(set)
            for site in sorted(place[1].sites, key=lambda site: site.conversion.number):
                shown = shown_in.get(site.conversion) or self._shown_twin(site, shown_in)
                groups[shown or site.conversion].add(site.conversion)
            for label, only in groups.items():
                yield Outlet(
                    *place, kind, label if isinstance(label, str) else None, frozenset(only)
                )

    @staticmethod
    def _shown_twin(site: Site, shown_in: dict[Conversion, str]) -> str | None:
        """Return the column of the same cast, where the author repeated it in a clause."""
        written = site.conversion.expression
        return next((name for other, name in shown_in.items() if other.expression == written), None)

    def _keep_dropped_rows(self) -> None:
        """Let through the rows that a filter drops because a cast failed, to count them."""
        for condition, mark in self._marks.filters:
            conversions = {site.conversion for site in mark.sites}
            requests = {
                outlet.request("rows"): None
                for outlet in self.outlets
                if outlet.kind == "nulled" and outlet.only and outlet.only & conversions
            }
            kept = [fill(":mark IS NOT NULL", mark=mark.sql(request)) for request in requests]
            relaxed = condition.replace(exp.Paren())
            relaxed.set("this", exp.or_(condition, *kept, copy=False))

    def content(self, site: Site, request: MarkRequest) -> exp.Expr:
        if request.only and site.conversion not in request.only:
            return request.nothing()
        tolerance = self.model.settings.for_column(request.column)
        text, tests = text_read(site.node, self.resolved.dialect), list(site.tests)
        accepted = [value.strip(BLANKS) for value in tolerance.accept_values]
        if accepted and not site.raises:
            trimmed = fill("TRIM(:text, :blanks)", text=text, blanks=BLANKS)
            tests.append(exp.not_(trimmed.isin(*accepted)))
        if request.content == "rows":
            return only_if(tests, exp.convert(1))
        if request.content == "day":
            day = self.source_day(site)
            known = fill("COALESCE(:day, :none)", day=day[1], none=_NO_DAY) if day else _NO_DAY
            return only_if(tests, exp.convert(known))
        value: exp.Expr = exp.convert(f"{site.conversion.number}:")
        if self.shows_values(site, request.column):
            template = f":number || SUBSTRING(:text, 1, {LONGEST_VALUE})"
            value = fill(template, number=value, text=text)
        return only_if(tests, value)

    def shows_values(self, site: Site, column: str | None) -> bool:
        """A value stays hidden wherever it shows up, once one of its columns hides it."""
        settings = self.model.settings
        if not settings.hides_values:
            return True
        read = self._names_read(site)
        twins = [
            outlet.column
            for outlet in self.outlets
            if outlet.column and any(self._names_read(other) & read for other in outlet.sites)
        ]
        return settings.for_column(column).samples and all(
            settings.declared_for(name).samples for name in [*read, *twins]
        )

    def _names_read(self, site: Site) -> set[str]:
        if site not in self._read:
            self._read[site] = {name for _, name in Lineage().of_expression(site.node).inputs}
        return self._read[site]

    @property
    def repeats_rows(self) -> bool:
        """Whether one row of a CTE may show up several times in the output."""
        return self._root.find(exp.Join, exp.Union, exp.Lateral, exp.Explode) is not None

    def sql(self, select: exp.Select, place: exp.Expr) -> str:
        return self.resolved.sql(with_ctes(select, place))

    def spelling(self, name: str) -> str:
        return self.resolved.spellings.get(name, name)

    def source_columns(self, site: Site) -> list[str]:
        names = []
        # A lambda's variable stands for the elements of its list.
        holder = site.node.find_ancestor(exp.Lambda, exp.Comprehension, exp.Select)
        node = site.node if holder is None or isinstance(holder, exp.Select) else holder.parent
        for table, name in Lineage().of_expression(node or site.node).inputs:
            if table and (given := self.resolved.inputs.get(table.name)):
                spellings = {key.lower(): column.name for key, column in given.columns.items()}
                names.append(".".join(filter(None, [given.label, spellings.get(name, name)])))
            elif name != "*":
                names.append(name)
        return names

    def output_day(self, outlet: Outlet) -> tuple[str, exp.Expr] | None:
        """Return the model's own date column and its day, if the outlet's rows have them."""
        if outlet.frame is not self._marks.frame(self._root):
            return None
        shapes = {k: v for k, v in self._shapes.items() if self.spelling(k) != outlet.column}
        return self._day(shapes, "kenpin_rows")

    def source_day(self, site: Site) -> tuple[str, exp.Expr] | None:
        """Return the date column of the table that a conversion reads, and its day."""
        sources = sources_read(site.node)
        if not sources or spans_rows(site.node):
            return None
        source = sources[0]
        if given := self.resolved.inputs.get(source.name):
            shapes = {name: days.shape_of(kind) for name, kind in given.types.items()}
        else:
            query = query_behind(source)
            shapes = _shapes(query) if query else {}
        read = {column.name for column in site.node.find_all(exp.Column)}
        return self._day({k: v for k, v in shapes.items() if k not in read}, source.alias_or_name)

    def _day(self, shapes: dict[str, days.Shape], table: str) -> tuple[str, exp.Expr] | None:
        by_spelling = {self.spelling(name): name for name in shapes}
        spelled = ((spelling, shapes[name]) for spelling, name in by_spelling.items())
        for spelling in days.date_columns(spelled, self.model.dated_by):
            name = by_spelling[spelling]
            return spelling, days.day_of(exp.column(name, table, quoted=True), shapes[name])
        return None


def _shapes(query: exp.Expr) -> dict[str, days.Shape]:
    return {
        output.output_name: days.shape_of(output.type)
        for output in branches(query)[0].expressions
        if output.output_name and not output.is_star and not output.alias.startswith("kenpin_")
    }


def _places(frame: Frame, mark: Mark) -> list[tuple[Frame, Mark]]:
    found: dict[tuple[Frame, Mark], None] = {}
    waiting = [(frame, mark)]
    while waiting:
        if (place := waiting.pop()) not in found:
            found[place] = None
            waiting += place[1].elsewhere
    places = [place for place in found if place[1].write]
    return sorted(places, key=lambda place: min(s.conversion.number for s in place[1].sites))
