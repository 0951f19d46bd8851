"""Adds settings to a YAML file as text, so that every other character stays where it is."""

import json
from collections.abc import Sequence
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from kenpin.checks.advice import yaml_key

# A key of a mapping, or a dict with the `name` of an entry in a list.
Step = str | dict[str, str]


class UneditableError(Exception):
    """The edit would change more than it should, as through an anchor."""


def with_setting(text: str, path: Sequence[Step], value: object) -> str:
    """Return the text with a value at a path. A list gains the items that it lacks.

    >>> print(with_setting("a:  # mine\\n    b: [1]\\n", ["a", "c", "d"], 2), end="")
    a:  # mine
        c:
          d: 2
        b: [1]
    """
    # Through JSON, so that the places which share an anchor no longer share a value.
    before = json.loads(json.dumps(yaml.safe_load(text), default=str))
    wanted = _with_value(before, path, value)
    newline = "\r\n" if "\r\n" in text else "\n"
    text = text.replace(newline, "\n")
    if not text.endswith("\n") and text:
        text += "\n"
    try:
        edited = _edited(text, yaml.compose(text), None, list(path), value)
        is_right = json.loads(json.dumps(yaml.safe_load(edited), default=str)) == wanted
    except yaml.YAMLError:
        is_right = False
    if not is_right:
        raise UneditableError
    return edited.replace("\n", newline)


def _with_value(data: Any, path: Sequence[Step], value: object) -> Any:
    if not path:
        if not isinstance(value, list) or data is None:
            return value
        items = data if isinstance(data, list) else [data]
        return [*items, *(item for item in value if item not in items)]
    step, *rest = path
    if isinstance(step, str):
        if not isinstance(data, dict | None):
            raise UneditableError
        return {**(data or {}), step: _with_value((data or {}).get(step), rest, value)}
    entries = list(data or [])
    for place, entry in enumerate(entries):
        if isinstance(entry, dict) and entry.get("name") == step["name"]:
            entries[place] = _with_value(entry, rest, value)
            return entries
    return [*entries, _with_value(step, rest, value)]


def _edited(text: str, node: Node | None, key: Node | None, path: list[Step], value: object) -> str:
    """`key` is the one that `node` is the value of."""
    if node is None or (isinstance(node, ScalarNode) and not node.value and not node.style):
        if key is None:
            return text + _block(path, value, 0)
        if not path:
            return _put(text, text.index(":", key.end_mark.index) + 1, f" {_inline(value)}")
        return _put(text, _next_line(text, key), _block(path, value, key.start_mark.column + 2))
    if not path:
        return _replaced(text, node, value)
    step, *rest = path
    if isinstance(step, str) and isinstance(node, MappingNode):
        for own, child in node.value:
            if own.value == step:
                return _edited(text, child, own, rest, value)
        if node.flow_style:
            pair = _inline(_with_value(None, path, value))[1:-1]
            return _put(
                text, text.index("{", node.start_mark.index) + 1, pair + ", " * bool(node.value)
            )
        first, name = node.value[0][0], _child(node, "name")
        block = _block(path, value, first.start_mark.column)
        if key is not None:
            return _put(text, _next_line(text, key), block)
        return (
            _put(text, _next_line(text, name), block)
            if name and node.start_mark.column
            else text + block
        )
    if isinstance(step, dict) and isinstance(node, SequenceNode):
        for entry in node.value:
            if (name := _child(entry, "name")) and name.value == step["name"]:
                return _edited(text, entry, None, rest, value)
        if node.flow_style:
            return _appended(text, node, _with_value(None, path, value))
        return _put(text, _after(text, node), _block(path, value, node.start_mark.column))
    raise UneditableError


def _replaced(text: str, node: Node, value: object) -> str:
    old = yaml.safe_load(yaml.serialize(node))
    new = _with_value(old, [], value)
    if isinstance(node, SequenceNode) and isinstance(new, list):
        return _appended(text, node, new[len(old) :])
    return text[: node.start_mark.index] + _inline(new) + text[node.end_mark.index :]


def _appended(text: str, node: SequenceNode, items: list[object]) -> str:
    if not node.flow_style:
        lines = (f"{' ' * node.start_mark.column}- {_inline(item)}\n" for item in items)
        return _put(text, _after(text, node), "".join(lines))
    if not node.value:
        return _put(text, node.end_mark.index - 1, ", ".join(map(_inline, items)))
    return _put(text, node.value[-1].end_mark.index, "".join(f", {_inline(x)}" for x in items))


def _child(node: Node, name: str) -> Node | None:
    pairs = node.value if isinstance(node, MappingNode) else []
    return next((child for key, child in pairs if key.value == name), None)


def _after(text: str, node: Node) -> int:
    """Return where the line after a block's last value starts."""
    while isinstance(node, MappingNode | SequenceNode) and not node.flow_style:
        last = node.value[-1]
        node = last[1] if isinstance(node, MappingNode) else last
    return node.end_mark.index if node.end_mark.column == 0 else _next_line(text, node)


def _next_line(text: str, node: Node) -> int:
    return text.index("\n", node.end_mark.index) + 1


def _put(text: str, place: int, new: str) -> str:
    return text[:place] + new + text[place:]


def _block(path: Sequence[Step], value: object, indent: int) -> str:
    lines = []
    for depth, step in enumerate(path):
        head = (
            f"{yaml_key(step)}:" if isinstance(step, str) else f"- name: {yaml_key(step['name'])}"
        )
        lines.append(" " * (indent + 2 * depth) + head)
    return "\n".join(lines) + f" {_inline(value)}\n"


def _inline(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{yaml_key(k)}: {_inline(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if isinstance(value, float):
        # YAML reads 1e-07 as text.
        return f"{value:.20f}".rstrip("0") if "e" in repr(value) else repr(value)
    return json.dumps(value, ensure_ascii=not str(value).isprintable())
