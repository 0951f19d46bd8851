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


SCHEMA = """\
version: 2

# 売上のモデル
models:
    - name: orders   # the main one
      meta:
          owner: 'kanda'
"""


def test_an_existing_project_adopts_the_gate_and_only_new_findings_stop_it(shop, kenpin):
    cast = "select try_cast(x as int) as n from {{ ref('shop', 'raw') }}"
    shop.write(
        {
            "dbt_project.yml": {
                "name": "shop",
                "profile": "shop",
                "models": {"+materialized": "table"},
            },
            "packages.yml": {"packages": [{"local": "dbt_packages/lib"}]},
            "dbt_packages/lib/dbt_project.yml": {"name": "lib"},
            "dbt_packages/lib/models/theirs.sql": cast,
            "seeds/raw.csv": "zip,x\n0600042,1\n1000001,N/A\n",
            "models/schema.yml": SCHEMA,
            "models/orders.sql": cast,
            "models/marts/bare.sql": cast,
        }
    )
    assert kenpin("accept", shop.flag).code == 2
    assert kenpin("build", shop.flag).code == 1
    accepted = kenpin("accept", shop.flag, "--format=json").json["findings"]
    assert kenpin("build", shop.flag).code == 1
    run = kenpin("accept", shop.flag)

    assert ([f["model"] for f in accepted], run.code) == (["raw"], 0)
    assert "Accepted nulled orders.n" in run.stdout
    lines = (shop.root / "models/schema.yml").read_text().splitlines()
    assert [line for line in lines if line in SCHEMA.splitlines()] == SCHEMA.splitlines()
    assert kenpin("build", shop.flag, "--warn-error").code == 0
    shop.write({"seeds/raw.csv": "zip,x\n0600042,1\n1000001,N/A\n1000002,2円\n"})
    again = kenpin("build", shop.flag, "--format=json").json["findings"]
    assert sorted((f["model"], *f["samples"]) for f in again) == [
        (model, "2円") for model in ("bare", "orders", "theirs")
    ]
