"""PostgreSQL."""

from kenpin.engines.description import CastRules, Driver, Engine, Syntax

_STORED_FUNCTIONS = """
select distinct lower(proname) from pg_proc p join pg_namespace n on n.oid = pronamespace
where nspname not in ('pg_catalog', 'information_schema')
    and not exists (select from pg_depend where objid = p.oid and deptype = 'e')
"""
# Only a volatile function can write.
_WRITING_FUNCTIONS = f"{_STORED_FUNCTIONS} and provolatile = 'v'"

ENGINE = Engine(
    name="postgres",
    title="PostgreSQL",
    dialect="postgres",
    compatible=("alloydb", "greenplum", "timescaledb"),
    driver=Driver(
        extra="postgres",
        url_schemes=("postgresql", "postgres"),
        address_example="postgresql://USER@HOST:PORT/DATABASE?table=SCHEMA.NAME",
        serves=lambda target: True,
    ),
    casts=CastRules(
        failure_gives_null=False,
        has_safe_twin=False,
        exact_kinds=("integer",),
        hides_nulls_in=("struct", "map"),
        lists_by_element=False,
        cuts_text=True,
        decimal_places=None,
        big_decimal_places=None,
        reads_short_years=False,
        skips_pm=False,
        timestamp_is_instant=False,
        converts_text_implicitly=False,
        insert_converts=True,
    ),
    syntax=Syntax(
        text_type="text",
        type_function="PG_TYPEOF",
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
        pads_char=True,
        reads_utc_suffix=True,
        lowercases_unquoted_names=True,
    ),
    dbt_package="dbt-postgres",
    shared_packages=(),
    in_process=False,
    is_single_process=lambda target: False,
    bills_by_scan=False,
    case_sensitive_columns=True,
    transactional_ddl=True,
    views_bind_to_tables=True,
    time_zone_query="select current_setting('TimeZone')",
    orders_text_by_locale=True,
    dbt_sends_through="cursor",
    stored_functions_query=_STORED_FUNCTIONS,
    writing_functions_query=_WRITING_FUNCTIONS,
)
