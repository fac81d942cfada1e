"""The filter with `toolgate serve` behind it."""

import signal

import pytest

from filter.examples import CATALOG, assert_refused, outcomes
from harness import peers
from harness.process import wait_until
from harness.service import Service, write_deployment

POLICY = """
permit (principal, action == Action::"balance", resource);

permit (principal, action == Action::"lookup", resource)
when { context.arguments has limit && context.arguments.limit < 10 };
"""


@pytest.fixture
def service(proxy, tmp_path):
    with Service(write_deployment(tmp_path, CATALOG, POLICY)) as service:
        proxy.add_cluster(service.cluster(f"service-{service.port}"))
        yield service


@pytest.fixture
def gate(guard, service):
    return guard(authz={"cluster": f"service-{service.port}"})


def test_a_rule_on_arguments_decides_calls_and_does_not_hide_the_tool(gate, upstream):
    steps = [peers.LIST, peers.call("lookup", {"limit": 50}), peers.call("lookup", {"limit": 5})]
    listed, denied, allowed = peers.run_client("typescript-1", gate.url, steps)
    assert [each["name"] for each in listed["result"]["tools"]] == ["lookup", "balance"]
    assert denied["error"]["data"]["error_code"] == "POLICY_DENY"
    assert allowed["result"] == upstream.call_result
    assert [call["arguments"] for call in upstream.calls()] == [{"limit": 5}]


def test_calls_are_refused_while_the_service_is_hung_or_dead(gate, service, upstream, tmp_path):
    def outcome():
        return outcomes(gate.call("lookup", {"limit": 5}))

    service.send_signal(signal.SIGSTOP)
    assert outcome() == [(1, "AUTHZ_UNAVAILABLE")]
    service.kill()
    assert outcome() == [(1, "AUTHZ_UNAVAILABLE")]
    gate.assert_received_nothing(upstream)
    with Service(tmp_path, port=service.port):
        wait_until(lambda: outcome() == [(1, None)], "a call to pass")


def test_a_catalog_that_the_service_does_not_hold_is_refused(guard, service, upstream):
    gate = guard(CATALOG[:1], authz={"cluster": f"service-{service.port}"})
    assert_refused(gate.call("lookup", {"limit": 5}), "AUTHZ_UNAVAILABLE")
    gate.assert_received_nothing(upstream)
