"""Write a model's logic tests: find a few rows on which small changes to its SQL would show.

`fields` reads from the SQL which values matter. `sampling` and `made_up` offer rows, `trials` runs
the model on them, `search` keeps the fewest that notice the most, `masking` takes out the
warehouse's text, and `yaml_file` writes the YAML. `steps` gives the order.
"""

from kenpin.unit.new_tests.steps import write_tests

__all__ = ["write_tests"]
