"""--key, --ignore-column and --where in a project, where each may fit only some models."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from kenpin.diff.rows.side import Side
from kenpin.diff.rules import DiffOptions, columns_in
from kenpin.engines import QueryError
from kenpin.language import tr


@dataclass
class Flags:
    options: DiffOptions
    _used: set[tuple[str, str]] = field(default_factory=set, init=False)

    def key(self, model: str, known: Sequence[str]) -> list[str]:
        """A key that names the model wins over one that does not, and must fit whole."""
        own = [value for value in self.options.key if value.startswith(f"{model}.")]
        fitting = [v for v in own or self.options.key if {*_named(v, model, known)} <= {*known}]
        return self._use("--key", fitting, model, known)

    def ignored(self, model: str, known: Sequence[str]) -> list[str]:
        return self._use("--ignore-column", self.options.ignore_columns, model, known)

    def filtered(self, before: Side, after: Side) -> tuple[Side, Side, list[str]]:
        """Return the rows to compare, and a note on which those are."""
        if not (where := self.options.where):
            return before, after, []
        try:
            before, after = before.where(where), after.where(where)
        except QueryError:
            return (
                before,
                after,
                [tr("--where does not fit its columns, so every row was compared.")],
            )
        self._used.add(("--where", where))
        return before, after, [tr("Only rows where {where} were compared.", where=where)]

    def unused(self) -> list[str]:
        """Return a note for each flag that no table has fitted."""
        given = {
            "--key": self.options.key,
            "--ignore-column": self.options.ignore_columns,
            "--where": [self.options.where] if self.options.where else [],
        }
        return [
            tr("{flag} {value} applies to no table that was compared.", flag=flag, value=value)
            for flag, values in given.items()
            for value in values
            if (flag, value) not in self._used
        ]

    def _use(self, flag: str, values: Sequence[str], model: str, known: Sequence[str]) -> list[str]:
        found = [(v, name) for v in values for name in _named(v, model, known) if name in known]
        self._used.update((flag, value) for value, _ in found)
        return [name for _, name in found]


def _named(value: str, model: str, known: Sequence[str]) -> list[str]:
    return columns_in(value.removeprefix(f"{model}."), known)
