"""An approver's jobs."""

import json
import queue
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from cli.sign_in import Provider
from console.browser import PHONE
from console.conftest import POLICY
from harness import peers, rpc
from harness.catalog import entry, tool
from harness.process import free_port
from harness.upstream import Upstream
from service.controls import REFUNDS, Clerk, configure, decide
from service.example import CATALOG, CHAT

REFUND = {"payment_id": "p1", "amount": 600, "currency": "EUR"}
LEFT_OF_EACH_CHARACTER = """element => {
  const lefts = {}, range = new Range(), texts = document.createNodeIterator(element, 4);
  for (let text; (text = texts.nextNode()); )
    for (let place = 0; place < text.length; place++) {
      range.setStart(text, place);
      range.setEnd(text, place + 1);
      lefts[text.data[place]] = range.getBoundingClientRect().left;
    }
  return lefts;
}"""


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


def oidc(provider):
    roles = {"approver": ["managers"], "auditor": ["audit"]}
    settings = {"issuer": provider.url, "client_id": "operators", "roles": roles}
    return settings | {"groups_claim": "org.teams", "scopes": ["teams"]}


def sign_in_at_provider(person, name):
    person.link("Continue with").click()
    person.page.get_by_label("Account").fill(name)
    person.press("Log in")


def test_a_manager_signs_in_sees_a_request_arrive_and_lets_the_waiting_call_run(
    provider, directory, serve, guard, upstream, browse
):
    configure(directory, POLICY, {"oidc": oidc(provider), "approvals": {"wait_seconds": 20}})
    service, clerk = serve(), Clerk("billing")
    gate = guard(service)
    assert clerk.read_pii(gate) is None
    # Another site than the provider's, as in production.
    manager = browse(f"http://localhost:{service.admin_port}", **PHONE)
    manager.open()
    sign_in_at_provider(manager, "manager")
    manager.sees("Nothing to decide")
    manager.page.evaluate("window.isSamePage = true")

    url = f"http://127.0.0.1:{gate.port}/records"
    steps = [peers.call("payments.refund", REFUND, until_approved=True)]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(peers.run_client, "python-2", url, steps, headers=clerk.headers)
        manager.sees(
            "payments.refund", "billing", "above 500", "amount: 600", "After reading pii data"
        )
        assert manager.page.evaluate("window.isSamePage")
        expect(manager.page).to_have_title("(1) Approvals · Toolgate")
        manager.link("Review").click()
        manager.sees(re.compile(r"amount\s+600\s+currency\s+EUR\s+payment_id\s+p1"), "crm.query")
        assert not waiting.done()
        manager.page.get_by_label("Note").fill("Ticket 4711")
        manager.press("Approve")
        (outcome,) = waiting.result()
    assert outcome["result"]["content"][0]["text"] == "done"
    assert [it["arguments"] for it in upstream.calls()[1:]] == [REFUND]
    manager.sees("The call has gone ahead", "Approved by manager", "Ticket 4711")
    (granted,) = service.own_entries("approval_granted")
    assert granted["detail"]["authorized_by"] == f"{provider.url}#manager"
    assert manager.open("activity").status == 403


def test_a_provider_signs_in_nobody_without_a_role_or_from_another_browser(
    provider, directory, serve, browse
):
    configure(directory, POLICY, {"oidc": oidc(provider)})
    origin = f"http://localhost:{serve().admin_port}"
    stranger = browse(origin)
    stranger.open()
    sign_in_at_provider(stranger, "mallory")
    stranger.sees("None of your groups has a role")

    auditor, callbacks = browse(origin), []
    auditor.page.on("request", lambda it: "callback?" in it.url and callbacks.append(it.url))
    auditor.open("tools", search="crm")
    sign_in_at_provider(auditor, "grace")
    expect(auditor.page).to_have_url(auditor.url("tools", search="crm"))
    stranger.page.goto(callbacks[-1])
    stranger.sees("began in another browser")
    stranger.open("tools")
    stranger.sees("Sign in")


def test_a_webhook_s_link_opens_the_request_and_a_denial_is_shown(directory, serve, guard, browse):
    with Upstream() as hook:
        messages, port = queue.Queue(), free_port()
        hook.on_request(lambda exchange: (messages.put(exchange.json), exchange.respond()))
        approvals = {"webhook": hook.url, "wait_seconds": 0}
        console = {"url": f"http://127.0.0.1:{port}"}
        configure(directory, POLICY, {"approvals": approvals, "console": console})
        service, clerk = serve(admin_port=port), Clerk()
        gate = guard(service)
        clerk.ask(gate)
        message = messages.get(timeout=30)
    assert message["text"].endswith(message["approval"]["url"])
    grace = browse(service)
    grace.page.goto(message["approval"]["url"])
    grace.page.get_by_label("Operator's token").fill("grace")
    grace.press("Sign in")
    grace.page.get_by_label("Note").fill("Refund half.")
    grace.press("Deny")
    grace.sees("Denied. The call did not run.", "Denied by grace", "Refund half.", "were erased")
    assert "Refund half." in clerk.refund(gate, 600).body.decode()
    grace.link("Back to the approvals").click()
    expect(grace.row("Denied", "payments.refund", "grace")).to_be_visible()


def test_an_open_request_shows_that_it_has_expired(directory, serve, guard, sql, browse):
    service = serve()
    request = Clerk().ask(guard(service))
    grace = browse(service).sign_in("grace")
    grace.link("Review").click()
    grace.page.get_by_label("Note").fill("Typed slowly")
    # A refresh leaves the note alone.
    for _ in range(2):
        grace.page.wait_for_event("requestfinished")
    expect(grace.page.get_by_label("Note")).to_have_value("Typed slowly")

    state = json.loads(sql("SELECT state FROM toolgate_approvals"))
    state["expires_at"] = state["requested_at"]
    sql(f"UPDATE toolgate_approvals SET expires_at = 1, state = '{json.dumps(state)}'")
    grace.sees("Expired. Nobody decided in time")
    expect(grace.button("Approve")).to_have_count(0)
    late = grace.post("approval", {"verdict": "approve"}, id=request)
    assert (late.status, "Your decision was not recorded" in late.text()) == (409, True)


def test_of_two_approvers_on_two_replicas_one_decides_and_the_other_is_told(
    each_database, serve, guard, browse
):
    first, second = serve(), serve()
    request = Clerk().ask(guard(first))
    grace, hedy = browse(first).sign_in("grace"), browse(second).sign_in("hedy")
    for person in grace, hedy:
        # Neither page may learn of the other's decision before its own.
        person.page.route("**/approval?*", lambda it: is_refresh(it.request) or it.continue_())
        person.link("Review").click()
        expect(person.button("Deny")).to_be_visible()
    grace.button("Approve").click(no_wait_after=True)
    hedy.button("Deny").click(no_wait_after=True)
    for person in grace, hedy:
        person.sees(re.compile("(Approved|Denied) by"))
    (vote,) = [it["vote"] for it in first.get(f"/approvals/{request}")["needs"]]
    winner, loser = (grace, hedy) if vote["approves"] else (hedy, grace)
    loser.sees("Your decision was not recorded", f"was decided by {vote['by']}")
    expect(winner.page.get_by_role("alert")).to_have_count(0)
    assert len(first.own_entries("approval_granted", "approval_denied")) == 1


def is_refresh(request):
    return "toolgate-refresh" in request.headers


def test_a_page_learns_of_another_s_decision_and_of_an_outage(serve, guard, browse):
    service = serve()
    request = Clerk().ask(guard(service))
    grace = browse(service).sign_in("grace")
    grace.link("Review").click()
    grace.sees("Waiting.")
    service.kill()
    grace.sees("Toolgate does not answer")
    decide(serve(admin_port=service.admin_port), request, who="hedy")
    grace.sees("Approved by hedy")
    expect(grace.button("Approve")).to_have_count(0)
    expect(grace.page.get_by_role("alert")).to_have_count(0)


def test_a_long_queue_is_paged_and_hides_no_other_group_s_request(directory, serve, guard, browse):
    legal = f"""@id("legal") @unless_approved_by("lawyers")
        forbid {REFUNDS} when {{ context.arguments.payment_id == "disputed" }};"""
    configure(directory, POLICY + legal)
    service = serve()
    gate = guard(service)
    requests = [Clerk().ask(gate) for _ in range(60)]
    Clerk().ask(gate, 20, "disputed")
    decide(service, requests.pop(0))

    def listed(person):
        links = person.page.locator(".requests a").all()
        return [link.get_attribute("href").partition("id=")[2] for link in links]

    grace = browse(service).sign_in("grace")
    grace.sees("50+ calls waiting")
    assert listed(grace) == requests[:50]
    grace.link("Next page").click()
    expect(grace.link("Review")).to_have_count(9)
    assert listed(grace) == requests[50:]
    Clerk().ask(gate)
    expect(grace.link("Review")).to_have_count(10)
    browse(service).sign_in("ida").sees("1 call waiting", "disputed")
    for request in requests[:10]:
        decide(service, request)
    grace.sees("50 calls waiting", "No more on this page")


def test_an_approver_sees_all_of_the_largest_and_deepest_call_on_a_phone(
    directory, serve, guard, browse
):
    free = tool("free", inputSchema={"type": "object", "additionalProperties": True})
    catalog = [*CATALOG, entry(free, url=CHAT, server=CATALOG[-1]["server"])]
    (directory / "catalog.json").write_text(json.dumps(catalog))
    rule = '@unless_approved_by("managers") forbid (principal, action, resource);'
    configure(directory, rule)
    service, deep = serve(), "the bottom"
    for _ in range(25):
        deep = {"k": [deep]}
    arguments = {"a": deep, "b": " " * 5000 + "x" * 200_000 + " the end", "c" * 300: ""}
    Clerk().send(guard(service, catalog=catalog), "/chat", rpc.call("free", arguments))
    grace = browse(service, **PHONE).sign_in("grace")
    grace.link("Review").click()
    shown = grace.page.locator(".arguments bdi")
    expect(shown.last).to_be_attached()
    assert {"the bottom", arguments["b"], "c" * 300} < set(shown.all_text_contents())
    is_cut = "it => it.scrollWidth > it.clientWidth + 1 || it.scrollHeight > it.clientHeight + 1"
    assert not grace.page.locator(".arguments :is(dt, dd)").evaluate_all(
        f"all => all.some({is_cut})"
    )
    assert grace.page.evaluate("document.documentElement.scrollWidth") == 360
    assert grace.button("Approve").bounding_box()["y"] > shown.last.bounding_box()["y"]


def test_no_character_reorders_the_numbers_in_an_argument(service, gate, browse):
    Clerk().ask(gate, payment="DE89\u05f3 11 22 \u05d0\u05d1 \u05d2 33 44 \u0661 55")
    grace = browse(service).sign_in("grace")
    grace.link("Review").click()
    lefts = grace.page.locator(".arguments .text").last.evaluate(LEFT_OF_EACH_CHARACTER)
    assert "".join(sorted(set("12345"), key=lefts.get)) == "12345"
    assert lefts["\u05d2"] < lefts["\u05d1"] < lefts["\u05d0"]


def test_an_approver_is_told_what_the_agent_has_read_since_it_asked(service, gate, browse):
    clerk = Clerk()
    clerk.ask(gate)
    clerk.read_pii(gate)
    for _ in range(101):
        clerk.refund(gate, 20)
    grace = browse(service).sign_in("grace")
    grace.link("Review").click()
    grace.sees("It has now also read confidential pii data", "in its latest 100 entries")


def test_an_approver_is_told_of_a_suspension_and_of_changed_policies(
    directory, service, gate, browse
):
    clerk = Clerk()
    clerk.ask(gate)
    grace = browse(service).sign_in("grace")
    grace.link("Review").click()
    service.command("caller", "suspend", clerk.id)
    grace.sees("An operator has suspended this agent")
    configure(directory, POLICY + "// A comment")
    service.admin("POST", "/reload")
    grace.sees("It can only be denied")
    expect(grace.page.locator(".verdicts button")).to_have_text(["Deny"])
    grace.link("Approvals").first.click()
    grace.sees("Void: the policies have changed")


def test_a_request_from_before_a_new_signing_key_can_only_be_denied(
    directory, serve, guard, browse
):
    with serve() as first:
        Clerk().ask(guard(first))
    (directory / "state.db.key").unlink()
    grace = browse(serve("--key-file", "state.db.key")).sign_in("grace")
    grace.link("Review").click()
    grace.sees("The arguments cannot be read")
    expect(grace.page.locator(".verdicts button")).to_have_text(["Deny"])
    grace.press("Deny")
    grace.sees("Denied")
