"""`@unless_approved_by`."""

import json
import queue
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import client, peers, rpc
from harness.catalog import entry, plugin_config
from harness.envoy import Listener
from harness.process import wait_until
from harness.service import OPERATOR_TOKEN, PERMIT_ALL, write_deployment
from harness.session import open_session
from harness.upstream import Upstream
from service.controls import (
    LARGE_REFUNDS,
    MODERN_META,
    OPERATORS,
    REFUNDS,
    Clerk,
    configure,
    decide,
    fact,
    operator,
    race,
)
from service.example import Agent
from service.load import assert_chains_verify

MARKER = "payment-0b7c1e"
WAITING = {"approvals": {"wait_seconds": 20}}


@pytest.fixture
def directory(directory):
    configure(directory, LARGE_REFUNDS)
    return directory


def shown(service, request, who="grace"):
    return service.admin("GET", f"/approvals/{request}", token=who)


@pytest.mark.parametrize("kills", [False, True], ids=["calm", "killed"])
def test_racing_repeats_spend_an_approval_once(each_store, serve, guard, upstream, kills):
    services = [serve() for _ in range(1 if each_store == "sqlite" else 2)]
    gates = [guard(*services, proxy=proxy) for proxy in (0, 1)]
    clerk = Clerk()

    def restart():
        for place, old in enumerate(services):
            old.kill()
            services[place] = serve(port=old.port)
        for gate in gates:
            wait_until(lambda gate=gate: clerk.read_pii(gate) is None, "the service")

    def repeat(number):
        if kills and number == 10:
            services[0].kill()
        return clerk.refund(gates[number % 2], 600)

    with ThreadPoolExecutor(20) as pool:
        (request,) = set(pool.map(lambda number: clerk.ask(gates[number % 2]), range(20)))
    assert decide(services[-1], request).json["status"] == "approved"
    if kills:
        restart()
    codes = race(20, repeat)
    if kills:
        restart()
        codes += race(20, lambda number: clerk.refund(gates[number % 2], 600))
    allowed = services[0].entries(tool="payments.refund", decision="allow")
    assert [it["detail"]["approval_id"] for it in allowed] == [request]
    ran = [it for it in upstream.calls() if it["name"] == "payments.refund"]
    # A kill just after the commit spends the approval on a call that does not run.
    assert len(ran) == codes.count(None) and len(ran) in ((0, 1) if kills else (1,))


def test_an_approval_admits_no_other_arguments_caller_tool_or_bundle(directory, serve, guard):
    every_tool = '@id("all") @unless_approved_by("managers") forbid (principal, action, resource);'
    configure(directory, every_tool)
    service = serve()
    gate, clerk = guard(service), Agent(groups=["on-call"])
    query = {"query": "Ada", "limit": 5}

    def ask(who, tool, arguments):
        return who.send(gate, "/records", rpc.call(tool, arguments))

    service.command(
        "exception", "add", "crm.other", "--server=Records", "--reason=r", "--authorized-by=a"
    )
    request = fact(ask(clerk, "crm.query", query), "approval_id")
    decide(service, request)
    others = [
        ask(clerk, "crm.query", query | {"limit": 6}),
        ask(clerk, "crm.query", {"query": "Ada"}),
        ask(Clerk(), "crm.query", query),
        ask(clerk, "crm.other", query),
    ]
    configure(directory, every_tool + "// Changed.")
    service.admin("POST", "/reload")
    others.append(ask(clerk, "crm.query", query))
    assert [it.error_code for it in others] == ["APPROVAL_REQUIRED"] * 5
    assert len({request, *(fact(it, "approval_id") for it in others)}) == 6

    configure(directory, every_tool)
    service.admin("POST", "/reload")
    same = rpc.encode(rpc.call("crm.query", {"junk": 1, "limit": 5, "query": "Ada"}, id=9))
    assert clerk.send(gate, "/records", same.replace(b"Ada", rb"\u0041da")).error_code is None


def test_only_an_approver_in_the_group_who_is_not_the_caller_decides(directory, serve, guard):
    clerk = Clerk("hedy")
    configure(
        directory,
        LARGE_REFUNDS,
        {"operators": [*OPERATORS, operator(clerk.id, "approver", "managers")]},
    )
    service = serve()
    gate = guard(service)
    request = clerk.ask(gate, payment=MARKER)
    for who, code in [
        ("hedy", "OWN_CALL"),
        (clerk.id, "OWN_CALL"),
        ("ida", "GROUP_REQUIRED"),
        ("audrey", "ROLE_REQUIRED"),
        ("adam", "ROLE_REQUIRED"),
        (OPERATOR_TOKEN, "ROLE_REQUIRED"),
    ]:
        for verb in "approve", "deny":
            answer = decide(service, request, verb, who)
            assert (answer.status, answer.json["error_code"]) == (403, code)
    assert clerk.ask(gate, payment=MARKER) == request
    assert shown(service, request).json["arguments"]["payment_id"] == MARKER
    for who in "ida", "audrey", "adam", OPERATOR_TOKEN:
        assert MARKER not in shown(service, request, who).body.decode()
    assert service.admin("GET", "/approvals", token="ida").json["approvals"] == []


def test_of_two_approvers_at_once_one_decides(each_store, service, gate):
    request = Clerk().ask(gate)
    with ThreadPoolExecutor() as pool:
        answers = list(
            pool.map(decide, [service] * 2, [request] * 2, ["approve", "deny"], ["grace", "hedy"])
        )
    assert sorted(it.status for it in answers) == [200, 409]
    assert len(service.own_entries("approval_granted", "approval_denied")) == 1


def test_each_rule_needs_its_approval_and_policy_is_asked_again(directory, serve, guard):
    budget = f"""@id("budget") @allow_up_to("1000 per 1h") @sum_of("amount")
        @unless_approved_by("lawyers") forbid {REFUNDS};"""
    after_pii = f'forbid {REFUNDS} when {{ context.session_labels.contains("pii") }};'
    configure(directory, LARGE_REFUNDS + budget + after_pii)
    service = serve()
    gate, clerk = guard(service), Clerk()
    request = clerk.ask(gate, 1001)
    assert decide(service, request).json["status"] == "pending"
    assert clerk.ask(gate, 1001) == request
    assert decide(service, request, who="ida").json["status"] == "approved"
    assert clerk.refund(gate, 1001).error_code is None
    assert service.entries(policy="large", decision="allow")[-1] == clerk.calls(service)[-1]
    approvers = clerk.calls(service)[-1]["detail"]["approvers"]
    assert [(it["policy"], it["approved_by"]) for it in approvers] == [
        ("budget", "ida"),
        ("large", "grace"),
    ]

    decide(service, clerk.ask(gate, 1), who="ida")
    clerk.read_pii(gate)
    assert clerk.refund(gate, 1).error_code == "POLICY_DENY"


@pytest.mark.parametrize("end", ["approve", "deny", "expire"])
def test_the_evidence_stays_and_the_arguments_go(
    each_database, directory, serve, guard, sql, request, end, tmp_path
):
    expiry = "2s" if end == "expire" else "1h"
    configure(directory, LARGE_REFUNDS, {"approvals": {"wait_seconds": 0, "expiry": expiry}})
    service = serve()
    gate, clerk = guard(service), Clerk()
    asked = clerk.ask(gate, payment=MARKER)
    if end != "expire":
        assert sql("SELECT count(arguments) FROM toolgate_approvals") == "1"
        assert (
            service.command("approval", end, asked, "--note=Ticket 7", token="grace").returncode
            == 0
        )
    kind = {"approve": "approval_granted", "deny": "approval_denied", "expire": "approval_expired"}[
        end
    ]
    (decided,) = wait_until(lambda: service.own_entries(kind), "the entry")
    assert sql("SELECT count(arguments) FROM toolgate_approvals") == "0"
    assert "arguments" not in shown(service, asked).json
    assert decide(service, asked).status == 409

    (first,) = clerk.calls(service)
    assert decided["call_id"] == first["call_id"] and decided["detail"]["agent"] == clerk.id
    assert decided["detail"]["approval_digest"] == first["detail"]["approval_digest"]
    repeat = clerk.refund(gate, 600, MARKER)
    if end == "expire":
        assert repeat.error_code == "APPROVAL_REQUIRED" and fact(repeat, "approval_id") != asked
    else:
        assert (decided["detail"]["authorized_by"], decided["detail"]["reason"]) == (
            "grace",
            "Ticket 7",
        )
        assert repeat.error_code == (None if end == "approve" else "POLICY_DENY")
        assert ("Ticket 7" in repeat.body.decode()) == (end == "deny")

    files = list(directory.glob("state.db*"))
    if each_database == "postgres":
        sql("CHECKPOINT")
        files = [
            it for it in request.getfixturevalue("postgres").directory.rglob("*") if it.is_file()
        ]
    assert files and not [it for it in files if it.exists() and MARKER.encode() in it.read_bytes()]
    assert MARKER not in service.log + json.dumps(assert_chains_verify(service, tmp_path))


@pytest.mark.parametrize(("verb", "code"), [("approve", None), ("deny", "POLICY_DENY")])
@pytest.mark.parametrize("proxy", [0, 1])
def test_a_repeat_waits_for_a_decision_at_another_replica(
    directory, postgres, new_database, serve, guard, verb, code, proxy
):
    configure(directory, LARGE_REFUNDS, WAITING)
    database = postgres.url(new_database())
    asked, other = serve(state=database), serve(state=database)
    gate, clerk = guard(asked, proxy=proxy), Clerk()
    request = clerk.ask(gate)
    with ThreadPoolExecutor() as pool:
        repeat = pool.submit(clerk.refund, gate, 600)
        wait_until(lambda: asked.metrics()["check_duration_seconds_count"] == 2, "the repeat")
        wait_until(lambda: asked.metrics()["checks_in_flight"], "the repeat to wait")
        assert Clerk().refund(gate, 1).error_code is None and not repeat.done()
        decide(other, request, verb)
    assert repeat.result().error_code == code
    assert len(clerk.calls(asked)) == 2


def test_a_waiting_repeat_obeys_a_bundle_that_came_meanwhile(directory, serve, guard, upstream):
    configure(directory, LARGE_REFUNDS, WAITING)
    service = serve()
    gate, clerk = guard(service), Clerk()
    request = clerk.ask(gate)
    with ThreadPoolExecutor() as pool:
        repeat = pool.submit(clerk.refund, gate, 600)
        wait_until(lambda: service.metrics()["check_duration_seconds_count"] == 2, "the repeat")
        wait_until(lambda: service.metrics()["checks_in_flight"], "the repeat to wait")
        configure(directory, f'@reason("Closed.") forbid {REFUNDS};', WAITING)
        service.admin("POST", "/reload")
        assert decide(service, request).json["error_code"] == "APPROVAL_OUTDATED"
        decide(service, request, "deny")
    assert repeat.result().json["error"]["message"].endswith("Closed.")
    assert upstream.requests == []


def test_a_wait_outlasts_the_proxys_timeout_and_ends_in_the_same_request(directory, serve, guard):
    configure(directory, LARGE_REFUNDS, {"approvals": {"wait_seconds": 3}})
    service = serve()
    gate, clerk = guard(service), Clerk()
    request = clerk.ask(gate)
    cluster = service.cluster(f"hasty-{service.port}")
    hasty = guard(service, cluster=cluster, authz={"cluster": cluster["name"], "timeout_ms": 2000})
    assert clerk.ask(hasty) == request


def test_a_callers_requests_are_bounded_and_an_advisory_proxy_opens_none(directory, serve, guard):
    configure(directory, LARGE_REFUNDS, {"approvals": {"wait_seconds": 0, "open_per_caller": 2}})
    service = serve()
    gate, clerk = guard(service), Clerk()
    assert clerk.refund(guard(service, enforcement="advisory"), 700).error_code is None
    assert clerk.calls(service)[0]["detail"]["error_code"] == "APPROVAL_REQUIRED"
    assert clerk.refund(gate, 600, "p" * (256 << 10)).error_code == "POLICY_DENY"
    first, _ = (clerk.ask(gate, amount) for amount in (601, 602))
    assert clerk.refund(gate, 603).error_code == "LIMIT_REACHED"
    Clerk().ask(gate)
    decide(service, first, "deny")
    clerk.ask(gate, 603)
    wait_until(lambda: service.metrics()["approvals_pending"] == 3, "the gauge")


def test_an_approved_call_keeps_its_later_rounds(service, gate, upstream):
    clerk = Clerk()
    decide(service, clerk.ask(gate))
    upstream.call_result = {"resultType": "input_required"}
    state = clerk.refund(gate, 600, _meta=MODERN_META).json["result"]["requestState"]
    upstream.call_result = rpc.text_result("done") | {"resultType": "complete"}
    rounds = [clerk.refund(gate, 600, _meta=MODERN_META, requestState=state) for _ in range(2)]
    assert [it.error_code for it in rounds] == [None, "APPROVAL_REQUIRED"]


def test_the_webhook_hears_of_each_request_once_and_of_no_value(serve, guard):
    posts = queue.Queue()
    statuses = iter([500, 200, 200])
    with Upstream() as slack:
        slack.on_request(lambda it: (posts.put(it.json), it.respond(b"", next(statuses))))
        gate = guard(serve(env={"TOOLGATE_APPROVAL_WEBHOOK": slack.url}))
        clerk = Clerk("<!channel>")
        first, _, second = (clerk.ask(gate, amount, MARKER) for amount in (601, 601, 602))
        heard = [posts.get(timeout=30) for _ in range(3)]
    assert [it["approval"]["id"] for it in heard] == [first, first, second]
    assert "&lt;!channel&gt;" in heard[0]["text"] and MARKER not in json.dumps(heard)


def test_the_command_shows_the_whole_call_as_text(service, gate):
    request = Clerk("a\u202eb").ask(gate, payment="a\x1b\u202eb" + "c" * 1000)
    text = service.command("approval", "show", request, token="grace").stdout
    assert r"a\u001b\u202eb" + "c" * 1000 in text and "large (above 500)" in text
    listed = service.command("approval", "list", token="grace").stdout
    assert request in listed and not {"\x1b", "\u202e"} & set(text + listed)


@pytest.mark.parametrize(
    "revision", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"]
)
def test_the_flow_works_on_every_revision(directory, serve, proxies, revision):
    transport = "http-sse" if revision == "2024-11-05" else "streamable-http"
    refund = rpc.call("refund", {"order": "A-1", "amount": 600})
    with peers.Desk(transport) as desk:
        with open_session(desk.port, transport) as session:
            listed = session.ask(rpc.request("tools/list"))["result"]["tools"]
        catalog = [entry(it, url=desk.url, transport=transport) for it in listed]
        for policy in (directory / "policies").iterdir():
            policy.unlink()
        write_deployment(directory, catalog, PERMIT_ALL)
        configure(
            directory,
            '@unless_approved_by("managers") forbid (principal, action, resource);',
            WAITING,
        )
        service = serve()
        cluster = service.cluster(f"service-{service.port}")
        proxies[0].add_cluster(cluster)
        gate = Listener(plugin_config(catalog, authz={"cluster": cluster["name"]}), desk.port)
        proxies[0].add(gate)

        def flow(ask):
            asked = ask(refund)["result"]
            assert asked["isError"] and ("resultType" in asked) == (revision == "2026-07-28")
            with ThreadPoolExecutor() as pool:
                repeat = pool.submit(ask, refund)
                decide(service, asked["_meta"]["toolgate/approval_id"])
            assert repeat.result()["result"]["content"][0]["text"] == "refunded"

        if revision == "2026-07-28":
            refund["params"]["_meta"] = MODERN_META
            headers = {
                "mcp-protocol-version": revision,
                "mcp-method": "tools/call",
                "mcp-name": "refund",
            }
            flow(lambda message: client.post(gate.port, message, headers).json)
        else:
            with open_session(gate.port, transport, revision=revision) as session:
                assert session.answers[0]["result"]["protocolVersion"] == revision
                flow(session.ask)
        assert desk.log.count("refunded") == 1
