"""Logic tests: run a model on mocked inputs and compare its rows, with no warehouse."""

from kenpin.unit.run import run_package_tests, run_tests
from kenpin.unit.suite import TestOptions
from kenpin.unit.watching import watch

__all__ = ["TestOptions", "run_package_tests", "run_tests", "watch"]
