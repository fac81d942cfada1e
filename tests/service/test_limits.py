"""`@allow_up_to` and `@shadow_only`."""

import time

import pytest

from harness import rpc
from harness.process import wait_until
from service.controls import MODERN_META, REFUNDS, Clerk, configure, fact, race
from service.load import assert_chains_verify


def limit(text, more=""):
    return f'@id("limit") @allow_up_to("{text}") {more} forbid {REFUNDS};'


BUDGET = limit("2000 per 24h", '@sum_of("amount")')


@pytest.fixture
def fleet(each_store, serve, guard, state):
    """Two Envoys and, on PostgreSQL, two replicas. Returns the services and the gates."""

    def fleet():
        for other in state.pop("others", []):
            other.stop()
        services = [serve() for _ in range(1 if each_store == "sqlite" else 2)]
        return services, [guard(*services, proxy=proxy) for proxy in (0, 1)]

    return fleet


@pytest.mark.parametrize(
    ("policy", "amount", "fits"),
    [(limit("50 per 1h"), 1, 50), (BUDGET, 33.33, 60)],
    ids=["calls", "sum"],
)
def test_racing_calls_never_pass_a_limit(directory, fleet, upstream, policy, amount, fits):
    configure(directory, policy)
    _, gates = fleet()
    clerk = Clerk()
    codes = race(200, lambda number: clerk.refund(gates[number % 2], amount))
    assert (codes.count(None), codes.count("LIMIT_REACHED")) == (fits, 200 - fits)
    assert len(upstream.calls()) == fits
    assert Clerk().refund(gates[0], amount).error_code is None


def test_kills_in_a_race_let_no_call_past_the_limit(directory, fleet, serve, upstream, tmp_path):
    configure(directory, limit("150 per 1h"))
    services, gates = fleet()
    clerk = Clerk()

    def call_or_kill(number):
        if number == 0:
            before = len(upstream.requests)
            wait_until(lambda: len(upstream.requests) > before or is_used_up, "a call to pass")
            victim.kill()
        return clerk.refund(gates[number % 2], 1)

    is_used_up = False
    for turn in range(4):
        victim = services[turn % len(services)]
        is_used_up |= "LIMIT_REACHED" in race(50, call_or_kill)
        services[turn % len(services)] = serve(port=victim.port)
        for gate in gates:
            wait_until(lambda gate=gate: clerk.read_pii(gate) is None, "the service")
        is_used_up |= clerk.refund(gates[0], 1).error_code == "LIMIT_REACHED"
    wait_until(lambda: clerk.refund(gates[0], 1).error_code == "LIMIT_REACHED", "the limit")
    assert None not in race(200, lambda number: clerk.refund(gates[number % 2], 1))
    entries = assert_chains_verify(services[0], tmp_path)
    refunds = [it for it in entries if it["tool_name"] == "payments.refund"]
    assert [it["policy_decision"] for it in refunds].count("allow") == 150
    assert 0 < len([it for it in upstream.calls() if it["name"] == "payments.refund"]) <= 150


def test_a_count_outlives_sessions_resets_reloads_and_restarts(
    each_database, directory, serve, guard
):
    configure(directory, BUDGET)
    service = serve()
    identity = {"source": "jwt", "groups_claim": "groups", "session_claim": "sid"}
    gate = guard(service, identity=identity)
    first, second = (Clerk("ada", sid=session) for session in "12")
    assert first.refund(gate, 1500).error_code is None
    assert service.admin("POST", f"/sessions/{first.session(service)}/reset").status == 200
    configure(directory, BUDGET.replace("2000", "1999.99"))
    assert service.admin("POST", "/reload").status == 200
    assert second.refund(gate, 500).error_code == "LIMIT_REACHED"
    service.kill()
    gate = guard(serve(), identity=identity)
    assert [second.refund(gate, it).error_code for it in (500, 499.99)] == ["LIMIT_REACHED", None]


def test_the_window_slides_and_its_counter_expires(each_database, directory, serve, guard, sql):
    configure(directory, limit("1 per 2s"))
    gate, clerk = guard(serve("--idle-expiry=1s")), Clerk()
    assert clerk.refund(gate, 1).error_code is None
    refused = clerk.refund(gate, 1)
    assert refused.error_code == "LIMIT_REACHED" and "1 per 2s" in refused.body.decode()
    time.sleep(fact(refused, "retry_after_seconds"))
    assert clerk.refund(gate, 1).error_code is None
    assert sql("SELECT count(*) FROM toolgate_counters") == "1"
    wait_until(lambda: sql("SELECT count(*) FROM toolgate_counters") == "0", "the counter to go")


def test_only_allowed_calls_count_and_an_odd_amount_is_refused(directory, serve, guard):
    no_p2 = f'forbid {REFUNDS} when {{ context.arguments.payment_id == "p2" }};'
    configure(directory, BUDGET + no_p2)
    service = serve()
    gate, clerk = guard(service), Clerk()
    assert clerk.refund(gate, 2000, "p2").error_code == "POLICY_DENY"
    assert clerk.refund(gate, 0.00001).error_code == "POLICY_DENY"
    too_much = clerk.refund(gate, 2000.01)
    assert too_much.error_code == "LIMIT_REACHED" and not fact(too_much, "retry_after_seconds")
    assert clerk.refund(gate, 2000).error_code is None
    assert "payments.refund" in clerk.tool_names(gate)
    (entry,) = (
        it for it in clerk.calls(service) if it["detail"].get("error_code") == "LIMIT_REACHED"
    )
    assert entry["policy_rule_matched"] == "limit"
    assert service.metrics()['policy_stops_total{policy="limit"}'] == 1


def test_a_calls_rounds_count_once_and_a_ticket_works_once(
    each_database, directory, serve, guard, upstream
):
    configure(directory, limit("1 per 1h"))
    gate, clerk = guard(serve()), Clerk()

    def refund(amount=1, who=clerk, **state):
        return who.refund(gate, amount, _meta=MODERN_META, **state)

    upstream.call_result = {"resultType": "input_required", "requestState": "one"}
    second = refund().json["result"]["requestState"]
    assert refund(2, requestState=second).error_code == "LIMIT_REACHED"
    third = refund(requestState=second).json["result"]["requestState"]
    assert refund(requestState=second).error_code == "LIMIT_REACHED"
    upstream.call_result = rpc.text_result("done") | {"resultType": "complete"}
    other = Clerk()
    assert [refund(who=other, requestState=third).error_code for _ in "12"] == [
        None,
        "LIMIT_REACHED",
    ]
    assert race(10, lambda _: refund(requestState=third)).count(None) == 1


def test_a_shadow_rule_that_starts_to_match_leaves_a_ticket_good(directory, serve, guard, upstream):
    shadow = f'@shadow_only forbid {REFUNDS} when {{ context.session_labels.contains("pii") }};'
    configure(directory, limit("1 per 1h") + shadow)
    gate, clerk = guard(serve()), Clerk()
    upstream.call_result = {"resultType": "input_required", "requestState": "one"}
    state = clerk.refund(gate, 1, _meta=MODERN_META).json["result"]["requestState"]
    upstream.reset()
    assert clerk.read_pii(gate) is None
    assert clerk.refund(gate, 1, _meta=MODERN_META, requestState=state).error_code is None


def test_shadow_rules_and_an_advisory_proxy_only_record(directory, serve, guard):
    unreadable = f"""@id("odd") @shadow_only
        forbid {REFUNDS} when {{ context.arguments.amount.lessThan(decimal("0.0")) }};"""
    configure(directory, limit("1 per 1h", "@shadow_only") + unreadable)
    service = serve()
    gate, clerk = guard(service), Clerk()
    assert [clerk.refund(gate, it).error_code for it in (1, 1, 0.00001)] == [None] * 3
    shadows = [it["detail"].get("shadow") for it in clerk.calls(service)]
    assert shadows == [None, ["limit"], ["limit", "odd"]]
    assert service.metrics()['shadow_denials_total{policy="limit"}'] == 2
    assert [len(service.entries(shadow=it)) for it in ("limit", "odd", "catalog-tools")] == [
        2,
        1,
        0,
    ]
    assert [len(service.entries(policy=it)) for it in ("limit", "catalog-tools")] == [0, 3]
    assert service.command("audit", "query", "--shadow=odd", "--json").stdout.count("\n") == 1

    configure(directory, limit("1 per 1h"))
    service.admin("POST", "/reload")
    assert clerk.refund(guard(service, enforcement="advisory"), 1).error_code is None
    last = clerk.calls(service)[-1]
    assert (last["policy_decision"], last["detail"]["error_code"]) == (
        "advisory_deny",
        "LIMIT_REACHED",
    )
