"""What the last build left undone.

dbt's run_results.json tells part of it. It knows nothing of a build that stopped at a load, or of
what kenpin held back though dbt had built it, so kenpin keeps a note beside it.
"""

import hashlib
import json
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any, Self

import yaml

from kenpin.errors import KenpinError
from kenpin.language import tr, translatable
from kenpin.project import Node, Project, ProjectOptions
from kenpin.project.inputs import target_folder
from kenpin.project.nodes import BUILT
from kenpin.redact import MASK, redact, redact_addresses, remember_secrets_in
from kenpin.results import Outcome
from kenpin.storage import explain_storage_errors, write_text
from kenpin.stored import StoredFormat

_RESULTS = "run_results.json"
_NOTE = "kenpin/retry.json"
_FORMAT = StoredFormat(
    translatable("the record of the last build"), 1, translatable("Run kenpin build.")
)
_COMMANDS = ("build", "run", "seed", "snapshot", "test")
_UNDONE = ("error", "fail", "skipped", "runtime error", "partial success")
# The options that say what to build. The others say where things are, and are given again.
_TEXTS = ("profile", "target", "selector", "vars", "threads", "full_refresh", "dbt")
_LISTS = ("select", "exclude", "dbt_flags")
_WITH_VARS = ("vars", "invocation_command")
_FIXED = ("profile", "target", "select", "exclude", "selector", "full_refresh")


@dataclass(frozen=True)
class Retry:
    """The last run's results, with all that is to be done again marked as such."""

    results: Mapping[str, Any]

    @property
    def ids(self) -> set[str]:
        undone = (each for each in self.results["results"] if each["status"] in _UNDONE)
        return {each["unique_id"] for each in undone}

    def widened(self, project: Project, selection: Collection[Node], changed: set[str]) -> "Retry":
        """Add what the build selected downstream of these sources: it passed on their old rows."""
        again = _downstream(project, changed) & {node.id for node in selection} - changed
        results = {each["unique_id"]: each for each in self.results["results"]}
        undone = {**self.results["results"][0], "status": "skipped", "batch_results": None}
        results |= {id: {**undone, "unique_id": id} for id in sorted(again)}
        return Retry({**self.results, "results": list(results.values())})

    def flags(self, scratch: Path) -> list[str]:
        """Return the flags that make `dbt retry` read these results."""
        (scratch / _RESULTS).write_text(json.dumps(self.results), encoding="utf-8")
        return ["--state", str(scratch)]


@dataclass(frozen=True)
class LastBuild:
    options: ProjectOptions
    warn_error: bool = False
    accept_schema_change: bool = False

    @contextmanager
    def remembered(
        self, project: Project, so_far: Callable[[], Outcome], retry: Retry | None
    ) -> Iterator[None]:
        """Keep the note true while the block builds, however that ends."""
        folder = project.profile.target_path
        before = _stamp(folder / _RESULTS)
        unfinished = _without_values(retry.results) if retry else None
        self._write(project, {"results": unfinished})
        try:
            yield
        except BaseException:
            # At Ctrl-C dbt writes results that lack the nodes that it did not reach.
            self._write(project, {"results": unfinished})
            raise
        if _stamp(folder / _RESULTS) != before:
            self._write(project, {"held": sorted(_held_back(project, so_far()))})

    def _write(self, project: Project, progress: Mapping[str, Any]) -> None:
        # With the defaults filled in, and without the flags that kenpin's own settings add.
        options = replace(project.options, dbt_flags=self.options.dbt_flags)
        if options.vars and _holds_secret(options.vars):
            options = replace(options, vars=MASK)
        note = {
            "format_version": _FORMAT.version,
            "options": {name: getattr(options, name) for name in (*_TEXTS, *_LISTS)},
            "state": options.state and str(options.state),
            "warn_error": self.warn_error,
            "accept_schema_change": self.accept_schema_change,
            "results_stamp": _stamp(project.profile.target_path / _RESULTS),
            **progress,
        }
        # Where the folder cannot be written, dbt says so.
        with suppress(KenpinError):
            write_text(str(project.profile.target_path / _NOTE), json.dumps(note))

    @classmethod
    def read(cls, given: ProjectOptions) -> tuple[Self, Retry | None]:
        """Return the last build, and what is left of it: None if that is all of it."""
        folder = target_folder(replace(given, target_path=given.state or given.target_path))
        with _FORMAT.open(_read(folder / _NOTE) or '{"format_version": 1}', str(folder)) as note:
            # Otherwise plain dbt has run since.
            if note and note["results_stamp"] == _stamp(folder / _RESULTS):
                last = cls(
                    _overridden(_noted_options(given, note), given),
                    note["warn_error"],
                    note["accept_schema_change"],
                )
                if "held" in note:
                    return last._for_dbt_retry(given), _results(folder, note["held"])
                return last, note["results"] and Retry(note["results"])
        retry = _results(folder, ())
        options = _overridden(_options_of(given, retry.results["args"]), given)
        return cls(options)._for_dbt_retry(given), retry

    def _for_dbt_retry(self, given: ProjectOptions) -> Self:
        """`dbt retry` takes the earlier flags from the results, and refuses most of them."""
        return replace(self, options=replace(self.options, dbt_flags=given.dbt_flags, state=None))


def _noted_options(given: ProjectOptions, note: Mapping[str, Any]) -> ProjectOptions:
    noted: dict[str, Any] = {name: note["options"][name] for name in _TEXTS}
    noted |= {name: tuple(note["options"][name]) for name in _LISTS}
    return replace(given, **noted, state=note["state"] and Path(note["state"]))


def _options_of(given: ProjectOptions, flags: Mapping[str, Any]) -> ProjectOptions:
    return replace(
        given,
        profile=flags.get("profile"),
        target=flags.get("target"),
        vars=json.dumps(flags["vars"]) if flags.get("vars") else None,
        full_refresh=bool(flags.get("full_refresh")),
        select=tuple(flags.get("select") or ()),
        exclude=tuple(flags.get("exclude") or ()),
        selector=flags.get("selector"),
    )


def _overridden(options: ProjectOptions, given: ProjectOptions) -> ProjectOptions:
    """As in dbt, only these can differ from what the last build had."""
    for name in _FIXED:
        if getattr(given, name) and getattr(given, name) != getattr(options, name):
            raise KenpinError(
                tr(
                    "A retry cannot change the last build's --{flag}.",
                    flag=name.replace("_", "-"),
                ),
                fix=tr("Leave it out, or run kenpin build."),
            )
    if options.vars == MASK and not given.vars:
        raise KenpinError(
            tr("The last build's --vars held a secret, so they were not kept."),
            fix=tr("Give them again."),
        )
    return replace(
        options,
        vars=given.vars or options.vars,
        threads=given.threads or options.threads,
        dbt=given.dbt or options.dbt,
    )


def _results(folder: Path, held: Collection[str]) -> Retry:
    file = folder / _RESULTS
    try:
        results = json.loads(_read(file) or "")
        command = results["args"]["which"]
        for result in results["results"]:
            if result["unique_id"] in held and result["status"] not in _UNDONE:
                result["status"] = "skipped"
    except (ValueError, KeyError, TypeError):
        raise KenpinError(
            tr("there is no earlier build to retry."), file=str(file), fix=tr("Run kenpin build.")
        ) from None
    if command not in _COMMANDS:
        raise KenpinError(
            tr("the last command here was `dbt {command}`, which builds nothing.", command=command),
            file=str(file),
            fix=tr("Run kenpin build, or name a copy of the build's results with --state."),
        )
    return Retry(results)


def _holds_secret(variables: str) -> bool:
    with suppress(yaml.YAMLError):
        remember_secrets_in(yaml.safe_load(variables))
    return "DBT_ENV_SECRET" in variables or redact_addresses(redact(variables)) != variables


def _without_values(results: Mapping[str, Any]) -> dict[str, Any]:
    """dbt's messages, SQL and variables may hold data or secrets, and a retry needs none."""
    blank = {"message": None, "compiled_code": None}
    flags = {name: value for name, value in results["args"].items() if name not in _WITH_VARS}
    return {**results, "args": flags, "results": [each | blank for each in results["results"]]}


def _held_back(project: Project, outcome: Outcome) -> set[str]:
    """Return what was not published, and all that was built from it or tested it."""
    loads = {load.name for load in outcome.loads or [] if load.status in ("held", "failed")}
    models = {file.model for file in outcome.files or [] if not file.published}
    models |= {model.model for model in outcome.models or [] if model.status == "held"}
    labels = {"source": loads, **dict.fromkeys(BUILT, models)}
    held = {id for id, node in project.nodes.items() if node.label in labels.get(node.kind, ())}
    return _downstream(project, held)


def _downstream(project: Project, ids: Collection[str]) -> set[str]:
    """Return these nodes and all that depends on them."""
    found = set(ids)
    parents = {id: node.depends_on for id, node in project.nodes.items()}
    for id in TopologicalSorter(parents).static_order():
        if not found.isdisjoint(parents.get(id, ())):
            found.add(id)
    return found


def _read(file: Path) -> bytes | None:
    with explain_storage_errors(tr("read the last build"), str(file)):
        return file.read_bytes() if file.is_file() else None


def _stamp(file: Path) -> str | None:
    """Tells one run's results from another's, also after the folder has been copied."""
    content = _read(file)
    return None if content is None else hashlib.sha256(content).hexdigest()
