"""`tied`: one row is picked by an order that does not decide."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlglot import exp

from kenpin.checks.casts.conversions import is_constant
from kenpin.checks.casts.downstream_filters import Conditions
from kenpin.checks.casts.expression_marks import picked_value
from kenpin.checks.casts.losses import as_text
from kenpin.checks.casts.query_marks import QueryMarks
from kenpin.checks.protocol import Visit
from kenpin.checks.rows.query import ResolvedQuery
from kenpin.checks.rows.rule import (
    Facts,
    ModelReview,
    Rule,
    completed,
    key_text,
    no_value,
)
from kenpin.load.provenance import is_provenance
from kenpin.results.audit import Finding
from kenpin.sql.tree import (
    is_aggregate,
    is_grouped,
    operands_of,
    rows_from,
    source_of,
    sources_of,
    spans_rows,
)


@dataclass(frozen=True, eq=False)
class Pick:
    select: exp.Select
    node: exp.Expr
    groups: list[exp.Expr]
    order: list[exp.Expr]
    # What is taken from the row that wins.
    values: list[exp.Expr]
    # Whether it picks among the SELECT's input rows, and not among its groups.
    is_aggregate: bool = False


def row_picks(select: exp.Select, query: ResolvedQuery) -> Iterator[Pick]:
    """Yield each ROW_NUMBER() that must be 1, DISTINCT ON, and an order with LIMIT 1."""
    values = [
        output.unalias()
        for output in query.usage.outputs(select)
        if not output.find(exp.Window, exp.Star) and not is_provenance(output.output_name)
    ]
    for node in query.usage.nodes(select):
        is_numbering = isinstance(node, exp.Window) and isinstance(node.this, exp.RowNumber)
        if is_numbering and _must_be_first(node, query):
            yield Pick(select, node, *_window_keys(node, select), values)
    order = select.args["order"].expressions if select.args.get("order") else []
    distinct, limit = select.args.get("distinct"), select.args.get("limit")
    if distinct and (on := distinct.args.get("on")):
        keys = _spelled_out(on.expressions or [on], select)
        yield Pick(select, distinct, keys, _spelled_out(order, select), values)
    elif order and limit and limit.expression == exp.convert(1) and not select.args.get("offset"):
        yield Pick(select, select.args["order"], [], _spelled_out(order, select), values)


def _spelled_out(keys: list[exp.Expr], select: exp.Select) -> list[exp.Expr]:
    """Write the outputs that some keys name in their place."""
    outputs = {output.output_name: output.unalias() for output in select.expressions}
    copies = exp.Tuple(expressions=[key.copy() for key in keys])
    for column in list(copies.find_all(exp.Column)):
        if not column.table and column.name in outputs:
            column.replace(outputs[column.name].copy())
    return copies.expressions


def _value_picks(select: exp.Select, query: ResolvedQuery) -> Iterator[Pick]:
    group = select.args.get("group")
    for node in query.usage.nodes(select):
        if isinstance(node, exp.Window) and isinstance(node.this, exp.FirstValue):
            if not node.args.get("spec") or node.args["spec"].args.get("start") == "UNBOUNDED":
                yield Pick(select, node, *_window_keys(node, select), [node.this.this])
        elif (
            is_aggregate(node)
            and (value := picked_value(node))
            and (not group or group.expressions)
        ):
            groups = group.expressions if group else []
            yield Pick(select, node, groups, _order_of(node), [value], is_aggregate=True)


def _order_of(call: exp.Expr) -> list[exp.Expr]:
    """Return the order in which the row that an aggregate takes comes first."""
    if (order := call.find(exp.Order)) is None:
        return [exp.Ordered(this=call.expression.copy(), desc=isinstance(call, exp.ArgMax))]
    keys = [key.copy() for key in order.expressions]
    for key in keys if isinstance(call, exp.Last) else []:
        key.set("desc", not key.args.get("desc"))
        key.set("nulls_first", not key.args.get("nulls_first"))
    return keys


def _window_keys(window: exp.Expr, select: exp.Select) -> tuple[list[exp.Expr], list[exp.Expr]]:
    named = [spec for spec in select.args.get("windows") or [] if spec.name == window.alias]
    specs = [window, *named]
    groups = [key for spec in specs for key in spec.args.get("partition_by") or []]
    order = [
        key for spec in specs if spec.args.get("order") for key in spec.args["order"].expressions
    ]
    return groups, order


def _must_be_first(value: exp.Expr, query: ResolvedQuery, is_test: bool = False) -> bool:
    """Whether some filter, here or in a reader, keeps only the rows where a value is 1."""
    select, holder = value.parent_select, value.parent
    assert select is not None
    if isinstance(holder, exp.Paren) or (is_test and isinstance(holder, exp.And)):
        return _must_be_first(holder, query, is_test)
    if isinstance(holder, exp.EQ | exp.Is | exp.LT | exp.LTE):
        limit = holder.right if holder.left is value else holder.left
        wanted = exp.true() if is_test else exp.convert(2 if isinstance(holder, exp.LT) else 1)
        return limit == wanted and _must_be_first(holder, query, is_test=True)
    if not isinstance(output := holder, exp.Alias):
        return is_test and isinstance(holder, exp.Where | exp.Qualify | exp.Join)
    qualify = select.args.get("qualify")
    mentions = [c for c in qualify.find_all(exp.Column) if not c.table] if qualify else []
    for reader in query.usage.readers(select):
        columns = query.usage.nodes(reader.parent_select) if reader.parent_select else ()
        mentions += [c for c in columns if isinstance(c, exp.Column) and source_of(c) is reader]
    return any(
        column.name == output.alias and _must_be_first(column, query, is_test)
        for column in mentions
    )


class Ties(Rule[Pick]):
    hint = (
        r"row_number|distinct\s+on|first_value|arg_?m(ax|in)|m(ax|in)_by|(first|last)\s*\("
        r"|limit\s+1\b"
    )

    def subjects(self, query: ResolvedQuery, visit: Visit) -> Mapping[str, Pick]:
        picks = {
            (id(select), tuple(pick.groups), tuple(pick.order), tuple(pick.values)): pick
            for select in query.usage.selects
            for pick in [*row_picks(select, query), *_value_picks(select, query)]
            if _deciding(pick) and not any(key.find(exp.Rand, exp.Uuid) for key in pick.order)
        }
        return {f"pick {number}": pick for number, pick in enumerate(picks.values())}

    def counting(self, subject: Pick, query: ResolvedQuery) -> tuple[str, Facts]:
        """Finding that no two rows tie is far cheaper than sorting them."""
        keys = [*subject.groups, *(key.this for key in subject.order)]
        named = {f"k{n}": key for n, key in enumerate(keys) if not is_constant(key)}
        rows = query.sql(
            _rows(subject), named or {"k": exp.convert(1)}, subject.select.args["from_"]
        )
        groups = f"select count(*) as n from ({rows}) as t group by {', '.join(named or 'k')}"
        return f"select sum(n) as c0, count(*) as c1 from ({groups}) as t", {}

    def judge(self, id: str, facts: Facts, sql: str, review: ModelReview) -> list[Finding]:
        total, distinct = review.counts(sql)
        if total == distinct:
            return []
        pick, query, model = self.subject(id, review), review.query(), review.visit.model
        select, sources = _rows(pick), sources_of(pick.select)
        is_by_row = pick.is_aggregate or not is_grouped(pick.select)
        day = query.day_of(sources, model.dated_by) if is_by_row else None
        if is_by_row:
            later = Conditions(QueryMarks(query.dialect, lambda site, request: exp.null()))
            select.where(
                *(c.copy() for c in later.later(pick.select) if not c.find(exp.Query)), copy=False
            )
        order = [key.copy() for key in pick.order if not is_constant(key)]
        rank = exp.Window(
            this=exp.Rank(),
            partition_by=[key.copy() for key in pick.groups],
            order=exp.Order(expressions=order),
        )
        values = {f"u{n}": as_text(value, query.dialect) for n, value in enumerate(_deciding(pick))}
        outputs = values | {
            "v": key_text(pick.groups, query.dialect),
            "d": day[1] if day else no_value("TEXT"),
            "place": rank if order else exp.convert(1),
        }
        ranked = query.sql(select, outputs, pick.select.args["from_"])
        variants = (
            f"select v, count(*) as n, min(d) as d from ({ranked}) as t where place = 1"
            f" group by v, {', '.join(values)}"
        )
        affected = (
            f"select v, sum(n) as n, max(nullif(0, 0)) as a, min(d) as d from ({variants}) as t"
            " group by v having count(*) > 1"
        )
        key = next(filter(None, (key.find(exp.Column) for key in pick.groups)), None)
        finding = Finding(
            model.name,
            query.spelling(key.name) if key else None,
            "tied",
            "warn",
            total_rows=total,
            expression=query.text(pick.node),
            since_column=day[0] if day else None,
        )
        return completed(finding, affected, review)


def _deciding(pick: Pick) -> list[exp.Expr]:
    """Return the values in which tied rows can differ."""
    same = [*pick.groups, *(key.this for key in pick.order)]
    is_of_rows = bool(pick.select.args.get("from_"))
    return [
        value
        for value in pick.values
        if is_of_rows and value not in same and not is_constant(value)
    ]


def _rows(pick: Pick) -> exp.Select:
    select = pick.select
    rows = rows_from(sources_of(select), operands_of(select.args.get("where"), exp.And))
    if not pick.is_aggregate and (group := select.args.get("group")):
        outputs = [
            one.unalias()
            for one in select.expressions
            if not spans_rows(one) and not is_constant(one)
        ]
        keys = (
            exp.Group(expressions=[key.copy() for key in outputs])
            if group.args.get("all")
            else group.copy()
        )
        rows.set("group", keys)
        rows.set("having", select.args["having"].copy() if select.args.get("having") else None)
    return rows
