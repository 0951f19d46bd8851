"""Function calls, just as a query wrote them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol
from unittest.mock import patch

from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import SqlglotError

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.sql.parse import parse_query

_AROUND_A_CALL = (
    exp.Window,
    exp.Filter,
    exp.WithinGroup,
    exp.IgnoreNulls,
    exp.RespectNulls,
    exp.SafeFunc,
)


@dataclass(frozen=True)
class Call:
    """A function call, with what an aggregate may have in and after its parentheses."""

    name: str
    arguments: Sequence[exp.Expr]
    safe: bool = False
    distinct: bool = False
    ignore_nulls: bool = False
    respect_nulls: bool = False
    order: str = ""
    limit: str = ""
    conditions: Sequence[str] = ()
    over: str = ""

    def sql(self, function: str, *arguments: str) -> str:
        """Return a DuckDB aggregate over the same rows."""
        inside = f"{'distinct ' * self.distinct}{', '.join(arguments)} {self.order}"
        only = f" filter (where {' and '.join(self.conditions)})" if self.conditions else ""
        return f"{function}({inside}{' ignore nulls' * self.ignore_nulls}){only}{self.over}"

    def without_nulls(self, argument: str) -> "Call":
        conditions = (*self.conditions, f"({argument}) is not null")
        return replace(self, ignore_nulls=False, conditions=conditions)


class _Writer(Protocol):
    dialect: ClassVar[str]

    def sql(self, node: exp.Expr) -> str: ...

    def as_it_stands(self, node: exp.Expr) -> str: ...

    def refusal(self, what: str) -> KenpinError: ...


def read_call(node: exp.Expr, writer: _Writer) -> Call | None:
    """Read a call from the outermost of its nodes. None is for what only looks like one."""
    wrappers: list[exp.Expr] = []
    while isinstance(node, _AROUND_A_CALL):
        wrappers.append(node)
        node = node.this
    if isinstance(node, exp.Identifier):
        # The definition of a named window.
        return None
    if not isinstance(node, exp.Anonymous):
        raise writer.refusal(f"`{node.sql(writer.dialect)[:60]}`")
    arguments: list[exp.Expr] = []
    for argument in node.expressions:
        while isinstance(argument, exp.Limit | exp.Order | exp.IgnoreNulls | exp.RespectNulls):
            wrappers.append(argument)
            argument = argument.this
        if isinstance(argument, exp.Distinct):
            wrappers.append(argument)
        arguments += argument.expressions if isinstance(argument, exp.Distinct) else [argument]
    for within in [wrapper for wrapper in wrappers if isinstance(wrapper, exp.WithinGroup)]:
        if not node.name.lower().startswith("percentile_"):
            raise writer.refusal(f"{node.name.upper()} WITHIN GROUP")
        wrappers.append(within.expression)
        arguments += [key.this for key in within.expression.expressions]
    call = Call(node.name.lower(), arguments)
    for wrapper in wrappers:
        call = replace(call, **_modifier(wrapper, writer))
    return call


def _modifier(node: exp.Expr, writer: _Writer) -> dict[str, Any]:
    match node:
        case exp.Window():
            frame = node.copy()
            frame.set("this", exp.Var(this="f"))
            return {"over": writer.as_it_stands(frame).removeprefix("f")}
        case exp.Filter():
            return {"conditions": [f"({writer.sql(node.expression.this)})"]}
        case exp.Order():
            return {"order": "order by " + ", ".join(map(writer.sql, node.expressions))}
        case exp.Limit():
            return {"limit": writer.sql(node.expression)}
    flags = {
        "distinct": "distinct",
        "ignorenulls": "ignore_nulls",
        "respectnulls": "respect_nulls",
        "safefunc": "safe",
    }
    return {flags[node.key]: True} if node.key in flags else {}


def parse_as_written(sql: str, dialect_name: str, special_syntax: tuple[str, ...]) -> exp.Query:
    """Parse with each call left under its own name, but for the functions that are listed.

    Left to itself, sqlglot merges functions that differ, fills in defaults and shifts subscripts.

    >>> parse_as_written("select ifnull(a, 1)", "bigquery", ()).selects[0].name
    'ifnull'
    """
    dialect = Dialect.get_or_raise(dialect_name)
    dialect.INDEX_OFFSET = 0
    try:
        with _calls_left_alone(dialect.parser_class, special_syntax):
            parsed = dialect.parse(sql)
    except SqlglotError:
        parsed = []
    found = [tree for tree in parsed if tree and not isinstance(tree, exp.Semicolon)]
    if len(found) == 1 and isinstance(found[0], exp.Query):
        for cast in list(found[0].find_all(exp.TryCast)):
            # Where a failed CAST gives NULL, sqlglot reads it as TRY_CAST.
            if not cast.args.get("safe"):
                cast.replace(exp.Cast(**{key: cast.args.get(key) for key in exp.Cast.arg_types}))
        return found[0]
    # This says what is wrong, where anything is.
    parse_query(sql, dialect_name)
    raise KenpinError(
        tr("A function in this SQL has a syntax that kenpin has no offline translation of."),
        fix=tr("Run this test with --on-warehouse, or mock the model that uses it."),
    )


@contextmanager
def _calls_left_alone(parser: Any, special_syntax: tuple[str, ...]) -> Iterator[None]:
    """The parser's own tables are changed for a moment: a compiled sqlglot has no subclasses."""
    with ExitStack() as stack:
        for table in (parser.FUNCTIONS, parser.FUNCTION_PARSERS, parser.EXTRACT_FUNCTIONS):
            kept = {name: table[name] for name in special_syntax if name in table}
            stack.enter_context(patch.dict(table, kept, clear=True))
        # No lambda is translated, and `f(doc -> 'a')` is none.
        stack.enter_context(patch.dict(parser.LAMBDAS))
        parser.LAMBDAS.pop(TokenType.ARROW, None)
        yield
