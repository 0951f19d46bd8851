"""Replace the warehouse's text in a test's rows, since the file will be committed."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from itertools import count

from sqlglot import exp

from kenpin.errors import KenpinError
from kenpin.unit.new_tests.made_up import RowMaker, Rows, Values
from kenpin.unit.new_tests.trials import Trial, Trials

# A column of one of these kinds holds no text of anyone's, though YAML writes it as text.
_NOT_TEXT = ("date", "time", "datetime", "instant", "decimal", "double", "float")


class Masker:
    def __init__(self, trials: Trials, maker: RowMaker, sample: Rows, query: exp.Expr) -> None:
        self._trials, self._maker = trials, maker
        self._public = {literal.name for literal in query.find_all(exp.Literal)}
        self._words = {word for text in self._public for word in re.findall(r"\w+", text)}
        self._real = {
            value for _, value in self._texts(sample) if value not in self._public and value.strip()
        }
        # The fields whose real text had to stay.
        self.kept: dict[str, None] = {}

    def masked(self, trial: Trial) -> Trial:
        """Each text takes the plainest stand-in with which the test notices just as much."""
        owners = {text: v for v, text in self._texts(trial.rows) if text in self._real}
        taken = {text for _, text in self._texts(trial.rows)} | self._real
        plain = {}
        for text, values in sorted(owners.items()):
            plain[text] = _first_free(values, taken)
            taken.add(plain[text])
        if owners and (whole := self._replaced(trial, plain)):
            return whole
        for n, (text, values) in enumerate(owners.items()):
            # The last two are for where the SQL puts text in order.
            shaped = _same_shape(text, self._words, n)
            options = (plain[text], shaped, f"A{plain[text]}", f"z{plain[text]}")
            tried = (self._replaced(trial, {text: other}) for other in options if other != text)
            if better := next(filter(None, tried), None):
                trial = better
            else:
                self.kept[f"{values.field.node.label}.{values.field.name}"] = None
        return trial

    def _texts(self, rows: Rows) -> Iterator[tuple[Values, str]]:
        for values in self._maker.values:
            field = values.field
            if not (field.type and field.type.kind in _NOT_TEXT and values.kind != "text"):
                cells = (row[field.name] for row in rows.get(field.node, ()))
                yield from ((values, cell) for cell in cells if isinstance(cell, str))

    def _replaced(self, trial: Trial, texts: Mapping[str, object]) -> Trial | None:
        rows = {
            node: [
                {name: texts.get(v, v) if isinstance(v, str) else v for name, v in row.items()}
                for row in table
            ]
            for node, table in trial.rows.items()
        }
        with suppress(KenpinError):
            return self._trials.attempt(rows, trial.met, all_needed=True)
        return None


def _first_free(values: Values, taken: Collection[object]) -> str:
    own = (values.nth(n) for n in range(1, 100))
    numbered = (f"{values.field.name}_{n}" for n in count(1))
    free = (str(v) for each in (own, numbered) for v in each if v is not None)
    return next(text for text in free if text not in taken)


def _same_shape(text: str, public: Collection[str], n: int) -> str:
    """Keep the punctuation, and the words that the SQL itself has.

    >>> _same_shape('{"mail": "Sato42@example.jp"}', {"mail", "jp"}, 0)
    '{"mail": "Aaaa11@aaaaaaa.jp"}'
    """

    def character(found: re.Match[str]) -> str:
        letter = chr(ord("A" if found[0].isupper() else "a") + n % 26)
        return str(n % 9 + 1) if found[0].isdigit() else letter if found[0].isascii() else "あ"

    def word(found: re.Match[str]) -> str:
        is_public = found[0] in public or found[0] in ("true", "false", "null")
        return found[0] if is_public else re.sub(r"[^\W_]", character, found[0])

    return re.sub(r"\w+", word, text)
