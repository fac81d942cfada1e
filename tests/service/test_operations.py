"""Probes, metrics, logs, TLS and stopping."""

import json
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from harness import client, tools
from harness.process import Process, is_listening, run, wait_until
from harness.rendered import rendered_replicas
from service.load import Load
from service.pki import Authority


def test_the_default_addresses_are_loopback(directory):
    # A network of its own, as the default ports may be in use.
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up; exec "$@"']
    files = ["--catalog", "catalog.json", "--policies", "policies"]
    with Process([*isolated, "sh", tools.TOOLGATE, "serve", *files], cwd=directory) as service:
        serving = json.loads(service.wait_for_log("serving").log.splitlines()[-1])
    assert (serving["listen"], serving["admin_listen"]) == ("127.0.0.1:9191", "127.0.0.1:9192")
    assert (directory / "toolgate.db").exists()


def test_metrics_pass_promtool_and_logs_are_json(service, gate, agent):
    agent.read_pii(gate)
    agent.post_to_chat(gate, {"traceparent": f"00-{'ab' * 16}-00f067aa0ba902b7-01"})
    agent.call(gate, 'a "name"\nfrom a client')
    decisions = {name: n for name, n in service.metrics().items() if name.startswith("decisions")}
    assert decisions == {
        'decisions_total{outcome="allowed",tool="crm.query"}': 1,
        'decisions_total{outcome="policy_deny",tool="chat.post"}': 1,
        'decisions_total{outcome="tool_not_in_catalog",tool="_none"}': 1,
    }
    metrics = client.get(service.admin_port, "/metrics").body.decode()
    checked = run(["promtool", "check", "metrics"], stdin=metrics)
    assert checked.returncode == 0, checked.stderr

    lines = [json.loads(line) for line in service.wait_for_log("from a client").log.splitlines()]
    (denied,) = (line for line in lines if line.get("code") == "POLICY_DENY")
    assert (denied["caller"], denied["policies"]) == (agent.id, "no-external-after-pii")
    assert (denied["call_id"], denied["trace_id"]) == (
        agent.calls(service)[1]["call_id"],
        "ab" * 16,
    )


def test_a_replica_leaves_without_dropping_a_call(serve, guard):
    leaving, staying = serve("--shutdown-delay", "3s"), serve()
    with Load(guard(leaving, staying, cluster=rendered_replicas())) as load:
        load.wait_for_allowed(20)
        assert leaving.ready and leaving.metrics()["audit_entries_total"]
        leaving.send_signal(signal.SIGTERM)
        wait_until(lambda: not leaving.ready, "readiness to end")
        assert leaving.wait() == 0
        load.wait_for_allowed(20)
    assert set(load.outcomes) == {None}


def test_a_dead_replica_is_left(serve, guard):
    dying, staying = serve(), serve()
    with Load(guard(dying, staying, cluster=rendered_replicas())) as load:
        load.wait_for_allowed(20)
        assert dying.metrics()["audit_entries_total"]
        dying.kill()
        before = len(load.outcomes)

        def is_left():
            return len(load.outcomes) > before + 200 and set(load.outcomes[-200:]) == {None}

        wait_until(is_left, "200 allowed calls in a row")


def test_a_call_in_flight_is_answered_before_the_service_stops(service, gate, agent, directory):
    with ThreadPoolExecutor() as pool:
        with closing(sqlite3.connect(directory / "state.db")) as holder:
            holder.execute("BEGIN IMMEDIATE")
            call = pool.submit(agent.read_pii, gate)
            wait_until(lambda: service.metrics()["checks_in_flight"], "the call to arrive")
            service.send_signal(signal.SIGTERM)
            wait_until(lambda: not is_listening(service.port), "the port to close")
        assert call.result() is None
    assert service.wait() == 0


def test_proxies_need_a_certificate_where_the_service_asks_for_one(serve, guard, agent, tmp_path):
    authority = Authority(tmp_path)
    own, proxy = authority.issue("service"), authority.issue_spiffe("proxy")
    stranger = Authority(tmp_path, "other-ca").issue_spiffe("stranger")
    tls = ["--tls-cert", own.cert, "--tls-key", own.key]
    plain, mutual = serve(*tls), serve(*tls, "--tls-client-ca", authority.cert)

    def outcome(service, credentials=None):
        cluster = authority.transport_socket("Upstream", credentials)
        return agent.read_pii(guard(service, cluster=cluster))

    assert outcome(plain) is None
    assert agent.read_pii(guard(plain)) == "AUTHZ_UNAVAILABLE"
    assert outcome(mutual, proxy) is None
    assert outcome(mutual) == outcome(mutual, stranger) == "AUTHZ_UNAVAILABLE"


def test_the_commands_reach_an_admin_port_with_mutual_tls(serve, tmp_path):
    authority = Authority(tmp_path)
    own, operator = authority.issue("service"), authority.issue("operator")
    tls = ["--admin-tls-cert", own.cert, "--admin-tls-key", own.key]
    service = serve(*tls, "--admin-tls-client-ca", authority.cert)
    listing = ["session", "list", "--admin-url", f"https://127.0.0.1:{service.admin_port}"]
    trust = ["--ca-file", authority.cert]
    identity = ["--cert-file", operator.cert, "--cert-key-file", operator.key]
    assert service.command(*listing, *trust, *identity).returncode == 0
    assert service.command(*listing, *trust).returncode == 2
    assert service.command(*listing, *identity).returncode == 2
    assert service.command("session", "list").returncode == 2
