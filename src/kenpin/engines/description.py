"""What kenpin knows about an engine, as data.

No field has a default, so an engine's folder answers every question, and a new question is put to
every engine. Code outside `engines` reads these fields and never an engine's name.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from kenpin.sql.kinds import TypeKind

# One output of a dbt profile, rendered.
Target = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True)
class CastRules:
    """What a conversion does with a value that does not fit."""

    # A plain CAST gives NULL where other engines raise an error.
    failure_gives_null: bool
    # Every CAST has a twin that differs only in giving NULL, such as TRY_CAST.
    has_safe_twin: bool
    # A plain CAST from text to these raises an error rather than round or cut.
    exact_kinds: "tuple[TypeKind, ...]"
    # A cast to one of these can put NULL in single parts, where the audit cannot see them.
    hides_nulls_in: "tuple[TypeKind, ...]"
    # A cast of a list is a cast of each element.
    lists_by_element: bool
    # A cast to varchar(5) cuts longer text.
    cuts_text: bool
    # The places that DECIMAL and BIGDECIMAL keep when no size is written. None is all of them.
    decimal_places: int | None
    big_decimal_places: int | None
    # 23-07-13 is read as the year 23.
    reads_short_years: bool
    # PM after a time is skipped, as if it named a zone.
    skips_pm: bool
    # What sqlglot parses as a cast to TIMESTAMP gives an instant, and so keeps an offset's meaning.
    timestamp_is_instant: bool
    # Text beside a number or a date, as in `code = 2`, is converted with no CAST.
    converts_text_implicitly: bool
    # An INSERT rounds or cuts a value to fit its column. None is not known, and so `unchecked`.
    insert_converts: bool | None


@dataclass(frozen=True, kw_only=True)
class Syntax:
    """How to write SQL, where sqlglot does not know."""

    # The type for text of any length.
    text_type: str
    # The function that names a value's type.
    type_function: str
    # The function that writes JSON, an array, a struct or bytes as text; None if CAST does.
    nested_text_function: str | None
    # sqlglot may take a JSON value for text, so only `type_function` can tell.
    json_passes_for_text: bool
    # x.trim() is trim(x).
    has_chained_calls: bool
    # COLUMNS('a.*') stands for several columns.
    has_columns_expression: bool
    # `lambda x: x + 1`, not `x -> x + 1`.
    has_lambda_keyword: bool
    # An expression under GROUP BY may be written again inside a larger one.
    matches_grouped_expressions: bool
    # (VALUES (1), (2)) AS t(a) is a table.
    has_values_table: bool
    # Templates with {items}, {text} and {type}.
    array_literal: str
    struct_literal: str
    json_literal: str
    # The literal 1.5 is a decimal, not a double.
    fraction_is_decimal: bool
    # char(2) is filled with spaces.
    pads_char: bool
    # A time's text may end in Z.
    reads_utc_suffix: bool
    # A name without quotes is its lower-case spelling, and no other.
    lowercases_unquoted_names: bool


@dataclass(frozen=True, kw_only=True)
class Driver:
    """kenpin's own connection. It is made by `connect.py` in the engine's folder."""

    # The extra of kenpin's that installs it; None if it is always there.
    extra: str | None
    url_schemes: tuple[str, ...]
    # A table's address, as a message shows it.
    address_example: str
    # Whether it reaches this target. Any other is reached through dbt's connection.
    serves: Callable[[Target], bool]


@dataclass(frozen=True, kw_only=True)
class Engine:
    # Its folder, and the `type` of the dbt profiles that its driver serves.
    name: str
    # For messages.
    title: str
    # sqlglot's name for its SQL; None if sqlglot has none.
    dialect: str | None
    # Other dbt adapters and sqlglot dialects whose SQL follows the same rules.
    compatible: tuple[str, ...]
    driver: Driver | None
    casts: CastRules
    syntax: Syntax

    # The dbt adapter as pip names it, and the packages to install at kenpin's own versions.
    dbt_package: str
    shared_packages: tuple[str, ...]
    # Queries run inside this process, where fetching every row is cheap.
    in_process: bool
    # Whether only one process at a time can have this target's tables open.
    is_single_process: Callable[[Target], bool]
    # Each scan costs money, so one query should do the work of several.
    bills_by_scan: bool
    # `a` and `A`, quoted, are two columns.
    case_sensitive_columns: bool
    # DDL is part of a transaction, so dbt runs a model's hooks and its SQL in one.
    transactional_ddl: bool
    # A view is bound to the table, not to its name: it follows a rename, and a drop cascades.
    views_bind_to_tables: bool
    # Selects the session's time zone. None where that is always UTC.
    time_zone_query: str | None
    # The order of text depends on the database's locale.
    orders_text_by_locale: bool
    # How dbt's adapter sends statements, for a guard to see each one. None is not known.
    dbt_sends_through: Literal["cursor", "client"] | None
    # Selects the names of the functions that users have made. None where each needs its schema.
    stored_functions_query: str | None
    # Selects the names of the users' functions that may write. None if no function can.
    writing_functions_query: str | None

    def module(self, name: str) -> ModuleType | None:
        """Return a module of the engine's folder, such as `hashing`; None if it has no such."""
        folder = f"{__package__}.{self.name}"
        found = self.name.isidentifier() and find_spec(folder)
        if not (found and found.submodule_search_locations and find_spec(f"{folder}.{name}")):
            return None
        return import_module(f"{folder}.{name}")

    def can_connect(self, target: Target) -> bool:
        """Whether kenpin has a connection of its own to a target, and so can load into it."""
        return bool(self.driver and target.get("type") == self.name and self.driver.serves(target))
