"""Whether a Python model only computes. No guard sees what Python does, so its code is read."""

import ast
import re
from collections.abc import Iterable

from kenpin.diff.scratch.guard import NotIsolatedError
from kenpin.language import tr
from kenpin.project import Node

_PURE_MODULES = {
    *("__future__", "collections", "dataclasses", "datetime", "decimal", "enum", "fractions"),
    *("functools", "hashlib", "itertools", "json", "math", "operator", "random", "re"),
    *("statistics", "string", "time", "typing", "unicodedata", "uuid", "zoneinfo"),
    *("numpy", "pandas", "polars", "pyarrow", "pyspark", "scipy", "sklearn"),
}
_RISKY_BUILT_INS = {"open", "exec", "eval", "getattr", "__import__"}
_CONVERSIONS = (
    "arrow|arrow_table|date|datetime|df|dict|frame|list|numeric|numpy|pandas|period|pydict|pylist"
    "|series|timedelta|timestamp"
)
_MAY_WRITE = re.compile(
    rf"to_(?!({_CONVERSIONS})$).*|(write|save|sink|dump|insert|create|open|memmap|__).*|.*Writer"
    r"|tofile|exec(ute.*)?|eval|getattr|globals|sql|query|cursor|fs|os|io|OSFile|output_stream"
)


def refuse_writing_models(nodes: Iterable[Node]) -> None:
    for node in nodes:
        if node.language == "python" and (name := _writing_name(node.raw_sql)):
            raise NotIsolatedError(
                tr(
                    "the Python model {model} uses `{name}`, which may write anywhere.",
                    model=node.label,
                    name=name,
                ),
                fix=tr(
                    "If it writes nothing, add --trust {model}. Otherwise, --exclude it.",
                    model=node.label,
                ),
            )


def _writing_name(code: str) -> str | None:
    """Return the first name that could write somewhere, if there is one.

    >>> _writing_name("def model(dbt, session): return dbt.ref('a').df().drop_duplicates()")
    >>> _writing_name("def model(dbt, session): dbt.ref('a').df().to_csv('/data/a.csv')")
    'to_csv'
    """
    for node in ast.walk(ast.parse(code)):
        modules, names = [], []
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules, names = [node.module or "."], [alias.name for alias in node.names]
        elif isinstance(node, ast.Attribute):
            names = [node.attr]
        elif isinstance(node, ast.Name) and node.id in _RISKY_BUILT_INS:
            names = [node.id]
        unknown = [module for module in modules if module.split(".")[0] not in _PURE_MODULES]
        if found := unknown or list(filter(_MAY_WRITE.fullmatch, names)):
            return found[0]
    return None
