"""`kenpin run` through a relay that cuts its connection."""

import re

import pytest

from tests.servers.proxy import Cut, relay

ROWS = 20_000
# What the client has sent when the connection goes.
MOMENTS = {
    "postgres": {
        "rows": [b"from stdin", b"row 15000"],
        "publishing": [b"pg_advisory_xact_lock", b"lock table", b"insert into", b"drop table"],
        "commit": [b"txid_current", b"commit"],
    },
    "mysql": {
        "rows": [b"row 15000"],
        "publishing": [b"replace into"],
        "commit": [b"replace into", b"\x03commit"],
    },
}


@pytest.fixture
def load(engine, kenpin, tmp_path):
    """Load a file of one row; return a function that appends the next file, through `cut`."""
    (tmp_path / "in").mkdir()
    (tmp_path / "in/1.csv").write_text("id,v\n-1,old\n")
    arguments = ["run", "in", "--mode", "append", "--incremental", "--to"]
    assert kenpin(*arguments, engine.url("t")).code == 0
    (tmp_path / "in/2.csv").write_text("id,v\n" + "".join(f"{n},row {n}\n" for n in range(ROWS)))

    def run(cut=None):
        if cut is None:
            return kenpin(*arguments, engine.url("t"))
        port = re.search(r"127\.0\.0\.1:(\d+)", engine.address)[1]
        with relay(int(port), cut) as other:
            done = kenpin(*arguments, engine.url("t").replace(f":{port}", f":{other}"))
        assert cut.happened
        return done

    return run


def is_whole(engine):
    return [row[0] for row in engine.rows("t")] == list(range(-1, ROWS))


@pytest.mark.parametrize("moment", ["rows", "publishing", "commit"])
@pytest.mark.engines("postgres", "mysql", local=True)
def test_the_old_table_stays_and_the_rerun_loads_each_row_once(engine, load, moment):
    done = load(Cut(*MOMENTS[engine.name][moment]))

    assert (done.code, "connection" in done.output) == (2, True), done.output
    assert engine.rows("t") == [(-1, "old")]
    assert load().code == 0
    assert is_whole(engine)


@pytest.mark.engines("postgres", "mysql", local=True)
def test_a_commit_whose_answer_is_lost_counts_as_done(engine, load):
    done = load(Cut(*MOMENTS[engine.name]["commit"], delivered=True))

    assert done.code == 0, done.output
    assert load().code == 0
    assert is_whole(engine)


@pytest.mark.parametrize("delivered", [False, True])
@pytest.mark.engines("bigquery", local=True)
def test_an_upload_is_sent_again_and_lands_once(engine, load, delivered):
    done = load(Cut(b"PUT /upload", b"PAR1", delivered=delivered))

    assert done.code == 0, done.output
    assert is_whole(engine)
