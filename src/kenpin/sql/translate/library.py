"""An engine's functions, written in Python and called from DuckDB."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from typing import Any, TypeVar

import duckdb

from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.sql.exact_values import as_text, shown

# From the types of the first arguments, as `DATE; BIGINT`, to the type of the result.
# An empty type takes anything, and a number takes the narrower kinds of number too.
Signatures = Mapping[str, str]
_Code = TypeVar("_Code", bound=Callable[..., Any])
# Its signatures go from the type beside a string literal to the type that the literal takes.
TEXT_LITERAL = translatable("a string literal")
_WIDENING = ("INTEGER", "BIGINT", "HUGEINT", "DECIMAL", "DOUBLE")


class Untranslatable(KenpinError):
    def __init__(self, what: str, engine: str) -> None:
        super().__init__(
            tr(
                "kenpin has no exact offline translation of {engine}'s {what}.",
                engine=engine,
                what=what,
            ),
            fix=tr("Run this test with --on-warehouse, or mock the model that uses it."),
        )


class TypeMismatchError(KenpinError):
    """A function or an operator was given a type that it does not take."""


class _UntranslatableTypes(Untranslatable, TypeMismatchError):
    pass


class Unsure(Exception):
    """A function cannot tell what the engine would give for these values.

    ValueError and ArithmeticError mean instead that the engine itself would fail.
    """


def sure(condition: object) -> None:
    if not condition:
        raise Unsure


def valid(condition: object, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


@dataclass(frozen=True)
class Function:
    name: str
    code: Callable[..., Any]
    returns: str | Signatures
    # Otherwise a NULL argument gives NULL.
    takes_nulls: bool

    def accepts(self, count: int) -> bool:
        try:
            inspect.signature(self.code).bind(*range(count))
        except TypeError:
            return False
        return True


class Library:
    def __init__(self, engine: str) -> None:
        self.engine = engine
        self.functions: dict[str, Function] = {}
        # DuckDB hands back only the text of an exception.
        self.last_error: KenpinError | None = None
        # The kinds of number that, in this test, may be off past their first fifteen digits.
        self.lost_digits: set[type] = set()
        # The session's time zone.
        self.zone: tzinfo = UTC
        self._signatures: dict[str, Signatures] = {TEXT_LITERAL: {"": "VARCHAR"}}

    def add(
        self, names: str, returns: str | Signatures, code: Callable[..., Any], nulls: bool = False
    ) -> None:
        """Add a function under each of these names, which commas separate."""
        for name in names.split(", "):
            self.functions[name] = Function(name, code, returns, nulls)
            if not isinstance(returns, str):
                self.add_signatures(name, returns)

    def function(
        self, names: str, returns: str | Signatures, nulls: bool = False
    ) -> Callable[[_Code], _Code]:
        def register(code: _Code) -> _Code:
            self.add(names, returns, code, nulls)
            return code

        return register

    def add_signatures(self, name: str, signatures: Signatures) -> None:
        self._signatures[name] = signatures

    def read_literals_as(self, *types: str) -> None:
        self.add_signatures(
            TEXT_LITERAL, {"VARCHAR": "VARCHAR", **{kind: kind for kind in types}, "": "VARCHAR"}
        )

    def call(self, name: str, arguments: Sequence[str], safe: bool = False) -> str:
        """Return SQL that calls a function. With `safe`, a failure gives NULL."""
        returns = self.functions[name].returns
        listed = ", ".join((f"'{'?' if safe else ''}{name}'", *arguments))
        if isinstance(returns, str):
            return f"{_caller(returns)}({listed})"
        return self.typed(name, f"{_caller('VARCHAR')}({listed})", arguments)

    def typed(self, name: str, sql: str, arguments: Sequence[str]) -> str:
        """Return SQL in the type that these signatures give for these arguments."""
        return f"cast_to_type({sql}, kenpin_null({self.result_type(name, arguments)}))"

    def result_type(self, name: str, arguments: Sequence[str]) -> str:
        """Return SQL for a type's name. DuckDB knows the arguments' types, and asks as it binds."""
        count = max(key.count("; ") + 1 for key in self._signatures[name])
        # In a list, as the type of a bare NULL is not settled until later.
        types = (f"typeof([{argument}])" for argument in arguments[:count])
        return f"kenpin_result_type({', '.join((repr(name), *types))})"

    def install(self, db: duckdb.DuckDBPyConnection) -> None:
        fixed = {f.returns for f in self.functions.values() if isinstance(f.returns, str)}
        callers = {_caller(kind): (kind, self._run) for kind in {*fixed, "VARCHAR"}}
        for name, (kind, code) in {
            **callers,
            "kenpin_result_type": ("VARCHAR", self._choose),
        }.items():
            db.create_function(
                name, _unannotated(code), None, duckdb.sqltype(kind), null_handling="special"
            )  # type: ignore[call-overload]
        results = {kind for signatures in self._signatures.values() for kind in signatures.values()}
        nulls = ", ".join(f"'{kind}': cast(null as {kind})" for kind in sorted(results))
        db.execute(f"create macro kenpin_null(kind) as struct_extract({{{nulls}}}, kind)")

    def _choose(self, name: str, *list_types: str) -> str:
        types = [kind.removesuffix("[]") for kind in list_types]
        for signature, result in sorted(self._signatures[name].items(), key=_narrowest_first):
            wanted = signature.split("; ")
            if len(wanted) == len(types) and all(map(_takes, wanted, types)):
                return result
        what = tr("{function} on {types}", function=_title(name), types=tr(" and ").join(types))
        self.last_error = _UntranslatableTypes(what, self.engine)
        raise Unsure

    def _run(self, name: str, *arguments: Any) -> Any:
        function = self.functions[name.removeprefix("?")]
        if not function.takes_nulls and any(argument is None for argument in arguments):
            return None
        try:
            result = function.code(*arguments)
            # DuckDB takes NaN for equal to itself, and BigQuery does not.
            sure(not isinstance(result, float) or not math.isnan(result))
        except (Unsure, TypeError, AttributeError, KeyError):
            self.last_error = Untranslatable(_spelled(function, arguments), self.engine)
            raise
        except (ValueError, ArithmeticError) as error:
            if name.startswith("?"):
                return None
            reason = (
                tr(str(error)) if type(error) is ValueError else tr("the result is out of range")
            )
            self.last_error = KenpinError(
                tr(
                    "{engine} would fail on {call}: {reason}.",
                    engine=self.engine,
                    call=_spelled(function, arguments),
                    reason=reason,
                )
            )
            raise
        return result if result is None or isinstance(function.returns, str) else as_text(result)


def in_pairs(signatures: Signatures) -> dict[str, str]:
    """Return the signatures for two arguments that meet in one type.

    >>> in_pairs({"BIGINT": "DOUBLE"})
    {'BIGINT; BIGINT': 'DOUBLE'}
    """
    return {f"{kind}; {kind}": result for kind, result in signatures.items()}


def _caller(returns: str) -> str:
    return "kenpin_" + returns.lower().replace("[]", "_list").partition("(")[0]


def _unannotated(code: Callable[..., Any]) -> Callable[..., Any]:
    """DuckDB would take the arguments' types from annotations."""
    return lambda *arguments: code(*arguments)


def _width(kind: str) -> int | None:
    name = kind.partition("(")[0]
    return _WIDENING.index(name) if name in _WIDENING else None


def _narrowest_first(signature: tuple[str, str]) -> int:
    return sum(
        len(_WIDENING) if (width := _width(kind)) is None else width
        for kind in signature[0].split("; ")
    )


def _takes(wanted: str, given: str) -> bool:
    limit, width = _width(wanted), _width(given)
    if limit is not None and width is not None:
        return width <= limit
    return (
        wanted in ("", given.replace("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ"))
        or given == '"NULL"'
    )


def _spelled(function: Function, arguments: Sequence[Any]) -> str:
    values = list(map(shown, arguments))
    if not function.name[0].isalpha() and len(values) > 1:
        return f"{values[0]} {function.name} {values[1]}"
    if function.name.startswith("cast as "):
        return f"CAST({values[0]} AS {function.name.removeprefix('cast as ').upper()})"
    return f"{_title(function.name).upper()}({', '.join(values)})"


def _title(name: str) -> str:
    """A name of several words describes something that has no name in SQL."""
    return tr(name) if " " in name else name.upper()
