"""Starts bqemulator without its downloads, and closer to BigQuery. Runs in its own environment."""

import asyncio
import re
from contextlib import nullcontext, suppress
from datetime import UTC, datetime

_TABLE = r"([\w-]+)\.(\w+)\.(\w+)"
_COPY = re.compile(
    rf"\s*create\s+or\s+replace\s+table\s+{_TABLE}\s+(?:copy|clone)\s+{_TABLE}[\s;]*", re.IGNORECASE
)


def skip_downloads():
    """Gives up GEOGRAPHY, for which it would download DuckDB's spatial extension."""
    from bqemulator.storage.engine import DuckDBEngine

    DuckDBEngine._load_spatial = lambda engine: engine._connection.execute(
        "set autoinstall_known_extensions = false"
    )


def serve_one_request_at_a_time():
    """Its handlers share one DuckDB connection, which refuses a second thread."""
    from fastapi import FastAPI

    serve, turn = FastAPI.__call__, asyncio.Lock()

    async def one_at_a_time(app, scope, receive, send):
        async with turn if scope["type"] == "http" else nullcontext():
            await serve(app, scope, receive, send)

    FastAPI.__call__ = one_at_a_time


def _stored(project, dataset, table):
    return f'"{project}__{dataset}"."{table}"'


def let_a_copy_job_replace_columns():
    from bqemulator.jobs import executor

    copy = executor._copy_table_into_destination

    async def overwriting(**job):
        ctx = job["ctx"]
        target = job["dst_proj"], job["dst_ds"], job["dst_table_id"]
        old = ctx.catalog.get_table(*target)
        new = ctx.catalog.get_table(job["src_proj"], job["src_ds"], job["src_table_id"])
        is_overwritten = old and new and job["write_disposition"] == "WRITE_TRUNCATE"
        if is_overwritten and old.schema_ != new.schema_:
            ctx.engine.execute(f"drop table {_stored(*target)}")
            ctx.catalog.delete_table(*target)
        await copy(**job)

    executor._copy_table_into_destination = overwriting


def understand_copy_and_clone():
    """Run CREATE OR REPLACE TABLE ... COPY or CLONE as the copy job that it amounts to."""
    from bqemulator.api.routes import jobs
    from bqemulator.jobs import executor

    run = jobs.execute_query_job

    async def copying(project_id, job_id, bq_sql, query_params, ctx, **options):
        if match := _COPY.fullmatch(re.sub(r"(?s)/\*.*?\*/|`", "", bq_sql)):
            target, source = match.groups()[:3], match.groups()[3:]
            if ctx.catalog.get_table(*source) and ctx.catalog.get_table(*target):
                ctx.engine.execute(f"drop table {_stored(*target)}")
                ctx.catalog.delete_table(*target)
            names = [f"{s}_{part}" for s in ("dst", "src") for part in ("proj", "ds", "table_id")]
            await executor._copy_table_into_destination(
                **dict(zip(names, match.groups(), strict=True)),
                write_disposition="WRITE_TRUNCATE",
                create_if_needed=True,
                ctx=ctx,
            )
            bq_sql = "select 1 as done"
        return await run(project_id, job_id, bq_sql, query_params, ctx, **options)

    jobs.execute_query_job = copying


def delete_views_too():
    """It answers a request to delete a view with DROP TABLE."""
    import duckdb
    from bqemulator.storage.engine import DuckDBEngine

    execute = DuckDBEngine.execute

    def dropping(engine, sql, *rest, **options):
        try:
            return execute(engine, sql, *rest, **options)
        except duckdb.CatalogException:
            if not sql.startswith("DROP TABLE IF EXISTS"):
                raise
            return execute(engine, sql.replace("TABLE", "VIEW", 1))

    DuckDBEngine.execute = dropping


def run_no_transaction_in_a_dry_run():
    from bqemulator.api.routes import jobs

    preview = jobs._dry_run_response

    async def without_effect(*, bq_sql, **request):
        is_transaction = bq_sql.lstrip().lower().startswith("begin transaction")
        return await preview(bq_sql="select 1" if is_transaction else bq_sql, **request)

    jobs._dry_run_response = without_effect


def keep_metadata_current():
    """It updates no row count or time of change. Here a change is a new sum of row hashes."""
    import duckdb
    from bqemulator.api.routes import tables
    from bqemulator.storage import partition_state
    from bqemulator.storage.engine import DuckDBEngine

    engines, seen = [], {}
    start, describe = DuckDBEngine.__init__, tables._table_to_rest
    list_partitions = partition_state.list_partitions_for_table

    def started(engine, *arguments, **options):
        start(engine, *arguments, **options)
        engines.append(engine)

    def measure(table, part="''"):
        """Return the rows and the time of the last change, for each value of `part`."""
        name, found = _stored(table.project_id, table.dataset_id, table.table_id), {}
        sql = f"select {part}, count(*), sum(hash(all_of)) from {name} as all_of group by all"
        for id, rows, total in engines[-1].execute(sql).fetchall():
            key = name, table.creation_time, id
            if key not in seen or seen[key][0] != total:
                seen[key] = total, datetime.now(UTC)
            found[id] = rows, seen[key][1]
        return found

    def described(table):
        body = describe(table)
        if table.view_query:
            body["view"] = {"query": table.view_query, "useLegacySql": False}
        elif table.table_type == "TABLE":
            with suppress(duckdb.Error):
                rows, changed = measure(table).get("", (0, table.last_modified_time))
                body["numRows"] = str(rows)
                body["lastModifiedTime"] = str(int(changed.timestamp() * 1000))
        return body

    def partitions(engine, table):
        listed, by_time = list_partitions(engine, table), table.time_partitioning
        if not (by_time and by_time.field):
            return listed
        pattern = partition_state._GRANULARITY_FORMAT[by_time.type]
        found = measure(
            table, f"""coalesce(strftime("{by_time.field}", '{pattern}'), '__NULL__')"""
        )
        return tuple(
            each.model_copy(update={"last_modified_time": found[each.partition_id][1]})
            for each in listed
        )

    DuckDBEngine.__init__, tables._table_to_rest = started, described
    partition_state.list_partitions_for_table = partitions


if __name__ == "__main__":
    from bqemulator.cli import main

    skip_downloads()
    serve_one_request_at_a_time()
    let_a_copy_job_replace_columns()
    understand_copy_and_clone()
    delete_views_too()
    run_no_transaction_in_a_dry_run()
    keep_metadata_current()
    main()
