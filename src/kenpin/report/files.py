"""Writes a run's report into its project."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

from kenpin.project.inputs import settings_of
from kenpin.project.options import ProjectOptions, find_project, from_environment
from kenpin.report.saved import SavedRun, read_run, save_run
from kenpin.results import Outcome
from kenpin.storage import write_text

_PAGE = "report.html"
# A trace is a question about the last run, so it leaves that run's page and record alone.
_TRACE_PAGE = "trace.html"


def write_report(outcome: Outcome, options: ProjectOptions, is_interrupted: bool = False) -> Path:
    """Keep the run and write its page. Raises `KenpinError` outside a project."""
    name, folder = _place(options)
    flagged = {finding.model for finding in outcome.findings or []}
    lineage = [n if n.name in flagged else replace(n, sql="") for n in outcome.lineage or []]
    now = datetime.now().astimezone()
    run = SavedRun(replace(outcome, lineage=lineage), name, now, is_interrupted)
    if outcome.command == "trace":
        return _write_page(run, folder / _TRACE_PAGE)
    save_run(run, folder)
    return _write_page(run, folder / _PAGE)


def mark_unfinished(command: str, options: ProjectOptions) -> None:
    """Replace an earlier run's page with one that says that this run has begun."""
    name, folder = _place(options)
    if command != "trace" and (folder / _PAGE).is_file():
        from kenpin.report.html import unfinished_page

        run = SavedRun(Outcome(command), name, datetime.now().astimezone())
        write_text(str(folder / _PAGE), unfinished_page(run))


def read_last_run(options: ProjectOptions) -> SavedRun:
    return read_run(_place(options)[1])


def write_report_again(options: ProjectOptions, output: Path | None = None) -> Path:
    _, folder = _place(options)
    return _write_page(read_run(folder), output or folder / _PAGE)


def _write_page(run: SavedRun, file: Path) -> Path:
    from kenpin.report.html import to_html

    write_text(str(file), to_html(run))
    return file


def _place(options: ProjectOptions) -> tuple[str, Path]:
    """Return the project's name and its report's folder, even if dbt cannot read the project."""
    root = find_project(options.project_dir)
    project = settings_of(root)
    configured = str(project.get("target-path") or "target")
    target = options.target_path or from_environment("TARGET_PATH")
    target = target or ("target" if "{{" in configured else configured)
    return str(project.get("name") or root.name), root / target / "kenpin"
