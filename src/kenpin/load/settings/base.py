"""What all groups of settings share."""

from typing import Annotated

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
)


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | int) else value


Texts = Annotated[list[str], BeforeValidator(_as_list)]


class Settings(BaseModel):
    # YAML reads a column called 1970 or a marker 9999 as a number.
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True
    )
