"""What the filter decides by itself is reported once, whatever became of earlier reports."""

import json

import grpc
import pytest

from filter.examples import (
    ADA,
    BOB,
    HEADER_IDENTITY,
    LEAKY,
    LIST,
    LOOKUP,
    assert_redacted_answer,
    session,
    unshared_catalog,
)
from filter.gate import on_both_workers
from harness import client, envoy, rpc
from harness.authorizer import Authorizer
from harness.process import wait_until

Status = grpc.StatusCode
INVALID = rpc.call("lookup", {"limit": "ten"})
MORE_THAN_THE_QUEUE_HOLDS = 5000


@pytest.fixture
def authorizer(proxy):
    """The test's own, so that no other listener's reports reach it."""
    with Authorizer(takes_reports=True) as authorizer:
        proxy.add_cluster(envoy.cluster(f"reports-{authorizer.port}", authorizer.port, http2=True))
        yield authorizer


@pytest.fixture
def gate(guard, authorizer):
    authz = {"cluster": f"reports-{authorizer.port}", "timeout_ms": 20_000}
    return guard(unshared_catalog(), authz=authz, identity=HEADER_IDENTITY)


@pytest.fixture
def connection(gate):
    """Each worker has a queue of its own, and one connection stays with one worker."""
    with client.Connection(gate.port) as connection:
        yield connection


def refuse(connection, caller):
    """Returns the refusal's call id."""
    message = json.loads(connection.send(INVALID, caller)[1])
    assert (message["id"], rpc.error_code(message)) == (1, "SCHEMA_VIOLATION")
    return message["result"]["_meta"]["toolgate/call_id"]


def stored(authorizer):
    return [event["call_id"] for event in authorizer.events()]


def dropped(authorizer):
    return sum(report["dropped"] for report in authorizer.reports)


def begin_outage(authorizer, connection):
    """Returns the call id of the event in the report that is being retried."""
    authorizer.fail_report = lambda _: Status.UNAVAILABLE
    call_id = refuse(connection, ADA)
    wait_until(lambda: authorizer.failed_reports, "a report to fail")
    return call_id


def lines_on_reports(log):
    return [line for line in log.splitlines() if "wasm log" in line and "report" in line]


@pytest.mark.parametrize(
    "status", [Status.INVALID_ARGUMENT, Status.FAILED_PRECONDITION, Status.OUT_OF_RANGE], ids=str
)
def test_a_rejected_event_is_dropped_alone(proxy, upstream, authorizer, connection, status):
    good = [begin_outage(authorizer, connection)]
    good += [refuse(connection, ADA) for _ in range(3)]
    bad = refuse(connection, BOB)
    good += [refuse(connection, ADA) for _ in range(3)]
    upstream.tools = [LOOKUP | {"description": "Changed."}]
    assert json.loads(connection.send(LIST, ADA)[1]) == rpc.result({"tools": []})

    logged = len(proxy.log)
    authorizer.fail_report = lambda report: status if bad in json.dumps(report) else None
    good.append(refuse(connection, ADA))
    wait_until(lambda: len(stored(authorizer)) >= len(good), "the other events")
    good.append(refuse(connection, ADA))
    wait_until(lambda: good[-1] in stored(authorizer), "a later event")
    assert stored(authorizer) == good
    assert dropped(authorizer) == 1
    drift = [change["tool"] for report in authorizer.reports for change in report["drift"]]
    assert drift == ["lookup"]
    wait_until(lambda: bad in "".join(lines_on_reports(proxy.log[logged:])), "the event in the log")


def test_any_other_failure_is_retried_unchanged_and_logged_once(proxy, authorizer, connection):
    logged = len(proxy.log)
    call_id = begin_outage(authorizer, connection)
    wait_until(lambda: len(authorizer.failed_reports) >= 3, "two retries")
    assert len(lines_on_reports(proxy.log[logged:])) == 1
    authorizer.fail_report = lambda _: None
    wait_until(lambda: authorizer.reports, "the report")
    assert authorizer.reports == authorizer.failed_reports[:1]
    assert (stored(authorizer), dropped(authorizer)) == ([call_id], 0)


@pytest.mark.parametrize("flooder", [{}, BOB], ids=["no identity", "another caller"])
def test_a_flood_does_not_crowd_out_a_callers_events(authorizer, connection, flooder):
    adas = [begin_outage(authorizer, connection), refuse(connection, ADA)]
    for _ in range(MORE_THAN_THE_QUEUE_HOLDS):
        if flooder:
            refuse(connection, flooder)
        else:
            assert connection.send(None, {})[0] == 403
    adas += [refuse(connection, ADA) for _ in range(10)]

    authorizer.fail_report = lambda _: None
    total = MORE_THAN_THE_QUEUE_HOLDS + len(adas)
    wait_until(lambda: len(stored(authorizer)) + dropped(authorizer) == total, "every event")
    assert dropped(authorizer) > 0
    assert [event["call_id"] for event in authorizer.events() if event["caller"] == "ada"] == adas


def test_a_call_that_was_allowed_is_not_also_refused_for_its_id(gate, proxy, upstream, authorizer):
    headers, next_request = ADA | session(), upstream.by_hand()
    balance = gate.begin(rpc.call("balance", {}), headers)
    exchange = next_request()
    upstream.reset()
    lookup = gate.call("lookup", {}, headers)
    exchange.answer(LEAKY)
    assert_redacted_answer(balance.json)

    # Each worker reports in order, so these follow any event of the two calls.
    later = on_both_workers(proxy, gate, INVALID, BOB)
    barrier = {response.json["result"]["_meta"]["toolgate/call_id"] for response in later}
    wait_until(lambda: barrier <= set(stored(authorizer)), "the events")
    allowed = [check.request.http.id for check in authorizer.checks]
    entered = [
        (allowed.index(event["call_id"]), event["stage"], event["finding"]["outcome"])
        for event in authorizer.events()
        if event["caller"] == "ada"
    ]
    assert entered == [(0, "response", "redacted")]
    assert lookup.json == rpc.result(upstream.call_result)
