"""`kenpin accept`, and the edits that it makes to YAML."""

import pytest

from kenpin.pipeline.yaml_edit import UneditableError, with_setting

PATH = ["models", {"name": "m"}, "config", "k"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# only this", '# only this\nmodels:\n  - name: m\n    config:\n      k: ["x"]\n'),
        (
            "models:\n- name: m  # mine\n  description: >\n    Long.\n\nseeds: []\n",
            'models:\n- name: m  # mine\n  config:\n    k: ["x"]\n'
            "  description: >\n    Long.\n\nseeds: []\n",
        ),
        (
            "models:\n    -   name: a\n        tests:\n            - unique\n# end\n",
            "models:\n    -   name: a\n        tests:\n            - unique\n"
            '    - name: m\n      config:\n        k: ["x"]\n# end\n',
        ),
        ("models: [{name: m}]\r\n", 'models: [{config: {k: ["x"]}, name: m}]\r\n'),
        ("models: []\n", 'models: [{name: "m", config: {k: ["x"]}}]\n'),
        ("models:\n- name: m\n  config:\n", 'models:\n- name: m\n  config:\n    k: ["x"]\n'),
        (
            "models: [{name: m, config: {k: ['a'] }}]\n",
            "models: [{name: m, config: {k: ['a', \"x\"] }}]\n",
        ),
        ("models: [{name: m, config: {k: a}}]\n", 'models: [{name: m, config: {k: ["a", "x"]}}]\n'),
        (
            "models:\n- name: m\n  config:\n    k:\n      - a  # why\n    z: 1\n",
            'models:\n- name: m\n  config:\n    k:\n      - a  # why\n      - "x"\n    z: 1\n',
        ),
    ],
)
def test_an_edit_only_adds_text_and_only_once(before, after):
    assert with_setting(before, PATH, ["x"]) == after
    assert with_setting(after, PATH, ["x"]) == after


def test_settings_that_another_model_shares_are_not_edited():
    with pytest.raises(UneditableError):
        with_setting("models:\n- {name: a, config: &c {z: 1}}\n- {name: m, config: *c}\n", PATH, 1)
