"""Google's real client against the emulator; zetasql for the values of kenpin's own SQL."""

from datetime import date
from decimal import Decimal

import pyarrow as pa
import pytest

from kenpin.engines import ConnectionLostError, Layout, Relation, UnstorableError, open_profile
from kenpin.errors import DataError, KenpinError
from kenpin.progress import Progress
from tests.servers.servers import HOST, free_port

on_bigquery = pytest.mark.engines("bigquery")
DAYS = {"id": [1, 2], "day": [date(2024, 1, 1), None]}


@pytest.fixture
def requests(bigquery, monkeypatch):
    """The configuration of each job that the client sends; a dry run finds 3 GiB to scan."""
    connection, sent = bigquery.warehouse.client._connection, []
    send = connection.api_request

    def recorded(**request):
        answer = send(**request)
        if request["method"] == "POST" and request["path"].endswith("/jobs"):
            sent.append(request["data"]["configuration"])
            if sent[-1].get("dryRun"):
                answer["statistics"]["query"]["totalBytesProcessed"] = str(3 * 2**30)
        return answer

    monkeypatch.setattr(connection, "api_request", recorded)
    return sent


@pytest.fixture
def remembering(engine, monkeypatch):
    """Make up for two settings of a table that the emulator forgets."""
    if not engine.is_emulated:
        return
    from google.cloud.bigquery._http import Connection

    send, kept = Connection.api_request, {}

    def remembered(connection, **request):
        answer = send(connection, **request)
        if isinstance(answer, dict) and answer.get("kind") == "bigquery#table":
            sent, settings = request.get("data") or {}, kept.setdefault(answer["id"], {})
            for name in sent.keys() & {"expirationTime", "requirePartitionFilter"}:
                settings[name] = sent[name]
            answer |= settings
        return answer

    monkeypatch.setattr(Connection, "api_request", remembered)


@pytest.fixture
def capped(bigquery):
    bigquery.target["maximum_bytes_billed"] = 4 * 2**30


def test_a_query_is_priced_labelled_and_capped(capped, bigquery, requests):
    class Log(Progress, list):
        log = list.append

    bigquery.warehouse.progress = log = Log()

    bigquery.warehouse.query("select 1")

    dry_run, job = requests
    assert log == ["BigQuery will scan 3.0 GiB."]
    assert (dry_run["dryRun"], job["labels"]) == (True, {"tool": "kenpin"})
    assert job["query"]["maximumBytesBilled"] == str(4 * 2**30)


def test_a_query_over_the_cap_is_never_sent(bigquery, request):
    bigquery.target["maximum_bytes_billed"] = 2**30
    sent = request.getfixturevalue("requests")

    with pytest.raises(KenpinError, match=r"3\.0 GiB .* allows 1\.0 GiB"):
        bigquery.warehouse.query("select 1")

    assert [job.get("dryRun") for job in sent] == [True]


def test_a_replace_and_an_append_scan_only_the_staged_rows(bigquery, requests):
    for mode in ("replace", "replace", "append"):
        bigquery.load("t", DAYS, mode)

    jobs = [job for job in requests if not job.get("dryRun")]
    assert ["copy" in job for job in jobs] == [False, True] * 3
    assert all("`kenpin__stage_" in job["query"]["query"] for job in jobs[::2])


@on_bigquery
def test_scratch_expires_and_the_table_does_not(engine, remembering):
    warehouse, relation = engine.warehouse, Relation("t", f"{engine.schema}_b")
    try:
        staged = engine.stage(relation, DAYS)
        assert warehouse.table(staged).expires
        warehouse.publish(staged, relation, "replace", (), "{}")
        assert not warehouse.table(relation).expires
    finally:
        warehouse.drop_schema(relation.schema)
    scratch = warehouse.client.get_dataset(f"{warehouse.project}.{engine.schema}")
    assert scratch.default_table_expiration_ms == 86_400_000


@on_bigquery
def test_partitions_last_and_a_required_filter_hides_no_row(engine, remembering, kenpin, tmp_path):
    (tmp_path / "a.csv").write_text("id,day\n1,2024-01-01\n2,\n")
    options = "&partition_by=day&partition_unit=month&cluster_by=id&require_partition_filter=true"
    assert kenpin("run", "a.csv", "--to", engine.url("t") + options).code == 0

    engine.load("t", DAYS)
    engine.load("t", {"id": [2, 3], "day": [date(2024, 2, 1), None]}, "merge", ["id"])

    table = engine.warehouse.table(engine.relation("t"))
    assert (table.time_partitioning.field, table.time_partitioning.type_) == ("day", "MONTH")
    assert table.clustering_fields == ["id"]
    assert engine.rows("t") == [(1, date(2024, 1, 1)), (2, date(2024, 2, 1)), (3, None)]
    assert "where" in engine.warehouse.scan(engine.relation("t"))
    with pytest.raises(KenpinError, match="other partitions"):
        engine.load(Relation("t", engine.schema, layout=Layout(partition_by="day")), DAYS)


@on_bigquery
def test_new_columns_cost_a_table_neither_partitions_nor_description(engine):
    layout = Layout(partition_by="day", cluster_by=["id"], description="売上")
    relation = engine.load(Relation("t", engine.schema, layout=layout), DAYS)

    engine.load("t", DAYS | {"v": ["a", "b"]})

    table = engine.warehouse.table(relation)
    assert (table.description, table.time_partitioning.field) == ("売上", "day")
    assert engine.rows("t") == [(1, date(2024, 1, 1), "a"), (2, None, "b")]


@on_bigquery
def test_declared_types_are_kept_exactly_or_refused(engine):
    layout = Layout(column_types={"n": "INT64 NOT NULL", "j": "JSON"})
    relation = Relation("t", engine.schema, layout=layout)
    engine.load(relation, {"n": [Decimal("1.0")], "j": ['{"a":1}']})

    with pytest.raises(DataError, match=r'INT64 would not keep "1\.5'):
        engine.load(relation, {"n": [Decimal("1.5")], "j": ["{}"]}, "append")
    engine.load("t", {"n": [2], "j": ["[]"]}, "append")

    assert engine.rows("t") == [(1, '{"a":1}'), (2, "[]")]
    assert [column.sql_type for column in engine.warehouse.columns(relation)] == ["INT64", "JSON"]


@pytest.mark.parametrize(("step", "holds"), [("copy", "first"), ("_finish", "second")])
def test_a_receipt_holds_from_the_moment_that_its_job_succeeds(bigquery, monkeypatch, step, holds):
    def die(*arguments):
        raise KeyboardInterrupt

    relation = bigquery.load("t", {"id": [1]}, receipt="first")
    monkeypatch.setattr(
        bigquery.warehouse.jobs if step == "copy" else bigquery.warehouse, step, die
    )

    with pytest.raises(KeyboardInterrupt):
        bigquery.load("t", {"id": [2]}, "append", receipt="second")

    assert bigquery.warehouse.receipt(relation) == holds
    assert bigquery.rows("t") == {"first": [(1,)], "second": [(1,), (2,)]}[holds]


def test_a_job_whose_answer_was_lost_is_found_by_its_id(bigquery, monkeypatch):
    from google.api_core.exceptions import Conflict

    bigquery.load("t", {"id": [1]})
    connection, started = bigquery.warehouse.client._connection, set()
    send = connection.api_request

    # The emulator would run a job twice under one id, so BigQuery's answer to that is given here.
    def unreliable(**request):
        if "copy" not in (request.get("data") or {}).get("configuration", {}):
            return send(**request)
        job_id = request["data"]["jobReference"]["jobId"]
        if job_id in started:
            raise Conflict("Already Exists")
        started.add(job_id)
        send(**request)
        raise ConnectionError("reset")

    monkeypatch.setattr(connection, "api_request", unreliable)
    bigquery.load("t", {"id": [2]}, "append")
    monkeypatch.undo()

    assert (len(started), bigquery.rows("t")) == (1, [(1,), (2,)])


def test_an_endpoint_that_does_not_answer_is_an_error_in_time(bigquery):
    changes = {"api_endpoint": f"http://{HOST}:{free_port()}", "job_retry_deadline_seconds": 1}
    with (
        open_profile(bigquery.target | changes, bigquery.folder) as warehouse,
        pytest.raises(ConnectionLostError, match="did not answer"),
    ):
        warehouse.columns(bigquery.relation("t"))


@pytest.mark.parametrize("name", ["人口（人）", "a.b", "単価/個", "_table_x", "あ" * 301])
def test_a_name_that_bigquery_forbids_is_refused(bigquery, name):
    with pytest.raises(UnstorableError, match="BigQuery"):
        bigquery.warehouse.stored_schema(pa.schema([(name, pa.int64())]))


def test_numbers_past_numerics_limits_become_bignumeric(bigquery, monkeypatch):
    def create(staged, fields, *others):
        raise LookupError([field.field_type for field in fields])

    # The emulator cannot make such a column, so this stops at the request.
    monkeypatch.setattr(bigquery.warehouse, "_new_table", create)
    wide = pa.decimal128(38, 0)
    rows = {
        "a": pa.array([10**29 - 1], wide),
        "b": pa.array([10**29], wide),
        "c": [Decimal("1e-10")],
    }

    with pytest.raises(LookupError, match=r"\['NUMERIC', 'BIGNUMERIC', 'BIGNUMERIC'\]"):
        bigquery.load("t", rows)


@pytest.mark.usefixtures("bigquery_port")
@pytest.mark.parametrize(
    ("value", "source", "target", "is_changed"),
    [
        ("9007199254740993", "INT64", "FLOAT64", True),
        ("9007199254740992", "INT64", "FLOAT64", False),
        ("'1.5'", "STRING", "INT64", True),
        ("'007'", "STRING", "INT64", True),
        ("'7'", "STRING", "INT64", False),
        ("null", "STRING", "INT64", False),
        ("2.5", "FLOAT64", "INT64", True),
        ("'1.005'", "NUMERIC", "NUMERIC(9, 2)", True),
        ("'1.01'", "NUMERIC", "NUMERIC(9, 2)", False),
        ("'0.0000000001'", "BIGNUMERIC", "NUMERIC", True),
        ("'2024-01-01 00:00:01'", "DATETIME", "DATE", True),
        ("'2024-01-01'", "DATE", "DATETIME", False),
        ("'{'", "STRING", "JSON", True),
        ("'123456789012345678901234567890'", "STRING", "JSON", True),
        ("'[1]'", "STRING", "JSON", False),
        ("""'[{"a": 1, "a": 2}]'""", "STRING", "JSON", True),
        (r"""r'{"b": "x:\u003a\":", "a": [{"a": 1}, {"a": 2}]}'""", "STRING", "JSON", False),
    ],
)
def test_the_check_of_a_conversion_is_right_in_real_googlesql(
    zetasql, value, source, target, is_changed
):
    from kenpin.engines.bigquery.schema import conversion

    _, changed = conversion("v", source, target)

    assert zetasql(f"select {changed} from (select cast({value} as {source}) as v)") == [
        (is_changed,)
    ]


def test_literals_and_partition_bounds_are_right_in_real_googlesql(bigquery, zetasql):
    from kenpin.engines.bigquery.session import _LOWEST

    text, quote = "a'b\"\\\n\r\0髙", bigquery.warehouse.quote
    assert zetasql(f"select {bigquery.warehouse.literal(text)} as {quote('a`b')}") == [(text,)]
    assert zetasql(f"select {', '.join(f'{v} is not null' for v in _LOWEST.values())}") == [
        (True,) * 4
    ]


def test_a_job_that_fails_for_a_passing_reason_is_run_again(bigquery, monkeypatch):
    connection, started = bigquery.warehouse.client._connection, []
    send = connection.api_request

    def busy_at_first(**request):
        answer = send(**request)
        if answer.get("kind") == "bigquery#job" and not answer["configuration"].get("dryRun"):
            job_id = answer["jobReference"]["jobId"]
            started.extend({job_id} - set(started))
            if job_id == started[0]:
                answer["status"]["errorResult"] = {"reason": "rateLimitExceeded", "message": "busy"}
        return answer

    monkeypatch.setattr(connection, "api_request", busy_at_first)
    monkeypatch.setattr("kenpin.engines.bigquery.jobs._PAUSES_IN_SECONDS", [0])

    assert (bigquery.warehouse.query("select 1")[0][0].as_py(), len(started)) == (1, 2)


def test_a_profiles_credentials_are_used_except_over_plain_http(bigquery):
    secure = bigquery.target | {"api_endpoint": f"https://{HOST}:9"}
    with open_profile(secure, bigquery.folder) as warehouse:
        assert warehouse.client._credentials.token == "dummy-token"
    assert bigquery.warehouse.client._credentials.token is None

    with pytest.raises(KenpinError, match=r"could not sign in .*missing\.json"):
        open_profile(
            secure | {"method": "service-account", "keyfile": "missing.json"}, bigquery.folder
        )


@pytest.mark.usefixtures("bigquery_port")
@pytest.mark.parametrize(
    ("value", "is_about_a_value"),
    [(f"cast(v as {kind})", True) for kind in ("int64", "float64", "numeric", "bool")]
    + [(f"cast(v as {kind})", True) for kind in ("date", "datetime", "time", "timestamp")]
    + [("parse_date('%Y', v)", True), ("no_such_column", False), ("cast([1] as date)", False)],
)
def test_a_refused_value_is_known_by_real_googlesqls_words(zetasql, value, is_about_a_value):
    from kenpin.engines.bigquery.jobs import _ABOUT_A_VALUE

    with pytest.raises(Exception, match=r"\w") as failure:
        zetasql(f"select {value} from (select 'x' as v)")

    assert bool(_ABOUT_A_VALUE.search(str(failure.value))) == is_about_a_value
