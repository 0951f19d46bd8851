"""Which models a changed file reaches."""

from pathlib import Path

from kenpin.diff.models.changed_files import affected_nodes
from kenpin.project import Project, ProjectOptions
from tests.fixtures.projects import checks_yaml

EVERYTHING = None
FILES = {
    "models/a.sql": ("select {% if execute %} {{ outer() }} {% endif %} as n", {"a"}),
    "models/b.sql": ("{{ config(post_hook='{{ tidy() }}') }} select 1 as n", {"b"}),
    "models/c.sql": ("select * from 'seeds/by_path.csv'", {"c"}),
    "models/checks.yml": (checks_yaml(a={"n": []}), {"a"}),
    "macros/outer.sql": (
        "{% macro outer() %}{{ adapter.dispatch('inner')() }}{% endmacro %}",
        {"a"},
    ),
    "macros/inner.sql": ("{% macro default__inner() %} 1 {% endmacro %}", {"a"}),
    "macros/tidy.sql": ("{% macro tidy() %} select 1 {% endmacro %}", {"b"}),
    "macros/unused.sql": ("{% macro unused() %}{% endmacro %}", set()),
    "macros/own.sql": ("{% macro duckdb__current_timestamp() %} 0 {% endmacro %}", EVERYTHING),
    "seeds/by_path.csv": ("n\n1\n", EVERYTHING),
    "data/orders.csv": ("n\n1\n", EVERYTHING),
    "dbt_project.yml": ({"name": "shop", "profile": "shop"}, EVERYTHING),
    "README.md": ("", set()),
}


def test_each_kind_of_file(shop):
    shop.write({name: content for name, (content, _) in FILES.items()})
    project = Project(ProjectOptions(project_dir=shop.root))

    def reached(name):
        ids = affected_nodes([project], Path(name))
        return ids and {project.nodes[id].name for id in ids}

    assert {name: reached(name) for name in FILES} == {
        name: case[1] for name, case in FILES.items()
    }
