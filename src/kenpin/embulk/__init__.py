"""Embulk's configs and state files, to and from a load."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kenpin.embulk.run import read_job, run_config

__all__ = ["is_config", "read_job", "run_config"]

_SUFFIXES = (".yml", ".yaml", ".yml.liquid", ".yaml.liquid")


def is_config(path: str) -> bool:
    """Tell a config from a data file.

    >>> is_config("load.yml.liquid"), is_config("sales.csv")
    (True, False)
    """
    return path.lower().endswith(_SUFFIXES)


def __getattr__(name: str) -> Any:
    # A load straight from a data file asks only `is_config`, and should not wait for the rest.
    if name not in __all__:
        raise AttributeError(name)
    from kenpin.embulk import run

    return getattr(run, name)
