"""What a script's statements would write. Reads tokens, since no parser knows every DDL."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, pairwise
from typing import NamedTuple

from sqlglot.dialects import Dialect
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from kenpin.language import tr
from kenpin.sql.parse import SqlError

_PREFIXES = {"begin", "explain", "analyze", "verbose"}
_READS = {"", "(", "select", "with", "from", "values", "show", "describe", "desc", "declare"}
_SESSION = {"set", "reset", "start", "commit", "rollback", "end", "transaction", "work", "use"}
_ROW_VERBS = {"insert", "update", "delete", "merge"}
_OBJECTS = {"table", "view", "schema", "index", "column", "function", "procedure", "macro"}
_OBJECTS |= {"sequence", "type", "database", "policy", "trigger", "constraint"}
_TABLES = ("table", "view", "rows")
# The table that these belong to follows `on`.
_ATTACHED = {"index", "policy", "trigger", "constraint"}
_FILLERS = {"if", "not", "exists", "only", "into", "overwrite", "table", "from", "concurrently"}
# In DDL, these tie a table to another place.
_TIES = {("set", "schema"), ("partition", "of"), ("attach", "partition"), ("inherits", "(")}
_TIES |= {("inherit", ""), ("external", "table"), ("foreign", "table")}


class Word(NamedTuple):
    text: str
    # A bare word or sign in lower case; "" for a quoted name, and "'" for a string.
    key: str


class Write(NamedTuple):
    verb: str
    # `table`, `schema`, `column` and so on; `rows` for a change to a table's rows.
    kind: str
    name: tuple[str, ...]

    @property
    def schema(self) -> str | None:
        place = {"schema": -1, "database": -1, "column": -3}.get(self.kind, -2)
        return self.name[place] if len(self.name) >= -place else None

    @property
    def table(self) -> tuple[str, ...]:
        """The schema and name, in lower case, of the table or view that it changes."""
        names = {"column": self.name[-3:-1], **dict.fromkeys(_TABLES, self.name[-2:])}
        return tuple(part.lower() for part in names.get(self.kind, ()))


@dataclass(frozen=True)
class Statement:
    sql: str
    words: Sequence[Word]

    @property
    def keys(self) -> list[str]:
        return [word.key for word in self.words]

    @property
    def verb(self) -> str:
        return next((word.key or "?" for word in self.words if word.key not in _PREFIXES), "")

    def writes(self) -> list[Write] | None:
        """Return what it creates, changes or drops, or None if its words do not show that.

        >>> (statement,) = split("with a as (delete from s.t returning *) select 1", "postgres")
        >>> statement.writes()
        [Write(verb='delete', kind='rows', name=('s', 't'))]
        """
        verb, rows = self.verb, list(self._row_writes())
        if verb in _READS | _SESSION or (verb in _ROW_VERBS and rows):
            return rows
        if verb not in ("create", "alter", "drop", "comment", "refresh", "truncate"):
            return None
        keys = self.keys
        start = keys.index(verb)
        if verb == "truncate":
            return [Write(verb, "rows", name) for name in self._names(start + 1)]
        place = next((i for i in range(start, start + 6) if {*keys[i : i + 1]} & _OBJECTS), None)
        head = self.words[: keys.index("select")] if "select" in keys else self.words
        has_path = "options" in keys and any(word.text.lower() == "path" for word in head)
        has_location = has_path or ("location", "'") in pairwise(keys)
        if place is None or has_location or _TIES & set(pairwise(keys)) or "inherit" in keys:
            return None
        kind = keys[place]
        if kind in _ATTACHED and "on" in keys[place:]:
            place, kind = keys.index("on", place), "table"
        elif {"temp", "temporary"} & set(keys[start:place]):
            kind = "temporary"
        moved = (
            self._name(i + 2)[0] for i, p in enumerate(pairwise(keys)) if p == ("rename", "to")
        )
        names = [*self._names(place + 1), *(name for name in moved if len(name) > 1)]
        return [*(Write(verb, kind, name) for name in names), *rows]

    def _row_writes(self) -> Iterator[Write]:
        keys = ["", *self.keys, ""]
        for index, (before, key, after) in enumerate(zip(keys, keys[1:], keys[2:], strict=False)):
            if key == "into" and before not in ("insert", "merge"):
                yield Write("create", "table", self._name(index + 1)[0])
            # Elsewhere these words are a column's name, or part of a MERGE or a constraint.
            elif key in _ROW_VERBS and (index == 0 or before in ("(", ")", *_PREFIXES)):
                if after not in ("(", ")", ",", "."):
                    yield Write(key, "rows", self._name(index + 1)[0])
            elif key == "insert" and after in ("into", "overwrite"):
                yield Write(key, "rows", self._name(index + 1)[0])

    def _names(self, index: int) -> Iterator[tuple[str, ...]]:
        while True:
            name, index = self._name(index)
            yield name
            if self.keys[index : index + 1] != [","]:
                return
            index += 1

    def _name(self, index: int) -> tuple[tuple[str, ...], int]:
        words = self.words
        while index < len(words) and words[index].key in _FILLERS:
            index += 1
        parts: list[str] = []
        while index < len(words):
            # BigQuery quotes a whole path at once.
            is_path = f"`{words[index].text}`" in self.sql
            parts += words[index].text.split(".") if is_path else [words[index].text]
            if index + 1 == len(words) or words[index + 1].key != ".":
                break
            index += 2
        return tuple(parts), index + 1

    def calls(self) -> set[str]:
        """Return the names that come before a bracket."""
        return {word.text.lower() for word, after in pairwise(self.words) if after.key == "("}

    def copy_destination(self) -> Word | None:
        """Return what follows the TO of a COPY to a file.

        >>> split("copy (select 'a' similar to 'b') to 'out.csv'", "duckdb")[0].copy_destination()
        Word(text='out.csv', key="'")
        """
        depth, copies = 0, set()
        for before, word, after in zip(self.words, self.words[1:], self.words[2:], strict=False):
            if before.key == "copy" and word.key != "from":
                copies.add(depth)
            depth += (word.key == "(") - (word.key == ")")
            if word.key == "to" and before.key != "similar" and depth in copies:
                return after
        return None

    def copy_options(self) -> str:
        """Return what follows a COPY's destination, in one spelling.

        >>> split("COPY t TO 'a.csv' WITH (HEADER, sep '|')", "duckdb")[0].copy_options()
        "header sep '|'"
        """
        destination = self.copy_destination()
        rest = list(dropwhile(lambda word: word is not destination, self.words))[1:]
        words = (word for word in rest if word.key not in ("with", "(", ",", ")"))
        return " ".join(f"'{w.text}'" if w.key == "'" else w.key or w.text for w in words)


def split(script: str, dialect: str) -> list[Statement]:
    """
    >>> [statement.verb for statement in split("/* a; */ select ';'; DROP table t;", "duckdb")]
    ['select', 'drop']
    """
    statements, start = [], 0
    tokens: list[Token] = []
    for token in [*_tokenize(script, dialect), None]:
        if token and token.token_type is not TokenType.SEMICOLON:
            tokens.append(token)
            continue
        end = token.start if token else len(script)
        if tokens:
            statements.append(Statement(script[start:end], list(_words(tokens, dialect))))
        tokens, start = [], end + 1
    return statements


def _tokenize(script: str, dialect: str) -> list[Token]:
    try:
        return list(Dialect.get_or_raise(dialect).tokenize(script))
    except SqlglotError as error:
        raise SqlError(tr("The SQL cannot be read as {dialect}.", dialect=dialect)) from error


def _words(tokens: Sequence[Token], dialect: str) -> Iterator[Word]:
    commands = Dialect.get_or_raise(dialect).tokenizer_class.COMMANDS
    for index, token in enumerate(tokens):
        # sqlglot keeps all that follows a word such as EXPLAIN as one string.
        is_rest = 0 < index <= 2 and index == len(tokens) - 1
        if is_rest and tokens[index - 1].token_type in commands:
            yield from _words(_tokenize(f". {token.text}", dialect)[1:], dialect)
        elif token.token_type.name.endswith("STRING"):
            yield Word(token.text, "'")
        elif token.token_type is TokenType.IDENTIFIER:
            yield Word(token.text, "")
        else:
            yield from (Word(part, part.lower()) for part in token.text.split())
