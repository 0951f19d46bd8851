"""Random chains of models: the traced rows are enough, and none is needless."""

import random

import pytest

from tests.trace.models import Models, causes_of

# Each reads and gives the columns k, g and v.
PLAIN = [
    "select k, g, v + {n} as v from {a}",
    "select g as k, k as g, cast(v as bigint) as v from {a} where v > {n}",
    "with c as (select * from {a} where coalesce(g, 0) <> {n}) select k, g, v from c",
    "select a.k, b.g, a.v from {a} a join {b} b on a.k = b.k",
    "select a.k, a.g, a.v + b.v as v from {a} a join {b} b on a.g = b.k and b.v > {n}",
    "select k, g, sum(v) as v from {a} group by k, g",
    "select k, {n} as g, sum(v) as v from {a} group by 1",
    "select k, g, v from {a} union all select g, k, v from {b}",
]
OTHERS = [
    "select a.k, b.g, a.v from {a} a left join {b} b on a.k = b.k",
    "select distinct k, g, v from {a}",
    "select k, g, v from {a} union select k, g, v from {b}",
    "select k, max(g) as g, sum(v) as v from {a} group by k having count(*) > 1",
    "select k, g, v from (select *, row_number() over (partition by k order by v, g) as n"
    " from {a}) as r where n = 1",
    "select k, g, sum(v) over (partition by g) as v from {a}",
    "select k, g, v from {a} where k in (select g from {b})",
]


def random_project(engine, chance, templates):
    """No source is read twice: its rows could then meet in ways that they did not before."""
    models, sources = Models(engine), []

    def source():
        sources.append(name := f"s{len(sources)}")
        keys = [0, 1, 2, 3, None]
        rows = [(chance.choice(keys), chance.choice(keys), chance.randint(1, 9)) for _ in range(7)]
        models.source(name, ["k", "g", "v"], [(1, 1, 5), *rows])
        return name

    last = source()
    for number in range(chance.randint(2, 5)):
        template = chance.choice(templates)
        other = source() if "{b}" in template else ""
        sql = template.format(a=f"{{{last}}}", b=f"{{{other}}}", n=chance.randint(0, 3))
        models.model(last := f"m{number}", sql, chance.choice(["table", "view"]))
    return models, last


def rebuilt(models, last, where, kept):
    """Return the chosen rows as the models give them from these source rows alone."""
    ctes = []
    for name, node in models.nodes.items():
        lines = ", ".join(["0", *(str(line) for file, line in kept if file == f"{name}.csv")])
        sql = node.compiled_sql or ""
        for other_name, other in models.nodes.items():
            sql = sql.replace(other.relation_name, f"only_{other_name}")
        sql = sql or f"select * from {node.relation_name} where _kenpin_line in ({lines})"
        ctes.append(f"only_{name} as ({sql})")
    return rows(models, f"with {', '.join(ctes)} select * from only_{last} where {where}")


def rows(models, sql):
    found = models.warehouse.query(sql).to_pylist()
    return sorted(
        (tuple(None if v is None else int(v) for v in r.values()) for r in found), key=repr
    )


def check(engine, seed):
    chance, is_plain = random.Random(seed), seed % 2 == 0
    models, last = random_project(engine, chance, PLAIN if is_plain else PLAIN + OTHERS * 2)
    everything = rows(models, models.sql(f"select * from {{{last}}}"))
    k, _, v = chance.choice(everything or [(1, 1, 1)])
    where = "k is null" if k is None else f"k = {k}"
    where = chance.choice([where, f"{where} and v = {v}"])
    chosen = rows(models, models.sql(f"select * from {{{last}}} where {where}"))

    outcome = models.trace(last, where)
    assert outcome.trail_ends == []
    kept = {(row.file, row.line) for row in outcome.origins}
    assert rebuilt(models, last, where, kept) == chosen
    for row in kept if is_plain else ():
        assert rebuilt(models, last, where, kept - {row}) != chosen, row

    totals = models.trace(last, where, "v")
    causes = causes_of(totals)
    assert "unexplained" not in [kind for kind, _, _ in causes]
    start = sum(step.total for step in totals.steps if step.is_source)
    assert start + sum(amount for _, _, amount in causes) == sum(row[2] for row in chosen)


@pytest.mark.parametrize("seed", range(30))
def test_on_duckdb(duckdb_engine, seed):
    check(duckdb_engine, seed)


@pytest.mark.parametrize("seed", range(100, 106))
def test_on_postgres(postgres, seed):
    check(postgres, seed)
