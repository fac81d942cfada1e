"""An auditor's jobs."""

import json
import re
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from playwright.sync_api import expect

from console.conftest import POLICY
from harness import rpc
from harness.process import wait_until
from service.clock import Clock
from service.controls import Clerk, configure, decide, race
from service.example import Agent

ZONE = ZoneInfo("Asia/Kathmandu")


def totals(person):
    return [
        int(it.replace(",", "")) for it in person.page.locator(".totals strong").all_inner_texts()
    ]


def test_an_auditor_finds_one_caller_s_local_day_and_exports_it(serve, guard, browse, tmp_path):
    ada, bob = Clerk("ada"), Clerk("bob")
    midnight = (datetime.now(ZONE) - timedelta(days=3)).replace(hour=0, minute=0, second=0)
    # Ada calls just before the day, twice in it, and just after it.
    for minutes, amount in (-10, 11), (5, 12), (24 * 60 - 10, 13), (24 * 60 + 5, 14):
        offset = midnight + timedelta(minutes=minutes) - datetime.now(UTC)
        with serve(env=Clock(tmp_path, f"{offset.total_seconds():+.0f}").env) as past:
            gate = guard(past)
            assert [it.refund(gate, amount).error_code for it in (ada, bob)] == [None, None]
    service = serve()
    audrey = browse(service).sign_in("audrey")
    wait_until(lambda: audrey.open("callers") and audrey.row().count() == 2, "the tallies")

    audrey.link("Activity").click()
    audrey.page.get_by_label("When").select_option("day")
    audrey.page.get_by_label("Day", exact=True).fill(f"{midnight:%Y-%m-%d}")
    audrey.page.get_by_label("Caller", exact=True).fill("ada")
    audrey.press("Search")
    audrey.link(ada.id).click()
    calls = audrey.row("payments.refund", "ada", "catalogued by security-team")
    expect(calls).to_have_count(2)
    assert audrey.page.locator(".entries tbody tr").count() == 2
    assert re.findall(r"(\d\d):\d\d:\d\d", " ".join(calls.all_inner_texts())) == ["23", "00"]
    assert totals(audrey) == [2, 0, 0, 0]

    colleague = browse(service, timezone_id="America/Denver").sign_in("audrey")
    colleague.page.goto(audrey.page.url)
    expect(colleague.row("payments.refund")).to_have_count(2)

    audrey.press("Export")
    with audrey.page.expect_download() as download:
        audrey.link("Download the export").click()
    key = service.get("/audit/public-key")["public_key"]
    verified = service.command("audit", "verify", download.value.path(), "--public-key", key)
    assert verified.returncode == 0, verified.stdout
    sessions = map(json.loads, download.value.path().read_text().splitlines())
    entries = [entry for session in sessions for entry in session["entries"]]
    assert {it["detail"]["caller"] for it in entries} == {ada.id}
    assert sum(it["entry_type"] == "tool_call" for it in entries) >= 2
    assert audrey.open("export", caller="nobody").status == 404


def test_an_auditor_can_change_nothing_and_sees_no_arguments(service, gate, browse):
    clerk = Clerk()
    request = clerk.ask(gate, payment="a-secret-payment")
    terms = ["--server=Records", "--reason=r"]
    added = service.command("exception", "add", "x", *terms, "--json", token="adam")
    service.command("caller", "suspend", "someone", token="adam")
    before = service.entries()
    audrey = browse(service).sign_in("audrey")
    for path, query in [
        ("approval", {"id": request}),
        ("tools", {}),
        ("caller", {"id": clerk.id}),
        ("caller", {"id": "someone"}),
    ]:
        assert "a-secret-payment" not in audrey.open(path, **query).text()
        expect(audrey.page.locator("main form[method=post] button")).to_have_count(0)
    attempts = [
        audrey.post("approval", {"verdict": "approve"}, id=request),
        audrey.post("approval", {"verdict": "deny"}, id=request),
        audrey.post("break-glass", {"tool": "y", "server": "Records", "reason": "r"}),
        audrey.post("tools", {"exception": json.loads(added.stdout)["exceptions"][0]["id"]}),
        audrey.post("caller", {"action": "suspend"}, id=clerk.id),
        audrey.post("caller", {"action": "resume"}, id="someone"),
        audrey.post("caller", {"action": "reset", "session": clerk.session(service)}, id=clerk.id),
    ]
    assert [it.status for it in attempts] == [403] * 7
    assert service.entries() == before


def test_an_approver_reads_no_evidence_even_through_a_failed_form(service, gate, browse):
    clerk = Clerk()
    request = clerk.ask(gate)
    ida = browse(service).sign_in("ida")
    ida.sees("No call is waiting")
    answers = [
        ida.post("approval", {"verdict": "approve"}, id=request),
        ida.post("tools", {"exception": "x"}),
        ida.post("caller", {"action": "suspend"}, id=clerk.id),
        ida.post("break-glass", {"definition": "{"}),
    ]
    for path in "activity", "story", "export", "tools", "callers", "caller", "policies", "approval":
        query = {"id": request, "call": clerk.calls(service)[0]["call_id"]}
        answers.append(ida.context.request.get(ida.url(path, **query)))
    assert {(it.status, "Not allowed" in it.text()) for it in answers} == {(403, True)}


def test_a_call_s_story_has_its_approval_and_its_result(directory, serve, guard, upstream, browse):
    card = [{"builtin": "payment_card", "results": "mask"}]
    configure(directory, POLICY, detectors=card)
    service, clerk = serve(), Clerk()
    gate = guard(service, detectors=card)
    decide(service, clerk.ask(gate))
    upstream.call_result = rpc.text_result("4111111111111111")
    assert clerk.refund(gate, 600).error_code is None
    clerk.settle(service, gate)
    asked, ran = (it["call_id"] for it in clerk.calls(service))
    audrey = browse(service).sign_in("audrey")
    audrey.page.get_by_label("Call id").fill(f" {asked} ")
    audrey.press("Search")
    expect(audrey.row()).to_have_count(2)
    audrey.link("payments.refund").first.click()
    audrey.sees("Needs approval", "APPROVAL_REQUIRED", re.compile(r"Approved.*By\s+grace", re.S))
    wait_until(lambda: "repeated" in audrey.open("story", call=asked).text(), "the mentions")
    steps = audrey.page.locator(".steps").inner_text()
    audrey.open("story", call=ran)
    assert audrey.page.locator(".steps").inner_text() == steps
    audrey.sees(
        "grace, ", "for the rule large", "Redacted", "payment_card in", "confidential, from"
    )
    audrey.sees(service.own_entries("bundle_loaded")[0]["detail"]["bundle_hash"])
    assert audrey.open("story", call="none").status == 404


def test_the_counts_are_the_summary_s_whichever_replica_counts_or_dies(
    each_store, directory, serve, guard, browse
):
    configure(directory, POLICY, {"refusals_per_minute": 10_000})
    services = [serve(), serve()]
    gate, agents = guard(services[0]), [Clerk(), Agent()]
    for _ in range(3):
        race(100, lambda n: Clerk.refund(agents[n % 2], gate, 1 + n % 20))
        services.pop().kill()
        services.append(serve())
    summary = services[0].get("/audit/summary")
    assert summary["total"] == {"allow": 150, "deny": 150, "redact": 0, "advisory_deny": 0}
    audrey = browse(services[1]).sign_in("audrey")
    wait_until(lambda: audrey.open("activity") and sum(totals(audrey)) >= 300, "the tallies")
    for query, expected in [
        ({"period": "15m"}, [150, 150]),
        ({"period": "all"}, [150, 150]),
        ({"period": "30d", "tool": "payments.refund"}, [150, 150]),
        ({"caller": agents[0].id}, [150, 0]),
        ({"rule": "financial-needs-finance"}, [0, 150]),
        ({"shadow": "no-small-refunds"}, [75, 0]),
    ]:
        audrey.open("activity", **query)
        assert totals(audrey)[:2] == expected, query
    assert len(services[0].entries(shadow="no-small-refunds")) == 75

    audrey.open("activity", outcome="deny")
    stories = []
    for page in range(3):
        expect(audrey.row("Refused")).to_have_count(50)
        stories += audrey.page.locator(".entries a.name").evaluate_all(
            "all => all.map(it => it.href)"
        )
        if page < 2:
            audrey.page.goto(audrey.origin + audrey.link("Older").get_attribute("href"))
    assert len(set(stories)) == 150


def test_retention_deletes_old_counts_and_callers(each_database, serve, guard, sql, tmp_path):
    def rows():
        tables = "toolgate_tallies", "toolgate_seen_callers"
        return [int(sql(f"SELECT count(*) FROM {table}")) for table in tables]

    with serve(env=Clock(tmp_path, "-3d").env) as past:
        Clerk().refund(guard(past), 20)
        wait_until(lambda: all(rows()), "the tallies")
    serve("--retention=1s")
    wait_until(lambda: not any(rows()), "retention")


def test_a_wrong_address_gets_an_explanation(service, browse):
    audrey = browse(service).sign_in("audrey")
    for query, status, text in [
        ({"period": "day", "day": "2026-02-30"}, 422, "Choose a day"),
        ({"period": "between", "since": "2026-03-02", "until": "2026-03-01"}, 422, "must begin"),
        ({"outcome": "maybe"}, 422, "Choose an outcome"),
        ({"before": "x"}, 422, "damaged"),
        ({"before": -(2**63)}, 200, "Nothing matches"),
        (
            {"period": "between", "since": "0001-01-01", "until": "9999-12-30"},
            200,
            "Policies loaded",
        ),
        ({"period": "between", "until": "1900-01-01"}, 200, "Nothing matches"),
        ({"caller": "\0%_'"}, 200, "Nothing matches"),
    ]:
        assert audrey.open("activity", **query).status == status, query
        audrey.sees(text)
    assert audrey.open("nowhere").status == 404
