"""What BigQuery does and its emulator does not. The tests put it into the emulator's answers."""

from datetime import date, timedelta
from decimal import Decimal

import pytest

from kenpin.engines import Layout, Relation
from kenpin.errors import DataError, KenpinError

TAGS = {"names": ["projects/p/locations/us/taxonomies/1/policyTags/2"]}


@pytest.fixture
def service(bigquery, monkeypatch):
    """Each request so far. `service.answer(request, send)` may be set to stand in between."""

    class Requests(list):
        def answer(self, request, send):
            return send(**request)

        def bodies(self, method, path_end):
            return [
                r["data"] for r in self if r["method"] == method and r["path"].endswith(path_end)
            ]

    connection, requests = bigquery.warehouse.client._connection, Requests()
    send = connection.api_request

    def between(**request):
        requests.append(request)
        return requests.answer(request, send)

    monkeypatch.setattr(connection, "api_request", between)
    monkeypatch.setattr("kenpin.engines.bigquery.jobs._PAUSES_IN_SECONDS", [0])
    return requests


@pytest.fixture
def errors(bigquery):
    from google.api_core import exceptions

    return exceptions


def reporting(is_table, **settings):
    """Add settings to what is said of the tables that `is_table` picks by name."""

    def answer(request, send):
        found = send(**request)
        if (
            found
            and found.get("kind") == "bigquery#table"
            and is_table(found["tableReference"]["tableId"])
        ):
            found |= settings
        return found

    return answer


def is_staged(name):
    return name.startswith("kenpin__stage")


def job_of(request, kind):
    is_job = request["method"] == "POST" and request["path"].endswith("/jobs")
    return is_job and kind in request["data"]["configuration"]


def test_a_load_asks_for_names_as_they_are(bigquery, monkeypatch):
    client, configs = bigquery.warehouse.client, []
    load = client.load_table_from_file

    def recorded(*arguments, **options):
        configs.append(options["job_config"].to_api_repr()["load"])
        return load(*arguments, **options)

    monkeypatch.setattr(client, "load_table_from_file", recorded)
    bigquery.stage(bigquery.relation("t"), {"売上": [1]})

    assert [config["columnNameCharacterMap"] for config in configs] == ["STRICT"]


def test_new_columns_overwrite_the_table_by_a_copy_job_alone(bigquery, service):
    bigquery.load("t", {"id": [1]})
    staged = bigquery.stage(bigquery.relation("t"), {"other": ["x"]})
    service.clear()

    bigquery.warehouse.publish(staged, bigquery.relation("t"), "replace", (), "{}")

    (job,) = service.bodies("POST", "/jobs")
    assert job["configuration"]["copy"]["writeDisposition"] == "WRITE_TRUNCATE"
    assert bigquery.rows("t") == [("x",)]


def test_rows_are_staged_with_the_tables_own_clustering(bigquery, service):
    bigquery.load("t", {"id": [1]})
    relation = Relation("t", bigquery.schema, layout=Layout(cluster_by=["id"]))

    bigquery.load(relation, {"id": [2]}, "append")

    assert [table.get("clustering") for table in service.bodies("POST", "/tables")] == [None] * 4
    assert service.bodies("PATCH", "/t")[-1]["clustering"] == {"fields": ["id"]}


def test_a_declared_type_costs_a_column_neither_description_nor_policy_tag(bigquery, service):
    bigquery.load("t", {"id": [1]})
    field = {"name": "id", "type": "INTEGER", "description": "番号", "policyTags": TAGS}
    service.answer = reporting(lambda name: name == "t", schema={"fields": [field]})

    def staged_as(sql_type):
        layout = Layout(column_types={"id": sql_type})
        bigquery.stage(Relation("t", bigquery.schema, layout=layout), {"id": [2]})
        return service.bodies("POST", "/tables")[-1]["schema"]["fields"][0]

    assert staged_as("INT64") == field | {"mode": "NULLABLE"}
    assert staged_as("STRING")["description"] == "番号"


def test_a_policy_tag_inside_a_record_stops_a_change_of_columns(bigquery, service):
    bigquery.load("t", {"id": [1]})
    inner = {"name": "a", "type": "STRING", "policyTags": TAGS}
    fields = [{"name": "r", "type": "RECORD", "fields": [inner]}]
    service.answer = reporting(lambda name: name == "t", schema={"fields": fields})

    with pytest.raises(KenpinError, match="policy tags"):
        bigquery.load("t", {"id": [2]})


def test_a_replace_puts_the_primary_key_back(bigquery, service):
    bigquery.load("t", {"id": [1]})
    staged, key = (
        bigquery.stage(bigquery.relation("t"), {"id": [2]}),
        {"primaryKey": {"columns": ["id"]}},
    )
    service.clear()
    service.answer = reporting(
        lambda name: name == "t" and not service.bodies("POST", "/jobs"), tableConstraints=key
    )

    bigquery.warehouse.publish(staged, bigquery.relation("t"), "replace", (), "{}")

    assert service.bodies("PATCH", "/t")[-1]["tableConstraints"] == key


def test_a_replace_ends_no_row_access_policy(bigquery, service, errors):
    def answer(request, send):
        if not request["path"].endswith("/rowAccessPolicies"):
            return send(**request)
        if may_list:
            return {"rowAccessPolicies": [{"filterPredicate": "id > 0"}]}
        raise errors.Forbidden("Access Denied")

    bigquery.load("t", {"id": [1]})
    service.answer, may_list = answer, True
    with pytest.raises(KenpinError, match="would remove its row access policies"):
        bigquery.load("t", {"id": [2]})
    assert bigquery.rows("t") == [(1,)]

    may_list = False
    with pytest.raises(KenpinError, match=r"may not list them\.\n.*rowAccessPolicies\.list"):
        bigquery.load("t", {"id": [2]})
    assert bigquery.rows("t") == [(1,)]


def test_rows_that_a_datasets_partition_expiry_drops_fail_the_load(bigquery, service, monkeypatch):
    warehouse, relation = (
        bigquery.warehouse,
        Relation("t", bigquery.schema, layout=Layout(partition_by="day")),
    )
    by_day = {"type": "DAY", "field": "day", "expirationMs": str(60 * 86_400_000)}
    service.answer, load = reporting(is_staged, timePartitioning=by_day), warehouse.jobs.load

    def load_and_expire(parquet, table):
        rows = load(parquet, table)
        warehouse.execute(
            f"delete from {bigquery.schema}.{table.table_id} where day < '2000-01-01'"
        )
        return rows

    monkeypatch.setattr(warehouse.jobs, "load", load_and_expire)
    with pytest.raises(DataError, match="after 60 days, so BigQuery would drop 1 of"):
        bigquery.load(relation, {"day": [date(1971, 1, 1), date(2999, 1, 1)]})

    assert warehouse.table_names(relation) == []


def test_rows_keep_the_partitions_of_the_days_that_they_were_loaded(bigquery):
    relation = Relation("t", bigquery.schema, layout=Layout(partition_unit="DAY"))
    bigquery.load(relation, {"v": [1]})

    with pytest.raises(KenpinError, match="today's partition"):
        bigquery.load(relation, {"v": [Decimal("1.5")]}, "append")


@pytest.mark.parametrize("reason", ["Access Denied", "Billing has not been enabled"])
def test_a_table_never_takes_the_staging_tables_expiry(bigquery, service, errors, reason):
    expiring = reporting(is_staged, expirationTime="86400000", creationTime="0")

    def answer(request, send):
        if request["method"] == "PATCH" and request["data"] == {"expirationTime": None}:
            raise errors.Forbidden(reason)
        return expiring(request, send)

    service.answer = answer
    if reason == "Access Denied":
        with pytest.raises(KenpinError, match=reason):
            bigquery.load("t", {"id": [1]})
        assert bigquery.warehouse.columns(bigquery.relation("t")) is None
    else:
        bigquery.load("t", {"id": [1]})
        # The longest that the dataset allows.
        assert {"expirationTime": "86400000"} in service.bodies("PATCH", "")


def test_a_new_dataset_goes_where_the_profiles_is(bigquery, service):
    def answer(request, send):
        found = send(**request)
        return (
            found | {"location": "asia-northeast1"}
            if request["path"].endswith(bigquery.schema)
            else found
        )

    service.answer, other = answer, f"{bigquery.schema}_raw"
    try:
        bigquery.stage(Relation("t", other), {"id": [1]})
    finally:
        service.answer = lambda request, send: send(**request)
        bigquery.warehouse.drop_schema(other)

    assert service.bodies("POST", "/datasets")[0]["location"] == "asia-northeast1"


def test_a_move_that_is_rate_limited_is_made_again_with_its_receipt(bigquery, service):
    relation, failed = bigquery.load("t", {"id": [1]}, receipt="first"), {}

    def answer(request, send):
        if job_of(request, "copy") and not failed:
            status = {
                "state": "DONE",
                "errorResult": {"reason": "rateLimitExceeded", "message": "busy"},
            }
            failed.update(request["data"], status=status)
            return dict(failed)
        if failed and request["path"].endswith(failed["jobReference"]["jobId"]):
            return dict(failed)
        return send(**request)

    service.answer = answer
    bigquery.load("t", {"id": [2]}, "append", receipt="second")

    assert failed
    assert (bigquery.rows("t"), bigquery.warehouse.receipt(relation)) == ([(1,), (2,)], "second")


def test_a_query_that_fails_in_passing_while_it_runs_is_run_again(bigquery, service, errors):
    busy, first, is_over = {"reason": "jobBackendError", "message": "busy"}, {}, []

    def answer(request, send):
        if (
            job_of(request, "query")
            and not first
            and not request["data"]["configuration"].get("dryRun")
        ):
            first.update(request["data"])
        elif not first or not request["path"].endswith(first["jobReference"]["jobId"]):
            return send(**request)
        if "/queries/" in request["path"]:
            is_over.append(True)
            raise errors.BadRequest("busy", errors=[busy])
        return first | {
            "status": {"state": "DONE", "errorResult": busy} if is_over else {"state": "RUNNING"}
        }

    service.answer = answer

    assert (bigquery.warehouse.query("select 1")[0][0].as_py(), is_over) == (1, [True])


def test_a_job_that_exists_is_looked_for_until_it_is_found(bigquery, service, errors):
    bigquery.load("t", {"id": [1]})
    denials = []

    def answer(request, send):
        if job_of(request, "copy"):
            send(**request)
            denials.append(errors.NotFound("no such job"))
            raise errors.Conflict("Already Exists")
        if denials:
            raise denials.pop()
        return send(**request)

    service.answer = answer
    bigquery.load("t", {"id": [2]}, "append")

    assert bigquery.rows("t") == [(1,), (2,)]


def test_a_denial_names_the_roles_that_a_load_needs(bigquery, service, errors):
    def answer(request, send):
        raise errors.Forbidden("", errors=[{"reason": "accessDenied", "message": "Access Denied"}])

    service.answer = answer
    with pytest.raises(KenpinError, match=r"Access Denied\n.*BigQuery Data Editor"):
        bigquery.load("t", {"id": [1]})


@pytest.mark.parametrize("mode", ["replace", "append"])
def test_a_table_keeps_its_own_kms_key(bigquery, service, monkeypatch, mode):
    bigquery.load("t", {"id": [1]})
    key = {"kmsKeyName": "projects/p/locations/us/keyRings/r/cryptoKeys/k"}
    versioned = {"kmsKeyName": key["kmsKeyName"] + "/cryptoKeyVersions/3"}
    service.clear()
    service.answer = reporting(
        lambda name: name == "t" or is_staged(name), encryptionConfiguration=versioned
    )

    bigquery.load("t", {"id": [2]}, mode)

    assert service.bodies("POST", "/tables")[0]["encryptionConfiguration"] == key
    copy = service.bodies("POST", "/jobs")[-1]["configuration"]["copy"]
    assert copy["destinationEncryptionConfiguration"] == key


def test_a_column_that_arrives_empty_fails_the_load(bigquery, monkeypatch):
    warehouse = bigquery.warehouse
    load = warehouse.jobs.load

    def load_and_miss_a_name(parquet, table):
        rows = load(parquet, table)
        warehouse.execute(f"update {bigquery.schema}.{table.table_id} set `売上` = null where true")
        return rows

    monkeypatch.setattr(warehouse.jobs, "load", load_and_miss_a_name)
    with pytest.raises(KenpinError, match=r"column 売上: BigQuery stored 0 values .* has 2"):
        bigquery.load("t", {"id": [1, None, 3], "売上": [1, 2, None]})

    assert warehouse.table_names(bigquery.relation("t")) == []


@pytest.mark.parametrize("is_the_tables_own", [False, True])
def test_rows_older_than_the_tables_partition_expiry_fail_the_load(
    bigquery, service, is_the_tables_own
):
    today, age = date.today(), 30 * 86_400_000
    layout = Layout(partition_by="day", partition_expiration_ms=None if is_the_tables_own else age)
    relation = Relation("t", bigquery.schema, layout=layout)
    bigquery.load(relation, {"day": [today - timedelta(28), None, date(1950, 1, 1)]})
    if is_the_tables_own:
        by_day = {"type": "DAY", "field": "day", "expirationMs": str(age)}
        service.answer = reporting(lambda name: name == "t", timePartitioning=by_day)

    with pytest.raises(DataError, match="after 30 days, so BigQuery would drop 1 of"):
        bigquery.load(relation, {"day": [today, today - timedelta(33)]}, "append")

    assert len(bigquery.rows("t")) == 3


def test_more_partitions_than_a_job_can_write_are_refused_before_the_upload(bigquery):
    days = {"day": [date(2000, 1, 1) + timedelta(number) for number in range(4001)]}

    def load(unit):
        layout = Layout(partition_by="day", partition_unit=unit)
        return bigquery.load(Relation("t", bigquery.schema, layout=layout), days)

    with pytest.raises(KenpinError, match=r"4,001 partitions.*\n.*partition_unit=month"):
        load("DAY")
    assert len(bigquery.rows(load("MONTH"))) == 4001


def test_every_request_has_a_timeout(bigquery, service):
    bigquery.load("t", {"id": [1]})
    bigquery.load("t", {"id": [2]}, "merge", ["id"])
    bigquery.warehouse.schemas()

    assert {bool(request["timeout"]) for request in service} == {True}
