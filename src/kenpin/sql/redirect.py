"""Points a statement at other relations, and leaves all its other text as it is.

It reads tokens, since a hook may be any statement, and a model's SQL must reach the engine as
it was written. `relations.swap_relations` does the same to a tree.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlglot.dialects import Dialect
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

# A relation's database (if it has one), schema and name.
Path = tuple[str, ...]

_OPENS_TABLES = {"from", "join", "using", "update"}
_NAMES_ONE_TABLE = {"into", "table", "view", "exists", "only", "truncate", "references", "merge"}
_NAMES_ONE_TABLE |= {"analyze", "vacuum", "copy", "describe", "summarize", "pivot", "unpivot"}
_ENDS_TABLES = {"select", "where", "group", "having", "order", "window", "qualify", "set", "limit"}
_ENDS_TABLES |= {"returning", "union", "except", "intersect", ";"}
_NO_ALIAS = {"set", "using", "returning", "on"}
# Keeps sqlglot from taking all that follows a word such as VACUUM for one string.
_LEAD = ". "


class _Name(NamedTuple):
    parts: Path
    # Its tokens are first to last, both included.
    first: int
    last: int


def redirect(sql: str, dialect: str | None, to: Mapping[Path, str]) -> str:
    """Put SQL text, a name or a subquery, in place of each mention of these relations.

    >>> redirect("select t.a, 's.t' from db.s.t", "duckdb", {("db", "s", "t"): "s.new"})
    "select t.a, 's.t' from s.new as t"
    """
    lowered = sql.lower()
    wanted = {_folded(path): new for path, new in to.items() if _has_name(lowered, path[-1])}
    if not wanted:
        return sql
    text = _LEAD + sql
    return "".join(_Statement(text, dialect, wanted).pieces())[len(_LEAD) :]


def _has_name(lowered_sql: str, name: str) -> bool:
    """A candidate's name ends in its model's, after an underscore."""
    return lowered_sql.count(name.lower()) > lowered_sql.count(f"_{name.lower()}")


def _folded(path: Sequence[str]) -> Path:
    # dbt itself refuses two relations that differ only in case.
    return tuple(part.lower() for part in path)


class _Statement:
    def __init__(self, text: str, dialect: str | None, wanted: Mapping[Path, str]) -> None:
        self._text, self._dialect, self._wanted = text, dialect, wanted
        rules = Dialect.get_or_raise(dialect)
        self._aliases = rules.parser_class.TABLE_ALIAS_TOKENS
        try:
            self._tokens: list[Token] = list(rules.tokenize(text))
        # The engine will say what is wrong with it.
        except SqlglotError:
            self._tokens = []
        self._keys = [self._source(index).lower().split()[0] for index in range(len(self._tokens))]

    def pieces(self) -> Iterator[str]:
        done = 0
        for first, last, new in self._replacements():
            yield self._text[done : self._tokens[first].start] + new
            done = self._tokens[last].end + 1
        yield self._text[done:]

    def _replacements(self) -> Iterator[tuple[int, int, str]]:
        names = list(self._names())
        takes_alias, tables = self._places_of_tables()
        starts = {name.parts[0] for name in names}
        for name in names:
            token = self._tokens[name.first]
            if token.token_type is TokenType.HEREDOC_STRING and "do" in self._keys[: name.first]:
                body = redirect(token.text, self._dialect, self._wanted)
                yield name.first, name.last, self._source(name.first).replace(token.text, body)
            elif new := self._relation(name.parts, name.first in tables):
                is_named = name.parts[-1] in starts or new.startswith("(")
                is_named = is_named or any(other.parts[:-1] == name.parts for other in names)
                if is_named and name.first in takes_alias and not self._has_alias(name.last):
                    new += f" as {self._last_part(name.last)}"
                yield name.first, name.last, new
            elif name.last - name.first > 2 and self._relation(name.parts[:-1], True):
                yield name.first, name.last - 2, self._last_part(name.last - 2)

    def _relation(self, parts: Path, is_table: bool) -> str | None:
        """`a.b` may be a column of a table called `a`, so it counts only in a table's place."""
        if len(parts) == 3:
            return self._wanted.get(parts) or (self._wanted.get(parts[1:]) if is_table else None)
        matches = (new for path, new in self._wanted.items() if path[-2:] == parts)
        return next(matches, None) if is_table else None

    def _names(self) -> Iterator[_Name]:
        index, count = 1, len(self._tokens)
        while index < count:
            last = index
            while last + 2 < count and self._keys[last + 1] == ".":
                last += 2
            parts = [part for each in range(index, last + 1, 2) for part in self._parts(each)]
            yield _Name(_folded(parts), index, last)
            index = last + 1

    def _parts(self, index: int) -> list[str]:
        token = self._tokens[index]
        if token.token_type.name.endswith("STRING"):
            return [""]
        # BigQuery quotes a whole path at once.
        return token.text.split(".") if self._keys[index].startswith("`") else [token.text]

    def _places_of_tables(self) -> tuple[set[int], set[int]]:
        """Return the tokens that start a table which may have an alias, and any table."""
        listed, single = set(), set()
        in_tables = [False]
        for index, key in enumerate(self._keys):
            if key == "(":
                in_tables.append(index in listed)
            elif key == ")" and len(in_tables) > 1:
                in_tables.pop()
            elif key in _OPENS_TABLES or key in _ENDS_TABLES:
                in_tables[-1] = key in _OPENS_TABLES and self._keys[index - 1] != "distinct"
            if in_tables[-1] and (key in _OPENS_TABLES or key in ("(", ",")):
                listed.add(index + 1)
            elif key in _NAMES_ONE_TABLE or (key == "on" and not in_tables[-1]):
                single.add(index + 1)
        return listed, listed | single

    def _has_alias(self, last: int) -> bool:
        if last + 1 == len(self._tokens) or self._keys[last + 1] in _NO_ALIAS:
            return False
        return self._keys[last + 1] == "as" or self._tokens[last + 1].token_type in self._aliases

    def _last_part(self, index: int) -> str:
        parts = self._parts(index)
        return f"`{parts[-1]}`" if len(parts) > 1 else self._source(index)

    def _source(self, index: int) -> str:
        token = self._tokens[index]
        return self._text[token.start : token.end + 1].strip() or "?"
