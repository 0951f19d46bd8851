"""`misaligned`: a union by position, whose `*` gives the same columns in another order."""

from collections.abc import Mapping
from dataclasses import dataclass

from sqlglot import exp

from kenpin.checks import advice
from kenpin.checks.protocol import Visit
from kenpin.checks.rows.query import ResolvedQuery
from kenpin.checks.rows.rule import Facts, ModelReview, Rule
from kenpin.language import tr
from kenpin.results.audit import Finding
from kenpin.sql.tree import aliased, branches, fill, is_by_name, output_names


@dataclass(frozen=True, eq=False)
class Branch:
    select: exp.Expr
    # Each column that lands in another's place, with the name of that place.
    misplaced: dict[str, str]


class Unions(Rule[Branch]):
    hint = r"\bunion\b"
    is_by_row = True

    def subjects(self, query: ResolvedQuery, visit: Visit) -> Mapping[str, Branch]:
        found = []
        for select in query.usage.selects:
            union = None
            holder = select.parent
            while isinstance(holder, exp.Union | exp.Subquery) and not is_by_name(holder):
                union, holder = holder, holder.parent
            first = branches(union)[0] if union else select
            if first is select or not (first.meta_get("had_star") or select.meta_get("had_star")):
                continue
            places, names = output_names(first), output_names(select)
            moved = {
                query.spelling(name): query.spelling(place)
                for name, place in zip(names, places, strict=False)
                if name != place and name in places and place in names
            }
            if moved and "*" not in [*places, *names]:
                found.append(Branch(select, moved))
        return {f"union {number}": branch for number, branch in enumerate(found)}

    def counting(self, subject: Branch, query: ResolvedQuery) -> tuple[str, Facts]:
        rows = exp.Select().from_(aliased(subject.select.copy(), "kenpin_rows"), copy=False)
        tables = [
            name.partition(".")[0] for name in query.stored_columns(subject.select.expressions)
        ]
        facts = {"misplaced": subject.misplaced, "tables": list(dict.fromkeys(tables))}
        return query.sql(rows, {"n": fill("COUNT(*)")}, subject.select), facts

    def judge(self, id: str, facts: Facts, sql: str, review: ModelReview) -> list[Finding]:
        model, (count,) = review.visit.model, review.counts(sql)
        if not count or (severity := model.severity(None, "misaligned")) is None:
            return []
        moves = ", ".join(
            tr("{name} into {place}", name=name, place=place)
            for name, place in facts["misplaced"].items()
        )
        tables = ", ".join(facts["tables"])
        finding = Finding(
            model.name,
            None,
            "misaligned",
            severity,
            rows=count,
            file=model.file,
            expression=tr("SELECT * in a UNION"),
            reason=tr(
                "The columns of {tables} are in another order, which puts {moves}.",
                tables=tables,
                moves=moves,
            ),
        )
        return [advice.add_acceptance(finding, model)]
