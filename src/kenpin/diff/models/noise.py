"""Columns that can differ between two runs of the same SQL, found by following their lineage."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sqlglot import exp
from sqlglot.errors import SqlglotError

from kenpin.diff.models.build import Build, snapshot_column
from kenpin.language import tr, translatable
from kenpin.load.provenance import LOADED_AT
from kenpin.project import Node
from kenpin.sql.lineage import Lineage, Origin
from kenpin.sql.parse import SqlError, parse_query

CLOCK = translatable("the clock")
TODAY = translatable("the clock's date")
RANDOM = translatable("random numbers")
INVOCATION = translatable("the invocation id")

_VOLATILE = {
    TODAY: re.compile(r"today|current_date|curdate"),
    CLOCK: re.compile(
        r"now|timeofday|(get_)?current_(local)?(time|datetime|timestamp)(_?[ln]tz)?"
        r"|localtime(stamp)?|(clock|statement|transaction|unix|utc)_timestamp"
    ),
    RANDOM: re.compile(
        r"randn?|random|uuid(v[47])?|(gen_random|generate)_uuid|uuid_generate_v[14]"
    ),
}
_ORDER_FREE = (exp.Min, exp.Max, exp.Count, exp.AnyValue, exp.First, exp.Last, exp.Lag, exp.Lead)


class Noise(NamedTuple):
    sources: frozenset[str]
    # Whether no data goes into the column, so that there is nothing to compare.
    is_pure: bool

    @property
    def reason(self) -> str:
        if self.is_pure:
            return tr("comes from {sources}", sources=in_words(self.sources))
        return tr("depends on {sources}", sources=in_words(self.sources))


def in_words(sources: Iterable[str]) -> str:
    """
    >>> in_words({CLOCK, RANDOM})
    'random numbers and the clock'
    """
    return tr(" and ").join(map(tr, sorted(sources)))


@dataclass
class Traits:
    """What one node's columns are made of."""

    noise: dict[str, Noise] = field(default_factory=dict)
    # Columns that may hold a sum, whose last digits depend on the order of the rows.
    summed: set[str] = field(default_factory=set)
    # False for a Python model, or SQL that cannot be parsed.
    is_traced: bool = True
    # Whether it calls a random function, here or upstream.
    is_random: bool = False
    # Volatile columns whose expression the two builds do not share.
    rewritten: set[str] = field(default_factory=set)
    # What volatile functions the SQL calls anywhere, as in a filter.
    calls: set[str] = field(default_factory=set)


class _Column(NamedTuple):
    noise: Noise | None
    is_summed: bool
    recipe: frozenset[str]


class NoiseTracer:
    """Give it parents before their children."""

    def __init__(self, dialect: str) -> None:
        self._dialect = dialect
        self._traits: dict[str, Traits] = {}
        self._columns: dict[str, Mapping[str, str]] = {}

    def trace(self, id: str, columns: Sequence[str], builds: Sequence[Build]) -> Traits:
        self._columns[id] = {name.lower(): name for name in columns}
        traits = Traits()
        old_node, new_node = (build.nodes[id] for build in builds)
        if old_node.compiled_sql is None and old_node.raw_sql == new_node.raw_sql:
            builds = (builds[1], builds[1])
        before, after = (self._columns_in(build, id, traits) for build in builds)
        for name in before.keys() & after.keys():
            old, new = before[name], after[name]
            if old.is_summed or new.is_summed:
                traits.summed.add(name)
            if new.noise and old.noise and old.recipe == new.recipe:
                traits.noise[name] = new.noise
            elif old.noise or new.noise:
                traits.rewritten.add(name)
        traits.noise = {name: traits.noise[name] for name in columns if name in traits.noise}
        parents = self._of_parents(builds[1], id)
        traits.is_random = RANDOM in traits.calls or any(one.is_random for one in parents)
        self._traits[id] = traits
        return traits

    def is_random(self, id: str) -> bool:
        return id in self._traits and self._traits[id].is_random

    def _of_parents(self, build: Build, id: str) -> list[Traits]:
        ids = (parent.id for parent in build.parents(build.nodes[id]))
        return [self._traits[id] for id in ids if id in self._traits]

    def _columns_in(self, build: Build, id: str, traits: Traits) -> dict[str, _Column]:
        node, names = build.nodes[id], self._columns[id].values()
        if node.kind in ("seed", "source"):
            return dict.fromkeys(names, _Column(None, False, frozenset()))
        reads_sums = any(parent.summed for parent in self._of_parents(build, id))
        found = dict.fromkeys(names, _Column(None, reads_sums, frozenset()))
        try:
            query = parse_query(node.compiled_sql or "", self._dialect)
            traits.calls |= set(filter(None, (_source_of(part, build) for part in query.walk())))
            parents = {
                (str(parent.relation.schema).lower(), parent.relation.name.lower()): parent.id
                for parent in build.parents(node)
                if parent.relation
            }

            def parent_of(table: exp.Table | None) -> str:
                return parents.get((table.db.lower(), table.name.lower()), "") if table else ""

            lineage = Lineage(lambda table: self._columns.get(parent_of(table)))
            has_sums = reads_sums or any(map(_adds, query.walk()))
            for name in names:
                origin = lineage.of_output(query, name)
                inputs = [(parent_of(table), column) for table, column in origin.inputs]
                found[name] = self._judge(origin, inputs, build)
                if has_sums and not origin.is_complete:
                    found[name] = found[name]._replace(is_summed=True)
        # SQL that cannot be traced is compared in full.
        except (SqlError, SqlglotError, RecursionError):
            traits.is_traced = False
        has_own_times = node.config.get("updated_at")
        for column in _clocked_by_snapshot(node, found):
            if name := self._columns[id].get(column.lower(), ""):
                is_pure = column != snapshot_column(node, "dbt_valid_to") or not has_own_times
                found[name] = _Column(Noise(frozenset({CLOCK}), is_pure), False, frozenset())
        return found

    def _judge(self, origin: Origin, inputs: list[tuple[str, str]], build: Build) -> _Column:
        parts = [part for step in origin.steps for part in step.walk()]
        sources = set(filter(None, (_source_of(part, build) for part in parts)))
        is_pure, is_summed = origin.is_complete, any(map(_adds, parts))
        for parent, column in inputs:
            traits, name = self._traits.get(parent), self._columns.get(parent, {}).get(column, "")
            inherited = traits.noise.get(name) if traits else None
            inherited = Noise(frozenset({CLOCK}), True) if column == LOADED_AT else inherited
            sources |= inherited.sources if inherited else set()
            is_pure &= bool(inherited and inherited.is_pure)
            is_summed |= bool(traits and name in traits.summed)
        if not sources:
            return _Column(None, is_summed, frozenset())
        steps = (step for step in origin.steps if not isinstance(step, exp.Column))
        recipe = frozenset(step.transform(_plain, build).sql(comments=False) for step in steps)
        return _Column(Noise(frozenset(sources), is_pure), is_summed, recipe)


def without_run_facts(query: exp.Query, build: Build) -> exp.Expr:
    """Replace what dbt wrote into the SQL about the run itself: its id and its time."""
    return query.transform(lambda part: _plain(part, build) if part.is_string else part)


def _plain(part: exp.Expr, build: Build) -> exp.Expr:
    if source := _source_of(part, build):
        return exp.Literal.string(source)
    return exp.column(part.name.lower()) if isinstance(part, exp.Column) else part


def _source_of(part: exp.Expr, build: Build) -> str | None:
    if isinstance(part, exp.Literal):
        if _is_id_of_run(part.name, build):
            return INVOCATION
        return CLOCK if _is_time_of_run(part.name, build) else None
    if not isinstance(part, exp.Func):
        return None
    name = (part.name if isinstance(part, exp.Anonymous) else part.sql_name()).lower()
    source = next((source for source, names in _VOLATILE.items() if names.fullmatch(name)), None)
    # A seeded random number, or a conversion that shares a clock function's name.
    has_input = part.find(exp.Column) or (source == RANDOM and part.find(exp.Literal))
    return None if has_input else source


def _is_id_of_run(text: str, build: Build) -> bool:
    found = re.search(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", text)
    if found is None or found[0] in build.code:
        return False
    # A manifest has the id of the run that parsed it, which may not be the run that built it.
    return found[0] == build.metadata.get("invocation_id") or "invocation_id" in build.code


def _is_time_of_run(text: str, build: Build) -> bool:
    """Whether a literal is `run_started_at` or the like, to the second, in any time zone."""
    digits = re.match(r"(\d{4})\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)", text)
    with suppress(ValueError):
        is_midnight = digits and digits.groups()[3:] == ("00", "00", "00")
        if digits and not is_midnight and (started := build.metadata.get("generated_at")):
            moment = datetime.strptime("".join(digits.groups()), "%Y%m%d%H%M%S").replace(tzinfo=UTC)
            start = datetime.fromisoformat(str(started)).replace(tzinfo=UTC)
            return abs(moment - start) < timedelta(hours=15) and text not in build.code
    return False


def _adds(part: exp.Expr) -> bool:
    is_aggregate = isinstance(part, exp.AggFunc) and not isinstance(part, _ORDER_FREE)
    return is_aggregate or isinstance(part, exp.ArraySum | exp.Reduce) or _may_aggregate(part)


def _may_aggregate(part: exp.Expr) -> bool:
    """Whether a function that sqlglot does not know stands where an aggregate could."""
    if not isinstance(part, exp.Anonymous) or (select := part.parent_select) is None:
        return False
    if select.args.get("group") or isinstance(part.parent, exp.Window):
        return True
    return not select.is_star and not any(
        isinstance(projection.unalias(), exp.Column) for projection in select.selects
    )


def _clocked_by_snapshot(node: Node, columns: Mapping[str, _Column]) -> Iterator[str]:
    if node.kind != "snapshot":
        return
    updated_at = columns.get(str(node.config.get("updated_at")))
    if not node.config.get("updated_at") or (updated_at and updated_at.noise):
        names = ("dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")
        yield from (snapshot_column(node, name) for name in names)
    elif node.config.get("invalidate_hard_deletes") or node.config.get("hard_deletes"):
        yield snapshot_column(node, "dbt_valid_to")
