"""Keeps a scratch schema's name out of the data, where `'{{ ref(...) }}'` would put it."""

from collections.abc import Iterator, Mapping

from sqlglot.dialects import Dialect
from sqlglot.tokenizer_core import Token, TokenType

from kenpin.diff.models.build import with_real_schemas
from kenpin.sql.statements import Statement

# Beside these, a schema's name is looked up, and so must stay the scratch one.
_CATALOGS = ("information_schema", "pg_", "regclass", "regnamespace", "__tables")


def with_real_schema_values(
    statement: Statement, dialect: str, real_schemas: Mapping[str, str]
) -> str:
    """Return a statement with the real schemas' names in the text that it stores.

    >>> from kenpin.sql.statements import split
    >>> (statement,) = split("create view s0.v as select 's0.t' as origin from s0.t", "postgres")
    >>> with_real_schema_values(statement, "postgres", {"s0": "marts"})
    "create view s0.v as select 'marts.t' as origin from s0.t"
    """
    sql = statement.sql
    # Any other name would need escaping.
    names = {old: new for old, new in real_schemas.items() if new.replace("-", "_").isidentifier()}
    texts = (word.text for word in statement.words if word.key == "'")
    if not any(name in text for text in texts for name in names) or not _stores_values(statement):
        return sql
    for token in reversed(list(_plain_strings(sql, Dialect.get_or_raise(dialect)))):
        start, end = token.start, token.end + 1
        sql = sql[:start] + with_real_schemas(sql[start:end], names) + sql[end:]
    return sql


def _stores_values(statement: Statement) -> bool:
    writes = statement.writes() or []
    kinds = {write.kind for write in writes}
    parts = (word.text.lower() for word in statement.words if word.key != "'")
    return (
        statement.verb not in ("alter", "comment")
        and bool(kinds)
        and kinds <= {"table", "view", "temporary", "rows"}
        and not {"function", "procedure", "trigger"} & {*statement.keys[:6]}
        and not any(name.startswith(_CATALOGS) for part in parts for name in part.split("."))
    )


def _plain_strings(sql: str, dialect: Dialect) -> Iterator[Token]:
    """Skip the arguments of an unknown function, which may act on the table that they name."""
    known = {*dialect.parser_class.FUNCTIONS, *dialect.parser_class.FUNCTION_PARSERS}
    is_unknown_call: list[bool] = []
    before = None
    for token in dialect.tokenize(sql):
        if token.token_type is TokenType.L_PAREN:
            is_name = before and before.token_type in (TokenType.VAR, TokenType.IDENTIFIER)
            is_unknown_call.append(bool(before and is_name and before.text.upper() not in known))
        elif token.token_type is TokenType.R_PAREN:
            del is_unknown_call[-1:]
        elif token.token_type is TokenType.STRING and not any(is_unknown_call):
            yield token
        before = token
