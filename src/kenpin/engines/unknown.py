"""The description of a dbt adapter that has no folder here.

Where a guess could hide a loss, it assumes the loss is possible, so the audit looks for it. SQL
that such an engine refuses is reported as `unchecked`, and so is whatever is None here.
"""

from kenpin.engines.description import CastRules, Engine, Syntax

_DIALECTS = {"sqlserver": "tsql", "synapse": "tsql"}

_CASTS = CastRules(
    failure_gives_null=False,
    has_safe_twin=False,
    exact_kinds=(),
    hides_nulls_in=("array", "struct", "map"),
    lists_by_element=False,
    cuts_text=True,
    decimal_places=0,
    big_decimal_places=0,
    reads_short_years=False,
    skips_pm=False,
    timestamp_is_instant=False,
    converts_text_implicitly=True,
    insert_converts=None,
)
_SYNTAX = Syntax(
    text_type="varchar",
    type_function="TYPEOF",
    nested_text_function=None,
    json_passes_for_text=False,
    has_chained_calls=False,
    has_columns_expression=False,
    has_lambda_keyword=False,
    matches_grouped_expressions=True,
    has_values_table=True,
    array_literal="array[{items}]",
    struct_literal="row({items})",
    json_literal="cast({text} as {type})",
    fraction_is_decimal=True,
    pads_char=False,
    reads_utc_suffix=True,
    lowercases_unquoted_names=False,
)


def unknown_engine(adapter: str) -> Engine:
    """
    >>> unknown_engine("sqlserver").dialect, unknown_engine("unheard_of").dialect
    ('tsql', None)
    """
    from sqlglot.dialects import DIALECT_MODULE_NAMES

    dialect = _DIALECTS.get(adapter, adapter)
    return Engine(
        name=adapter,
        title=adapter,
        dialect=dialect if dialect in DIALECT_MODULE_NAMES else None,
        compatible=(),
        driver=None,
        casts=_CASTS,
        syntax=_SYNTAX,
        dbt_package=f"dbt-{adapter}",
        shared_packages=(),
        in_process=False,
        is_single_process=lambda target: False,
        bills_by_scan=False,
        case_sensitive_columns=False,
        transactional_ddl=False,
        views_bind_to_tables=False,
        time_zone_query=None,
        orders_text_by_locale=False,
        dbt_sends_through=None,
        stored_functions_query=None,
        writing_functions_query=None,
    )
