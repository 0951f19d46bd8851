"""Text to a tree and back, in the dialect of a dbt adapter."""

import logging
import re
from collections.abc import Iterator

from sqlglot import Dialect, TokenType, exp
from sqlglot.errors import ErrorLevel, ParseError, SqlglotError
from sqlglot.tokenizer_core import Token

from kenpin.errors import KenpinError
from kenpin.language import tr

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
        parsed = reader.parser().parse(list(_with_json_arrows(reader.tokenize(sql), dialect)), sql)
    except ParseError as error:
        raise SqlError(_describe(error, dialect), file=file) from error
    except SqlglotError as error:
        raise SqlError(
            tr("The SQL cannot be read as {dialect}: {error}", dialect=dialect, error=error),
            file=file,
        ) from error
    statements = [found for found in parsed if found and not isinstance(found, exp.Semicolon)]
    if len(statements) != 1:
        raise SqlError(
            tr("The SQL has {number} statements, not one query.", number=len(statements)), file=file
        )
    statement = statements[0]
    if isinstance(statement, exp.Values | exp.Pivot):
        return exp.select("*").from_(exp.Subquery(this=statement, alias=_alias("q")), copy=False)
    if not isinstance(statement, exp.Query):
        raise SqlError(tr("The SQL is not a SELECT."), file=file)
    return statement


def to_sql(tree: exp.Expr, dialect: str) -> str:
    """Write a tree as SQL. What the dialect cannot say is an error, never left out."""
    try:
        return tree.sql(dialect, unsupported_level=ErrorLevel.RAISE, comments=False)
    except SqlglotError as error:
        raise SqlError(
            tr("The SQL cannot be written as {dialect}: {error}", dialect=dialect, error=error)
        ) from error
    except RecursionError:
        raise SqlError(tr("The SQL is nested too deeply to be written.")) from None


def _with_json_arrows(tokens: list[Token], dialect: str) -> Iterator[Token]:
    """sqlglot takes `doc -> 'a'` in any call for a lambda, which hides the column `doc`.

    A unary plus, which it drops, prevents that. Its compiled build allows no parser of our own.

    >>> query = parse_query("select coalesce(doc -> 'a', list_filter(l, x -> x))", "duckdb")
    >>> sorted(column.name for column in query.find_all(exp.Column))
    ['doc', 'l']
    """
    # The word before each open parenthesis.
    calls = [""]
    for before, token, after in zip(
        [None, *tokens], tokens, [*tokens[2:], None, None], strict=False
    ):
        yield token
        if token.token_type == TokenType.L_PAREN:
            calls.append(before.text.lower() if before else "")
        elif token.token_type == TokenType.R_PAREN and calls[1:]:
            calls.pop()
        starts_argument = token.token_type in (TokenType.L_PAREN, TokenType.COMMA)
        is_arrow = starts_argument and after and after.token_type == TokenType.ARROW
        if is_arrow and not re.fullmatch(_TAKES_LAMBDAS.get(dialect, ".*"), calls[-1]):
            yield Token(TokenType.PLUS, "+", token.line, token.col, token.start, token.end)


def _alias(name: str) -> exp.TableAlias:
    return exp.TableAlias(this=exp.to_identifier(name))


def _describe(error: ParseError, dialect: str) -> str:
    if isinstance(error.__cause__, RecursionError):
        return tr("The SQL is nested too deeply to be read.")
    if not error.errors:
        return tr("The SQL cannot be read as {dialect}: {error}", dialect=dialect, error=error)
    first = error.errors[0]
    near = " ".join(f"{first['start_context'][-30:]}{first['highlight']}".split())
    what = re.split(" but got <| for <class", str(first["description"]))[0]
    return tr(
        "The SQL cannot be read as {dialect}, at line {line} of the compiled code, near "
        "`{near}`: {what}.",
        dialect=dialect,
        line=first["line"],
        near=near,
        what=what,
    )
