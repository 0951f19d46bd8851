"""Split a SELECT into operators, in the order in which SQL applies its clauses."""

from sqlglot import exp

from kenpin.project.nodes import Node
from kenpin.sql.tree import (
    CALL_WRAPPERS,
    all_in,
    operands_of,
    own_nodes,
    sources_of,
    sources_read,
    unqualified_sql,
)
from kenpin.trace.conditions import filters_of, unqualified
from kenpin.trace.operators import Distinct, Limit, Operator, Select, Windows
from kenpin.trace.queries import Queries, column_named, table_for
from kenpin.trace.selects import has_aggregate

# Parts of a call or a clause, which cannot be selected by themselves.
_NOT_VALUES = (exp.Ordered, exp.Order, exp.Where, exp.Distinct, exp.Tuple, exp.Lambda, exp.Interval)
_INPUT = "t"


class Splitter:
    def __init__(self, queries: Queries, node: Node | None) -> None:
        self._queries, self._node = queries, node

    def select(self, tree: exp.Select, inputs: dict[str, Operator]) -> Select:
        return Select(self._node, self._queries.name(tree), tree, inputs)

    def project(
        self, input: Operator, outputs: dict[str, exp.Expr], where: list[exp.Expr] | None = None
    ) -> Select:
        """The expressions' columns have no table."""
        named = [value.as_(name, quoted=True) for name, value in outputs.items()]
        tree = exp.Select(expressions=named).from_(table_for(input.ref, _INPUT), copy=False)
        tree.where(*(part.copy() for part in where or ()), copy=False)
        for column in tree.find_all(exp.Column):
            if column.parent_select is tree:
                column.set("table", exp.to_identifier(_INPUT, quoted=True))
        return self.select(tree, {_INPUT: input})

    def distinct(self, input: Operator) -> Operator:
        name = self._queries.name(f"select distinct * from {input.ref} as t")
        return Distinct(self._node, name, input)

    def limit(self, input: Operator, query: exp.Expr, order: list[exp.Expr]) -> Operator:
        """Apply a query's LIMIT and OFFSET."""
        tree = exp.select("*").from_(table_for(input.ref, _INPUT), copy=False)
        tree.set("order", exp.Order(expressions=list(map(unqualified, order))) if order else None)
        for clause in ("limit", "offset"):
            tree.set(clause, query.args[clause].copy() if query.args.get(clause) else None)
        return Limit(self._node, self._queries.name(tree), input)

    def split(self, tree: exp.Select, inputs: dict[str, Operator]) -> Operator:
        _join_on_keys(tree)
        _write_out_windows(tree)
        outputs = {output.alias_or_name: output.unalias() for output in tree.expressions}
        having, qualify = (self._conditions(tree, name) for name in ("having", "qualify"))
        order = [_by_value(key, outputs) for key in _popped(tree, "order")]
        distinct = tree.args.pop("distinct", None)
        if distinct and (on := distinct.args.get("on")):
            keys = [_by_value(key, outputs) for key in on.expressions or [on]]
            qualify.append(_first_of_each(keys, order))
            distinct = None
        limits = exp.Select(
            limit=tree.args.pop("limit", None), offset=tree.args.pop("offset", None)
        )
        sort_keys = {f"kenpin_o{n}": key.this for n, key in enumerate(order) if is_limited(limits)}
        values = outputs | sort_keys
        if having or qualify or any(_windows_in(value) for value in values.values()):
            result = self._in_layers(tree, inputs, values, having, qualify)
        else:
            tree.select(
                *(key.as_(name, quoted=True) for name, key in sort_keys.items()), copy=False
            )
            result = self.select(tree, inputs)
        result = self.distinct(result) if distinct else result
        if not is_limited(limits):
            return result
        for name, key in zip(sort_keys, order, strict=True):
            key.set("this", column_named(name))
        limited = self.limit(result, limits, order)
        return self.project(limited, {name: column_named(name) for name in outputs})

    def _conditions(self, tree: exp.Select, clause: str) -> list[exp.Expr]:
        outputs = {output.alias_or_name: output.unalias() for output in tree.expressions}
        parts = operands_of(tree.args.pop(clause, None), exp.And)
        return [_by_value(part, outputs) for part in parts]

    def _in_layers(
        self,
        tree: exp.Select,
        inputs: dict[str, Operator],
        values: dict[str, exp.Expr],
        having: list[exp.Expr],
        qualify: list[exp.Expr],
    ) -> Operator:
        lifted: dict[exp.Expr, str] = {}
        # GROUP BY may name outputs by position or alias, and the outputs are about to change.
        if group := tree.args.get("group"):
            keys = [
                tree.expressions[int(key.name) - 1].unalias()
                if key.is_int
                else _by_value(key, values)
                for key in group.expressions
            ]
            for key in keys:
                lifted.setdefault(key.copy(), f"kenpin_v{len(lifted)}")
            group.set("expressions", [exp.convert([*lifted].index(key) + 1) for key in keys])
        values = {name: _lift(value, lifted) for name, value in values.items()}
        having, qualify = ([_lift(part, lifted) for part in parts] for parts in (having, qualify))
        named = [value.as_(name, quoted=True) for value, name in lifted.items()]
        tree.set("expressions", named or [exp.convert(1).as_("kenpin_one")])
        result: Operator = self.select(tree, inputs)
        if having:
            passed_on = {one.alias: column_named(one.alias) for one in tree.expressions}
            result = self.project(result, dict[str, exp.Expr](passed_on), having)
        windows: dict[exp.Window, str] = {}

        def name_window(node: exp.Expr) -> exp.Expr:
            if not isinstance(node, exp.Window):
                return node
            return column_named(windows.setdefault(node.copy(), f"kenpin_w{len(windows)}"))

        values = {name: value.transform(name_window) for name, value in values.items()}
        qualify = [part.transform(name_window) for part in qualify]
        if windows:
            calls = ", ".join(f"{self._queries.sql(call)} as {n}" for call, n in windows.items())
            ref = self._queries.name(f"select t.*, {calls} from {result.ref} as t")
            result = Windows(self._node, ref, result, {n: call for call, n in windows.items()})
        return self.project(result, values, qualify)


def is_limited(query: exp.Expr) -> bool:
    return bool(query.args.get("limit") or query.args.get("offset"))


def keep_wording(tree: exp.Select, dialect: str) -> None:
    """Note how each filter and output was written, before splitting renames its parts."""
    clauses = (tree.args.get(name) for name in ("where", "having", "qualify"))
    parts = [part for clause in clauses for part in operands_of(clause, exp.And)]
    for part in [*parts, *(output.unalias() for output in tree.expressions)]:
        short = part.transform(lambda x: exp.var("...") if isinstance(x, exp.Select) else x)
        part.meta["written"] = unqualified_sql(short, dialect)


def wording_of(part: exp.Expr, dialect: str) -> str:
    return str(part.meta_get("written") or unqualified_sql(part, dialect))


def _popped(tree: exp.Select, clause: str) -> list[exp.Expr]:
    found = tree.args.pop(clause, None)
    return list(found.expressions) if found else []


def _by_value(node: exp.Expr, outputs: dict[str, exp.Expr]) -> exp.Expr:
    """Write out the outputs that a clause names by their alias."""

    def replace(inner: exp.Expr) -> exp.Expr:
        is_alias = isinstance(inner, exp.Column) and not inner.table and inner.name in outputs
        return outputs[inner.name].copy() if is_alias else inner

    return node.transform(replace)


def _first_of_each(keys: list[exp.Expr], order: list[exp.Expr]) -> exp.Expr:
    sort = exp.Order(expressions=[key.copy() for key in order]) if order else None
    first = exp.Window(this=exp.RowNumber(), partition_by=keys, order=sort, over="OVER").eq(1)
    first.meta["written"] = f"DISTINCT ON ({', '.join(unqualified_sql(k, '') for k in keys)})"
    return first


def _windows_in(node: exp.Expr) -> list[exp.Window]:
    return [inner for inner in own_nodes(node) if isinstance(inner, exp.Window)]


def _lift(value: exp.Expr, lifted: dict[exp.Expr, str]) -> exp.Expr:
    """Put a column in place of each largest part that has no window, and note what it holds."""

    def replace(node: exp.Expr) -> exp.Expr:
        call = node
        while isinstance(call.parent, CALL_WRAPPERS) and call.arg_key == "this":
            call = call.parent
        is_window_call = isinstance(call.parent, exp.Window) and call.arg_key == "this"
        is_branch = isinstance(node, exp.If) and isinstance(node.parent, exp.Case)
        if is_window_call or is_branch or isinstance(node, _NOT_VALUES) or _windows_in(node):
            return node
        if not (node.find(exp.Column, exp.Query) or has_aggregate(node)):
            return node
        return column_named(lifted.setdefault(node.copy(), f"kenpin_v{len(lifted)}"))

    result = value.transform(replace)
    result.meta["written"] = value.meta_get("written")
    return result


def _write_out_windows(tree: exp.Select) -> None:
    named = {window.name.lower(): window for window in tree.args.pop("windows", None) or ()}
    for window in tree.find_all(exp.Window) if named else ():
        while (name := window.args.get("alias")) and (base := named.get(name.name.lower())):
            for part, value in base.copy().args.items():
                if part == "alias" or not window.args.get(part):
                    window.set(part, value)
            if not base.args.get("alias"):
                window.set("alias", None)


def _join_on_keys(tree: exp.Select) -> None:
    """`from a, b where a.k = b.k` is an inner join, and must never be counted as a product."""
    items, joins = sources_of(tree), tree.args.get("joins") or []
    if any(join.side in ("RIGHT", "FULL") for join in joins):
        return
    for place, join in enumerate(joins, start=1):
        is_crossed = not (join.args.get("on") or join.args.get("using") or join.side or join.method)
        if is_crossed and join.kind in ("", "CROSS") and join.this.meta_get("label"):
            keys, others = list[exp.Expr](), list[exp.Expr]()
            for part in filters_of(tree):
                read = sources_read(part)
                is_key = len(read) > 1 and all_in([join.this], read)
                (keys if is_key and all_in(read, items[: place + 1]) else others).append(part)
            join.set("kind", None if keys else "CROSS")
            join.set("on", exp.and_(*keys) if keys else None)
            tree.set("where", exp.Where(this=exp.and_(*others)) if others else None)
