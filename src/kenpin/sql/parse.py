"""Text to a tree and back, in the dialect of a dbt adapter."""

import logging
import re
from functools import cache
from typing import Any

from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError
from sqlglot.parser import Parser

from kenpin.errors import KenpinError

# sqlglot logs what it cannot read; here that is raised instead.
logging.getLogger("sqlglot").setLevel(logging.CRITICAL)

# Where `->` also reads JSON, the functions in whose arguments it makes a lambda.
_NO_FUNCTION = "(?!)"
_TAKES_LAMBDAS = {
    "duckdb": r"(list|array)_\w+|apply|filter|reduce|columns",
    "mysql": _NO_FUNCTION,
    "postgres": _NO_FUNCTION,
    "redshift": _NO_FUNCTION,
}


class SqlError(KenpinError):
    """SQL that cannot be read, or cannot be written in a dialect."""


def parse_query(sql: str, dialect: str, file: str | None = None) -> exp.Query:
    """Parse exactly one query. `file` is where it was compiled from, for the error.

    >>> parse_query("select 1;  -- done", "duckdb").selects[0].sql()
    '1'
    """
    try:
        reader = Dialect.get_or_raise(dialect)
        parsed = _parser_class(dialect)(dialect=reader).parse(reader.tokenize(sql), sql)
    except ParseError as error:
        raise SqlError(_describe(error, dialect), file=file) from error
    except SqlglotError as error:
        raise SqlError(f"The SQL cannot be read as {dialect}: {error}", file=file) from error
    statements = [found for found in parsed if found and not isinstance(found, exp.Semicolon)]
    if len(statements) != 1:
        raise SqlError(f"The SQL has {len(statements)} statements, not one query.", file=file)
    statement = statements[0]
    if isinstance(statement, exp.Values | exp.Pivot):
        return exp.select("*").from_(exp.Subquery(this=statement, alias=_alias("q")), copy=False)
    if not isinstance(statement, exp.Query):
        raise SqlError("The SQL is not a SELECT.", file=file)
    return statement


def to_sql(tree: exp.Expr, dialect: str) -> str:
    """Write a tree as SQL. What the dialect cannot say is an error, never left out."""
    try:
        return tree.sql(dialect, unsupported_level=ErrorLevel.RAISE, comments=False)
    except SqlglotError as error:
        raise SqlError(f"The SQL cannot be written as {dialect}: {error}") from error
    except RecursionError:
        raise SqlError("The SQL is nested too deeply to be written.") from None


@cache
def _parser_class(dialect: str) -> type[Parser]:
    """sqlglot takes `doc -> 'a'` in any call for a lambda, which hides the column `doc`.

    >>> query = parse_query("select coalesce(doc -> 'a', list_filter(l, x -> x))", "duckdb")
    >>> sorted(column.name for column in query.find_all(exp.Column))
    ['doc', 'l']
    """
    base = Dialect.get_or_raise(dialect).parser_class
    if dialect not in _TAKES_LAMBDAS:
        return base

    def lambdas(parser: Any) -> Any:
        is_arrow = parser._next and parser._next.token_type == TokenType.ARROW
        if is_arrow and not re.fullmatch(_TAKES_LAMBDAS[dialect], _enclosing_call(parser)):
            return {}
        return base.LAMBDAS

    return type("ArrowParser", (base,), {"LAMBDAS": property(lambdas)})


def _enclosing_call(parser: Any) -> str:
    depth = 0
    for index in range(parser._index - 1, 0, -1):
        kind = parser._tokens[index].token_type
        depth += (kind == TokenType.R_PAREN) - (kind == TokenType.L_PAREN)
        if depth < 0:
            return str(parser._tokens[index - 1].text).lower()
    return ""


def _alias(name: str) -> exp.TableAlias:
    return exp.TableAlias(this=exp.to_identifier(name))


def _describe(error: ParseError, dialect: str) -> str:
    if isinstance(error.__cause__, RecursionError):
        return "The SQL is nested too deeply to be read."
    if not error.errors:
        return f"The SQL cannot be read as {dialect}: {error}"
    first = error.errors[0]
    near = " ".join(f"{first['start_context'][-30:]}{first['highlight']}".split())
    what = str(first["description"]).split(" but got <")[0].split(" for <class")[0]
    return (
        f"The SQL cannot be read as {dialect}, at line {first['line']} of the compiled code, "
        f"near `{near}`: {what}."
    )
