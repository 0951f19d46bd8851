"""The rules of the `rename` filter. Each maps a list of column names to a new list."""

import re
import string
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from kenpin.embulk.settings import Character, Settings, one_of_two_error
from kenpin.language import tr

_CHARACTER_TYPES = {
    "a-z": string.ascii_lowercase,
    "A-Z": string.ascii_uppercase,
    "0-9": string.digits,
}
_JAVA_REFERENCE = re.compile(r"\\(.)|\$(\d)|\$\{(\w+)\}")


class ChangeCase(Settings):
    rule: Literal["lower_to_upper", "upper_to_lower"]

    def rename(self, names: list[str]) -> list[str]:
        return list(map(str.upper if self.rule == "lower_to_upper" else str.lower, names))


class Truncate(Settings):
    rule: Literal["truncate"]
    max_length: int = Field(default=128, gt=0)

    def rename(self, names: list[str]) -> list[str]:
        return [name[: self.max_length] for name in names]


class RegexReplace(Settings):
    rule: Literal["regex_replace"]
    match: str
    replace: str

    @model_validator(mode="after")
    def _check(self) -> Self:
        try:
            java_regex(self.match).sub(self._template(), "")
        except (re.error, IndexError) as error:
            raise ValueError(tr("`replace` does not fit `match`: {error}.", error=error)) from None
        return self

    def _template(self) -> str:
        def translate(part: re.Match[str]) -> str:
            return part[1].replace("\\", r"\\") if part[1] else rf"\g<{part[2] or part[3]}>"

        return _JAVA_REFERENCE.sub(translate, self.replace)

    def rename(self, names: list[str]) -> list[str]:
        pattern, template = java_regex(self.match), self._template()
        return [pattern.sub(template, name) for name in names]


class _Passing(Settings):
    pass_types: list[Literal["a-z", "A-Z", "0-9"]] = Field(default=[])
    pass_characters: str = ""

    def passes(self, character: str) -> bool:
        allowed = (self.pass_characters, *map(_CHARACTER_TYPES.__getitem__, self.pass_types))
        return any(character in characters for characters in allowed)


class CharacterTypes(_Passing):
    rule: Literal["character_types"]
    replace: Character = "_"

    def rename(self, names: list[str]) -> list[str]:
        return ["".join(c if self.passes(c) else self.replace for c in name) for name in names]


class FirstCharacterTypes(_Passing):
    rule: Literal["first_character_types"]
    replace: Character | None = None
    prefix: Character | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.replace is None) == (self.prefix is None):
            raise one_of_two_error("replace", "prefix")
        return self

    def rename(self, names: list[str]) -> list[str]:
        start, kept = (self.prefix, 0) if self.prefix else (self.replace, 1)
        return [name if self.passes(name[:1]) else f"{start}{name[kept:]}" for name in names]


class UniqueNumberSuffix(Settings):
    rule: Literal["unique_number_suffix"]
    delimiter: str = Field(default="_", pattern=r"^\D$")
    digits: int = Field(default=1, gt=0, le=100)
    max_length: int | None = Field(default=None, ge=8)
    offset: int = Field(default=1, ge=0)

    def rename(self, names: list[str]) -> list[str]:
        next_number = dict.fromkeys(names, self.offset)
        taken: dict[str, None] = {}
        for name in names:
            unique = name[: self.max_length]
            if unique not in taken:
                next_number[name] += 1
            else:
                while unique in taken or unique in next_number:
                    suffix = f"{self.delimiter}{next_number[name]:0{self.digits}}"
                    unique = name[: self.max_length and self.max_length - len(suffix)] + suffix
                    next_number[name] += 1
            taken[unique] = None
        return list(taken)


def java_regex(pattern: str) -> re.Pattern[str]:
    r"""Compile a Java pattern. There, `\w` and `\d` match ASCII only.

    >>> java_regex(r"(?<word>\w+)").search("東京abc")["word"]
    'abc'
    """
    try:
        return re.compile(re.sub(r"\(\?<(?=[A-Za-z])", "(?P<", pattern), re.ASCII)
    except re.error as error:
        problem = tr(
            "`{pattern}` is not a pattern that Python's `re` reads: {error}.",
            pattern=pattern,
            error=error,
        )
        raise ValueError(problem) from None


RenameRule = Annotated[
    ChangeCase
    | Truncate
    | RegexReplace
    | CharacterTypes
    | FirstCharacterTypes
    | UniqueNumberSuffix,
    Field(discriminator="rule"),
]
