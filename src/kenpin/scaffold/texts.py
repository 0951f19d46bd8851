"""The files that `kenpin init` writes. Names from data stay text in SQL, YAML and Jinja."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import yaml
from sqlglot import exp

from kenpin.engines import all_engines
from kenpin.engines.duckdb import ENGINE as LOCAL_ENGINE
from kenpin.language import tr
from kenpin.scaffold.survey import SurveyedColumn

SOURCE = "files"
# PostgreSQL's limit is 63 bytes, and dbt adds suffixes to a model's name.
_LONGEST_NAME_BYTES = 45
_GITIGNORE = "target/\nlogs/\ndbt_packages/\n.user.yml\n.kenpin/\n*.duckdb\n*.duckdb.wal\n"


def plain_name(text: str, taken: Collection[str], fallback: str) -> str:
    """Return a name of letters, digits and underscores that is not taken.

    >>> plain_name("Sales 2023 (Q1)", [], "t"), plain_name("人口（男）", ["人口_男"], "c")
    ('sales_2023_q1', '人口_男_2')
    """
    words = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text).lower())
    short = words.encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
    name = base = short.strip("_") or fallback
    number = 1
    while name in taken:
        number += 1
        name = f"{base}_{number}"
    return name


def project_files(name: str) -> dict[str, str]:
    target = {
        "type": LOCAL_ENGINE.name,
        # DuckDB cannot tell a database from a schema of the same name.
        "path": "warehouse.duckdb",
        "config_options": {"autoinstall_known_extensions": False},
    }
    return {
        "dbt_project.yml": _yaml({"name": name, "profile": name}),
        "profiles.yml": _yaml({name: {"target": "local", "outputs": {"local": target}}}),
        ".gitignore": _GITIGNORE,
    }


def staging_names(columns: Sequence[SurveyedColumn]) -> list[str]:
    names: dict[str, None] = {}
    for index, column in enumerate(columns):
        names[plain_name(column.loaded.name, names, f"c{index}")] = None
    return list(names)


def model_sql(table: str, columns: Sequence[SurveyedColumn], dialect: str | None) -> str:
    def quoted(name: str) -> str:
        return _not_jinja(exp.to_identifier(name, quoted=True).sql(dialect))

    lines = [
        quoted(name)
        if name == column.loaded.name
        else f"{quoted(column.loaded.name)} as {quoted(name)}"
        for column, name in zip(columns, staging_names(columns), strict=True)
    ]
    selected = ",\n".join(f"    {line}" for line in lines)
    return f"select\n{selected}\nfrom {{{{ source('{SOURCE}', '{table}') }}}}\n"


def model_yaml(table: str, settings: Mapping[str, Any], columns: Sequence[SurveyedColumn]) -> str:
    model = f"stg_{table}"
    described = [
        {"name": name, **({"quote": True} if _needs_quotes(name) else {}), "data_tests": tests}
        for column, name in zip(columns, staging_names(columns), strict=True)
        if (tests := _tests(model, name, column))
    ]
    declared = {**settings, "path": _not_jinja(settings["path"])}
    source = {"name": SOURCE, "tables": [{"name": table, "config": {"meta": {"kenpin": declared}}}]}
    advice = tr(
        "These tests passed on the file that the model was made from. Remove any that passed "
        "by chance."
    )
    sections = [
        _yaml({"sources": [source]}) + _marker_advice(columns),
        f"# {advice}\n" + _yaml({"models": [{"name": model, "columns": described}]}),
    ]
    return "\n".join(sections)


def _needs_quotes(name: str) -> bool:
    spellings = (exp.to_identifier(name).sql(engine.dialect) for engine in all_engines())
    return name == "user" or any(spelling != name for spelling in spellings)


def _tests(model: str, name: str, column: SurveyedColumn) -> list[object]:
    wanted = [
        kind
        for kind, holds in (("unique", column.is_key), ("not_null", column.is_always_filled))
        if holds
    ]
    # dbt drops Japanese from the names that it makes up, which leaves them all alike.
    is_named_well = f"{model}{name}".isascii()
    return [
        kind if is_named_well else {kind: {"name": f"{kind}_{model}_{name}"}} for kind in wanted
    ]


def _marker_advice(columns: Sequence[SurveyedColumn]) -> str:
    markers = {each: None for column in columns for each in column.loaded.proposed_null_markers}
    if not markers:
        return ""
    setting = yaml.safe_dump(list(markers), allow_unicode=True, default_flow_style=True, width=1000)
    indent = " " * 14
    advice = tr('If these mean "no value", use this line: their columns then get proper types.')
    return f"{indent}# {advice}\n{indent}# null_markers: {setting}"


def _not_jinja(text: str) -> str:
    return re.sub(r"\{(?=[{%#])", "{{ '{' }}", text)


class _IndentedLists(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, indentless=False)

    def ignore_aliases(self, data: object) -> bool:
        return True


def _yaml(document: Mapping[str, Any]) -> str:
    return yaml.dump(
        document, Dumper=_IndentedLists, allow_unicode=True, sort_keys=False, width=1000
    )
