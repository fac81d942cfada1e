"""Named operators, their roles, and the description of the routes."""

import hashlib
import json
import re
import urllib.request

import jsonschema
import jwt
import pytest

from cli.sign_in import Provider
from harness import client, tools
from harness.process import Process, free_port, run, wait_until
from harness.service import OPERATOR_TOKEN
from service.clock import Clock
from service.controls import LARGE_REFUNDS, Clerk
from service.example import RECORDS, startup_failure

ADMINS, READERS, OPERATORS = {"admin"}, {"admin", "auditor"}, {"admin", "auditor", "approver"}
ACCESS = {
    ("POST", "/catalog/exception"): ADMINS,
    ("GET", "/catalog/exception"): READERS,
    ("DELETE", "/catalog/exception/{id}"): ADMINS,
    ("GET", "/catalog/drift"): READERS,
    ("GET", "/approvals"): OPERATORS,
    ("GET", "/approvals/{id}"): OPERATORS,
    ("POST", "/approvals/{id}/approve"): {"approver"},
    ("POST", "/approvals/{id}/deny"): {"approver"},
    ("POST", "/callers/{id}/suspend"): ADMINS,
    ("POST", "/callers/{id}/resume"): ADMINS,
    ("GET", "/callers/suspended"): READERS,
    ("GET", "/sessions"): READERS,
    ("POST", "/sessions/{id}/reset"): ADMINS,
    ("POST", "/sessions/{id}/close"): ADMINS,
    ("GET", "/sessions/{id}/trace-claim"): READERS,
    ("GET", "/audit/export"): READERS,
    ("GET", "/audit/entries"): READERS,
    ("GET", "/audit/summary"): READERS,
    ("GET", "/audit/public-key"): READERS,
    ("POST", "/reload"): ADMINS,
    ("GET", "/operator"): OPERATORS,
    ("GET", "/operator/sign-in"): None,
    ("GET", "/openapi.json"): None,
}
EXCEPTION = {"tool_names": ["crm.repair"], "server_identity": {"url": RECORDS}, "reason": "why"}


def token_of(role):
    return f"the-token-of-the-{role}"


def named(role, **keys):
    digest = hashlib.sha256(token_of(role).encode()).hexdigest()
    return {"name": f"an-{role}", "token_sha256": digest, "roles": [role]} | keys


def oidc(provider, **keys):
    roles = {"admin": ["security"], "auditor": ["audit"]}
    settings = {"issuer": provider.url, "client_id": "operators", "scopes": ["teams"]}
    return settings | {"groups_claim": "org.teams", "roles": roles} | keys


@pytest.fixture(scope="module")
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def serve_with(serve, directory):
    def serve_with(env=None, **settings):
        (directory / "toolgate.yaml").write_text(json.dumps({"service": settings}))
        return serve(env=env)

    return serve_with


@pytest.fixture
def service(serve_with, provider, directory):
    (directory / "policies/refunds.cedar").write_text(LARGE_REFUNDS)
    operators = [named(role, groups=["managers"]) for role in OPERATORS]
    return serve_with(operators=operators, oidc=oidc(provider))


def login(service, who):
    """Runs `operator login`, with a browser that follows redirects."""
    command = [tools.TOOLGATE, "operator", "login", "--port", free_port()]
    with Process(command, env=service.command_env | {"TOOLGATE_OPERATOR_TOKEN": ""}) as process:
        url = re.search(r"http://\S+", process.wait_for_log("code_challenge").log)[0]
        browser = urllib.request.build_opener(
            urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
        )
        callback = f"http://127.0.0.1:{command[-1]}/callback"
        browser.open(f"{callback}?code=forged&state=forged").close()
        browser.open(f"{url}&login_hint={who}").close()
        assert process.wait() == 0, process.log
        return process.log.splitlines()[-1]


def test_every_route_is_tried_with_every_role_and_with_none(service, gate, agent):
    description = client.get(service.admin_port, "/openapi.json").json
    paths = description["paths"]
    assert {(method.upper(), path) for path in paths for method in paths[path]} == ACCESS.keys()
    holders = [(token_of(role), role) for role in OPERATORS] + [(OPERATOR_TOKEN, "admin")]
    holders += [(login(service, "grace"), "auditor"), (login(service, "mallory"), "no role")]

    def request(method, path):
        """One that succeeds, for whoever may make it."""
        agent.read_pii(gate)
        session, body = agent.session(service), EXCEPTION | {"authorized_by": "someone"}
        if path.endswith("claim"):
            service.admin("POST", f"/sessions/{session}/close")
        if method == "DELETE":
            session = service.admin("POST", "/catalog/exception", body).json["exceptions"][0]["id"]
        if path.startswith("/approvals/"):
            session = Clerk().ask(gate)
        if path.endswith("resume"):
            service.admin("POST", f"/callers/{session}/suspend")
        query = f"?session_id={session}" if path == "/audit/export" else ""
        return method, path.replace("{id}", session) + query, body

    for (method, path), roles in ACCESS.items():
        operation = paths[path][method.lower()]
        assert {role for it in operation["security"] for role in it["operator"]} == (roles or set())
        for token, role in [*holders, ("unknown", "INVALID"), (None, "MISSING")]:
            _, url, body = request(method, path)
            before = service.get("/audit/entries")["next"]
            headers = {"authorization": f"Bearer {token}"} if token else {}
            answer = client.post(service.admin_port, body, headers, method=method, path=url)
            if roles is None or role in roles:
                assert str(answer.status) in operation["responses"], (url, role, answer)
            else:
                bad_token = (401, f"{role}_BEARER_TOKEN")
                expected = bad_token if role.isupper() else (403, "ROLE_REQUIRED")
                assert (answer.status, answer.json["error_code"]) == expected, (url, role)
                assert service.get("/audit/entries")["next"] == before
            described = operation["responses"].get(str(answer.status))
            content = (described or operation["responses"]["default"])["content"]
            schema = content["application/json"]["schema"]
            schema = {"allOf": [schema], "components": description["components"]}
            jsonschema.validate(answer.json, schema)


def test_the_description_in_the_docs_is_the_one_that_is_served(service):
    kept = json.loads((tools.ROOT / "docs/openapi.json").read_text())
    assert kept == service.get("/openapi.json"), "save GET /openapi.json as docs/openapi.json"


def test_routes_are_off_without_any_operator(serve, serve_with):
    off = serve(env={"TOOLGATE_OPERATOR_TOKEN": ""})
    for method, path in (route for route, roles in ACCESS.items() if roles):
        assert off.admin(method, path.replace("{id}", "1")).json["error_code"] == "ADMIN_DISABLED"
    assert off.ready and client.get(off.admin_port, "/healthz").status == 200
    assert "16 characters" in startup_failure(serve, env={"TOOLGATE_OPERATOR_TOKEN": "short"})

    made = json.loads(run([tools.TOOLGATE, "operator", "token", "--json"]).stdout)
    ada = {"name": "ada", "token_sha256": made["token_sha256"], "roles": ["auditor"]}
    for shared in "", made["token"]:
        service = serve_with({"TOOLGATE_OPERATOR_TOKEN": shared}, operators=[ada])
        whoami = service.command("operator", "whoami", "--json", token=made["token"])
        assert json.loads(whoami.stdout) == {"name": "ada", "roles": ["auditor"], "groups": []}
        assert service.admin("GET", "/sessions", token=made["token_sha256"]).status == 401


def test_evidence_says_who_acted_and_whether_that_was_verified(service, provider, gate, agent):
    add = ["exception", "add", "crm.repair", "--server=Records", "--reason=why"]
    assert "MISSING_FIELD" in service.command(*add).stderr
    for token, stated, expected in [
        (OPERATOR_TOKEN, "an-admin", ("an-admin", False, None)),
        (token_of("admin"), None, ("an-admin", True, None)),
        (token_of("admin"), "the-ceo", ("an-admin", True, "the-ceo")),
        (login(service, "ada"), None, (f"{provider.url}#ada", True, None)),
    ]:

        def act(*arguments, token=token, stated=stated):
            who = ["--authorized-by", stated] if stated else []
            done = service.command(*arguments, *who, "--json", token=token)
            assert done.returncode == 0, done.stderr
            return json.loads(done.stdout)

        agent.read_pii(gate)
        before = service.get("/audit/entries")["next"]
        (exception,) = act(*add)["exceptions"]
        (note,) = act("session", "close", agent.session(service))["gateway"]["catalog_exceptions"]
        act("session", "reset", agent.session(service))
        act("exception", "revoke", exception["id"])
        entries = [it["entry"] for it in service.get("/audit/entries", after=before)["entries"]]
        details = [it["detail"] for it in entries if it["entry_type"] != "session_start"]
        names = "authorized_by", "authorized_by_verified", "on_behalf_of"
        assert [tuple(map(detail.get, names)) for detail in details] == [expected] * 4
        assert (note["authorized_by"], note.get("authorized_by_verified", False)) == expected[:2]


def test_only_the_providers_own_id_tokens_for_this_client_are_taken(
    service, serve_with, provider, directory
):
    token = login(service, "ada")
    assert service.admin("GET", "/operator", token=token).json == {
        "name": f"{provider.url}#ada",
        "roles": ["admin"],
        "groups": ["chess", "security"],
    }
    claims = jwt.decode(token, options={"verify_signature": False})
    key_id = {"kid": jwt.get_unverified_header(token)["kid"]}
    head, _, signature = token.split(".")
    with Provider() as impostor:
        foreign = login(serve_with(oidc=oidc(impostor)), "ada")
    for wrong in [
        foreign,
        login(serve_with(oidc=oidc(provider, client_id="another")), "ada"),
        provider.header("https://operators").get("authorization").split()[1],
        f"{head}.{login(service, 'mallory').split('.')[1]}.{signature}",
        jwt.encode(claims, None, "none", key_id),
        jwt.encode(claims, b"operators" * 4, "HS256", key_id),
    ]:
        assert service.admin("GET", "/operator", token=wrong).status == 401

    later = serve_with(Clock(directory, "+2h").env, oidc=oidc(provider))
    assert "Expired" in later.admin("GET", "/operator", token=token).json["error"]


def test_a_provider_that_is_down_or_has_a_new_key_costs_no_restart(serve_with):
    with Provider() as provider:
        service = serve_with(oidc=oidc(provider))
        old = login(service, "ada")
    refusal = service.admin("GET", "/operator", token=old)
    assert (refusal.status, refusal.json["error_code"]) == (503, "IDENTITY_PROVIDER_UNAVAILABLE")
    assert service.admin("GET", "/sessions").status == 200
    for _ in range(2):
        with Provider(provider.port):
            new = login(service, "ada")
            wait_until(
                lambda new=new: service.admin("GET", "/operator", token=new).status == 200, "keys"
            )
            assert service.admin("GET", "/operator", token=old).status == 401
            old = new


@pytest.mark.parametrize(
    ("settings", "named_key"),
    [
        ({"operators": [named("admin", token_sha256="the-token")]}, "[0].token_sha256"),
        ({"operators": [named("admin"), named("admin", name="b")]}, "[1].token_sha256"),
        ({"operators": [named("admin", roles=[])]}, "[0].roles"),
        ({"operators": [named("admin", roles=["root"])]}, "root"),
        ({"operators": [named("admin", name="a\nb")]}, "[0].name"),
        ({"oidc": {"issuer": "http://a.example", "client_id": "c", "roles": {}}}, "oidc.issuer"),
        ({"oidc": {"issuer": "https://a.example", "client_id": "c", "roles": {}}}, "oidc.roles"),
    ],
)
def test_a_wrong_setting_is_named(serve_with, settings, named_key):
    assert named_key in startup_failure(serve_with, **settings)


def test_a_failure_has_the_code_of_its_cause(service, sql, gate, agent):
    def code(*request):
        return service.admin(*request).json["error_code"]

    assert code("POST", "/catalog/exception", {"reason": "missing field"}) == "MISSING_FIELD"
    assert code("POST", "/catalog/exception", EXCEPTION | {"tool_names": 1}) == "INVALID_FIELD"
    assert code("GET", "/audit/export") == "INVALID_FIELD"
    agent.read_pii(gate)
    session = agent.session(service)
    service.admin("POST", f"/sessions/{session}/close")
    sql("UPDATE toolgate_audit_sessions SET seal = 'x' WHERE closed_at IS NOT NULL")
    assert code("GET", f"/sessions/{session}/trace-claim") == "INTERNAL_ERROR"
    sql("DROP TABLE toolgate_policy_lists")
    assert code("GET", "/audit/entries?policy=a") == "STORE_UNAVAILABLE"
