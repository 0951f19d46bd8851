"""Booleans and JSON, which have only one way to be read."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from kenpin.language import tr
from kenpin.load.values.family import (
    Convert,
    Doubt,
    Family,
    NumberHints,
    Reading,
    every,
    null_unless,
)
from kenpin.samples import quotation

_TRUE = ["true", "t", "yes", "y", "on", "1"]
_FALSE = ["false", "f", "no", "n", "off", "0"]


class Booleans(Family):
    def __init__(self, is_declared: bool) -> None:
        # Only the words themselves are surely booleans: "no" may be Norway, and "f" female.
        self._true, self._false = (_TRUE, _FALSE) if is_declared else (_TRUE[:1], _FALSE[:1])

    def matches(self, text: pa.Array) -> pa.Array:
        known = pc.is_in(pc.ascii_lower(text), pa.array(self._true + self._false))
        return null_unless(text.is_valid(), known)

    def observe(self, text: pa.Array) -> Convert:
        fits = self.matches(text)
        self.holds &= every(fits)
        values = pc.is_in(pc.ascii_lower(text), pa.array(self._true))
        return lambda reading: null_unless(fits.fill_null(False), values)

    def reading(self, hints: NumberHints) -> Reading:
        return Reading(pa.bool_())

    def explain(self, value: str) -> Doubt:
        return Doubt(
            tr(
                "{value} is not one of {choices}.",
                value=quotation(value),
                choices=", ".join(self._true + self._false),
            )
        )


class JsonTexts(Family):
    """JSON keeps its text, so its batches are taken untidied."""

    # Whether the next batch comes from a JSON parser, and so needs no check.
    is_checked = False

    def matches(self, text: pa.Array) -> pa.Array:
        encoded = text.dictionary_encode()
        verdicts = pa.array(map(_is_json, encoded.dictionary.to_pylist()), pa.bool_())
        return verdicts.take(encoded.indices)

    def observe_plain(self, text: pa.Array) -> Convert:
        valid = text if self.is_checked else null_unless(self.matches(text), text)
        return lambda reading: pa.ExtensionArray.from_storage(pa.json_(), valid)

    observe = observe_plain

    def reading(self, hints: NumberHints) -> Reading:
        return Reading(pa.json_())


def _is_json(text: str) -> bool:
    try:
        # float("x") fails, which refuses NaN and Infinity.
        json.loads(text, parse_int=str, parse_constant=lambda name: float("x"))
    except (ValueError, RecursionError):
        return False
    return True
