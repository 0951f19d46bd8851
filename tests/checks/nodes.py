"""dbt's nodes, and builds of them, with no dbt."""

from datetime import UTC, datetime
from typing import get_args

from kenpin.checks import Auditor, Stage
from kenpin.checks.casts.audit import CastAudit
from kenpin.checks.history.records import RunRecord, parse_record
from kenpin.checks.protocol import AuditedRun
from kenpin.project import Node


def audit_model(model, warehouse, swaps=None):
    return [] if model.is_ignored else CastAudit.of(model, warehouse, swaps).findings(warehouse)


def node(name, sql=None, kind="model", kenpin=None, parents=(), config=None, **entry):
    """Its relation is `main.NAME`, which SQL may call just `NAME`."""
    meta = {} if kenpin is None else {"kenpin": kenpin}
    return Node.from_entry(
        {
            "unique_id": f"{kind}.shop.{name}",
            "resource_type": kind,
            "name": name,
            "package_name": "shop",
            "original_file_path": f"models/{name}.sql",
            "alias": name,
            "schema": "main",
            "database": None,
            "relation_name": name,
            "compiled_code": sql,
            "depends_on": {"nodes": [parent.id for parent in parents]},
            "config": {"materialized": "table", "meta": meta, **(config or {})},
            **entry,
        }
    )


class Nights:
    """Runs every check on tables that the test has made, and keeps the history."""

    def __init__(self, dialect, stages=(), **run):
        self.stages = stages or get_args(Stage)
        self.dialect, self.run, self.history = dialect, run, []

    def build(self, nodes, warehouse, unselected=()):
        by_id = {each.id: each for each in [*nodes, *unselected]}
        auditor = Auditor(AuditedRun(self.dialect, by_id, earlier=self.history, **self.run))
        findings = [
            finding
            for each in nodes
            for stage in self.stages
            if each.compiled_sql or stage != "before_build"
            for finding in auditor.inspect(stage, each, warehouse)
        ]
        held = {finding.model for finding in findings if finding.failed}
        record = RunRecord(id=str(len(self.history)), at=datetime.now(UTC))
        record.tables = auditor.observations()
        record.measures = auditor.measures(each for each in nodes if each.label not in held)
        self.history.append(parse_record(record.model_dump_json(), "here"))
        return findings
