"""The tutorial and the README show what kenpin prints."""

import pytest

from tests.docs.tutorial import PAGES, commands, follow, with_outputs


@pytest.mark.parametrize("language", PAGES)
def test_the_pages_show_the_real_output(language, tmp_path):
    outputs = follow(language, tmp_path)

    for page in PAGES[language]:
        assert commands(page)
        assert page.read_text(encoding="utf-8") == with_outputs(page, outputs), (
            "run: python -m tests.docs.tutorial"
        )


def test_both_languages_have_the_same_commands():
    english, japanese = (
        [command.partition("#")[0].strip() for command in commands(tutorial)]
        for tutorial, _ in PAGES.values()
    )

    assert english == japanese
