"""What a model declares under `meta.kenpin`: accepted losses, severity and samples."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from kenpin.errors import KenpinError, suggest


class Tolerance(BaseModel):
    """The settings of one column, or of every column of a model."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    accept_values: tuple[str, ...] = ()
    accept_share: float = Field(default=0, ge=0, le=1)
    # None leaves each kind of finding its own.
    severity: Literal["error", "warn", "ignore"] | None = None
    samples: bool = True

    @field_validator("accept_values", mode="before")
    @classmethod
    def _are_text(cls, values: object) -> object:
        listed = values if isinstance(values, list | tuple) else [values]
        if not all(isinstance(value, str) for value in listed):
            # YAML has already changed 1.50 to 1.5, and no to false.
            raise ValueError("put each value in quotes, so that it stays as the data spells it.")
        return listed


class AuditSettings(Tolerance):
    date_column: str | None = None
    columns: Mapping[str, Tolerance] = {}

    def for_column(self, column: str | None) -> Tolerance:
        """A column's own settings win, but its accepted values add to the model's."""
        own = self.declared_for(column)
        values = (*self.accept_values, *own.accept_values)
        return self.model_copy(
            update={**own.model_dump(exclude_unset=True), "accept_values": values}
        )

    def declared_for(self, column: str | None) -> Tolerance:
        wanted = (column or "").lower()
        named = (own for name, own in self.columns.items() if name.lower() == wanted)
        return next(named, Tolerance())

    @property
    def hides_values(self) -> bool:
        return not all(part.samples for part in (self, *self.columns.values()))


Settings = TypeVar("Settings", bound=Tolerance)


def parse_settings(
    declared: object, by_column: Mapping[str, object], where: str | None = None
) -> AuditSettings:
    """Check a model's `meta.kenpin`, and that of each of its documented columns.

    >>> settings = parse_settings({"accept_values": ["-"]}, {"n": {"accept_values": "N/A"}})
    >>> settings.for_column("N").accept_values
    ('-', 'N/A')
    """
    settings = _parse(AuditSettings, declared, "meta.kenpin", where)
    columns = {name.lower(): own for name, own in settings.columns.items()}
    for name, own in by_column.items():
        near = _parse(Tolerance, own, f"columns.{name}.meta.kenpin", where)
        far = settings.declared_for(name)
        changes: dict[str, Any] = near.model_dump(exclude_unset=True)
        changes["accept_values"] = (*far.accept_values, *near.accept_values)
        columns[name.lower()] = far.model_copy(update=changes)
    return settings.model_copy(update={"columns": columns})


def _parse(kind: type[Settings], declared: object, place: str, where: str | None) -> Settings:
    try:
        return kind.model_validate({} if declared is None else declared)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        path = [str(part) for part in error["loc"]]
        name = ".".join([place, *path])
        if error["type"] == "extra_forbidden":
            known = (kind if len(path) == 1 else Tolerance).model_fields
            fix = suggest(path[-1], known)
            raise KenpinError(f"`{name}` is not a setting.", file=where, fix=fix) from None
        reason = error["msg"].removeprefix("Value error, ")
        if error["type"] == "model_type":
            reason = "expected settings such as `accept_values: ['N/A']`."
        raise KenpinError(f"`{name}`: {reason}", file=where) from None
