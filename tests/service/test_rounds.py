"""The rounds of a multi-round-trip call count as one call."""

import pytest

from harness import client, peers, rpc
from harness.catalog import entry, plugin_config, tool
from harness.envoy import Listener
from harness.service import PERMIT_ALL, write_deployment

PREFIX = "test_input_required_result_"
NOTHING_AFTER_PII = (
    f"{PERMIT_ALL} forbid (principal, action, resource) "
    'when { context.session_labels.contains("pii") };'
)
MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def headers(method):
    return {"mcp-protocol-version": "2026-07-28", "mcp-method": method}


@pytest.fixture
def deploy(serve, proxies, directory):
    """Puts a proxy and a replica of its own before the server. Every tool gives the label."""

    def deploy(catalog, port, proxy=0):
        catalog = [it | {"sensitivity_level": "pii"} for it in catalog]
        for policy in (directory / "policies").glob("*"):
            policy.unlink()
        write_deployment(directory, catalog, NOTHING_AFTER_PII)
        service = serve()
        cluster = service.cluster(f"service-{service.port}")
        proxies[proxy].add_cluster(cluster)
        authz = {"cluster": cluster["name"], "timeout_ms": 20_000}
        listener = Listener(plugin_config(catalog, authz=authz), port)
        proxies[proxy].add(listener)
        return service, listener

    return deploy


@pytest.fixture(scope="module")
def server():
    with peers.Fixtures() as server:
        message = rpc.request("tools/list", {"_meta": MODERN})
        listed = client.post(server.port, message, headers("tools/list")).json["result"]["tools"]
        server.catalog = [entry(each, url=server.url) for each in listed]
        yield server


@pytest.mark.parametrize("name", ["python-2", "typescript-2"])
@pytest.mark.parametrize(("asking", "rounds"), [("multi_round", 3), ("elicitation", 2)])
def test_a_calls_own_label_does_not_refuse_its_later_rounds(deploy, server, name, asking, rounds):
    service, gate = deploy(server.catalog, server.port)
    first, second = peers.run_client(name, gate.url, [peers.call(PREFIX + asking)] * 2)
    assert "Ada" in first["result"]["content"][0]["text"]
    assert rpc.error_code(second) == "POLICY_DENY"
    calls = service.entries(tool=PREFIX + asking)
    assert [it["detail"].get("later_round") for it in calls] == [None, *[True] * (rounds - 1), None]


def test_a_new_call_cannot_pass_for_a_later_round(each_database, deploy, upstream):
    catalog = [entry(tool(name, {"to": {"type": "string"}})) for name in ("send", "other")]
    (_, first), (_, second) = (deploy(catalog, upstream.port, proxy) for proxy in (0, 1))

    def call(gate, name, to, **state):
        message = rpc.call(name, {"to": to}, _meta=MODERN, **state)
        return client.post(gate.port, message, headers("tools/call") | {"mcp-name": name})

    upstream.call_result = {"resultType": "input_required", "requestState": 'the "server\'s"'}
    state = call(first, "send", "ada").json["result"]["requestState"]
    upstream.call_result = rpc.text_result("done") | {"resultType": "complete"}
    for name, to, shown in [
        ("send", "eve", state),
        ("other", "ada", state),
        ("send", "ada", 'the "server\'s"'),
    ]:
        assert call(second, name, to, requestState=shown).error_code == "POLICY_DENY"

    done = call(second, "send", "ada", requestState=state)
    assert done.json["result"] == upstream.call_result
    assert upstream.calls()[-1]["requestState"] == 'the "server\'s"'
    assert call(first, "send", "ada", requestState=state).error_code == "POLICY_DENY"
    assert len(upstream.calls()) == 2
