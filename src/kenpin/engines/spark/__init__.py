"""Spark, with ANSI mode off, as dbt-spark runs it."""

import os

from kenpin.engines.description import CastRules, Driver, Engine, Syntax, Target


def _is_session(target: Target) -> bool:
    return target.get("method") == "session"


ENGINE = Engine(
    name="spark",
    title="Spark",
    dialect="spark",
    compatible=("databricks", "fabricspark", "glue", "hive", "spark2"),
    driver=Driver(
        extra="spark",
        url_schemes=("spark", "sc"),
        address_example="spark://HOST:PORT?table=SCHEMA.NAME",
        serves=_is_session,
    ),
    casts=CastRules(
        failure_gives_null=True,
        has_safe_twin=False,
        exact_kinds=(),
        hides_nulls_in=("array", "struct", "map"),
        lists_by_element=False,
        cuts_text=True,
        decimal_places=0,
        big_decimal_places=0,
        reads_short_years=False,
        skips_pm=False,
        timestamp_is_instant=True,
        converts_text_implicitly=True,
        insert_converts=True,
    ),
    syntax=Syntax(
        text_type="string",
        type_function="TYPEOF",
        nested_text_function=None,
        json_passes_for_text=False,
        has_chained_calls=False,
        has_columns_expression=False,
        has_lambda_keyword=False,
        matches_grouped_expressions=True,
        has_values_table=True,
        array_literal="array({items})",
        struct_literal="struct({items})",
        json_literal="cast({text} as {type})",
        fraction_is_decimal=True,
        pads_char=False,
        reads_utc_suffix=True,
        lowercases_unquoted_names=False,
    ),
    dbt_package="dbt-spark[session]",
    shared_packages=(),
    in_process=False,
    is_single_process=lambda target: _is_session(target) and not os.environ.get("SPARK_REMOTE"),
    bills_by_scan=False,
    case_sensitive_columns=False,
    transactional_ddl=False,
    views_bind_to_tables=False,
    time_zone_query="select current_timezone()",
    orders_text_by_locale=False,
    dbt_sends_through="cursor",
    stored_functions_query="show user functions",
    writing_functions_query=None,
)
