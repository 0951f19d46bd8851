"""What the audit needs to know about one model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kenpin.checks.settings import AuditSettings, parse_settings
from kenpin.engines import OverBudgetError, Relation
from kenpin.errors import KenpinError
from kenpin.language import tr
from kenpin.project.meta import is_installed, kenpin_meta, setting_of
from kenpin.project.nodes import Node
from kenpin.results.audit import Finding
from kenpin.results.kinds import KINDS, FindingKind, Severity
from kenpin.sql.parse import SqlError


@dataclass(frozen=True)
class AuditedModel:
    name: str
    # Compiled. None for a Python model.
    sql: str | None
    file: str | None = None
    relation: Relation | None = None
    settings: AuditSettings = field(default_factory=AuditSettings)
    # From its event_time or partitioning.
    date_column: str | None = None
    # The YAML file that describes it, and its name there.
    yaml_file: str | None = None
    yaml_name: str | None = None
    # Whether its rows go into the columns that `relation` already has.
    keeps_column_types: bool = False
    # By column, in lower case.
    contract_types: Mapping[str, str] = field(default_factory=dict)
    # dbt's resource_type: model, snapshot, seed or source.
    kind: str = "model"
    materialized: str | None = None
    # Where dbt_project.yml would configure it, if it comes from an installed package.
    package_path: tuple[str, ...] = ()

    @property
    def is_query(self) -> bool:
        return self.kind in ("model", "snapshot")

    @property
    def is_view(self) -> bool:
        return self.materialized == "view"

    @property
    def dated_by(self) -> str | None:
        return self.settings.date_column or self.date_column

    @property
    def is_ignored(self) -> bool:
        columns = [None, *self.settings.columns]
        return all(self.settings.for_column(name).severity == "ignore" for name in columns)

    def severity(
        self, column: str | None, kind: FindingKind, usual: Severity | None = None
    ) -> Severity | None:
        """Return None where the user has accepted this kind, or switched the column off."""
        tolerance = self.settings.for_column(column)
        if tolerance.severity == "ignore" or kind in tolerance.accept_kinds:
            return None
        return tolerance.severity or usual or KINDS[kind].severity

    def unchecked(self, reason: str, fix: str | None = None) -> Finding:
        return Finding(self.name, None, "unchecked", "warn", file=self.file, reason=reason, fix=fix)

    def reason_for(self, error: Exception) -> str:
        """Say why a check could not run, with no value that the model hides."""
        if isinstance(error, SqlError | OverBudgetError):
            return error.problem
        if isinstance(error, RecursionError):
            return tr("The SQL is nested too deeply to be followed.")
        if self.settings.hides_values:
            return tr("The audit query failed. Its error is left out, since it may quote a value.")
        if not isinstance(error, KenpinError):
            return tr(
                "kenpin could not follow this SQL ({name}: {error}).",
                name=type(error).__name__,
                error=error,
            )
        # What follows the first line quotes the audit query, which is not the author's SQL.
        return tr(
            "The audit query failed: {problem}", problem=error.problem.strip().splitlines()[0]
        )


def is_audited(node: Node) -> bool:
    """An ephemeral model's casts are audited inside each model that reads it."""
    return node.kind in ("model", "snapshot") and node.materialized != "ephemeral"


def audited_model(node: Node, full_refresh: bool = False, root: Path | None = None) -> AuditedModel:
    """Raises KenpinError for a mistake under `meta.kenpin`. `root` is the project's folder."""
    if node.kind == "source":
        # Its `meta.kenpin` says how to load it.
        dated_by = node.entry.get("loaded_at_field") or _configured_date(node.config)
        return AuditedModel(
            node.label, None, node.path, node.relation, date_column=dated_by, kind=node.kind
        )
    by_column = {
        name: meta["kenpin"]
        for name, column in node.columns.items()
        if "kenpin" in (meta := _meta(column))
    }
    where = f"{node.yaml_path or node.path}, {node.kind} {node.label}"
    settings = parse_settings(kenpin_meta(node, root), by_column, where)
    # `models: +meta:` does not reach a seed or a snapshot, whose values are no less private.
    if root and node.kind != "model" and setting_of(node, "samples", root) is False:
        settings = settings.model_copy(update={"samples": False})
    return AuditedModel(
        name=node.label,
        sql=node.compiled_sql if node.language == "sql" else None,
        file=node.path,
        relation=node.relation,
        settings=settings,
        date_column=_configured_date(node.config),
        yaml_file=node.yaml_path or (node.path if node.path.endswith((".yml", ".yaml")) else None),
        yaml_name=node.name,
        keeps_column_types=_keeps_column_types(node, full_refresh),
        contract_types=_contract_types(node),
        kind=node.kind,
        materialized=node.materialized,
        package_path=tuple(node.entry["fqn"]) if root and is_installed(node, root) else (),
    )


def _keeps_column_types(node: Node, full_refresh: bool) -> bool:
    if node.materialized != "incremental":
        return node.kind == "snapshot"
    forced = node.config.get("full_refresh")
    is_rebuilt = full_refresh if forced is None else forced
    is_retyped = node.config.get("on_schema_change") == "sync_all_columns"
    return not (is_rebuilt or is_retyped)


def _contract_types(node: Node) -> dict[str, str]:
    if not (node.config.get("contract") or {}).get("enforced"):
        return {}
    return {name.lower(): column.get("data_type") or "" for name, column in node.columns.items()}


def _meta(column: Mapping[str, Any]) -> Mapping[str, Any]:
    return {**(column.get("meta") or {}), **((column.get("config") or {}).get("meta") or {})}


def _configured_date(config: Mapping[str, Any]) -> str | None:
    partition = config.get("partition_by") or config.get("partitioned_by")
    if isinstance(partition, Mapping):
        partition = partition.get("field") if partition.get("data_type") != "int64" else None
    elif isinstance(partition, list):
        partition = partition[0]
    name = config.get("event_time") or partition
    return name if isinstance(name, str) else None
