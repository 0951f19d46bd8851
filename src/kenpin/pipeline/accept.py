"""`kenpin accept`: write the settings that accept the last run's findings."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from kenpin.errors import KenpinError, some_of
from kenpin.language import tr
from kenpin.pipeline.yaml_edit import Step, UneditableError, with_setting
from kenpin.project.options import ProjectOptions, find_project
from kenpin.report.files import read_last_run
from kenpin.results import Outcome
from kenpin.results.audit import Finding
from kenpin.storage import explain_storage_errors

# Beside a model that no YAML file describes.
_NEW_FILE = "_kenpin.yml"


def accept_findings(options: ProjectOptions) -> Outcome:
    """Files are written only once every edit is known to work."""
    root, last = find_project(options.project_dir), read_last_run(options).outcome
    if last.command not in ("audit", "build", "retry"):
        raise KenpinError(
            tr(
                "The last run was `kenpin {command}`, which has no findings to accept.",
                command=last.command,
            ),
            fix=tr("Run `kenpin audit`, then this again."),
        )
    findings = last.findings or []
    accepted = [finding for finding in findings if finding.accept]
    before: dict[Path, str] = {}
    after: dict[Path, str] = {}
    for finding in accepted:
        file = root / (finding.accept_file or Path(finding.file or "").with_name(_NEW_FILE))
        if file not in before:
            before[file] = after[file] = _read(file)
        after[file] = _accepting(finding, after[file], file)
    changed = [file for file in after if after[file] != before[file]]
    for file in changed:
        with explain_storage_errors(tr("write the file"), str(file)):
            file.write_bytes(after[file].encode())
    return Outcome(
        "accept",
        findings=[replace(finding, severity="warn") for finding in accepted],
        written=[file.relative_to(root).as_posix() for file in changed],
        notes=_notes(last),
    )


def _read(file: Path) -> str:
    with explain_storage_errors(tr("read the file"), str(file)):
        return file.read_bytes().decode() if file.exists() else "version: 2\n\n"


def _accepting(finding: Finding, text: str, file: Path) -> str:
    try:
        path, value = _setting(yaml.safe_load(finding.accept or ""))
        document = yaml.safe_load(text)
        # dbt refuses a `meta` both beside `config` and inside it.
        for usual, older in (("config", []), ("+meta", ["meta"])):
            if usual in path:
                place = path.index(usual)
                if _at(document, [*path[:place], "meta"]) is not None:
                    path[place : place + 1] = older
        if isinstance(share := _at(document, path), int | float) and share >= value:
            return text
        return with_setting(text, path, value)
    except (UneditableError, yaml.YAMLError):
        raise KenpinError(
            tr(
                "The settings of {model} cannot be edited here without changing others, as when "
                "they come from a YAML anchor. Nothing was written.",
                model=finding.model,
            ),
            file=str(file),
            fix=tr("Add this by hand, then run this again:\n{accept}", accept=finding.accept),
        ) from None


def _setting(document: Any) -> tuple[list[Step], Any]:
    """Return the path to the one value in a finding's YAML, and that value."""
    path: list[Step] = []
    while isinstance(document, dict):
        ((key, document),) = document.items()
        path.append(key)
        if isinstance(document, list) and isinstance(entry := document[0], dict):
            path.append({"name": entry.pop("name")})
            document = entry
    return path, document


def _at(document: Any, path: list[Step]) -> Any:
    for step in path:
        if isinstance(step, str):
            document = document.get(step) if isinstance(document, dict) else None
        else:
            entries = document if isinstance(document, list) else []
            named = (one for one in entries if isinstance(one, dict))
            document = next((one for one in named if one.get("name") == step["name"]), None)
    return document


def _notes(last: Outcome) -> list[str]:
    notes = [] if last.findings else [tr("The last run had no findings.")]
    if left := [f"{one.model} ({one.kind})" for one in last.findings or [] if not one.accept]:
        notes.append(
            tr("These findings have no setting that accepts them: {left}.", left=some_of(left, 8))
        )
    if skipped := [model.model for model in last.models or [] if model.status == "skipped"]:
        notes.append(
            tr(
                "The last build skipped {skipped}, which may have findings of their own. `kenpin "
                "audit` looks at every model.",
                skipped=some_of(skipped),
            )
        )
    return notes
