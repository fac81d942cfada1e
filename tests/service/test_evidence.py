"""The audit chain, claims, exports and the key."""

import contextlib
import copy
import http.client
import json
from pathlib import Path

import pytest

from harness import client, rpc, tools
from harness.catalog import catalog_hash, digest
from harness.process import run, wait_until
from service.example import CATALOG, RECORDS, Agent

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


def closed_export(service, agent):
    session = agent.session(service)
    assert service.command("session", "close", session).returncode == 0
    return json.loads(service.command("audit", "export", session).stdout)


def verify(export, tmp_path, *options):
    (tmp_path / "export.json").write_text(json.dumps(export))
    return run([tools.TOOLGATE, "audit", "verify", tmp_path / "export.json", *options])


def test_an_entry_says_who_called_what_under_whose_approval(each_store, gate, service, agent):
    agent.read_pii(gate, headers={"traceparent": f"00-{TRACE_ID}-00f067aa0ba902b7-01"})
    (entry,) = agent.calls(service)
    expected = {
        "tool_name": "crm.query",
        "server_identity": RECORDS,
        "policy_decision": "allow",
        "policy_rule_matched": "catalog-tools",
        "request_payload_hash": digest({"query": "Ada"}),
        "session_sensitivity_before": "public",
        "session_sensitivity_after": "pii",
        "detail": {
            "caller": agent.id,
            "added_at": CATALOG[0]["added_at"],
            "approved_by": CATALOG[0]["approved_by"],
            "compliance_domain": "customers",
            "trace_id": TRACE_ID,
        },
    }
    assert {name: entry[name] for name in expected} == expected


def test_entries_name_the_tokens_client_and_groups(each_store, gate, service):
    agent = Agent(azp="desktop", groups=["on-call", "finance"])
    assert agent.read_pii(gate) is None
    assert agent.call(gate, "crm.query", {"query": 1}) == "SCHEMA_VIOLATION"
    wait_until(lambda: len(agent.calls(service)) == 2, "the filter's report")
    said = [(it["detail"]["client_id"], it["detail"]["groups"]) for it in agent.calls(service)]
    assert said == [("desktop", ["on-call", "finance"])] * 2


def test_a_client_cannot_make_an_entry_large(gate, service):
    agent = Agent(client_id="😀" * 200, groups=[f"group-{number}" for number in range(500)])
    junk = {f"{number}{'😀' * 300}": 1 for number in range(30)}
    assert agent.call(gate, "crm.query", {"query": "Ada", "short": 1} | junk) is None
    (entry,) = agent.calls(service)
    assert (entry["detail"]["redacted_count"], entry["detail"]["groups_count"]) == (31, 500)
    assert entry["detail"]["redacted_fields"] == ["/short"]
    assert len(json.dumps(entry)) < 4096


def test_loading_a_catalog_or_a_bundle_is_an_entry(each_database, service, directory):
    def loads():
        entries = service.own_entries("catalog_loaded", "bundle_loaded")
        return [it["detail"].get("catalog_hash") or it["detail"]["bundle_hash"] for it in entries]

    first = service.admin("POST", "/reload").json["bundle_hash"]
    assert loads() == [catalog_hash(CATALOG), first]
    (directory / "policies/new.cedar").write_text("forbid (principal, action, resource);")
    second = service.admin("POST", "/reload").json["bundle_hash"]
    assert loads() == [catalog_hash(CATALOG), first, second]


def test_a_call_of_megabytes_is_decided_and_hashed(gate, service, agent, upstream):
    arguments = {"channel": "general", "text": "é" * 600_000}
    assert agent.send(gate, "/chat", rpc.call("chat.post", arguments)).error_code is None
    assert [it["request_payload_hash"] for it in agent.calls(service)] == [digest(arguments)]
    assert upstream.calls()[0]["arguments"] == arguments


def test_the_filters_own_decisions_enter_the_chain(each_store, gate, service, agent):
    assert agent.call(gate, "crm.query", {"query": "a", "junk": 1}) is None
    refusal = agent.send(gate, "/records", rpc.call("crm.query", {"query": 1}))
    wait_until(lambda: len(agent.calls(service)) == 2, "the filter's report")
    redacted, refused = agent.calls(service)
    assert redacted["detail"]["redacted_fields"] == ["/junk"]
    assert redacted["request_payload_hash"] == digest({"query": "a"})
    assert refused["detail"]["error_code"] == "SCHEMA_VIOLATION"
    assert refused["call_id"] in refusal.body.decode()


def test_what_a_full_queue_loses_is_counted_in_the_chain(
    each_store, serve, guard, agent, directory
):
    (directory / "toolgate.yaml").write_text("service: {refusals_per_minute: 5000}")
    service = serve()
    gate = guard(service)
    service.stop()
    sent, refused = 4500, rpc.encode(rpc.call("crm.query", {"query": 1}))
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", gate.port)) as connection:
        for _ in range(sent):
            connection.request("POST", "/records", refused, client.MCP_HEADERS | agent.headers)
            assert b"SCHEMA_VIOLATION" in connection.getresponse().read()

    service = serve(port=service.port)
    lost = wait_until(lambda: service.metrics()["audit_events_lost_total"], "the loss")
    wait_until(lambda: len(agent.calls(service)) == sent - lost, "the queue to drain")
    assert [it["detail"]["count"] for it in service.own_entries("events_lost")] == [lost]
    claim = service.admin("POST", f"/sessions/{agent.session(service)}/close").json
    assert claim["gateway"]["call_summary"]["tool_calls_denied"] == sent - lost


def test_cmcps_verifier_accepts_all_but_the_hardware(each_store, gate, service, directory):
    agent = Agent("Zoë 😀", groups=["on-call", "finance"])
    exception = ["crm.repair", "--server=Records", "--reason=déjà vu", "--authorized-by=on-call"]
    service.command("exception", "add", *exception)
    agent.tool_names(gate)
    assert agent.call(gate, "crm.repair") is None
    assert agent.read_pii(gate) is None
    assert agent.post_to_chat(gate) == "POLICY_DENY"
    assert agent.call(gate, "unknown") == "TOOL_NOT_IN_CATALOG"
    export = closed_export(service, agent)
    bundle_hash = service.command("validate-bundle", "--bundle-path", directory / "policies")

    def cmcp(export):
        verifier = [tools.program("cmcp"), Path(__file__).with_name("cmcp_verifier.py")]
        hashes = [bundle_hash.stdout.split()[0], catalog_hash(CATALOG)]
        done = run([*verifier, *hashes], stdin=json.dumps(export))
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    result = cmcp(export)
    assert result["bundle"] == {"verified": True, "entry_count": 7, "failures": []}
    assert result["claim"]["failure_reason"] is None, result
    assert result["claim"]["unverified_fields"] == ["hardware_attestation"]

    export["claim"]["trace"]["data_class"] = "public"
    del export["entries"][2]
    result = cmcp(export)
    assert result["claim"]["failure_reason"] == "SIGNATURE_INVALID"
    assert not result["bundle"]["verified"]


def test_a_changed_removed_or_reordered_entry_fails_verification(
    each_store, gate, service, agent, tmp_path
):
    agent.read_pii(gate)
    agent.post_to_chat(gate)
    export = closed_export(service, agent)
    key = service.command("audit", "public-key").stdout.strip()
    verified = verify(export, tmp_path, "--public-key", key)
    assert verified.returncode == 0 and catalog_hash(CATALOG) in verified.stdout

    start, read, post, end = export["entries"]
    allowed = post | {"policy_decision": "allow"}
    rehashed = [start, read]
    for entry in allowed, end:
        entry = entry | {"prev_entry_hash": rehashed[-1]["entry_hash"]}
        del entry["entry_hash"]
        rehashed.append(entry | {"entry_hash": digest(entry).removeprefix("sha256:")})
    for entries, fault in [
        ([start, read, allowed, end], "entry 2 was changed"),
        ([start, post, end], "entry 1 does not follow"),
        ([read, post, end], "entry 0 does not follow"),
        ([start, post, read, end], "entry 1 does not follow"),
        ([start, read, post], "bundle_signature"),
        (rehashed, "bundle_signature"),
        ([], "no entries"),
    ]:
        failed = verify(export | {"entries": entries}, tmp_path)
        assert failed.returncode == 1 and fault in failed.stdout, failed

    forged = copy.deepcopy(export)
    forged["claim"]["gateway"]["catalog"]["hash"] = digest("another catalog")
    assert verify(forged, tmp_path).returncode == 1
    assert "another key" in verify(export, tmp_path, "--public-key", "A" * 43).stdout


def test_a_chain_that_was_changed_in_the_store_is_not_signed(
    each_database, sql, gate, service, agent, tmp_path
):
    agent.read_pii(gate)
    session = agent.session(service)
    sql("UPDATE toolgate_audit_entries SET entered_at = 0 WHERE tool_hash IS NOT NULL")
    closed = service.admin("POST", f"/sessions/{session}/close")
    assert (closed.status, closed.json["error_code"]) == (409, "AUDIT_CHAIN_BROKEN")
    assert verify(service.get("/audit/export", session_id=session), tmp_path).returncode == 1
    assert service.metrics()["audit_broken_chains_total"] >= 1


def test_replicas_share_one_key_that_outlives_them(each_store, serve, directory):
    first, second = serve(), serve()
    key = first.get("/audit/public-key")
    assert second.get("/audit/public-key") == key
    first.kill()
    second.kill()
    assert serve().get("/audit/public-key") == key
    assert serve("--key-file", "own.key").get("/audit/public-key") != key
    private = [directory / "own.key", *directory.glob("state.db*")]
    assert {path.stat().st_mode & 0o777 for path in private} == {0o600}


def test_a_new_key_leaves_old_signatures_alone(serve, guard, agent, directory, tmp_path):
    service = serve()
    gate = guard(service)
    agent.read_pii(gate)
    old_key, old = service.get("/audit/public-key"), closed_export(service, agent)
    service.stop()
    run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", directory / "new.key"])
    service = serve("--key-file", "new.key", port=service.port)
    new_key, new = service.get("/audit/public-key"), closed_export(service, agent)
    assert service.get("/audit/export", session_id=old["session_id"]) == old
    for export, key, status in (old, old_key, 0), (new, new_key, 0), (new, old_key, 1):
        assert verify(export, tmp_path, "--public-key", key["public_key"]).returncode == status


def test_the_arguments_hash_can_be_left_out(serve, guard, agent, directory):
    (directory / "toolgate.yaml").write_text("service: {hash_arguments: false}")
    service = serve()
    assert agent.read_pii(guard(service)) is None
    assert [it["request_payload_hash"] for it in agent.calls(service)] == [None]


def test_a_store_from_a_newer_release_is_refused(each_store, sql, serve):
    serve().stop()
    sql("UPDATE toolgate_meta SET schema_version = 99")
    with pytest.raises(RuntimeError) as failure:
        serve()
    assert "schema version 99" in failure.value.__notes__[0]


def test_no_value_or_token_is_logged_counted_or_stored(
    each_store, sql, serve, guard, proxies, upstream
):
    secret, number = "s3cr3t-marker", 7_357_735_773
    service = serve("--claim", "level=long", env={"TOOLGATE_LOG": "trace"})
    identity = {"source": "jwt", "groups_claim": "groups", "claims": ["level"]}
    gate = guard(service, identity=identity, log_decisions=True)
    agent = Agent(groups=["finance", "on-call"], level=secret)
    exception = ["crm.repair", "--server=Records", "--reason=test", "--authorized-by=on-call"]
    service.command("exception", "add", *exception)
    upstream.call_result = rpc.structured_result({"pin": secret})

    refund = {"payment_id": secret, "amount": number, "currency": secret}
    outcomes = [
        agent.call(gate, "crm.repair", {"customer": secret}),
        agent.call(gate, "crm.query", {"query": secret, "junk": secret}),
        agent.call(gate, "crm.query", {"query": secret, "limit": number}),
        agent.call(gate, "crm.query", {"query": secret, "limit": number**2}),
        agent.call(gate, "crm.query", {"query": secret * 50}),
        agent.call(gate, "payments.refund", refund),
        agent.call(gate, "unknown", {"query": secret}),
        agent.send(gate, f"/records?key={secret}", f'{{"a": {secret}').error_code,
    ]
    assert outcomes == [
        *(None, None, "POLICY_DENY", "POLICY_DENY", "SCHEMA_VIOLATION", "SCHEMA_VIOLATION"),
        *("TOOL_NOT_IN_CATALOG", "MCP_PARSE_FAILURE"),
    ]
    client.post(service.admin_port, b"", agent.headers, path="/reload")
    wait_until(lambda: len(service.entries(caller=agent.id)) > len(outcomes), "the reports")

    tables = ["controls", "callers", "audit_sessions", "receipts"]
    places = {
        "the store": "".join(sql(f"SELECT * FROM toolgate_{table}") for table in tables),
        "the entries": str(service.entries()),
        "the service's log": service.log,
        "the service's metrics": str(service.metrics()),
        "Envoy's log": proxies[0].log,
        "Envoy's counters": proxies[0].admin("/stats?filter=toolgate"),
    }
    operator = service.command_env["TOOLGATE_OPERATOR_TOKEN"]
    for place, text in places.items():
        assert "crm.query" in text or "crm.repair" in text, place
        for value in secret, str(number), str(number**2), agent.token.split(".")[2], operator:
            assert value not in text, place


@pytest.mark.data
@pytest.mark.parametrize("author", ["reference", "third-party"])
def test_cmcps_own_evidence_verifies(data, author):
    export, claim = (data / f"cmcp/{author}-{part}.json" for part in ("audit-bundle", "claim"))
    done = run([tools.TOOLGATE, "audit", "verify", export, "--claim", claim])
    assert done.returncode == 0, done.stdout
