"""Plans the new files, and writes them only when every data file has been read."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from kenpin.engines import engine_for
from kenpin.engines.duckdb import DIALECT
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.load.job import LoadJob
from kenpin.load.spec import parse_spec
from kenpin.progress import SILENT, Progress
from kenpin.project.options import PROJECT_FILE, ProjectOptions
from kenpin.project.profile import read_yaml, resolve_profile
from kenpin.redact import redact_addresses
from kenpin.results import Outcome
from kenpin.scaffold import texts
from kenpin.scaffold.survey import survey
from kenpin.storage import explain_storage_errors, protocol_of, write_text


@dataclass
class _Project:
    """What a folder already has."""

    root: Path
    dialect: str | None = DIALECT
    model_folders: Sequence[str] = ("models",)
    # Each table name that is in use, as a staging model or in the source.
    tables: set[str] = field(default_factory=set)
    declared_paths: set[str] = field(default_factory=set)


def init(
    folder: Path,
    paths: Sequence[str],
    settings: Mapping[str, Any] | None = None,
    progress: Progress = SILENT,
) -> Outcome:
    """Declare each path as a source, with a staging model and tests. Nothing is overwritten."""
    outcome = Outcome("init")
    outcome.loads, outcome.written = [], []
    root = folder.resolve()
    if (root / PROJECT_FILE).exists():
        project, planned = _existing_project(root), {}
    else:
        project, planned = _Project(root), texts.project_files(_project_name(root))
        _look_at_models(project)
    for path in paths:
        declared = {"path": _as_seen_from(root, path), **(settings or {})}
        if declared["path"] in project.declared_paths:
            outcome.notes.append(tr("{path} is a source already.", path=path))
            continue
        job = LoadJob(path, parse_spec({**declared, "path": path}, "kenpin init"))
        result, columns, found = survey(job, progress)
        declared |= {name: value for name, value in found.items() if name not in declared}
        outcome.loads.append(result)
        table = texts.plain_name(_stem(path), project.tables, "data")
        project.tables.add(table)
        project.declared_paths.add(declared["path"])
        stem = f"{project.model_folders[0]}/staging/stg_{table}"
        planned[f"{stem}.sql"] = texts.model_sql(table, columns, project.dialect)
        planned[f"{stem}.yml"] = texts.model_yaml(table, declared, columns)
    for name, text in planned.items():
        if os.path.lexists(root / name):
            outcome.notes.append(tr("{file} exists, and was left as it is.", file=folder / name))
        else:
            write_text(str(root / name), text)
            outcome.written.append(str(folder / name))
    return outcome


def _project_name(root: Path) -> str:
    name = texts.plain_name(root.name.encode("ascii", "ignore").decode(), (), "warehouse")
    # dbt's own packages have the names that start with dbt.
    return f"my_{name}" if name[0].isdigit() or name.startswith("dbt") else name


def _as_seen_from(root: Path, path: str) -> str:
    """Return a path that still works when the project and its data move together."""
    if protocol_of(path):
        if redact_addresses(path) != path:
            raise KenpinError(
                tr("this URL holds a secret, which would be written into the project."),
                file=path,
                fix=tr("Declare this source by hand, with the secret in env_var()."),
            )
        return path
    whole = Path(path).expanduser().absolute()
    is_near = whole.is_relative_to(root.parent) and root.parent != Path(root.anchor)
    return Path(os.path.relpath(whole, root) if is_near else os.path.normpath(whole)).as_posix()


def _stem(path: str) -> str:
    """Return the last part of a path that says something, less wildcards and extensions.

    >>> _stem("data/sales_*.csv.gz"), _stem("s3://bucket/orders/*.csv")
    ('sales_', 'orders')
    """
    parts = PurePosixPath(path.split("?")[0] if protocol_of(path) == "http" else path).parts
    stems = (re.sub(r"(\.[A-Za-z]\w{0,6})+$|[*?]", "", part) for part in reversed(parts))
    return next((stem for stem in stems if re.search(r"[^\W_]", stem)), "")


def _existing_project(root: Path) -> _Project:
    target = resolve_profile(ProjectOptions(project_dir=root).resolved()).target
    folders = _read_yaml(root / PROJECT_FILE).get("model-paths") or ["models"]
    project = _Project(root, engine_for(target["type"]).dialect, folders)
    _look_at_models(project)
    return project


def _look_at_models(project: _Project) -> None:
    for folder in project.model_folders:
        for file in (project.root / folder).rglob("*.*"):
            if file.stem.lower().startswith("stg_"):
                project.tables.add(file.stem.lower().removeprefix("stg_"))
            if file.suffix not in (".yml", ".yaml"):
                continue
            for source, table in _source_tables(_read_yaml(file)):
                if source == texts.SOURCE:
                    project.tables.add(str(table.get("name")).lower())
                meta = _mapping(_mapping(table.get("config")).get("meta") or table.get("meta"))
                if isinstance(declared := meta.get("kenpin"), dict):
                    project.declared_paths.add(str(declared.get("path")))


def _source_tables(document: Mapping[str, Any]) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    for source in _entries(document.get("sources")):
        yield from ((source.get("name"), table) for table in _entries(source.get("tables")))


def _entries(listed: object) -> list[Mapping[str, Any]]:
    """What has another shape declares nothing, and dbt will say so."""
    return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []


def _mapping(value: object) -> Mapping[str, Any]:
    return value if isinstance(value, dict) else {}


def _read_yaml(file: Path) -> Mapping[str, Any]:
    with explain_storage_errors(tr("read the file"), str(file)):
        return _mapping(read_yaml(file))
