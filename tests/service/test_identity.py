"""The caller is who Envoy verified, and nobody else."""

import http.client
import json

import pytest

from harness import client, envoy, rpc
from harness.process import wait_until
from service.example import JWT_IDENTITY, OTHER_ISSUER, POST, READ, Agent
from service.pki import Authority

REFUND = {"payment_id": "p1", "amount": 19.99, "currency": "EUR"}

on_both_envoys = pytest.mark.parametrize("proxy", [0, 1], ids=["envoy", "oldest-envoy"])


@on_both_envoys
def test_groups_and_typed_claims_reach_policy(directory, serve, guard, proxy):
    (directory / "policies/claims.cedar").write_text("""
        forbid (principal, action == Action::"payments.refund", resource)
        unless {
          principal has level && principal.level >= 3 &&
          principal has mfa && principal.mfa &&
          principal has "realm.roles" && principal["realm.roles"].contains("teller")
        };
    """)
    types = {"level": "long", "mfa": "bool", "realm.roles": "string_set"}
    service = serve(*(f"--claim={name}={kind}" for name, kind in types.items()))
    gate = guard(service, proxy=proxy, identity=JWT_IDENTITY | {"claims": list(types)})
    good = {"groups": ["finance"], "level": 3, "mfa": True, "realm": {"roles": ["teller"]}}

    assert Agent(**good).call(gate, "payments.refund", REFUND) is None
    for change in {"groups": ["sales"]}, {"level": 2}, {"level": "3"}, {"mfa": None}, {"realm": {}}:
        assert Agent(**good | change).call(gate, "payments.refund", REFUND) == "POLICY_DENY", change


@pytest.mark.parametrize("spell", [" ".join, list], ids=["as a token has them", "as Istio does"])
def test_scopes_are_a_set(directory, serve, guard, spell):
    (directory / "policies/scopes.cedar").write_text("""
        forbid (principal, action, resource)
        unless { principal has scope && principal.scope.contains("tools") };
    """)
    identity = JWT_IDENTITY | {"claims": ["scope"], "groups_claim": "scope"}
    gate = guard(serve("--claim=scope=string_set"), identity=identity)
    for scopes, outcome in [
        (["openid", "finance", "tools"], None),
        (["openid", "finance", "tools:read"], "POLICY_DENY"),
        (["openid", "tools"], "POLICY_DENY"),
    ]:
        assert Agent(scope=spell(scopes)).call(gate, "payments.refund", REFUND) == outcome, scopes


def test_each_caller_lists_only_what_it_could_call(gate):
    assert Agent().tool_names(gate) == ["crm.query"]
    assert Agent(groups=["finance"]).tool_names(gate) == ["crm.query", "payments.refund"]


def test_two_issuers_do_not_share_a_subject(gate):
    assert Agent("sam").read_pii(gate) is None
    assert Agent("sam", OTHER_ISSUER).post_to_chat(gate) is None
    assert Agent("sam").post_to_chat(gate) == "POLICY_DENY"


def test_dropping_the_token_clears_nothing(gate, service, agent, upstream):
    assert agent.read_pii(gate) is None
    refusal = client.post(gate.port, POST, path="/chat")
    assert (refusal.status, refusal.error_code) == (401, "IDENTITY_REQUIRED")
    assert [call["name"] for call in upstream.calls()] == ["crm.query"]
    (entry,) = wait_until(lambda: service.entries(decision="deny"), "the refusal's entry")
    assert entry["detail"]["error_code"] == "IDENTITY_REQUIRED"


def test_a_verified_claim_narrows_the_session(guard, service):
    gate = guard(service, identity=JWT_IDENTITY | {"session_claim": "sid"})
    assert Agent("sam", sid="one").read_pii(gate) is None
    assert Agent("sam", sid="one").post_to_chat(gate) == "POLICY_DENY"
    assert Agent("sam", sid="two").post_to_chat(gate) is None
    assert Agent("sam").post_to_chat(gate) == "IDENTITY_REQUIRED"


def test_without_identity_all_callers_are_one(guard, service):
    gate = guard(service, identity=None)
    assert Agent().read_pii(gate) is None
    assert Agent().post_to_chat(gate) == "POLICY_DENY"
    assert [it["caller"] for it in service.get("/sessions")["sessions"]] == [
        "anonymous",
        "(toolgate)",
    ]


@on_both_envoys
def test_the_peers_spiffe_id_is_the_caller(guard, service, tmp_path, proxy):
    authority = Authority(tmp_path)
    chain = authority.transport_socket("Downstream", authority.issue("proxy"))
    gate = guard(service, proxy=proxy, identity={"source": "spiffe"}, listener={"chain": chain})
    reader, other = authority.issue_spiffe("reader"), authority.issue_spiffe("other")

    def send(credentials, path, message):
        context = authority.client_context(credentials)
        connection = http.client.HTTPSConnection("127.0.0.1", gate.port, context=context)
        forged = {"x-forwarded-client-cert": "URI=spiffe://example.org/other"}
        connection.request("POST", path, rpc.encode(message), client.MCP_HEADERS | forged)
        with connection.getresponse() as response:
            return rpc.error_code(json.load(response))

    assert send(reader, "/records", READ) is None
    assert send(reader, "/chat", POST) == "POLICY_DENY"
    assert send(other, "/chat", POST) is None
    assert send(None, "/chat", POST) == "IDENTITY_REQUIRED"
    assert send(authority.issue("no-spiffe-id"), "/chat", POST) == "IDENTITY_REQUIRED"
    (allowed,) = service.entries(tool="crm.query")
    assert allowed["detail"]["caller"] == "spiffe://example.org/reader"


@on_both_envoys
def test_istios_filter_state_names_the_caller(guard, service, proxy):
    # A header stands in for the tunnel from which a waypoint learns its peer.
    principal = {
        "object_key": "io.istio.peer_principal",
        "factory_key": "envoy.string",
        "format_string": {
            "text_format_source": {"inline_string": "%REQ(x-tunnel-peer)%"},
            "omit_empty_values": True,
        },
        "skip_if_empty": True,
    }
    waypoint = envoy.http_filter("set_filter_state", "Config", on_request_headers=[principal])
    gate = guard(
        service, proxy=proxy, identity={"source": "istio"}, listener={"before": [waypoint]}
    )

    def send(account, path, message):
        peer = account and f"spiffe://cluster.local/ns/agents/sa/{account}"
        return client.post(gate.port, message, {"x-tunnel-peer": peer}, path=path).error_code

    assert send("reader", "/records", READ) is None
    assert send("reader", "/chat", POST) == "POLICY_DENY"
    assert send("other", "/chat", POST) is None
    assert send("", "/chat", POST) == "IDENTITY_REQUIRED"


def test_tools_that_a_mistyped_claim_hides_are_logged_and_counted(directory, serve, guard):
    (directory / "policies/mfa.cedar").write_text(
        "forbid (principal, action, resource) unless { principal has mfa && principal.mfa };"
    )
    service = serve("--claim=mfa=bool")
    gate = guard(service, identity=JWT_IDENTITY | {"claims": ["mfa"]})
    assert "crm.query" in Agent(mfa=True).tool_names(gate)
    assert Agent(mfa="yes").tool_names(gate) == []
    assert service.metrics()["policy_errors_total"] == 3
    wait_until(lambda: service.log.count("a tool is hidden") == 3, "a line for each tool")
