"""What to do about a finding, and the YAML that accepts it."""

import json
import math
from collections.abc import Sequence

from sqlglot import exp

from kenpin.checks.casts.marks import Site
from kenpin.checks.casts.plan import LONGEST_VALUE
from kenpin.checks.model import AuditedModel
from kenpin.engines import OverBudgetError
from kenpin.language import tr
from kenpin.results.audit import Finding
from kenpin.sql.types import MOMENTS, NUMBERS, kind_of


def for_unchecked(errors: Sequence[Exception]) -> str:
    fixes = (error.fix for error in errors if isinstance(error, OverBudgetError) and error.fix)
    return next(fixes, tr("Check it by hand, then accept this finding."))


def fix_for(site: Site) -> str:
    """Say how to stop a conversion from changing values."""
    if site.conversion.form == "digits" or isinstance(site.node, exp.ToNumber):
        return tr(
            "Keep the sign and the decimal point, or let the load read the amount: it knows △300, "
            "(300) and 1,200円."
        )
    if not site.conversion.is_written:
        return tr(
            "The table keeps the types of its first build. Alter the column, or cast in the model "
            "if the change is meant. In an incremental model, `on_schema_change: "
            "sync_all_columns` or --full-refresh changes it too."
        )
    target = kind_of(site.node.to) if isinstance(site.node, exp.Cast) else "decimal"
    if target in ("float", "double"):
        return tr("Cast to an integer or a decimal that holds every digit, or keep an id as text.")
    if target in NUMBERS:
        return tr("Cast to a decimal with enough places, then ROUND it if rounding is meant.")
    if target == "date":
        return tr(
            "To drop the time of day, cast to a timestamp first and then to a date. Parse a "
            "two-digit year with a format."
        )
    if target in MOMENTS:
        return tr("Cast to a type with a time zone and enough precision, or parse with a format.")
    return tr("Cast to a longer type, or cut the text with SUBSTRING if that is meant.")


def add_acceptance(finding: Finding, model: AuditedModel, values: Sequence[str] = ()) -> Finding:
    """Add the lines that, pasted into the model's YAML, make this finding go away."""
    if values and all(len(value) < LONGEST_VALUE for value in values):
        declared = model.settings.declared_for(finding.column) if finding.column else model.settings
        listed = ", ".join(map(_quoted, dict.fromkeys([*declared.accept_values, *values])))
        setting = f"accept_values: [{listed}]"
    elif finding.kind != "null_onset" and finding.rows and finding.total_rows:
        setting = f"accept_share: {share_above(finding.rows / finding.total_rows)}"
    else:
        setting = f"accept_kinds: [{finding.kind}]"
    keys = ["kenpin", *(["columns", yaml_key(finding.column)] if finding.column else [])]
    if model.package_path:
        # An edit of the package's own files would be lost at the next `dbt deps`.
        lines, keys = [f"{model.kind}s:"], [*map(yaml_key, model.package_path), "+meta", *keys]
    else:
        lines = [f"{model.kind}s:", f"  - name: {yaml_key(model.yaml_name or model.name)}"]
        keys = ["config", "meta", *keys]
    steps = [*(f"{key}:" for key in keys), setting]
    lines += [f"{'  ' * depth}{step}" for depth, step in enumerate(steps, start=len(lines))]
    finding.accept = "\n".join(lines)
    finding.accept_file = "dbt_project.yml" if model.package_path else model.yaml_file
    return finding


def share_above(share: float) -> str:
    """Round up to two digits, in a form that YAML reads as a number.

    >>> share_above(1 / 3), share_above(2e-7), share_above(1)
    ('0.34', '0.00000021', '1')
    """
    places = 1 - math.floor(math.log10(share))
    above = min(1, (math.floor(share * 10**places + 1e-9) + 1) / 10**places)
    return f"{above:.{places}f}".rstrip("0").rstrip(".")


def yaml_key(name: str) -> str:
    is_plain = name.removeprefix("+").isidentifier() and name.lower() not in _YAML_WORDS
    return name if is_plain else _quoted(name)


_YAML_WORDS = ("true", "false", "yes", "no", "on", "off", "null")


def _quoted(text: str) -> str:
    """dbt renders a YAML file's text as Jinja, so a value's own braces must be escaped."""
    if any(opener in text for opener in ("{{", "{%", "{#")):
        text = text.replace("{", "{{ '{' }}")
    return json.dumps(text, ensure_ascii=not text.isprintable())
