"""Catch a misspelt column of a table whose columns nobody has declared.

Such a table is taken to have every column that a model reads, so a slip would be one more NULL.
"""

from collections.abc import Collection
from functools import lru_cache

from sqlglot import exp

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.sql.parse import SqlError, parse_query

# Shorter names, such as `lat` and `alt`, are too often a slip apart.
_SHORTEST = 4


@lru_cache(maxsize=1024)
def names_read(sql: str, dialect: str) -> frozenset[str]:
    """Return, in lower case, the name of every column that a query mentions."""
    try:
        query = parse_query(sql, dialect)
    except SqlError:
        return frozenset()
    keys = (key for join in query.find_all(exp.Join) for key in join.args.get("using") or ())
    return frozenset(node.name.lower() for node in (*query.find_all(exp.Column), *keys))


def refuse_slips(left_out: Collection[str], unread: Collection[str]) -> None:
    """Raise if a column that is read but not given is nearly one that is there but not read."""
    for read in sorted(left_out):
        for name in sorted(unread):
            if _is_slip(read, name):
                raise KenpinError(
                    tr(
                        "A model reads `{read}`, but the input has `{name}`, which nothing reads.",
                        read=read,
                        name=name,
                    ),
                    fix=tr(
                        "Fix the one that is misspelt. If both exist, add `{read}` to the mock or "
                        "to the source's columns in YAML.",
                        read=read,
                    ),
                )


def _is_slip(one: str, other: str) -> bool:
    """Say whether a letter was dropped, added, changed or swapped with the next.

    >>> [_is_slip("email", other) for other in ("emial", "emai", "e_mail", "emoil", "detail")]
    [True, True, True, True, False]
    >>> _is_slip("line1", "line2"), _is_slip("line", "line2")
    (False, False)
    """
    if max(len(one), len(other)) < _SHORTEST:
        return False
    while one and other and one[0] == other[0]:
        one, other = one[1:], other[1:]
    while one and other and one[-1] == other[-1]:
        one, other = one[:-1], other[:-1]
    is_near = max(len(one), len(other)) == 1 or (len(one) == 2 and one == other[::-1])
    # One character of a Japanese name is a word, and a digit numbers a series.
    return is_near and (one + other).isascii() and not (one + other).isdigit()
