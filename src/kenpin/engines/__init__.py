"""One folder an engine: its description as data, and its connection behind `Warehouse`."""

from kenpin.engines.base import Column, Layout, Mode, Relation, Removal, Warehouse
from kenpin.engines.budget import OverBudgetError, ScanBudget, parse_size, size_text
from kenpin.engines.catalog import all_engines, engine_for
from kenpin.engines.description import Engine
from kenpin.engines.errors import (
    ConnectionLostError,
    QueryError,
    RefusedValueError,
    UnstorableError,
)
from kenpin.engines.metadata import Partition, Partitioning, TableMetadata
from kenpin.engines.opening import can_open_profile, open_profile, open_table

__all__ = [
    "Column",
    "ConnectionLostError",
    "Engine",
    "Layout",
    "Mode",
    "OverBudgetError",
    "Partition",
    "Partitioning",
    "QueryError",
    "RefusedValueError",
    "Relation",
    "Removal",
    "ScanBudget",
    "TableMetadata",
    "UnstorableError",
    "Warehouse",
    "all_engines",
    "can_open_profile",
    "engine_for",
    "open_profile",
    "open_table",
    "parse_size",
    "size_text",
]
