"""axe, and the keyboard."""

import pytest
from playwright.sync_api import expect

from console.browser import PHONE
from harness.process import wait_until
from service.controls import Clerk, decide
from service.example import Agent


@pytest.fixture
def clerk(service, gate, upstream):
    """A caller whose doings fill every part of every screen."""
    clerk = Clerk("billing")
    upstream.tools[1]["description"] = "Changed."
    clerk.tool_names(gate)
    clerk.read_pii(gate)
    clerk.refund(gate, 5)
    clerk.post_to_chat(gate)
    clerk.denied = clerk.ask(gate, 700)
    decide(service, clerk.denied, "deny")
    clerk.waiting = clerk.ask(gate)
    clerk.settle(service, gate)
    service.command(
        "exception", "add", "crm.repair", "--server=Records", "--reason=r", token="adam"
    )
    service.command("caller", "suspend", Agent("stopped").id, token="adam")
    return clerk


@pytest.mark.parametrize(
    "options", [{}, PHONE | {"color_scheme": "dark"}], ids=["wide-light", "phone-dark"]
)
def test_axe_finds_no_fault_on_any_screen(service, clerk, browse, options):
    grace, adam = browse(service, **options), browse(service, **options).sign_in("adam")
    grace.open()
    faults = grace.faults()
    grace.sign_in("grace")
    wait_until(lambda: "Last seen" in adam.open("callers").text(), "the tallies")
    for person, path, query, dialog in [
        (grace, "approvals", {}, None),
        (grace, "approval", {"id": clerk.waiting}, None),
        (grace, "approval", {"id": clerk.denied}, None),
        (grace, "tools", {}, None),
        (adam, "activity", {}, "Export"),
        (adam, "activity", {"period": "between", "caller": "bill"}, None),
        (adam, "story", {"call": clerk.calls(service)[-1]["call_id"]}, None),
        (adam, "tools", {"done": "grant"}, None),
        (adam, "break-glass", {}, None),
        (adam, "callers", {}, None),
        (adam, "caller", {"id": clerk.id}, "Suspend…"),
        (adam, "policies", {}, None),
    ]:
        person.open(path, **query)
        person.page.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
        faults += person.faults()
        if dialog:
            person.press(dialog)
            faults += person.faults()
    assert faults == []


def test_every_job_can_be_done_by_keyboard(service, gate, clerk, browse):
    grace, adam = browse(service), browse(service)
    for person, token in (grace, "grace"), (adam, "adam"):
        person.open()
        person.type("Operator's token", token + "\n")

    second = clerk.ask(gate, 800)
    grace.sees("2 calls waiting")
    grace.tab_to(grace.link("Review").first)
    clerk.ask(gate, 900)
    grace.sees("3 calls waiting")
    # The list has changed under the focus.
    grace.page.keyboard.press("Enter")
    grace.type("Note", "By\nkeyboard")
    grace.activate(grace.button("Approve"))
    grace.activate(grace.link("Back to the approvals"))
    grace.activate(grace.link("Review").first)
    grace.activate(grace.button("Deny"))
    grace.sees("Denied by grace")
    statuses = [service.get(f"/approvals/{it}")["status"] for it in (clerk.waiting, second)]
    assert statuses == ["approved", "denied"]

    adam.type("When", "One")
    adam.type("Caller", clerk.id + "\n")
    adam.sees("Decisions for billing")
    adam.activate(adam.button("Export"))
    with adam.page.expect_download():
        adam.activate(adam.link("Download the export"))
    adam.page.keyboard.press("Escape")
    adam.activate(adam.page.get_by_text("the chart as a table"))
    adam.activate(adam.page.locator("#chart-table a").first)
    expect(adam.page.get_by_label("When")).to_have_value("between")
    adam.open("activity")
    adam.activate(adam.link("crm.query"))
    adam.activate(adam.link(clerk.id))
    adam.activate(adam.button("Suspend…"))
    adam.page.keyboard.type("Incident\n")
    adam.activate(adam.button("Resume"))
    adam.sees("may call again")
    adam.activate(adam.button("Reset…"))
    adam.activate(adam.button("Clear the labels"))
    adam.sees("holds no label")
    adam.activate(adam.link("Tools").first)
    adam.activate(adam.link("Admit for a while"))
    adam.type("Reason", "Incident\n")
    adam.activate(adam.button("Revoke ehr.read_chart"))
    adam.sees("Break-glass is revoked")
    adam.activate(adam.link("Policies"))
    adam.type("Search", "shadow_only\n")
    expect(adam.page.locator("main pre")).to_have_count(1)
    adam.activate(adam.button("Sign out"))
    adam.sees("You are signed out")
