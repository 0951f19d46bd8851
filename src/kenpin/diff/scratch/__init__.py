"""Build one version of a project apart from real data. Start at `version`."""

from kenpin.diff.scratch.version import Loader

__all__ = ["Loader"]
