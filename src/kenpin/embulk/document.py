"""Config text to plain data and back: Liquid, then YAML as Embulk reads it."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.redact import MASK

Document = dict[str, Any]

MAX_DEPTH = 50
# Aliases can make a short text expand without bound.
MAX_ALIASED_VALUES = 1_000_000

# How PyYAML quotes an unquoted value that starts with * & or !, as a password may.
_QUOTED_VALUE = re.compile(r"""\b(alias|anchor|tag|handle) ['"].*""")
_TAG = "tag:yaml.org,2002:"
# All else is text, so that `no`, `007`, `1.10`, `+09:00` and `2015-01-27` stay as typed.
_SCALARS = {
    "bool": "[Tt]rue|[Ff]alse",
    "int": "0|-?[1-9][0-9]{0,38}",
    "null": "~|null|Null|NULL|",
    "merge": "<<",
}


class _Loader(yaml.SafeLoader):
    yaml_implicit_resolvers: Any = {  # noqa: RUF012
        None: [(_TAG + tag, re.compile(f"(?:{form})$")) for tag, form in _SCALARS.items()]
    }


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True


class OneLine(dict[str, Any]):
    """A mapping that is written as `{name: id, type: long}`."""


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    # Only double quotes spell out tabs and line breaks.
    return dumper.represent_scalar(_TAG + "str", text, style=None if text.isprintable() else '"')


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(
    OneLine, lambda dumper, data: dumper.represent_mapping(_TAG + "map", data, flow_style=True)
)


def read_document(path: Path) -> Document:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        fix = tr("Check the path and its permissions.")
        raise KenpinError(
            tr("could not read it: {error}", error=error.strerror), file=str(path), fix=fix
        ) from None
    except UnicodeDecodeError:
        raise KenpinError(
            tr("it is not UTF-8."), file=str(path), fix=tr("Save it as UTF-8.")
        ) from None
    if path.suffix.lower() == ".liquid":
        return _parse(_render_liquid(text, path), tr("{path} (as rendered)", path=path))
    return _parse(text, str(path))


def to_yaml(document: Mapping[str, Any]) -> str:
    return yaml.dump(document, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30)


def overlay(base: Any, changes: Any) -> Any:
    """Merge as Embulk merges a state file over a config: maps by key, lists by index.

    >>> overlay({"in": {"a": 1, "b": [1, 2]}}, {"in": {"b": [3]}, "out": {}})
    {'in': {'a': 1, 'b': [3, 2]}, 'out': {}}
    """
    if isinstance(base, dict) and isinstance(changes, dict):
        return base | {key: overlay(base.get(key), value) for key, value in changes.items()}
    if isinstance(base, list) and isinstance(changes, list):
        return [*map(overlay, base, changes), *base[len(changes) :], *changes[len(base) :]]
    return changes


def _parse(text: str, where: str) -> Document:
    try:
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is not None and _check(root, 0, {}) > len(text) + MAX_ALIASED_VALUES:
            problem = tr(
                "its aliases expand to more than {max_aliased_values:,} values.",
                max_aliased_values=MAX_ALIASED_VALUES,
            )
            raise KenpinError(problem, file=where)
        document = None if root is None else loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a password.
        problem = _QUOTED_VALUE.sub(rf"\1 {MASK}", error.problem or "")
        raise KenpinError(
            tr("this is not valid YAML: {problem}.", problem=problem),
            file=where,
            line=error.problem_mark.line + 1 if error.problem_mark else None,
            fix=tr("Check the indentation, and quote a value that starts with % * & ! @ or {."),
        ) from None
    except (yaml.YAMLError, ValueError):
        raise KenpinError(tr("this is not valid YAML."), file=where) from None
    except RecursionError:
        raise KenpinError(
            tr("it is nested more than {max_depth} deep.", max_depth=MAX_DEPTH), file=where
        ) from None
    except KenpinError as error:
        error.file = where
        raise
    if not isinstance(document, dict | None):
        raise KenpinError(tr("it must be a mapping, with keys such as `in` and `out`."), file=where)
    return document or {}


def _check(node: yaml.Node, depth: int, sizes: dict[int, int]) -> int:
    """Refuse repeated keys, and count the values under a node with its aliases expanded."""
    if depth > MAX_DEPTH:
        raise RecursionError
    if id(node) not in sizes:
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            _refuse_repeated_keys(node)
            children = [value for _, value in node.value]
        sizes[id(node)] = 1 + sum(_check(child, depth + 1, sizes) for child in children)
    return sizes[id(node)]


def _refuse_repeated_keys(mapping: yaml.MappingNode) -> None:
    lines: dict[str, int] = {}
    for key, _ in mapping.value:
        if not isinstance(key, yaml.ScalarNode) or key.value == "<<":
            continue
        if key.value in lines:
            raise KenpinError(
                tr(
                    "`{key}` is already set on line {line}.",
                    key=key.value,
                    line=lines[key.value],
                ),
                line=key.start_mark.line + 1,
                fix=tr("Keep one of the two."),
            )
        lines[key.value] = key.start_mark.line + 1


def _render_liquid(text: str, path: Path) -> str:
    import liquid
    from liquid.exceptions import LiquidError, TemplateNotFoundError, UndefinedError

    class Unset(liquid.Undefined):
        """False in a condition and open to `default`, but an error to print."""

        def __str__(self) -> str:
            raise UndefinedError(f"{self.hint or self.name}", token=self.token)

    class Includes(liquid.FileSystemLoader):
        def resolve_path(self, template_name: str) -> Path:
            folder, slash, name = template_name.rpartition("/")
            return super().resolve_path(f"{folder}{slash}_{name}.yml.liquid")

    environment = liquid.Environment(loader=Includes(path.parent), undefined=Unset)
    try:
        return environment.from_string(text, name=str(path)).render(env=dict(os.environ))
    except LiquidError as error:
        problem, fix = f"Liquid: {error.message}", None  # not a message
        if isinstance(error, UndefinedError):
            fix = tr("Set the variable, or give it a default: {{ env.X | default: '' }}")
        elif isinstance(error, TemplateNotFoundError):
            problem = tr("Liquid: {name} is not found.", name=error.message)
            fix = tr("{% include 'a/b' %} reads a/_b.yml.liquid beside the config.")
        place = error.context()
        raise KenpinError(
            problem,
            file=str(error.template_name or path),
            line=place[0] if place else None,
            fix=fix,
        ) from None
    except (OSError, UnicodeDecodeError) as error:
        raise KenpinError(
            tr("could not read an included file: {error}", error=error), file=str(path)
        ) from None
