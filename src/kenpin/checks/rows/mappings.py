"""`unmapped`: a CASE with no ELSE, or an extraction from text, that has begun to give nothing."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp

from kenpin.checks.casts.conversions import is_constant
from kenpin.checks.casts.downstream_filters import Rows
from kenpin.checks.casts.losses import BLANKS, as_text
from kenpin.checks.protocol import Visit
from kenpin.checks.rows.join_rows import LaterFilters
from kenpin.checks.rows.query import ResolvedQuery, own_conditions, sources_for, unique_ids
from kenpin.checks.rows.rule import Facts, ModelReview, Rule, completed, no_value
from kenpin.language import tr, translatable
from kenpin.results.audit import Finding
from kenpin.sql.tree import bare, fill, operands_of, sources_of, spans_rows

_EXTRACTIONS = (
    *(exp.RegexpExtract, exp.RegexpSubstr, exp.SplitPart),
    *(exp.JSONExtractScalar, exp.JSONBExtractScalar),
)
_FOR_EXTRACTION = translatable(
    "Widen the pattern to the new values, or correct them in the source."
)


@dataclass(frozen=True, eq=False)
class Mapped:
    id: str
    node: exp.Expr
    value: exp.Expr
    # The rows that have a value for it, and those of them that get nothing.
    is_given: list[exp.Expr]
    is_unmapped: exp.Expr


@dataclass(frozen=True, eq=False)
class MappedRows:
    """The mappings over one set of rows, which one scan counts."""

    select: exp.Select
    sources: list[exp.Expr]
    mappings: list[Mapped]


class Mappings(Rule[MappedRows]):
    hint = r"\bcase\b|regexp_|split_part|\bsubstring\b[^)]*'|->>|#>>|json_(extract|value)|get_json"
    is_by_row = True

    def subjects(self, query: ResolvedQuery, visit: Visit) -> Mapping[str, MappedRows]:
        found = [
            (select, node, *tested)
            for select in query.usage.selects
            if select.args.get("from_")
            for node in query.usage.nodes(select)
            if (tested := _mapping_at(node, query.dialect)) and _counts(node)
        ]
        # A group's key repeats its output.
        found = list({(id(one[0]), one[1]): one for one in reversed(found)}.values())[::-1]
        ids = unique_ids(
            (f"map {query.identity([value])} {_label(node)}", query.text(node))
            for _, node, value, _ in found
        )
        together: dict[tuple[int, ...], MappedRows] = {}
        for name, (select, node, value, is_unmapped) in zip(ids, found, strict=True):
            filled = fill(
                "TRIM(:text, :blanks) <> ''", text=as_text(value, query.dialect), blanks=BLANKS
            )
            guards = list(_guards(node))
            sources = sources_for([node, *(read for read, _ in guards)], sources_of(select))
            mapped = Mapped(name, node, value, [filled, *(test for _, test in guards)], is_unmapped)
            rows = together.setdefault(
                (id(select), *map(id, sources)), MappedRows(select, sources, [])
            )
            rows.mappings.append(mapped)
        return {f"mappings {number}": rows for number, rows in enumerate(together.values())}

    def counting(self, subject: MappedRows, query: ResolvedQuery) -> tuple[str, Facts]:
        counts = {}
        for number, mapped in enumerate(subject.mappings):
            given = exp.and_(*mapped.is_given)
            counts[f"g{number}"] = fill("COUNT(CASE WHEN :given THEN 1 END)", given=given)
            counts[f"u{number}"] = fill(
                "COUNT(CASE WHEN :given THEN CASE WHEN :none THEN 1 END END)",
                given=given,
                none=mapped.is_unmapped,
            )
        nodes = [mapped.node for mapped in subject.mappings]
        conditions = _apart_from(nodes, own_conditions(subject.select, subject.sources))
        ids = [mapped.id for mapped in subject.mappings]
        return query.rows_sql(subject.sources, conditions, counts), {"ids": ids}

    def judge(self, id: str, facts: Facts, sql: str, review: ModelReview) -> Iterator[Finding]:
        counts = review.counts(sql)
        for number, name in enumerate(facts["ids"]):
            given, unmapped = counts[2 * number : 2 * number + 2]
            review.lacks_history |= name not in review.before
            before = review.before.get(name)
            if before and unmapped:
                subject = self.subject(id, review)
                yield from _findings(subject.select, subject.mappings[number], given, review)
            review.measures[name] = review.rule_holds(before, not unmapped, given)


def _findings(select: exp.Select, mapped: Mapped, total: int, review: ModelReview) -> list[Finding]:
    query, model, sources = review.query(), review.visit.model, sources_of(select)
    column, day = query.column_fed_by(mapped.node), query.day_of(sources, model.dated_by)
    if any(found.column == column and found.kind == "nulled" for found in review.visit.findings):
        return []
    outputs = {
        "v": as_text(mapped.value, query.dialect),
        "n": exp.convert(1),
        "a": no_value("BIGINT"),
        "d": day[1] if day else no_value("TEXT"),
    }
    kept = _apart_from([mapped.node], LaterFilters(review).all(Rows(select, sources)))
    finding = Finding(
        model.name,
        column,
        "unmapped",
        "warn",
        total_rows=total,
        expression=query.text(mapped.node),
        source_column=", ".join(dict.fromkeys(query.stored_columns([mapped.value]))),
        since_column=day[0] if day else None,
        fix=None if isinstance(mapped.node, exp.Case) else tr(_FOR_EXTRACTION),
    )
    conditions = [*kept, *mapped.is_given, mapped.is_unmapped]
    return completed(finding, query.rows_sql(sources, conditions, outputs), review)


def _apart_from(nodes: list[exp.Expr], conditions: list[exp.Expr]) -> list[exp.Expr]:
    """A filter on a mapping's result drops the very rows that are looked for."""
    return [one for one in conditions if not any(part in nodes for part in one.walk())]


def _mapping_at(node: exp.Expr, dialect: str) -> tuple[exp.Expr, exp.Expr] | None:
    """Return the value that is mapped, and the condition that it gets nothing."""
    is_pattern = isinstance(node, exp.Substring) and node.args["start"].is_string
    if isinstance(node, _EXTRACTIONS) or is_pattern:
        return node.this, fill("COALESCE(:result, '') = ''", result=as_text(node, dialect))
    # One branch picks rows, and an ELSE says what the others mean.
    if not isinstance(node, exp.Case) or node.args.get("default") or len(node.args["ifs"]) < 2:
        return None
    values = {node.this} if node.this else set()
    for test in [] if node.this else [case.this for case in node.args["ifs"]]:
        parts = [one for part in operands_of(test, exp.Or) for one in operands_of(part, exp.And)]
        read = [bare(side) for part in parts for side in bare(part).iter_expressions()]
        values |= {side for side in read if not is_constant(side)}
    if len(values) != 1:
        return None
    ifs = [exp.If(this=case.this.copy(), true=exp.convert(0)) for case in node.args["ifs"]]
    unmatched = exp.Case(this=node.this and node.this.copy(), ifs=ifs, default=exp.convert(1))
    return values.pop(), unmatched.eq(1)


def _counts(node: exp.Expr) -> bool:
    """Whether it is a value of one row, and has no fallback and is not merely tested."""
    if spans_rows(node) or is_constant(node) or node.find(exp.Query):
        return False
    holder = node.find_ancestor(exp.Predicate, exp.Lambda, exp.Coalesce, exp.Select)
    has_default = isinstance(holder, exp.Coalesce) and (
        isinstance(node, exp.Case) or not all(map(is_constant, holder.expressions))
    )
    return not has_default and not isinstance(holder, exp.Predicate | exp.Lambda)


def _guards(node: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Expr]]:
    """Yield each CASE or IF around a node, with the condition that it takes the node's branch."""
    while (holder := node.parent) is not None and not isinstance(holder, exp.Select):
        if isinstance(holder, exp.Case) and node.arg_key != "this":
            ifs = [
                exp.If(this=case.this.copy(), true=exp.convert(int(case is node)))
                for case in holder.args["ifs"]
            ]
            default = exp.convert(int(node.arg_key == "default"))
            yield (
                holder,
                exp.Case(this=holder.this and holder.this.copy(), ifs=ifs, default=default).eq(1),
            )
        elif isinstance(holder, exp.If) and not isinstance(holder.parent, exp.Case):
            test = ":test" if node.arg_key == "true" else "NOT COALESCE(:test, FALSE)"
            yield holder, fill(test, test=holder.this)
        node = holder


def _label(node: exp.Expr) -> str:
    output = node.find_ancestor(exp.Alias)
    return output.alias.lower() if output and output.parent is node.parent_select else ""
