"""PostgreSQL's functions that give several rows, in FROM and among a SELECT's columns."""

from sqlglot import exp

from kenpin.engines.postgres.translation.json_syntax import PostgresJson
from kenpin.language import tr
from kenpin.sql.translate.calls import Call
from kenpin.sql.translate.quoting import quoted
from kenpin.sql.tree import sources_of

# With the names of their columns. One with none is named after its alias.
_COLUMNS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("unnest", "generate_series", "regexp_matches", "regexp_split_to_table"), ()),
    **{
        f"{kind}_{name}": columns
        for kind in ("json", "jsonb")
        for name, columns in {
            "object_keys": (),
            "array_elements": ("value",),
            "array_elements_text": ("value",),
            "each": ("key", "value"),
            "each_text": ("key", "value"),
        }.items()
    },
}


class PostgresRowSets(PostgresJson):
    def prepare(self, select: exp.Select) -> None:
        super().prepare(select)
        for source in sources_of(select):
            if len(_COLUMNS.get(_name_of(source.this), ())) == 1 and source.alias:
                _read_alias_as_value(select, source)
        sets = [item for item in select.selects if _name_of(item.unalias()) in _COLUMNS]
        # DuckDB cannot group by one, so it goes into FROM.
        if len(sets) == 1 and sources_of(select) and _is_grouped_by(select, sets[0]):
            call = sets[0].unalias()
            alias = exp.TableAlias(this=exp.to_identifier(f"kenpin_{next(self._numbers)}"))
            alias.set("columns", [alias.this.copy()])
            call.replace(exp.column(alias.name))
            select.append("joins", exp.Join(this=exp.Lateral(this=call, alias=alias)))

    def on_anonymous(self, node: exp.Expr) -> str | None:
        if _name_of(node) not in _COLUMNS:
            return super().on_anonymous(node)
        if len(_COLUMNS[_name_of(node)]) > 1:
            raise self.refusal(tr("{function} outside FROM", function=node.name.upper()))
        return f"unnest({self._items(node)})"

    def on_unnest(self, node: exp.Unnest) -> str | None:
        is_table = isinstance(node.parent, exp.From | exp.Join)
        return self._rows_of(node, node) if is_table else self.on_anonymous(node)

    def on_table(self, node: exp.Table) -> str | None:
        return self._rows_of(node.this, node) if isinstance(node.this, exp.Anonymous) else None

    def on_lateral(self, node: exp.Lateral) -> str | None:
        if not isinstance(node.this, exp.Subquery):
            return self._rows_of(node.this, node)
        alias = node.args.get("alias")
        return self.sql(node.this) + (f" as {self.sql(alias)}" if alias else "")

    def _rows_of(self, function: exp.Expr, place: exp.Expr) -> str:
        """Write a function in FROM as a subquery."""
        if place.args.get("joins"):
            raise self.refusal(f"`{place.sql(self.dialect)[:60]}`")
        name = _name_of(function)
        table, names = place.alias or name, list(_COLUMNS.get(name, ()))
        if name not in _COLUMNS:
            cells = [self.sql(function)]
        else:
            items = self._items(function)
            cells = [f"unnest({items})"]
            if len(names) == 2:
                keys = Call("json_object_keys", function.expressions)
                cells.insert(0, f"unnest({self.library_call(keys, self.arguments(keys))})")
        names = names or [table]
        if counter := function.args.get("offset") or place.args.get("ordinality"):
            names.append(getattr(counter, "name", "ordinality"))
            cells.append(f"generate_subscripts({items}, 1)" if name in _COLUMNS else "1")
        names[: len(place.alias_column_names)] = place.alias_column_names
        listed = ", ".join(map("{} as {}".format, cells, map(quoted, names)))
        return f"(select {listed}) as {quoted(table)}"

    def _items(self, function: exp.Expr) -> str:
        """Return the list of a function's rows. One inside it gives it each of its own in turn."""
        inside = [
            node
            for argument in function.expressions
            for node in argument.walk(prune=lambda n: _gives_rows(n) or isinstance(n, exp.Query))
            if _gives_rows(node)
        ]
        if not inside:
            return self._own_items(function)
        if len(inside) > 1:
            raise self.refusal(f"`{function.sql(self.dialect)[:60]}`")
        inner, each = self._items(inside[0]), f"kenpin_{next(self._numbers)}"
        self.written_as(inside[0], each)
        return f"flatten(list_transform({inner}, lambda {each}: {self._own_items(function)}))"

    def _own_items(self, function: exp.Expr) -> str:
        call = Call(_name_of(function), function.expressions)
        if call.name == "generate_series" and len(call.arguments) > 1:
            return self._series(*call.arguments)
        if call.name == "unnest" and len(call.arguments) == 1:
            return self.sql(call.arguments[0])
        if call.name not in self.library.functions:
            raise self.wrong_count(call)
        return self.library_call(call, self.arguments(call))

    def _series(self, start: exp.Expr, *rest: exp.Expr) -> str:
        bounds = [self.sql(start)] + [
            self.on_interval(exp.Interval(this=item.copy()))
            if place and item.is_string
            else self.sql(item)
            for place, item in enumerate(rest)
        ]
        return self.library.typed(
            "generate_series", f"generate_series({', '.join(bounds)})", bounds
        )


def _name_of(node: exp.Expr | None) -> str:
    if isinstance(node, exp.Unnest):
        return "unnest"
    return node.name.lower() if isinstance(node, exp.Anonymous) else ""


def _gives_rows(node: exp.Expr) -> bool:
    return _name_of(node) in _COLUMNS


def _is_grouped_by(select: exp.Select, item: exp.Expr) -> bool:
    group = select.args.get("group")
    names = (item.alias.lower(), str((item.index or 0) + 1))
    keys = group.expressions if group else ()
    return any(isinstance(k, exp.Column | exp.Literal) and k.name.lower() in names for k in keys)


def _read_alias_as_value(select: exp.Select, source: exp.Expr) -> None:
    """In `jsonb_array_elements(x) as e`, a bare `e` is the value. DuckDB would make a struct."""
    value = next(iter(source.alias_column_names), "value")
    for column in list(select.find_all(exp.Column)):
        if not column.table and column.name.lower() == source.alias.lower():
            meant = exp.column(value, source.alias, quoted=True)
            is_output = column.parent is select and column.arg_key == "expressions"
            column.replace(meant.as_(column.name, quoted=True) if is_output else meant)
