"""Checks settings against their pydantic model, and words a mistake as the user would."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from kenpin.errors import KenpinError, suggest
from kenpin.language import tr

Settings = TypeVar("Settings", bound=BaseModel)


class BadKeyError(ValueError):
    """For a validator to raise. `problem` is a sentence with {name} where the key's path goes."""

    def __init__(self, key: str, problem: str, fix: str) -> None:
        self.key, self.problem, self.fix = key, problem, fix


def validated(
    kind: type[Settings], given: object, where: str | None, under: str = "", context: Any = None
) -> Settings:
    """`where` is the file that holds the settings, and `under` the key above them in it."""
    try:
        return kind.model_validate(given, context=context)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        problem, fix = _explain(error, _path(error, given, under), kind)
        raise KenpinError(problem, file=where, fix=fix) from None


def _explain(error: ErrorDetails, path: str, kind: type[BaseModel]) -> tuple[str, str | None]:
    facts = error.get("ctx", {})
    if isinstance(bad := facts.get("error"), BadKeyError):
        return bad.problem.format(name=f"`{_joined(path, bad.key)}`"), bad.fix
    tag = _joined(path, str(facts.get("discriminator")).strip("'"))
    match error["type"]:
        case "extra_forbidden":
            fix = suggest(str(error["loc"][-1]), _keys_beside(kind, error["loc"][:-1]))
            return tr("`{path}` is not a setting.", path=path), fix
        case "missing":
            return tr("`{path}` is missing.", path=path), None
        case "union_tag_not_found":
            return tr("`{path}` is missing.", path=tag), None
        case "union_tag_invalid":
            return _not_a_choice(tag, facts["tag"], facts["expected_tags"])
        case "literal_error":
            return _not_a_choice(path, str(error["input"]), facts["expected"])
        case "model_type" | "model_attributes_type" | "dict_type":
            known = _keys_beside(kind, error["loc"]) if error["type"] == "model_type" else []
            keys = tr("Its keys are: {known}.", known=", ".join(known)) if known else None
            return tr("`{path}` must be a mapping of keys to values.", path=path), keys
    # pydantic puts words of its own before a validator's.
    reason = str(facts["error"]) if error["type"] == "value_error" else error["msg"]
    return (f"`{path}`: {reason}" if path else reason), None


def _not_a_choice(path: str, given: str, choices: str) -> tuple[str, str]:
    problem = tr("`{path}` cannot be `{given}`.", path=path, given=given)
    return problem, suggest(given, _choices(choices))


def _path(error: ErrorDetails, node: object, path: str) -> str:
    """Spell an error's place as the user wrote it: pydantic adds the names of union members."""
    for step in error["loc"]:
        if isinstance(node, list | tuple) and isinstance(step, int):
            path, node = f"{path}[{step}]", node[step]
        elif isinstance(node, Mapping) and step in node:
            path, node = _joined(path, step), node[step]
    return _joined(path, error["loc"][-1]) if error["type"] == "missing" else path


def _joined(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)


def _choices(listed: str) -> list[str]:
    """
    >>> _choices("'a', 'b' or 'c'")
    ['a', 'b', 'c']
    """
    return listed.replace(" or ", ", ").replace("'", "").split(", ")


def _keys_beside(kind: type[BaseModel], place: tuple[int | str, ...]) -> list[str]:
    """Return the keys of the settings at a place."""
    steps = iter(place)
    for step in steps:
        fields = {field.alias or name: field for name, field in kind.model_fields.items()}
        if step in fields:
            kind, depth = next(_models_in(fields[str(step)].annotation), (kind, 0))
            # A mapping's own key, such as a column's name, may equal that of a setting.
            for _ in range(depth):
                next(steps, None)
    return [field.alias or name for name, field in kind.model_fields.items()]


def _models_in(annotation: Any, depth: int = 0) -> Iterator[tuple[type[BaseModel], int]]:
    """Yield each model in a type, with the number of lists and mappings around it."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation, depth
    is_container = get_origin(annotation) in (dict, list, tuple, Mapping, Sequence)
    for part in get_args(annotation):
        yield from _models_in(part, depth + is_container)
