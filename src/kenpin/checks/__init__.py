"""Find the values and rows that a model loses or changes, with no test written for them."""

from kenpin.checks.auditor import Auditor
from kenpin.checks.project import audit_project
from kenpin.checks.protocol import Stage
from kenpin.checks.stand_ins import StandIns, Swaps

__all__ = ["Auditor", "Stage", "StandIns", "Swaps", "audit_project"]
