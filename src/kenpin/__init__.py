"""From the raw file to the published table, no value is lost or changed silently."""

import importlib

__version__ = "0.3.1"


def __getattr__(name: str) -> object:
    # dbt-duckdb looks for this name in the module that a profile lists under `plugins`.
    if name == "Plugin":
        return importlib.import_module("kenpin.plugin").Plugin
    raise AttributeError(f"module 'kenpin' has no attribute {name!r}")
