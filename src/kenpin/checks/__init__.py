"""Find the values that a model's SQL loses or changes, with no test written for them."""

from kenpin.checks.auditor import Auditor
from kenpin.checks.casts.audit import audit_model, has_casts, needs_audit
from kenpin.checks.earlier_interface import find_null_onsets, undated_note
from kenpin.checks.model import AuditedModel, audited_model, is_audited
from kenpin.checks.project import audit_project
from kenpin.checks.protocol import Stage
from kenpin.checks.stand_ins import StandIns, Swaps

__all__ = [
    "AuditedModel",
    "Auditor",
    "Stage",
    "StandIns",
    "Swaps",
    "audit_model",
    "audit_project",
    "audited_model",
    "find_null_onsets",
    "has_casts",
    "is_audited",
    "needs_audit",
    "undated_note",
]
