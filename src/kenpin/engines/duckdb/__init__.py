"""DuckDB. It is also the engine that kenpin itself computes with, in its own process."""

from typing import TYPE_CHECKING, Any

from kenpin.engines.description import CastRules, Driver, Engine, Syntax

if TYPE_CHECKING:
    from kenpin.engines.duckdb.warehouse import DuckDBWarehouse as DuckDBWarehouse


ENGINE = Engine(
    name="duckdb",
    title="DuckDB",
    dialect="duckdb",
    compatible=(),
    driver=Driver(
        extra=None,
        url_schemes=(),
        address_example="FILE.duckdb:TABLE",
        serves=lambda target: True,
    ),
    casts=CastRules(
        failure_gives_null=False,
        has_safe_twin=True,
        exact_kinds=(),
        hides_nulls_in=("struct", "map"),
        lists_by_element=True,
        cuts_text=False,
        decimal_places=3,
        big_decimal_places=0,
        reads_short_years=True,
        skips_pm=True,
        timestamp_is_instant=False,
        converts_text_implicitly=True,
        insert_converts=True,
    ),
    syntax=Syntax(
        text_type="varchar",
        type_function="TYPEOF",
        nested_text_function=None,
        json_passes_for_text=True,
        has_chained_calls=True,
        has_columns_expression=True,
        has_lambda_keyword=True,
        matches_grouped_expressions=True,
        has_values_table=True,
        array_literal="array[{items}]",
        struct_literal="row({items})",
        json_literal="cast({text} as {type})",
        fraction_is_decimal=True,
        pads_char=False,
        reads_utc_suffix=True,
        lowercases_unquoted_names=False,
    ),
    dbt_package="dbt-duckdb",
    shared_packages=("duckdb",),
    in_process=True,
    is_single_process=lambda target: True,
    bills_by_scan=False,
    case_sensitive_columns=False,
    transactional_ddl=True,
    views_bind_to_tables=False,
    time_zone_query="select current_setting('TimeZone')",
    orders_text_by_locale=False,
    dbt_sends_through="cursor",
    stored_functions_query="select function_name from duckdb_functions() where not internal",
    writing_functions_query=None,
)

DIALECT = "duckdb"


def __getattr__(name: str) -> Any:
    """Import the driver only for a caller that asks for the connection."""
    if name != "DuckDBWarehouse":
        raise AttributeError(name)
    from kenpin.engines.duckdb.warehouse import DuckDBWarehouse

    return DuckDBWarehouse
