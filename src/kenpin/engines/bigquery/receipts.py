"""Receipts on BigQuery, where no transaction spans a copy job and another table.

A receipt is written first, under the id of the job that will move the rows, and holds from the
moment when that job succeeds. The table then gets the id as a label, which outlives BigQuery's
job history and ends with the table. Load jobs and `list_rows` cost nothing.
"""

from dataclasses import asdict, dataclass, fields, replace

import pyarrow as pa
import pyarrow.parquet as pq
from google.cloud import bigquery

from kenpin.engines import staging
from kenpin.engines.base import Relation
from kenpin.engines.bigquery.jobs import explained
from kenpin.engines.bigquery.session import BigQuerySession, batches_of
from kenpin.storage import scratch_folder

LABEL = "kenpin_receipt"


@dataclass(frozen=True)
class Entry:
    job_id: str
    job_project: str
    # The id of the entry that held when this one was written.
    follows: str
    receipt: str


def home_of(relation: Relation) -> Relation:
    return replace(relation, name=staging.own_name("receipt", relation))


def current(session: BigQuerySession, relation: Relation) -> Entry | None:
    table, home = session.table(relation), session.table(home_of(relation))
    if table is None or home is None:
        return None
    with explained():
        rows = session.client.list_rows(home, retry=session.jobs.retry)
    entries = [Entry(**row) for batch in batches_of(rows) for row in batch.to_pylist()]
    followed = {entry.follows for entry in entries}
    for entry in sorted(entries, key=lambda entry: entry.job_id in followed):
        if table.labels.get(LABEL) == entry.job_id:
            return entry
        job = session.jobs.succeeded(entry.job_id, entry.job_project, table.location)
        # A table that is younger than the job was made anew by somebody else.
        if job and (now := session.table(relation)) and now.created <= job.ended:
            return entry
    return None


def announce(session: BigQuerySession, relation: Relation, job_id: str, receipt: str) -> None:
    """Store a receipt that will hold if the job succeeds, beside the one that holds until then."""
    earlier = current(session, relation)
    entry = Entry(job_id, session.client.project, earlier.job_id if earlier else "", receipt)
    columns = [bigquery.SchemaField(field.name, "STRING") for field in fields(Entry)]
    home = bigquery.Table(session.reference(home_of(relation)), columns)
    # not a message
    home.description = f"kenpin's record of the files that were loaded into {relation.name}."
    with explained():
        home = session.client.create_table(home, exists_ok=True, retry=session.jobs.retry)
    # A dataset's default would end the record before the table.
    session.remove_expiry(home)
    with scratch_folder() as folder:
        rows = pa.Table.from_pylist([asdict(each) for each in (earlier, entry) if each])
        pq.write_table(rows, folder / "receipts.parquet")
        session.jobs.load(folder / "receipts.parquet", home)
