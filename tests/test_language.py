import subprocess
import sys
from string import Formatter

import pytest

from kenpin import language
from kenpin.language import tr, tr_plural
from tests import messages

PACKAGES = sorted(messages.files_by_catalogue())


def marked_in(package):
    return [
        each for file in messages.files_by_catalogue()[package] for each in messages.marked(file)
    ]


def forms(texts):
    return (texts,) if isinstance(texts, str) else tuple(texts)


def placeholders(text):
    return {tuple(field[1:]) for field in Formatter().parse(text) if field[1] is not None}


@pytest.mark.parametrize("package", PACKAGES)
def test_the_catalogue_translates_each_message_and_nothing_else(package):
    entries = {forms(each.id): each for each in messages.read_catalogue(package) if each.id}
    wanted = {message.texts for message in marked_in(package)}
    translated = {texts for texts, each in entries.items() if all(forms(each.string))}
    assert sorted(wanted - translated) == [], "these have no translation"
    assert sorted(entries.keys() - wanted) == [], "these are no longer in the source"
    assert [texts for texts, each in entries.items() if each.fuzzy] == []


@pytest.mark.parametrize("package", PACKAGES)
def test_a_message_its_call_and_its_translation_have_the_same_placeholders(package):
    catalogue = messages.read_catalogue(package)
    for texts, values, place in marked_in(package):
        if values == frozenset() or (values is None and "{" not in texts[-1]):
            continue
        english = placeholders(texts[-1])
        assert placeholders(texts[0]) <= english, place
        if values is not None:
            assert {name for name, *_ in english} | ({"count"} & values) == values, place
        if entry := catalogue.get(texts[0]):
            assert placeholders(forms(entry.string)[0]) == english, place


@pytest.mark.parametrize("package", PACKAGES)
def test_no_english_sentence_is_left_unmarked(package):
    left = [
        f"{file.name}:{node.lineno}: {messages.text_of(node)}"
        for file in messages.files_by_catalogue()[package]
        if file.suffix == ".py"
        for node in messages.unmarked(file)
    ]
    assert left == []


@pytest.mark.parametrize(
    ("code", "found"),
    [
        ('raise KenpinError(f"{name} has no header.")', 1),
        ('raise KenpinError(tr(f"{name} has no header."))', 1),
        ('raise KenpinError(tr("{name} has no header.", name=name), fix="Upgrade kenpin.")', 1),
        ('tr("{name} is {what}.", name=name, what="not a date")', 1),
        ('run(f"select a from {table} where b is not null")', 0),
        ('if "is not a table" in error: pass  # not a message', 0),
        ('def f():\n    """This is a docstring."""', 0),
    ],
)
def test_unmarked_english_is_told_from_code(tmp_path, code, found):
    (tmp_path / "module.py").write_text(code)
    assert len(list(messages.unmarked(tmp_path / "module.py"))) == found


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"LANG": "ja_JP.UTF-8"}, "ja"),
        ({"LANG": "ja_JP.UTF-8", "LC_ALL": "C"}, "en"),
        ({"LANG": "en_US.UTF-8", "LC_MESSAGES": "ja_JP.eucJP", "LC_ALL": ""}, "ja"),
        ({"LANG": "ja_JP.UTF-8", "KENPIN_LANG": "en"}, "en"),
        ({"LC_ALL": "C", "KENPIN_LANG": "ja"}, "ja"),
        ({"LANG": "fr_FR.UTF-8"}, "en"),
    ],
)
def test_the_language_follows_kenpin_lang_and_then_the_locale(monkeypatch, variables, expected):
    for name in ("KENPIN_LANG", "LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert language.language() == expected


def test_messages_come_from_the_catalogue_and_values_stay_as_they_are(japanese):
    assert tr_plural("{count:,} row", "{count:,} rows", 1200) == "1,200 行"
    assert tr("Base: {name}", name="{main}") == "比較元: {main}"
    assert tr("In no catalogue: {name}", name="x") == "In no catalogue: x"


def test_english_reads_no_catalogue():
    code = "import sys, kenpin.language as l; l.tr('Passed.'); print('babel' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
