from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, field_validator

from kenpin.errors import KenpinError
from kenpin.validation import validated


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Column(Strict):
    width: int = 0


class Table(Strict):
    path: str
    mode: Literal["replace", "append"] = "replace"
    columns: dict[str, Column] | None = None
    keys: tuple[int, ...] = ()

    @field_validator("path")
    @classmethod
    def _not_blank(cls, path):
        if not path:
            raise ValueError("it names no file.")
        return path


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"mod": "append"}, "`meta.mod` is not a setting.\nDid you mean `mode`?"),
        ({"columns": {"columns": {"with": 1}}}, "a setting.\nDid you mean `width`?"),
        ({"columns": {"a": 1}}, "a` must be a mapping of keys to values.\nIts keys are: width."),
        ({"mode": "apend"}, "`meta.mode` cannot be `apend`.\nDid you mean `append`?"),
        ({"keys": [1, "x"]}, "`meta.keys[1]`: Input should be a valid integer"),
        ({"path": ""}, "a.yml: `meta.path`: it names no file."),
    ],
)  # fmt: skip
def test_a_mistake_is_named_as_the_user_wrote_it(given, message):
    with pytest.raises(KenpinError) as raised:
        validated(Table, {"path": "a.csv"} | given, "a.yml", under="meta")
    assert message in str(raised.value)
