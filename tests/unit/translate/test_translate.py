"""Each case's value is checked twice: on the translation, and on the engine that it stands for."""

import pytest

from kenpin.engines import engine_for
from kenpin.errors import KenpinError
from kenpin.sql.translate.library import Untranslatable
from kenpin.unit.translating import Session, TranslatingRunner
from tests.fixtures.translations import FAILS, REFUSED, notation, read_cases

DIALECTS = ("bigquery", "postgres", "spark")


@pytest.fixture(scope="module")
def engines():
    return {
        dialect: TranslatingRunner(engine_for(dialect), Session(time_zone="UTC"))
        for dialect in DIALECTS
    }


def offline_value(engine, sql):
    try:
        translated = engine.translate(sql)
        engine.check_types(sql, frozenset())
        table = engine.query(translated)
        engine.vouch_for(table.columns, table.rows)
    except Untranslatable:
        return REFUSED
    except KenpinError:
        return FAILS
    ((value,),), (column,) = table.rows, table.columns
    return notation(value, is_decimal=column.type and column.type.sql == "HUGEINT")


@pytest.mark.parametrize(
    ("dialect", "sql", "value"),
    [(dialect, *case) for dialect in DIALECTS for case in read_cases(dialect)],
)
def test_offline_value(engines, dialect, sql, value):
    assert offline_value(engines[dialect], sql) == value


def disagreements(dialect, evaluate, failure):
    def value_of(sql):
        try:
            return evaluate(sql)
        except failure:
            return FAILS

    cases = [(sql, value) for sql, value in read_cases(dialect) if value != REFUSED]
    return [(sql, value, real) for sql, value in cases if (real := value_of(sql)) != value]


def test_googles_engine_agrees(zetasql):
    from zetasql.core.exceptions import ServerError

    def evaluate(sql):
        return zetasql(f"select format('%T', ({sql}))")[0][0]

    assert disagreements("bigquery", evaluate, ServerError) == []


def test_postgres_agrees(postgres):
    def evaluate(sql):
        return notation(postgres.warehouse.rows(sql)[0][0])

    assert disagreements("postgres", evaluate, KenpinError) == []


def test_spark_agrees(spark):
    # Each statement is slow there, so the plain expressions share one.
    cases = [(sql, value) for sql, value in read_cases("spark") if value != REFUSED]
    cells = (
        sql.removeprefix("select ") if " from " not in sql or "(month from" in sql else f"({sql})"
        for sql, _ in cases
    )
    found = spark.warehouse.query(
        "select " + ", ".join(f"{cell} as c{n}" for n, cell in enumerate(cells))
    )
    values = [notation(column[0].as_py()) for column in found.columns]
    assert [
        (*case, real) for case, real in zip(cases, values, strict=True) if case[1] != real
    ] == []


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("select farm_fingerprint('a')", "FARM_FINGERPRINT"),
        ("select upper('ß')", 'UPPER("ß")'),
        ("select cast(1 as bignumeric)", "BIGNUMERIC"),
        ("select my_dataset.my_function(1)", "MY_FUNCTION"),
        ("select safe.upper('ß')", "UPPER"),
        ("select " + " * ".join(["2"] * 40), "nested this deeply"),
    ],
)
def test_a_refusal_names_its_cause(engines, sql, named):
    with pytest.raises(Untranslatable) as refusal:
        engines["bigquery"].query(engines["bigquery"].translate(sql))
    assert named in str(refusal.value)


@pytest.mark.parametrize(
    ("sql", "value"),
    [
        # Google's engine, as packaged, lacks the first four; their values follow its reference.
        ("select normalize('ｶﾞ１', nfkc)", '"ガ1"'),
        ("select contains_substr('ＶＩＰ,x', 'vip')", "true"),
        ("select parse_date('%F', '2024-01-02')", 'DATE "2024-01-02"'),
        ("select max_by(a, n) from (select 2 as n, 7 as a union all select 1, 9)", "7"),
        ("select date_trunc(d, month) from (select null as d)", "NULL"),
        ("select " + " + ".join(["1"] * 300), "300"),
        ("select count(*) from (" + " union all ".join(["select 1.5"] * 1200) + ")", "1200"),
    ],
    ids=lambda text: text[:40],
)
def test_further_bigquery_values(engines, sql, value):
    assert offline_value(engines["bigquery"], sql) == value


def test_an_engine_with_no_translation_is_refused():
    with pytest.raises(KenpinError, match=r"cannot run [Ss]nowflake SQL offline"):
        TranslatingRunner(engine_for("snowflake"), Session())
