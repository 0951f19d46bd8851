"""The protocol of checks: stages, measures, notes, errors and inherited settings."""

from datetime import UTC, datetime
from typing import get_args

import pytest
import yaml

from kenpin.checks import Auditor
from kenpin.checks.history.records import RunRecord, parse_record
from kenpin.checks.history.stores import RECORDS_READ
from kenpin.checks.protocol import AuditedRun, Check, Verdict
from kenpin.engines import ConnectionLostError, QueryError
from kenpin.project.meta import nodes_hiding_values
from kenpin.results.kinds import KINDS, FindingKind
from tests.checks.nodes import node


class Counter(Check):
    """Counts the published builds; its "warehouse" is an error to raise, if any."""

    name, stage = "counter", "before_build"

    def applies_to(self, model):
        return True

    def inspect(self, visit):
        if visit.warehouse:
            raise visit.warehouse
        if visit.measured_before is None:
            return Verdict(measures={"builds": 1}, notes=["No history: {count} ({names})."])
        return Verdict(measures={"builds": visit.measured_before["builds"] + 1})


def night(history, nodes, published):
    run = AuditedRun("duckdb", {n.id: n for n in nodes}, earlier=history[-RECORDS_READ:])
    auditor = Auditor(run, [Counter])
    for each in nodes:
        assert not auditor.applies("after_build", each)
        assert auditor.inspect("before_build", each, None) == []
    record = RunRecord(id="1", at=datetime.now(UTC), measures=auditor.measures(published))
    history.append(parse_record(record.model_dump_json(), "here"))
    return auditor.take_notes()


def test_every_kind_has_its_wording():
    assert set(KINDS) == set(get_args(FindingKind))


def test_a_check_reads_its_last_published_build_however_long_ago():
    a, b, history = node("a"), node("b"), []
    assert night(history, [a, b], [a]) == ["No history: 2 models (a, b)."]
    for _ in range(RECORDS_READ + 5):
        assert night(history, [a, b], []) == ["No history: 1 model (b)."]
    night(history, [a, b], [a, b])
    assert history[-1].measures == {
        "a": {"counter": {"builds": 2}},
        "b": {"counter": {"builds": 1}},
    }


@pytest.mark.parametrize("error", [QueryError("bad value 090-1234"), ValueError("090-1234")])
def test_a_check_that_fails_is_unchecked_and_quotes_no_hidden_value(error):
    def inspect(error=error, **settings):
        auditor = Auditor(AuditedRun("duckdb"), [Counter])
        return auditor.inspect("before_build", node("a", kenpin=settings), error)

    (shown,), (hidden,) = inspect(), inspect(samples=False)
    assert (shown.kind, "090-1234" in shown.reason) == ("unchecked", True)
    assert (hidden.kind, "090-1234" in repr(hidden)) == ("unchecked", False)
    assert inspect(**yaml.safe_load(shown.accept)["models"][0]["config"]["meta"]["kenpin"]) == []
    with pytest.raises(ConnectionLostError):
        inspect(ConnectionLostError("gone"))


@pytest.mark.parametrize(
    ("models", "own", "hidden"),
    [
        ({"+meta": {"kenpin": {"samples": False}}}, {"severity": "warn"}, True),
        ({"shop": {"meta": {"kenpin": {"samples": False}}}}, {"accept_share": 0.1}, True),
        ({"shop": {"marts": {"+meta": {"kenpin": {"samples": False}}}}}, {}, True),
        ({"shop": {"+meta": {"kenpin": {"samples": "{{ var('x') }}"}}}}, {}, True),
        ({"shop": {"other": {"+meta": {"kenpin": {"samples": False}}}}}, {}, False),
        ({"shop": {"marts": {"+meta": {"kenpin": {"samples": False}}}}}, {"samples": True}, False),
    ],
)
def test_a_key_of_its_own_leaves_a_model_the_other_settings(tmp_path, models, own, hidden):
    (tmp_path / "dbt_project.yml").write_text(yaml.safe_dump({"models": models}))
    source = node("raw", kind="source", source_name="files")
    model = node("a", kenpin=own, fqn=["shop", "marts", "a"], parents=[source])
    nodes = {each.id: each for each in (source, model, node("b", parents=[model]))}
    settings = Auditor(AuditedRun("duckdb", root=tmp_path)).model(model).settings
    assert settings.samples is not hidden
    assert nodes_hiding_values(nodes, tmp_path) == ({*nodes} if hidden else set())


@pytest.mark.parametrize(
    ("raw", "may"),
    [
        ("{{ config(tags=['a']) }} select a, b from {{ ref('t') }}", False),
        ("select a::int from {{ source('raw', 't') }}", True),
        ("select {{ cents('a') }} from {{ ref('t') }}", True),
    ],
)
def test_a_plain_view_is_known_before_it_is_compiled(raw, may):
    auditor = Auditor(AuditedRun("duckdb", {(parent := node("t")).id: parent}))
    assert auditor.may_find_fault(node("v", raw_code=raw, parents=[parent])) is may
