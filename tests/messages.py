"""Finds the messages in the source: those marked for translation, and English that is not."""

import ast
import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import jinja2
from babel.messages.catalog import Catalog
from babel.messages.pofile import read_po

from kenpin.language import CATALOGUES, catalogue_name

SOURCE = CATALOGUES.parent
# How many of each function's first arguments are texts.
MARKERS = {"tr": 1, "tr_plural": 2, "translatable": 1}
# On any line of a literal, or on the line above: SQL, or another program's words.
EXEMPTION = "# not a message"
_FOR_PROGRAMMERS = re.compile(
    r"re\.\w+|(Assertion|Attribute|NotImplemented|Type)Error|(typer\.)?(Option|Argument|Typer)"
)
_PROSE_WORD = re.compile(
    r"(?<![\w.\-`'\"$])(the|an?|its?|th(is|at|ese|ose|ere|ey|em|an)|was|were|ha(s|ve)|can(not)?"
    r"|could|are|be|does|did|must|needs?|no|of|but|which|more|only|your?|so|would|will) ",
    re.IGNORECASE,
)
_SHARED_WITH_SQL = re.compile(r"\b(is|not|to|in|for|with|from|and|or|as|at|by|on) ")
_SQL = re.compile(
    r"\s*\(?(select|with \S+ as|create|insert|alter|drop|delete|update|merge|case when|set|copy"
    r"|grant|lock|comment on|attach|truncate|cast as|show|(left |cross )?join"
    r"|where|from|order by)\b"
    r"|.*(\b(is (not )?(null|distinct)|case when|cast\(|select )|\{%)",
    re.DOTALL,
)


class Message(NamedTuple):
    # The singular and the plural, or the one text.
    texts: tuple[str, ...]
    # The names that the call fills in; None where they are given elsewhere.
    values: frozenset[str] | None
    place: str


@cache
def files_by_catalogue():
    found = defaultdict(list)
    for file in sorted([*SOURCE.rglob("*.py"), *SOURCE.rglob("*.html")]):
        found[catalogue_name(".".join(file.relative_to(SOURCE).parts))].append(file)
    return dict(found)


def read_catalogue(name) -> Catalog:
    file = CATALOGUES / "ja" / f"{name}.po"
    if not file.exists():
        return Catalog(locale="ja")
    with file.open("rb") as source:
        return read_po(source, abort_invalid=True)


@cache
def _tree(file: Path):
    return ast.parse(file.read_text("utf-8"))


def marked(file: Path):
    yield from _marked_in_template(file) if file.suffix == ".html" else _marked_in_python(file)


def _marked_in_python(file):
    for call in ast.walk(_tree(file)):
        if isinstance(call, ast.Call) and (name := getattr(call.func, "id", "")) in MARKERS:
            texts = call.args[: MARKERS[name]]
            if all(isinstance(text, ast.Constant) for text in texts):
                names = [keyword.arg for keyword in call.keywords]
                yield _message(name, texts, names, f"{file.name}:{call.lineno}")


def _marked_in_template(file):
    for call in jinja2.Environment().parse(file.read_text("utf-8")).find_all(jinja2.nodes.Call):
        if (name := getattr(call.node, "name", "")) in MARKERS:
            texts = call.args[: MARKERS[name]]
            if all(isinstance(text, jinja2.nodes.Const) for text in texts):
                names = [keyword.key for keyword in call.kwargs]
                yield _message(name, texts, names, f"{file.name}:{call.lineno}")


def _message(function, texts, names, place):
    is_filled_elsewhere = function == "translatable" or None in names
    values = frozenset(names + ["count"] * (function == "tr_plural"))
    return Message(tuple(t.value for t in texts), None if is_filled_elsewhere else values, place)


def unmarked(file: Path):
    """Yield the literals of a Python file that read as English and are not marked."""
    lines = ["", *file.read_text("utf-8").split("\n")]
    for node in _literals(_tree(file)):
        around = lines[node.lineno - 1 : node.end_lineno + 1]
        if is_english(text_of(node)) and not any(EXEMPTION in line for line in around):
            yield node


def _literals(node):
    if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
        return
    children = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.Call):
        name = ast.unparse(node.func) if isinstance(node.func, ast.Name | ast.Attribute) else ""
        if _FOR_PROGRAMMERS.fullmatch(name):
            return
        texts = node.args[: MARKERS.get(name, 0)]
        children = [c for c in children if not (c in texts and isinstance(c, ast.Constant))]
    elif isinstance(node, ast.JoinedStr):
        yield node
        children = [part.value for part in node.values if isinstance(part, ast.FormattedValue)]
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node
    # A parameter's annotation holds its `--help`, which stays in English.
    elif isinstance(node, ast.Assert | ast.arg):
        return
    for child in children:
        yield from _literals(child)


def text_of(node):
    parts = node.values if isinstance(node, ast.JoinedStr) else [node]
    return "".join(part.value if isinstance(part, ast.Constant) else "{}" for part in parts)


def is_english(text):
    if re.fullmatch(r"[A-Z][a-z]+ (it\b.*|.*\.)", text.strip(), re.DOTALL):
        return True
    if not re.search(r"[A-Za-z]{2}[,:]? (\S+ )?[a-z]{2}", text) or _SQL.match(text):
        return False
    is_sentence = re.fullmatch(r"[^()=]* [^()=]*[a-z}`][.?]", text.strip())
    has_phrase = re.search(r"[a-z]+ [a-z]+ [a-z]+", text) and not re.search(r"\w\(|=", text)
    return bool(
        _PROSE_WORD.search(text) or is_sentence or (has_phrase and _SHARED_WITH_SQL.search(text))
    )
