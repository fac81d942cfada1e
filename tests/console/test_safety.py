"""Agents' text, other sites, and the sign-in's cookie."""

import json

import pytest
from playwright.sync_api import expect

from cli.pki import Authority
from console.conftest import POLICY
from harness import client
from harness.process import wait_until
from harness.upstream import Upstream
from service.controls import OPERATORS, Clerk, configure

MARKUP = (
    "\"'></a></title></textarea>"
    "<img id=planted src=//127.0.0.1:9/ onerror=alert(1)><script>alert(2)</script>"
)
DISGUISED = "\u202eEUR\u200b\u3164\U000e0041"


@pytest.mark.parametrize("has_policy", [True, False], ids=["with-csp", "without-csp"])
def test_markup_stays_text_on_every_screen(service, gate, browse, has_policy):
    clerk = Clerk(MARKUP + "\u202e")
    assert clerk.call(gate, MARKUP + "\u202e") == "TOOL_NOT_IN_CATALOG"
    denied, waiting = clerk.ask(gate), clerk.ask(gate, payment=f"{MARKUP}\n{DISGUISED}")
    grace = browse(service, bypass_csp=not has_policy).sign_in("grace")
    adam = browse(service, bypass_csp=not has_policy).sign_in("adam")
    (caller,) = {it["detail"]["caller"] for it in service.entries(tool="payments.refund")}
    reason = MARKUP + DISGUISED
    answers = [
        grace.post("approval", {"verdict": "deny", "note": reason}, id=denied),
        adam.post("break-glass", {"tool": MARKUP, "server": "Records", "reason": reason}),
        adam.post("caller", {"action": "suspend", "reason": reason}, id=caller),
    ]
    assert [it.status for it in answers] == [303] * 3
    assert clerk.read_pii(gate) == "CALLER_SUSPENDED"
    wait_until(lambda: "Last seen" in adam.open("callers").text(), "the tallies")
    entries = service.get("/audit/entries")["entries"]
    stories = [it["position"] for it in entries if "planted" in json.dumps(it)]

    for person, path, query in [
        (grace, "approvals", {}),
        (grace, "approval", {"id": denied}),
        (adam, "activity", {}),
        (adam, "activity", {"caller": reason, "tool": reason, "shadow": reason}),
        (adam, "tools", {"search": reason}),
        (adam, "break-glass", {"tool": reason}),
        (adam, "callers", {}),
        (adam, "caller", {"id": caller}),
        (adam, "policies", {"rule": reason}),
        *((adam, "story", {"entry": position}) for position in stories),
        (grace, "approval", {"id": waiting}),
    ]:
        html = person.open(path, **query).text()
        assert "planted" in html and not set(html) & set(DISGUISED.replace("EUR", "")), path
        assert person.page.locator("#planted, body script").count() == 0, path
    shown = grace.page.locator(".arguments .text").last
    assert shown.text_content() == f"{MARKUP}↵U+202EEURU+200BU+3164U+E0041"
    expect(shown.locator("mark")).to_have_count(5)


def test_a_page_of_another_origin_changes_and_frames_nothing(service, gate, browse):
    request = Clerk().ask(gate)
    grace = browse(service).sign_in("grace")
    token = grace.page.locator("[name=form_token]").get_attribute("value")
    target = grace.url("approval", id=request)
    # Another port of the same host gets the cookie. It even knows the form's token.
    with Upstream() as site:
        page = f"""<iframe src="{target}"></iframe><form method=post action="{target}">
            <input name=form_token value={token}><button name=verdict value=approve>Win</button>"""
        site.on_request(lambda it: it.respond(page, headers={"content-type": "text/html"}))
        other = grace.context.new_page()
        other.goto(f"http://127.0.0.1:{site.port}/")
        assert "payments.refund" not in other.frames[1].content()
        other.get_by_role("button").click()
        expect(other.locator("main")).to_contain_text("came from another site")
    form = {"verdict": "approve"}
    attempts = [
        grace.post("approval", form, {"origin": "http://127.0.0.1:9"}, id=request),
        grace.post("approval", form, {"origin": "null"}, id=request),
        grace.post("approval", form | {"form_token": ""}, id=request),
        grace.post("sign-out", {"form_token": "00"}),
        grace.post("sign-in", {"token": "adam"}, {"sec-fetch-site": "cross-site"}),
    ]
    assert [it.status for it in attempts] == [403] * 5
    api = grace.context.request.post(f"{grace.origin}/approvals/{request}/approve")
    assert api.status == 401
    assert service.get(f"/approvals/{request}")["status"] == "pending"
    assert grace.post("approval", form, {"origin": grace.origin}, id=request).status == 303


def test_a_sign_in_holds_and_ends_on_every_replica(each_database, serve, sql, browse):
    first, second = serve(), serve()
    adam = browse(first).sign_in("adam")
    (cookie,) = [it for it in adam.context.cookies() if it["name"] != "toolgate-zone"]
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Lax")
    assert adam.page.evaluate("document.cookie").count("=") == 1
    assert cookie["value"][:64] not in sql("SELECT id FROM toolgate_sign_ins") + first.log

    def status_with_cookie(service):
        headers = {"cookie": f"{cookie['name']}={cookie['value']}"}
        return client.get(service.admin_port, "/console/tools", headers).read().status

    assert status_with_cookie(second) == 200
    adam.press("Sign out")
    adam.sees("You are signed out")
    assert [status_with_cookie(first), status_with_cookie(second)] == [303, 303]
    adam.page.get_by_label("Operator's token").fill("no-token")
    adam.press("Sign in")
    adam.sees("This is no operator's token")


def test_a_sign_in_follows_its_operator_s_roles_and_expires(directory, serve, sql, browse):
    service = serve()
    adam, grace = browse(service).sign_in("adam"), browse(service).sign_in("grace")
    service.stop()
    demoted = [it | {"roles": ["auditor"]} for it in OPERATORS if it["name"] != "grace"]
    configure(directory, POLICY, {"operators": demoted, "console": {"sign_in_expiry": "1s"}})
    service = serve("--idle-expiry=1s", admin_port=service.admin_port)
    grace.sees("Your sign-in has ended")
    assert [adam.open(it).status for it in ("break-glass", "tools")] == [403, 200]

    audrey = browse(service)
    audrey.open()
    audrey.page.get_by_label("Operator's token").fill("audrey")
    audrey.press("Sign in")
    audrey.sees("Your sign-in has ended")
    wait_until(lambda: sql("SELECT count(*) FROM toolgate_sign_ins") == "2", "the sweep")


def test_over_tls_the_cookie_is_secure_and_for_this_host_alone(serve, browse, tmp_path):
    leaf = Authority(tmp_path).issue().file
    service = serve("--admin-tls-cert", leaf, "--admin-tls-key", leaf)
    adam = browse(f"https://localhost:{service.admin_port}", ignore_https_errors=True).sign_in(
        "adam"
    )
    (cookie,) = [it for it in adam.context.cookies() if it["name"] != "toolgate-zone"]
    assert cookie["secure"] and cookie["name"].startswith("__Host-")


def test_off_loopback_no_cookie_is_given_for_plain_http(service):
    def sign_in(origin):
        options = {"path": "/console/sign-in", "host": "toolgate.example"}
        return client.post(service.admin_port, "token=adam", {"origin": origin}, **options)

    assert "needs HTTPS" in sign_in("http://toolgate.example").body.decode()
    assert "; Secure" in sign_in("https://toolgate.example").headers["set-cookie"]
