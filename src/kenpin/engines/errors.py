"""The ways in which an engine fails."""

from kenpin.errors import KenpinError


class QueryError(KenpinError):
    """The engine refused or failed a statement."""


class ConnectionLostError(QueryError):
    """The statement may be sound: the engine could not be reached."""


class RefusedValueError(QueryError):
    """The statement is sound, but a value is not: a cast, a type or a constraint forbids it."""


class MissingParentError(RefusedValueError):
    """A foreign key's value is not in the table that it refers to."""


class UnstorableError(KenpinError):
    """The engine would change a column's name or values."""
