"""Where a query's columns come from, even where a table's columns are not known.

Names are compared in any letter case, the exact spelling first. A query need not be qualified.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from kenpin.sql.relations import find_cte
from kenpin.sql.tree import branches, is_by_name, is_inside, query_behind, sources_of

# A table's column names in lower case, or None if they are not known.
ColumnsOf = Callable[[exp.Table], Collection[str] | None]


@dataclass
class Origin:
    # Every expression on the way, through all CTEs and subqueries, the last one first.
    steps: list[exp.Expr] = field(default_factory=list)
    # The stored columns that they read, in lower case. The table is None for VALUES and the like,
    # and the name is * where whole rows count.
    inputs: list[tuple[exp.Table | None, str]] = field(default_factory=list)
    is_complete: bool = True

    @property
    def is_plain_copy(self) -> bool:
        """Whether the column only passes stored ones on, under whatever name."""
        return self.is_complete and all(isinstance(s.unnest(), exp.Column) for s in self.steps)


@dataclass
class _Trace:
    origin: Origin = field(default_factory=Origin)
    # Expressions to read, and outputs to look up by name or position.
    waiting: list[tuple[exp.Expr, str | int | None]] = field(default_factory=list)

    def add_input(self, table: exp.Table | None, name: str) -> None:
        if not any(table is known and name == other for known, other in self.origin.inputs):
            self.origin.inputs.append((table, name))


class Lineage:
    """It remembers what it has looked up, so make a new one after changing a query.

    >>> from kenpin.sql.parse import parse_query
    >>> query = parse_query("with a as (select *, x + 1 as y from t) select * from a", "duckdb")
    >>> origin = Lineage().of_output(query, "y")
    >>> [step.sql() for step in origin.steps], [(table.name, name) for table, name in origin.inputs]
    (['x + 1'], [('t', 'x')])
    """

    def __init__(self, columns_of: ColumnsOf = lambda table: None) -> None:
        self._columns_of = columns_of
        self._known: dict[tuple[int, str], bool | None] = {}

    def of_output(self, query: exp.Expr, column: str) -> Origin:
        return self._follow(query, column)

    def of_expression(self, node: exp.Expr) -> Origin:
        """Trace any expression of a query, such as a join's key."""
        return self._follow(node, None)

    def tables_with(self, column: exp.Column) -> list[exp.Table | None]:
        """Return each table from which a column may come under this very name, as through `*`.

        None stands for anything else: a query that spells it out, or an alias beside it.
        """
        sources, name, alias = self._resolve(column)
        found = [table for source in sources for table in self.tables_behind(source, name)]
        return [*found, None] if alias is not None else found

    def tables_behind(self, source: exp.Expr, name: str = "") -> list[exp.Table | None]:
        """The same for a query or an item of FROM. With no name, the tables that `*` hands on."""
        found: list[exp.Table | None] = []
        waiting, seen = [source], set()
        while waiting:
            if id(part := waiting.pop()) in seen:
                continue
            seen.add(id(part))
            if (query := _query_of(part)) is None:
                found.append(part if _is_stored(part) and isinstance(part, exp.Table) else None)
            elif name and (_place(part, name) is not None or _output(branches(query)[0], name)):
                found.append(None)
            else:
                waiting += _starred(branches(query)[0], name)
        return found

    def _follow(self, start: exp.Expr, column: str | None) -> Origin:
        trace, seen = _Trace(waiting=[(start, column)]), set()
        for node, key in trace.waiting:
            if (id(node), key) in seen:
                continue
            seen.add((id(node), key))
            if key is None:
                self._read_expression(node, trace)
            else:
                self._read_output(node.unnest(), key, trace)
        return trace.origin

    def _read_output(self, query: exp.Expr, column: str | int, trace: _Trace) -> None:
        selects = branches(query)
        if len(selects) > 1 and isinstance(column, str) and not is_by_name(query):
            names = output_names(selects[0], self._columns_of, whole=True)
            place = _index(names, column)
            trace.waiting.append((selects[0], column))
            trace.waiting += [(other, column if place is None else place) for other in selects[1:]]
        elif len(selects) > 1:
            trace.waiting += [(select, column) for select in selects]
        elif not isinstance(query, exp.Select):
            trace.origin.is_complete = False
        elif isinstance(column, int):
            names = output_names(query, self._columns_of, whole=True) if query.is_star else []
            if not query.is_star and column < len(query.selects):
                trace.waiting.append((query.selects[column], None))
            elif column < len(names):
                trace.waiting.append((query, names[column]))
            else:
                trace.origin.is_complete = False
        elif output := _output(query, column):
            trace.waiting.append((output, None))
        else:
            self._read_sources(
                self._likeliest(list(_starred(query, column)), column), column, trace
            )

    def _read_expression(self, expression: exp.Expr, trace: _Trace) -> None:
        trace.origin.steps.append(expression.unalias())
        for node in expression.walk(bfs=False):
            if isinstance(node, exp.Star) or (isinstance(node, exp.Select) and sources_of(node)):
                trace.add_input(None, "*")
            if isinstance(node, exp.Select) and node.is_star:
                trace.origin.is_complete = False
            elif isinstance(node, exp.Column) and not node.is_star:
                sources, name, alias = self._resolve(node)
                if alias is not None and not sources:
                    trace.waiting.append((alias, None))
                else:
                    # A table whose columns are not known may lack it, and leave it to the alias.
                    trace.origin.is_complete &= alias is None
                    self._read_sources(sources, name, trace)

    def _read_sources(self, sources: list[exp.Expr], name: str, trace: _Trace) -> None:
        trace.origin.is_complete &= bool(sources)
        for source in sources:
            if (query := _query_of(source)) is not None:
                place = _place(source, name)
                trace.waiting.append((query, name if place is None else place))
            elif _is_stored(source) or isinstance(source, exp.Values):
                trace.add_input(source if isinstance(source, exp.Table) else None, name.lower())
            else:
                trace.origin.is_complete = False
                # UNNEST and other table functions give what they are given.
                if source.find(exp.Column) and not source.args.get("pivots"):
                    trace.waiting.append((source, None))
                else:
                    trace.add_input(source if isinstance(source, exp.Table) else None, name.lower())

    def _resolve(self, column: exp.Column) -> tuple[list[exp.Expr], str, exp.Expr | None]:
        """Return the items of FROM that may have a column, its name, and an alias it may mean."""
        selects = list(_selects_around(column))
        if column.table:
            for select in selects:
                sources = [one for one in _items(select) if not is_inside(column, one)]
                place = _index([source.alias_or_name for source in sources], column.table)
                if place is not None:
                    return [sources[place]], column.name, None
        # Any other qualifier is a struct's name.
        name = column.parts[0].name
        possible: list[exp.Expr] = []
        alias = _alias_meant(column, selects[0], name) if selects else None
        for select in selects:
            sources = [one for one in _items(select) if not is_inside(column, one)]
            likeliest = self._likeliest(sources, name)
            if any(self._has(source, name) for source in likeliest):
                return [*possible, *likeliest], name, None
            possible += likeliest
            if alias is not None:
                break
        return possible, name, alias

    def _likeliest(self, sources: list[exp.Expr], name: str) -> list[exp.Expr]:
        certain = [source for source in sources if self._has(source, name)]
        return certain or [source for source in sources if self._has(source, name) is None]

    def _has(self, source: exp.Expr, name: str) -> bool | None:
        """Whether an item of FROM has a column; None if it may."""
        if (key := (id(source), name.lower())) not in self._known:
            # A recursive CTE comes back to this.
            self._known[key] = None
            self._known[key] = self._look_for(source, name)
        return self._known[key]

    def _look_for(self, source: exp.Expr, name: str) -> bool | None:
        if _place(source, name) is not None:
            return True
        if (query := _query_of(source)) is None:
            is_table = isinstance(source, exp.Table) and _is_stored(source)
            columns = (
                self._columns_of(source) if isinstance(source, exp.Table) and is_table else None
            )
            return None if columns is None else name.lower() in columns
        answers: set[bool | None] = set()
        for select in branches(query) if is_by_name(query) else branches(query)[:1]:
            if _output(select, name):
                return True
            answers |= {self._has(inner, name) for inner in _starred(select, name)}
            answers |= set() if isinstance(select, exp.Select) else {None}
        return True if True in answers else None if None in answers else False


def output_names(
    query: exp.Expr, columns_of: ColumnsOf = lambda table: None, whole: bool = False
) -> list[str]:
    """Return the names of a query's columns, in order, as far as they are known.

    With `whole`, return none unless all are known, so that their positions can be trusted.

    >>> from kenpin.sql.parse import parse_query
    >>> output_names(parse_query("with a as (select x, * from t) select *, 1 as y from a", ""))
    ['x', 'y']
    """
    names = _names(query, columns_of, ())
    if whole:
        return [] if None in names else [name or "" for name in names]
    return list(dict.fromkeys(filter(None, names)))


def _names(source: exp.Expr, columns_of: ColumnsOf, above: tuple[int, ...]) -> list[str | None]:
    """None stands for any number of unknown columns."""
    if (query := _query_of(source)) is None or id(query) in above:
        is_table = isinstance(source, exp.Table) and _is_stored(source)
        columns = columns_of(source) if isinstance(source, exp.Table) and is_table else None
        return [None] if columns is None or isinstance(columns, set | frozenset) else [*columns]
    select, names = branches(query)[0], list[str | None]()
    for output in select.expressions if isinstance(select, exp.Select) else [exp.Star()]:
        if (star := _star(output)) is None:
            names.append(output.output_name)
            continue
        sources = _sources_under(output, select)
        is_merged = any(join.args.get("using") for join in select.args.get("joins") or ())
        names += [None] * (not sources or is_merged or bool(star.args.get("rename")))
        left_out = {column.name.lower() for column in star.args.get("except_") or ()}
        for inner in sources:
            inner_names = _names(inner, columns_of, (*above, id(query)))
            names += [name for name in inner_names if (name or "").lower() not in left_out]
    renamed = _column_aliases(source)
    return [*renamed, *names[len(renamed) :]]


def _query_of(source: exp.Expr) -> exp.Expr | None:
    if source.args.get("pivots"):
        return None
    return source if isinstance(source, exp.Select | exp.SetOperation) else query_behind(source)


def _is_stored(source: exp.Expr) -> bool:
    """Whether an item of FROM is a table, a file or a function that reads one."""
    if not isinstance(source, exp.Table) or source.args.get("pivots"):
        return False
    return source.this is None or not any(
        not isinstance(column.parent, exp.EQ) for column in source.this.find_all(exp.Column)
    )


def _items(select: exp.Expr) -> list[exp.Expr]:
    """Return the items of FROM, with those of a join in parentheses."""
    found = []
    for source in sources_of(select):
        is_bracket = isinstance(source, exp.Subquery) and not source.alias
        inner = source.this if is_bracket and isinstance(source.this, exp.Table) else source
        found += [inner, *(join.this for join in inner.args.get("joins") or ())]
    return found


def _selects_around(column: exp.Column) -> Iterator[exp.Select]:
    """Yield the SELECTs whose tables a column can read, the nearest first."""
    node, is_hidden = column.parent, False
    while node is not None:
        if isinstance(node, exp.Select):
            if not is_hidden:
                yield node
            is_hidden = False
        is_hidden |= isinstance(node, exp.CTE) or (
            isinstance(node, exp.From) and isinstance(node.this, exp.Subquery) and not column.table
        )
        node = node.parent


def _alias_meant(column: exp.Column, select: exp.Select, name: str) -> exp.Expr | None:
    """Return the output of the same SELECT that a bare name may stand for."""
    for output in select.expressions:
        if is_inside(column, output):
            return None
        if output.alias.lower() == name.lower():
            return output if output.this != column else None
    return None


def _output(select: exp.Expr, name: str) -> exp.Expr | None:
    outputs = list(select.expressions) if isinstance(select, exp.Select) else []
    for star in filter(None, map(_star, select.expressions)):
        outputs += [*(star.args.get("replace") or ()), *(star.args.get("rename") or ())]
    place = _index([output.output_name for output in outputs], name)
    return None if place is None else outputs[place]


def _star(output: exp.Expr) -> exp.Star | None:
    inner = output.this if isinstance(output, exp.Column) else output
    return inner if isinstance(inner, exp.Star) else None


def _starred(select: exp.Expr, name: str) -> Iterator[exp.Expr]:
    """Yield the items of FROM from which a star would take a column."""
    for output in select.expressions:
        if star := _star(output):
            left_out = [column.name for column in star.args.get("except_") or ()]
            if _index(left_out, name) is None:
                yield from _sources_under(output, select)


def _sources_under(star: exp.Expr, select: exp.Expr) -> list[exp.Expr]:
    alias = star.table.lower() if isinstance(star, exp.Column) else ""
    return [source for source in _items(select) if alias in ("", source.alias_or_name.lower())]


def _column_aliases(source: exp.Expr) -> list[str]:
    """Return the names in `as t(a, b)`."""
    cte = find_cte(source) if isinstance(source, exp.Table) else None
    return source.alias_column_names or (cte.alias_column_names if cte else [])


def _place(source: exp.Expr, name: str) -> int | None:
    return _index(_column_aliases(source), name)


def _index(names: Sequence[str], name: str) -> int | None:
    if name in names:
        return names.index(name)
    wanted = name.lower()
    return next((place for place, other in enumerate(names) if other.lower() == wanted), None)
