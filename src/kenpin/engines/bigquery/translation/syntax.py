"""BigQuery's syntax as DuckDB's."""

from collections.abc import Sequence
from types import MappingProxyType

from sqlglot import exp

from kenpin.engines.bigquery.translation.calls import BigQueryCalls, word_of
from kenpin.engines.bigquery.translation.numbers import NUMERIC
from kenpin.engines.bigquery.translation.pivot import as_grouping, as_union
from kenpin.language import tr, translatable
from kenpin.sql.translate.quoting import literal, quoted
from kenpin.sql.translate.unions import UnionColumn
from kenpin.sql.translate.writer import in_long_sum, value_of


class BigQueryWriter(BigQueryCalls):
    types = MappingProxyType(
        {
            **dict.fromkeys(
                (exp.DType.BIGINT, exp.DType.INT, exp.DType.SMALLINT, exp.DType.TINYINT),
                ("BIGINT", "int64"),
            ),
            **dict.fromkeys((exp.DType.DOUBLE, exp.DType.FLOAT), ("DOUBLE", "float64")),
            **dict.fromkeys((exp.DType.TEXT, exp.DType.VARCHAR), ("VARCHAR", "string")),
            **dict.fromkeys((exp.DType.TIMESTAMP, exp.DType.DATETIME), ("TIMESTAMP", "datetime")),
            exp.DType.DECIMAL: (NUMERIC, "numeric"),
            exp.DType.BOOLEAN: ("BOOLEAN", "bool"),
            exp.DType.BINARY: ("BLOB", "bytes"),
            exp.DType.DATE: ("DATE", "date"),
            exp.DType.TIME: ("TIME", "time"),
            exp.DType.TIMESTAMPTZ: ("TIMESTAMPTZ", "timestamp"),
            exp.DType.JSON: ("JSON", "json"),
        }
    )
    coercions = frozenset(
        {
            ("date", "datetime"),
            *(("literal", kind) for kind in ("date", "datetime", "instant", "time")),
        }
    )

    @classmethod
    def declared_type(cls, stored: exp.DataType) -> str:
        return super().declared_type(stored).replace("NUMERIC(38, 9)", "NUMERIC")

    def prepare(self, select: exp.Select) -> None:
        """In later clauses, a name is an alias before it is a column; in DuckDB the reverse."""
        aliases = {
            item.alias.lower(): item.this for item in select.selects if isinstance(item, exp.Alias)
        }
        for clause in filter(None, map(select.args.get, ("group", "having", "qualify", "order"))):
            words = {id(word) for call in clause.find_all(exp.Anonymous) if (word := word_of(call))}
            for column in list(clause.find_all(exp.Column)):
                meant = aliases.get(column.name.lower())
                if (
                    meant
                    and not column.table
                    and column.parent_select is select
                    and id(column) not in words
                ):
                    column.replace(exp.Paren(this=meant.copy()))

    def number(self, digits: str) -> str:
        return f"cast('{digits}' as {'BIGINT' if digits.isdigit() else 'DOUBLE'})"

    def on_hexstring(self, node: exp.HexString) -> str:
        return self.number(str(int(node.name, 16)))

    def operands(self, nodes: Sequence[exp.Expr]) -> list[str]:
        others = [node for node in nodes if not _is_constant(node)]
        if others and any(map(_float_literal, nodes)):
            self._read_floats_like(nodes, f"coalesce({', '.join(map(self.sql, others))})")
        return super().operands(nodes)

    def _read_floats_like(self, nodes: Sequence[exp.Expr], sample: str) -> None:
        for node in nodes:
            if digits := _float_literal(node):
                self.written_as(
                    node,
                    self.library.typed(translatable("a number literal"), literal(digits), [sample]),
                )

    def on_add(self, node: exp.Add | exp.Sub) -> str | None:
        sides = [node.this, node.expression]
        if any(isinstance(side, exp.Interval) for side in sides):
            return None
        # A long sum is left to DuckDB, which gives the same values but knows no DATE + INT64.
        if not in_long_sum(node):
            return self.library.call(
                "+" if isinstance(node, exp.Add) else "-", self.operands(sides)
            )
        if any(map(_float_literal, sides)):
            self.operands(sides)
        return None

    on_sub = on_add

    def on_case(self, node: exp.Case) -> None:
        results = [*(branch.args["true"] for branch in node.args["ifs"]), node.args.get("default")]
        self.operands([result for result in results if result])

    def on_if(self, node: exp.If) -> None:
        if not isinstance(node.parent, exp.Case) or node.arg_key != "ifs":
            self.operands([side for side in (node.args["true"], node.args.get("false")) if side])

    def unite(self, column: UnionColumn) -> None:
        super().unite(column)
        cells = column.cells
        self._align_structs(cells)
        if any(map(_float_literal, cells)) and (sample := column.sample(_is_constant, self.sql)):
            self._read_floats_like(cells, sample)

    def on_select(self, node: exp.Select) -> str | None:
        kind = node.args.get("kind")
        if kind == "VALUE" or (kind and not isinstance(node.parent, exp.Array | exp.Subquery)):
            raise self.refusal(tr("SELECT AS {kind} here", kind=kind))
        node.set("kind", None)
        if not kind or isinstance(node.parent and node.parent.parent, exp.From | exp.Join):
            return None
        if node.is_star:
            if node.args.get("order"):
                raise self.refusal(tr("SELECT AS STRUCT * with ORDER BY"))
            return f"select kenpin_row from ({self.as_it_stands(node)}) as kenpin_row"
        for clause in filter(None, map(node.args.get, ("group", "order"))):
            for key in clause.expressions:
                if (position := key.this if isinstance(key, exp.Ordered) else key).is_int:
                    meant = node.selects[int(position.name) - 1].unalias()
                    position.replace(exp.Paren(this=meant.copy()))
        node.set("expressions", [exp.Var(this=self._struct(node.selects))])
        return None

    # Structs and arrays

    def on_struct(self, node: exp.Struct) -> str:
        return self._struct(node.expressions)

    def _struct(self, fields: Sequence[exp.Expr], names: Sequence[str] | None = None) -> str:
        pairs = zip(names or _names_of(fields), map(value_of, fields), strict=True)
        return f"struct_pack({', '.join(f'{quoted(n)} := {self.sql(v)}' for n, v in pairs)})"

    def on_array(self, node: exp.Array) -> str:
        items = node.expressions
        self._align_structs(items)
        return super().on_array(node)

    def _align_structs(self, items: Sequence[exp.Expr]) -> None:
        """BigQuery matches fields by position, and DuckDB by name."""
        items = [item for item in items if not isinstance(item, exp.Null)]
        if items and all(isinstance(item, exp.Array) for item in items):
            self._align_structs([element for item in items for element in item.expressions])
            for item in items:
                if isinstance(item, exp.Array):
                    self.written_as(item, super().on_array(item))
        if not items or not all(isinstance(item, exp.Struct | exp.Tuple) for item in items):
            return
        names = _names_of(items[0].expressions)
        if any(len(item.expressions) != len(names) for item in items):
            raise self.refusal(tr("mix of structs of different sizes"))
        for column in zip(*(item.expressions for item in items), strict=True):
            cells = list(map(value_of, column))
            self._align_structs(cells)
            if typed := next((cell for cell in cells if isinstance(cell, exp.Cast)), None):
                self.read_strings_like(cells, self.sql(typed))
            self.operands(cells)
        for item in items:
            self.written_as(item, self._struct(item.expressions, names))

    def cast(self, value: exp.Expr, to: exp.DataType, safe: bool) -> str:
        if to.is_type("struct") and isinstance(value, exp.Struct | exp.Tuple):
            stored = self.type_sql(to)
            if len(value.expressions) != len(to.expressions):
                raise self.refusal(tr("CAST between structs of different sizes"))
            fields = zip(map(value_of, value.expressions), to.expressions, strict=True)
            cells = (self.cast(cell, field.args["kind"], safe) for cell, field in fields)
            return f"cast(row({', '.join(cells)}) as {stored})"
        if to.is_type("decimal") and (digits := _float_literal(value)):
            value = exp.Literal.string(digits)
        return super().cast(value, to, safe)

    def on_parsejson(self, node: exp.ParseJSON) -> str:
        return f"cast({self.sql(node.this)} as JSON)"

    def on_bracket(self, node: exp.Bracket) -> str:
        array, position = self.sql(node.this), self.sql(node.expressions[0])
        arguments = [f"len({array})", position, str(node.args.get("offset") or 0)]
        index = self.library.call(
            translatable("array position"), arguments, bool(node.args.get("safe"))
        )
        return f"list_extract({array}, {index})"

    def on_unnest(self, node: exp.Unnest) -> str:
        array = self.sql(node.expressions[0])
        if isinstance(node.parent, exp.In):
            return f"(select unnest({array}))"
        alias = node.args.get("alias")
        name = quoted(
            alias.columns[0].name
            if alias and alias.columns
            else node.alias or f"kenpin_{next(self._numbers)}"
        )
        if offset := node.args.get("offset"):
            counter = quoted(getattr(offset, "name", "offset"))
            place = f"generate_subscripts({array}, 1) - 1 as {counter}"
            return f"(select unnest({array}) as {name}, {place})"
        # A struct's fields become columns, and the table's name then stands for the struct.
        return f"(select unnest({array}, max_depth := 2) as {name}) as {name}"

    def on_eq(self, node: exp.Binary) -> str | None:
        sides = [node.this, node.expression]
        if self._lenient or not all(isinstance(s.unnest(), exp.Column | exp.Dot) for s in sides):
            return super().on_eq(node)
        # Either could be a struct, which only its type tells.
        written = self.operands(sides)
        return self.library.typed(
            "=", f" {'=' if node.key == 'eq' else '<>'} ".join(written), written
        )

    on_neq = on_eq

    def on_in(self, node: exp.In) -> str | None:
        unnest = node.args.get("unnest")
        return super().on_in(node) or (unnest and f"({self.sql(node.this)} in {self.sql(unnest)})")

    def on_table(self, node: exp.Table | exp.Subquery) -> str | None:
        pivots = node.args.get("pivots") or []
        if len(pivots) != 1 or node.args.get("joins"):
            return None
        return self.sql(as_union(node) if pivots[0].unpivot else as_grouping(node))

    on_subquery = on_table

    def on_join(self, node: exp.Join) -> None:
        is_bare = not node.args.get("on") and not node.args.get("using") and node.kind != "CROSS"
        if isinstance(node.this, exp.Unnest) and is_bare:
            node.set("on", exp.true())


def _float_literal(node: exp.Expr) -> str | None:
    node = node.unnest() if isinstance(node, exp.Paren) else node
    sign, number = ("-", node.this) if isinstance(node, exp.Neg) else ("", node)
    is_float = isinstance(number, exp.Literal) and number.is_number and not number.name.isdigit()
    return sign + number.name if is_float else None


def _is_constant(node: exp.Expr) -> bool:
    return isinstance(node, exp.Null) or node.is_number or bool(_float_literal(node))


def _names_of(fields: Sequence[exp.Expr]) -> list[str]:
    named = (exp.PropertyEQ, exp.Alias, exp.Column, exp.Dot)
    return [
        field.alias_or_name if isinstance(field, named) else f"_field_{number}"
        for number, field in enumerate(fields, 1)
    ]
