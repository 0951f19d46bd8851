"""What the gate calls until it has moved to the Auditor."""

from collections.abc import Collection
from types import SimpleNamespace
from typing import cast

from kenpin.checks.auditor import _verdict
from kenpin.checks.model import AuditedModel
from kenpin.checks.onsets.check import _UNDATED, NullOnsets
from kenpin.checks.protocol import AuditedRun, Visit
from kenpin.checks.table_counts import CountedTable
from kenpin.engines import Warehouse
from kenpin.errors import some_of
from kenpin.project.nodes import Node
from kenpin.results.audit import Finding


def find_null_onsets(model: AuditedModel, warehouse: Warehouse) -> list[Finding] | None:
    if model.is_ignored:
        return []
    node = cast(Node, SimpleNamespace(id=model.name, depends_on=()))
    visit = Visit(node, model, warehouse, table=lambda: CountedTable.of(model, warehouse))
    verdict = _verdict(NullOnsets(AuditedRun(warehouse.dialect)), visit)
    return None if verdict.notes else verdict.findings


def undated_note(models: Collection[str]) -> str:
    count = f"{len(models):,} model{'s' * (len(models) > 1)}"
    return _UNDATED.format(count=count, names=some_of(sorted(models)))
