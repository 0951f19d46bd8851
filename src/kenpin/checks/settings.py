"""What a model declares under `meta.kenpin`: accepted losses, severity and samples."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator

from kenpin.language import tr
from kenpin.results.kinds import FindingKind
from kenpin.validation import validated


class Tolerance(BaseModel):
    """The settings of one column, or of every column of a model."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    accept_values: tuple[str, ...] = ()
    accept_share: float = Field(default=0, ge=0, le=1)
    accept_kinds: tuple[FindingKind, ...] = ()
    # None leaves each kind of finding its own.
    severity: Literal["error", "warn", "ignore"] | None = None
    samples: bool = True

    @field_validator("accept_values", mode="before")
    @classmethod
    def _are_text(cls, values: object) -> object:
        listed = values if isinstance(values, list | tuple) else [values]
        if not all(isinstance(value, str) for value in listed):
            # YAML has already changed 1.50 to 1.5, and no to false.
            raise ValueError(
                tr("put each value in quotes, so that it stays as the data spells it.")
            )
        return listed

    @field_validator("accept_kinds", mode="before")
    @classmethod
    def _may_be_one(cls, kinds: object) -> object:
        return [kinds] if isinstance(kinds, str) else kinds

    def under(self, nearer: "Tolerance") -> Self:
        """The nearer settings win, but what they accept adds to what these do."""
        changes = {name: getattr(nearer, name) for name in nearer.model_fields_set}
        changes["accept_values"] = (*self.accept_values, *nearer.accept_values)
        changes["accept_kinds"] = (*self.accept_kinds, *nearer.accept_kinds)
        return self.model_copy(update=changes)


_UNDECLARED = Tolerance()


class AuditSettings(Tolerance):
    date_column: str | None = None
    publish: Literal["after_tests", "before_tests"] = "after_tests"
    columns: Mapping[str, Tolerance] = {}

    def for_column(self, column: str | None) -> Tolerance:
        return self.under(self.declared_for(column))

    def declared_for(self, column: str | None) -> Tolerance:
        wanted = (column or "").lower()
        named = (own for name, own in self.columns.items() if name.lower() == wanted)
        return next(named, _UNDECLARED)

    @property
    def hides_values(self) -> bool:
        return not all(part.samples for part in (self, *self.columns.values()))


def parse_settings(
    declared: object, by_column: Mapping[str, object], where: str | None = None
) -> AuditSettings:
    """Check a model's `meta.kenpin`, and that of each of its documented columns.

    >>> settings = parse_settings({"accept_values": ["-"]}, {"n": {"accept_values": "N/A"}})
    >>> settings.for_column("N").accept_values
    ('-', 'N/A')
    """
    settings = validated(AuditSettings, {} if declared is None else declared, where, "meta.kenpin")
    columns = {name.lower(): own for name, own in settings.columns.items()}
    for name, own in by_column.items():
        near = validated(
            Tolerance, {} if own is None else own, where, f"columns.{name}.meta.kenpin"
        )
        columns[name.lower()] = settings.declared_for(name).under(near)
    return settings.model_copy(update={"columns": columns})
