"""`kenpin audit` on real dbt projects."""

from kenpin.project import Project, ProjectOptions

RAW = """
    {{ config(materialized='table') }}
    select date '2023-07-03' + (i // 10)::int as day,
        case when i < 100 then i::text when i % 2 = 0 then 'N/A' else '{' || '{ x }}円' end as 金額
    from range(130) as r(i)
"""
MODELS = {
    "macros/to_int.sql": "{% macro to_int(x) %}try_cast({{ x }} as int){% endmacro %}",
    "models/raw.sql": RAW,
    "models/typed.sql": """
        {{ config(materialized='ephemeral') }}
        select day, {{ to_int('金額') }} as amount from {{ ref('raw') }}
    """,
    "models/orders.sql": "select * from {{ ref('typed') }}",
}


def build(shop):
    assert Project(ProjectOptions(project_dir=shop.root)).run("run").success


def kinds(run):
    return [(f["model"], f["column"], f["kind"], f["rows"]) for f in run.json["findings"]]


def test_a_built_project_is_audited_untouched_and_the_printed_lines_accept(shop, kenpin):
    build(shop.write(MODELS))
    database = (shop.root / "shop.duckdb").read_bytes()
    run = kenpin("audit", shop.flag)
    assert run.code == 1
    for line in (
        "Error nulled orders.amount: 30 of 130 rows lost a value",
        "models/orders.sql",
        "raw.金額",
        "2023-07-13 (by day)",
        "Warning null_onset orders.amount: 30 of 130 rows are empty",
        "Audited 2 models: 1 clean, 1 with findings, 0 unchecked.",
    ):
        assert line in run.stdout
    assert (shop.root / "shop.duckdb").read_bytes() == database

    printed = run.stdout.split("under models/:\n")[1].split("\n\n")[0]
    shop.write({"models/schema.yml": printed})
    accepted = kenpin("audit", shop.flag, "--format", "json")
    assert (accepted.code, kinds(accepted)) == (0, [("orders", "amount", "null_onset", 30)])
    assert kenpin("audit", shop.flag, "--warn-error").code == 1


def test_models_that_are_not_built_are_read_from_their_sql(shop, kenpin):
    shop.write(
        MODELS | {"models/seen.sql": "select amount::text::int as n from {{ ref('orders') }}"}
    )
    run = kenpin("audit", shop.flag, "--format", "json")
    assert (run.code, kinds(run)) == (1, [("orders", "amount", "nulled", 30)])
    assert not list(shop.root.glob("*.duckdb"))


def test_an_incremental_model_is_audited_whole_on_request(shop, kenpin):
    incremental = """
        {{ config(materialized='incremental') }}
        select * from {{ ref('typed') }}
        {% if is_incremental() %} where day > (select max(day) from {{ this }}) {% endif %}
    """
    build(shop.write(MODELS | {"models/orders.sql": incremental}))
    pending = kenpin("audit", shop.flag)
    assert pending.code == 0
    assert "Add --full-refresh" in pending.stdout
    whole = kenpin("audit", shop.flag, "--full-refresh", "--format", "json")
    assert (whole.code, kinds(whole)[0]) == (1, ("orders", "amount", "nulled", 30))


def test_an_insert_that_would_round_is_found_and_held_back(shop, kenpin):
    def model(config="", qty="1.5"):
        sql = f"{{{{ config(materialized='incremental', {config}) }}}} select {qty} as qty"
        return shop.write({"models/log.sql": sql}).flag

    assert kenpin("build", model(qty="1")).code == 0
    for command in ("audit", "build"):
        run = kenpin(command, model(), "--format=json")
        assert (run.code, kinds(run)) == (1, [("log", "qty", "altered", 1)])
    assert run.json["findings"][0]["expression"] == "DECIMAL(2,1) inserted into INTEGER"
    assert kenpin("audit", shop.flag, "--full-refresh").code == 0
    mended = kenpin("build", model("on_schema_change='sync_all_columns'"))
    assert (mended.code, shop.rows("select qty::double from log order by 1")) == (0, [(1,), (1.5,)])


def test_models_with_no_date_are_counted_in_one_note_and_fail_nothing(shop, kenpin):
    shop.write({f"models/{name}.sql": "select 1 as id, 2 as n" for name in "abcd"})
    shop.write({"models/dated.sql": "select date '2023-07-13' as day, 2 as n"})
    for command in ("build", "audit"):
        run = kenpin(command, shop.flag, "--warn-error", "--format=json")
        assert (run.code, run.json["findings"]) == (0, [])
        assert run.json["notes"] == [
            "Not checked for null onsets: 4 models with no evident date column, or no rows yet "
            "(a, b, c and 1 more)."
        ]


def test_what_cannot_be_audited_is_listed(shop, kenpin):
    shop.write(
        {
            "models/fine.sql": "select 1 as a",
            "models/odd.sql": "select try_cast(x as int) from where",
            "models/broken.sql": "select {{ no_such_macro() }}",
            "models/py.py": "def model(dbt, session):\n    return session.sql('select 1')",
        }
    )
    run = kenpin("audit", shop.flag, "--format", "json")
    reasons = {finding["model"]: finding["reason"] for finding in run.json["findings"]}
    assert (run.code, sorted(reasons)) == (0, ["broken", "odd", "py"])
    assert "no_such_macro" in reasons["broken"]
    assert "Python" in reasons["py"]


def test_settings_are_read_from_columns_and_config(shop, kenpin):
    column = {
        "name": "amount",
        "config": {"meta": {"kenpin": {"severity": "warn", "samples": False}}},
    }
    model = {"name": "orders", "config": {"event_time": "day"}, "columns": [column]}
    shop.write(MODELS | {"models/schema.yml": {"models": [model]}})
    run = kenpin("audit", shop.flag, "--select", "orders", "--format", "json")
    assert (run.code, kinds(run)) == (0, [("orders", "amount", "nulled", 30)])
    assert "N/A" not in run.output

    column["config"]["meta"]["kenpin"] = {"sample": False}
    shop.write({"models/schema.yml": {"models": [model]}})
    run = kenpin("audit", shop.flag)
    assert run.code == 2
    assert "models/schema.yml, model orders" in run.stdout
    assert "Did you mean `samples`?" in run.stdout


def test_the_shop_holds_a_dropped_order_and_a_doubled_amount(example, kenpin):
    shop = example("shop")
    assert kenpin("build", shop.flag).code == 0
    published = shop.rows("from category_sales order by 1")
    for change, line in {
        "orders: orders_with_new_product.csv": "dropped category_sales.sku: 1 of 42 rows",
        "products: products_listed_twice.csv": "repeated category_sales.sku: 7 of 40 rows",
    }.items():
        run = kenpin("build", shop.flag, "--vars", change)
        assert (run.code, f"Error {line}" in run.stdout) == (1, True), run.stdout
        assert shop.rows("from category_sales order by 1") == published
