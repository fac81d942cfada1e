"""An admin's jobs, and the first visit."""

import re
import signal

from playwright.sync_api import expect

from cli.running import Run
from harness import client, rpc, tools
from harness.catalog import entry, tool
from harness.process import Process, wait_until
from harness.service import OPERATOR_TOKEN, PERMIT_ALL
from harness.upstream import Upstream
from service.controls import Clerk

LINK = r"(http://\S+)/console/sign-in/link\S+"


def test_run_s_link_signs_a_new_user_in_once_and_a_call_appears(toolgate, browse):
    with Upstream([tool("lookup")]) as server:
        toolgate.deploy([entry(tool("lookup"), url=server.url)], PERMIT_ALL)
        with Run(toolgate, env={"TOOLGATE_OPERATOR_TOKEN": ""}) as run:
            link = re.search(LINK, run.log)
            user, latecomer = browse(link[1]), browse(link[1])
            # As a terminal's preview would.
            assert latecomer.context.request.get(link[0]).status == 200
            user.page.goto(link[0])
            expect(user.row("Catalog loaded")).to_be_visible()
            user.page.evaluate("window.isSamePage = true")
            assert client.post(run.port, rpc.call("lookup", {})).error_code is None
            expect(user.row("Allowed", "lookup")).to_be_visible()
            expect(user.page.locator(".chart rect.good")).to_have_count(1)
            assert user.page.evaluate("window.isSamePage")
            user.link("lookup").click()
            user.sees("The call", "Allowed", "rules.cedar#1", "security-team")
            latecomer.page.goto(link[0])
            latecomer.sees("This link has been used")

        # Another process on the same store does not honour that sign-in.
        listen = ["--listen=127.0.0.1:0", f"--admin-listen=127.0.0.1:{run.admin_port}"]
        with Process([tools.TOOLGATE, "serve", *listen], cwd=toolgate.directory) as service:
            service.wait_for_port(run.admin_port)
            user.open("activity")
            user.sees("Your sign-in has ended", "Nobody can sign in yet")


def test_the_demo_has_traffic_drift_and_a_refund_that_runs_once_approved(browse, tmp_path):
    env = {"PYTHONPATH": str(tools.ROOT / "tests"), "TMPDIR": str(tmp_path)}
    with Process(
        [tools.program("python"), tools.ROOT / "scripts/console_demo.py"], env=env
    ) as demo:
        link = re.search(LINK, demo.wait_for_log("Ctrl-C").log)
        user = browse(link[1])
        user.page.goto(link[0])
        expect(user.row("Allowed", "find_order").first).to_be_visible()
        user.link("Tools").click()
        expect(user.row("sales_report", "Blocked")).to_be_visible()
        user.link("Approvals").click()
        user.link("Review").click()
        user.press("Approve")
        demo.wait_for_log("The large refund has run.")
        assert demo.stop(signal.SIGINT) == 0, demo.log
    assert not list(tmp_path.iterdir())


def test_an_admin_admits_a_drifted_tool_and_revokes_that(service, gate, upstream, agent, browse):
    upstream.tools[0]["description"] = "Changed."
    assert "crm.query" not in agent.tool_names(gate)
    wait_until(lambda: service.get("/catalog/drift")["blocks"], "the report")
    assert agent.read_pii(gate) == "CATALOG_DRIFT"
    adam = browse(service).sign_in("adam")
    adam.link("Activity").click()
    expect(adam.row("crm.query", "Refused", "The server has changed the tool")).to_be_visible()
    adam.link("Tools").click()
    expect(adam.row("crm.query", "description", "Blocked")).to_be_visible()
    adam.link("Admit for a while").click()
    adam.page.get_by_label("Reason").fill("Incident 4711")
    adam.page.get_by_text("For a tool that is not in the catalog").click()
    adam.page.get_by_label("It needs a business").check()
    adam.press("Grant")
    adam.sees("Nothing was granted", "keeps the catalog's labels")
    adam.page.get_by_label("It needs a business").uncheck()
    adam.press("Grant")
    expect(adam.row("crm.query", "Every caller", "Incident 4711", "adam")).to_be_visible()
    assert agent.read_pii(gate) is None

    adam.press("Revoke")
    adam.sees("Break-glass is revoked")
    assert agent.read_pii(gate) == "CATALOG_DRIFT"
    details = [it["detail"] for it in service.own_entries("exception_added", "exception_revoked")]
    assert [(it["authorized_by"], it["authorized_by_verified"]) for it in details] == [
        ("adam", True)
    ] * 2
    adam.link("Activity").click()
    expect(adam.row("Break-glass", "crm.query", "By adam")).to_have_count(2)


def test_break_glass_needs_a_stated_name_and_a_whole_id(service, gate, agent, browse):
    agent.read_pii(gate)
    admin = browse(service).sign_in(OPERATOR_TOKEN)
    wait_until(lambda: agent.subject in admin.open("break-glass", tool="crm.repair").text(), "it")
    admin.page.get_by_label("Server").select_option(index=1)
    admin.page.get_by_label("Reason").fill("Incident")
    admin.page.get_by_label("Your name").fill("on-call")
    admin.page.get_by_label("Only for this caller").fill(agent.subject)
    admin.press("Grant")
    admin.sees(f"whole id, such as {agent.id}")
    admin.page.get_by_label("Only for this caller").fill(agent.id)
    admin.press("Grant")
    expect(admin.row("crm.repair", agent.subject, "on-call (stated)")).to_be_visible()


def test_an_admin_sees_a_caller_s_reads_and_limits_and_suspends_it(
    each_store, service, gate, browse
):
    clerk = Clerk("Billing/../Émile 100%")
    assert [clerk.read_pii(gate), clerk.refund(gate, 412.5).error_code] == [None, None]
    adam = browse(service).sign_in("adam")
    wait_until(
        lambda: adam.open("callers", search="éMILE 100%") and adam.row("pii").count(), "tallies"
    )
    adam.link(clerk.subject).click()
    adam.sees("holds the labels pii confidential", "crm.query pii", "412.5 of 5,000")

    adam.press("Suspend…")
    adam.page.get_by_label("Reason").fill("Incident 7")
    adam.press("Suspend the caller")
    adam.sees("by adam: Incident 7")
    assert clerk.read_pii(gate) == "CALLER_SUSPENDED"
    adam.press("Resume")
    adam.sees("may call again")
    assert clerk.post_to_chat(gate) == "POLICY_DENY"
    adam.press("Reset…")
    adam.press("Clear the labels")
    adam.sees("holds no label")
    assert clerk.post_to_chat(gate) is None
    adam.link("All its activity").click()
    expect(adam.row("By adam")).to_have_count(3)
    kinds = "caller_suspended", "caller_resumed", "session_end"
    entries = [it for it in service.entries() if it["entry_type"] in kinds]
    assert [(it["entry_type"], it["detail"]["authorized_by"]) for it in entries] == [
        (kind, "adam") for kind in kinds
    ]


def test_policies_show_what_a_shadow_rule_and_an_advisory_proxy_would_refuse(
    service, guard, agent, browse
):
    gate, small, large = guard(service), Clerk("small-spender"), Clerk("large-spender")
    assert [small.refund(gate, 5).error_code, large.refund(gate, 50).error_code] == [None, None]
    assert Clerk.refund(agent, guard(service, enforcement="advisory"), 50).error_code is None
    adam = browse(service).sign_in("adam")
    wait_until(lambda: "Advisory proxies" in adam.open("policies").text(), "the tallies")
    shadow = adam.page.locator("section", has_text="Shadow only")
    expect(shadow).to_contain_text('lessThan(decimal("10.0"))')
    expect(adam.row()).to_contain_text(["small-spender"])
    shadow.get_by_role("link", name="1", exact=True).click()
    adam.sees("Calls that the shadow rule no-small-refunds would have refused")
    expect(adam.page.locator(".entries tbody tr")).to_have_text([re.compile("small-spender")])
    adam.link("Policies").click()
    adam.link("1 request").click()
    expect(adam.row("Advisory refusal", agent.subject)).to_have_count(1)
