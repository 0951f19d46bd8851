"""One module an engine, behind `Warehouse`."""

from kenpin.engines.base import (
    Capabilities,
    Column,
    ConnectionLostError,
    Layout,
    Mode,
    QueryError,
    Relation,
    UnstorableError,
    Warehouse,
)
from kenpin.engines.opening import can_open_profile, open_profile, open_table

__all__ = [
    "Capabilities",
    "Column",
    "ConnectionLostError",
    "Layout",
    "Mode",
    "QueryError",
    "Relation",
    "UnstorableError",
    "Warehouse",
    "can_open_profile",
    "open_profile",
    "open_table",
]
