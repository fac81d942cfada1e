"""The audit chain, claims, exports and the key."""

import contextlib
import copy
import http.client
import json
import sqlite3
from pathlib import Path

import pytest

from harness import client, rpc, tools
from harness.catalog import catalog_hash, digest
from harness.process import Process, run, wait_until
from service.example import CATALOG, RECORDS, Agent

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.fixture
def sql(each_store, directory, state, request):
    """Runs a statement on the test's store, behind the service's back."""

    def sql(statement):
        if each_store == "postgres":
            database = state["location"].rpartition("/")[2]
            return request.getfixturevalue("postgres").sql(statement, database)
        with contextlib.closing(sqlite3.connect(directory / "state.db")) as store, store:
            return "\n".join(str(row) for row in store.execute(statement))

    return sql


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


def test_what_a_full_queue_loses_is_counted_in_the_chain(each_store, serve, guard, agent):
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
    # Two sessions start, and the loss has an entry.
    stored = sent - lost + 3
    wait_until(lambda: service.metrics()["audit_entries_total"] >= stored, "the queue to drain")
    _, entry = service.entries(caller="(toolgate)")
    assert (entry["entry_type"], entry["detail"]["count"]) == ("events_lost", lost)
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


def test_a_chain_that_was_changed_in_the_store_is_not_signed(sql, gate, service, agent, tmp_path):
    agent.read_pii(gate)
    session = agent.session(service)
    sql("UPDATE toolgate_entries SET entry = replace(entry, 'crm.query', 'chat.post')")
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


def test_retention_deletes_closed_sessions_whole_and_says_so(sql, serve, guard, agent):
    service = serve("--retention", "1s")
    gate = guard(service)
    agent.read_pii(gate)
    closed = agent.session(service)
    service.admin("POST", f"/sessions/{closed}/close")
    _, entry = wait_until(lambda: service.entries(caller="(toolgate)"), "the deletion's entry")
    assert (entry["entry_type"], entry["detail"]["count"]) == ("sessions_deleted", 1)
    assert service.admin("GET", f"/audit/export?session_id={closed}").status == 404
    assert sql(f"SELECT entry FROM toolgate_entries WHERE session_id = '{closed}'") == ""
    assert agent.post_to_chat(gate) == "POLICY_DENY"


def test_a_store_from_a_newer_release_is_refused(sql, serve):
    serve().stop()
    sql("UPDATE toolgate_meta SET schema_version = 99")
    with pytest.raises(RuntimeError) as failure:
        serve()
    assert "schema version 99" in failure.value.__notes__[0]


def test_entries_can_be_searched_and_followed(each_store, gate, service, agent):
    def tools_of(*arguments):
        lines = service.command("audit", *arguments, "--json").stdout.splitlines()
        return [json.loads(line)["tool_name"] for line in lines]

    agent.read_pii(gate)
    agent.post_to_chat(gate)
    assert tools_of("tail", "-n", "2") == ["crm.query", "chat.post"]
    assert tools_of("query", "--decision", "deny", "--since", "1h") == ["chat.post"]
    assert tools_of("query", "--caller", agent.id) == [None, "crm.query", "chat.post"]
    assert tools_of("query", "--until", "1h") == []
    with Process([tools.TOOLGATE, "audit", "tail", "-f"], env=service.command_env) as tail:
        tail.wait_for_log("chat.post")
        agent.call(gate, "\x1b[2Jwipe")
        tail.wait_for_log("wipe")
    assert tail.log.count("chat.post") == 1 and "\x1b" not in tail.log


def test_the_id_that_a_server_received_finds_the_calls_entry(gate, service, upstream, agent):
    for _ in range(2):
        assert agent.read_pii(gate, headers={"Mcp-Session-Id": "one"}) is None
    alias = upstream.requests[-1].json["id"]
    found = service.command("audit", "query", "--call-id", alias, "--json").stdout
    assert json.loads(found) == agent.calls(service)[-1]


def test_a_search_says_where_to_go_on_even_if_nothing_matched(each_store, gate, service, agent):
    agent.read_pii(gate)
    agent.post_to_chat(gate)
    start, read, post = service.get("/audit/entries")["entries"]
    for query, entries, last in [
        ({"tool": "another"}, [], post),
        ({"tool": "another", "after": 0}, [], post),
        ({"tool": "crm.query", "limit": 1}, [read], post),
        ({"after": 0, "limit": 2}, [start, read], read),
        ({"after": post["position"]}, [], post),
    ]:
        found = service.get("/audit/entries", **query)
        assert found == {"entries": entries, "next": last["position"]}, query


def test_no_value_or_token_is_logged_counted_or_stored(sql, serve, guard, proxies, upstream):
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

    tables = ["meta", "callers", "sessions", "entries", "receipts"]
    places = {
        "the store": "".join(sql(f"SELECT * FROM toolgate_{table}") for table in tables),
        "the service's log": service.log,
        "the service's metrics": str(service.metrics()),
        "Envoy's log": proxies[0].log,
        "Envoy's counters": proxies[0].admin("/stats?filter=toolgate"),
    }
    operator = service.command_env["TOOLGATE_OPERATOR_TOKEN"]
    for place, text in places.items():
        assert "crm.query" in text, place
        for value in secret, str(number), str(number**2), agent.token.split(".")[2], operator:
            assert value not in text, place


@pytest.mark.data
@pytest.mark.parametrize("author", ["reference", "third-party"])
def test_cmcps_own_evidence_verifies(data, author):
    export, claim = (data / f"cmcp/{author}-{part}.json" for part in ("audit-bundle", "claim"))
    done = run([tools.TOOLGATE, "audit", "verify", export, "--claim", claim])
    assert done.returncode == 0, done.stdout
