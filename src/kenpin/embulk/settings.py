"""What every section of a config shares: no key passes unread, and errors name the key."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from kenpin.errors import suggest
from kenpin.language import tr
from kenpin.redact import MASK, remember_secret
from kenpin.validation import BadKeyError, validated

BY_TYPE = Field(discriminator="type")


def _remembered(secret: str) -> str:
    remember_secret(secret)
    return secret


Secret = Annotated[str, AfterValidator(_remembered)]
Character = Annotated[str, Field(min_length=1, max_length=1)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)

    # Keys that tune Embulk's JVM, threads or drivers and change no value. The user is told.
    NO_EFFECT: ClassVar[tuple[str, ...]] = ()
    # Embulk's keys that kenpin lacks, each with what to do instead.
    UNSUPPORTED: ClassVar[Mapping[str, str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _account_for_keys(cls, given: Any, info: ValidationInfo) -> Any:
        if not isinstance(given, Mapping):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key, value in given.items():
            is_off = key in cls.UNSUPPORTED and value in (None, False, {}, [])
            if key in cls.NO_EFFECT or is_off:
                if info.context is not None:
                    info.context.append(key)
            elif key in cls.UNSUPPORTED:
                raise BadKeyError(key, tr("{name} is not supported."), tr(cls.UNSUPPORTED[key]))
            elif key not in known and cls.model_config.get("extra") != "allow":
                every_key = [*known, *cls.NO_EFFECT, *cls.UNSUPPORTED]
                # Embulk's other keys may be what was meant, but are not worth listing.
                is_misspelt = get_close_matches(str(key), every_key)
                fix = suggest(str(key), every_key if is_misspelt else known)
                # With no space after its colon, `password:x` is all one key.
                name = re.sub(r"(?<=[:=]).+", MASK, str(key))
                raise BadKeyError(name, tr("{name} is not a known key."), fix)
        return given


def one_of_two_error(first: str, second: str) -> ValueError:
    return ValueError(tr("set either `{first}` or `{second}`.", first=first, second=second))


SettingsT = TypeVar("SettingsT", bound=Settings)


def check(
    kind: type[SettingsT], document: Mapping[str, Any], where: str
) -> tuple[SettingsT, list[str]]:
    """Return the document as settings, and those of its keys that have no effect."""
    without_effect: list[str] = []
    return validated(kind, document, where, context=without_effect), without_effect
