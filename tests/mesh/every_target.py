"""What must hold behind any proxy. Each target's module runs these in its own cluster."""

import contextlib
import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from cli.sign_in import Provider
from harness import client, peers, rpc
from harness.service import OPERATOR_TOKEN, PERMIT_ALL
from mesh.sites import API_KEY, CATALOG, ISSUER, NOTES_ROUTE, PAGE, SERVICE, eventually
from service.controls import OPERATORS, fact

CARD = "4111111111111111"
METADATA = "/.well-known/oauth-protected-resource/mcp"
PREFLIGHT = {"access-control-request-method": "POST", "content-type": ""}


class EveryTarget:
    @pytest.mark.parametrize("name", peers.CLIENTS)
    def test_an_official_client_s_calls_are_decided(self, site, name):
        steps = [
            peers.LIST,
            peers.call("lookup", {"q": name, "undeclared": 1}),
            peers.call("post", {"text": "x"}),
            peers.call("purge"),
            peers.call("awkward", {"n": 101}),
        ]
        wrapper = site.agent.wrapper_with({})
        listed, *calls = peers.run_client(
            name, site.url, steps, headers=ISSUER.header(), wrapper=wrapper
        )
        assert [each["name"] for each in listed["result"]["tools"]] == ["lookup", "awkward"]
        codes = [None, "POLICY_DENY", "TOOL_NOT_IN_CATALOG", "SCHEMA_VIOLATION"]
        assert list(map(rpc.error_code, calls)) == codes
        assert [(it["name"], it["arguments"]) for it in site.notes.calls()] == [
            ("lookup", {"q": name})
        ]

    def test_policy_decides_by_the_caller_s_identity(self, site):
        assert site.call("lookup", **site.as_stranger()).error_code == "POLICY_DENY"
        assert site.notes.requests == []
        assert site.call("lookup").error_code is None
        assert site.notes.requests[0].headers[site.caller_header] == site.caller
        assert site.caller in json.dumps(site.entries()[-1])

    @pytest.mark.parametrize("name", ["post", "purge"])
    def test_a_refused_call_sends_the_server_nothing(self, site, name):
        assert site.call(name, cuts=[10, 20]).error_code
        assert site.notes.requests == []

    def test_a_large_call_passes(self, site):
        text = "x" * 2_000_000
        assert site.call("lookup", {"q": text}).error_code is None
        assert [each["arguments"] for each in site.notes.calls()] == [{"q": text}]

    def test_the_filter_holds_the_file_s_catalog(self, site):
        assert site.has_loaded(CATALOG)

    @pytest.mark.parametrize(
        "headers",
        [{}, {"authorization": "Bearer junk"}, ISSUER.header(aud="other"), ISSUER.header(exp=1)],
        ids=["none", "junk", "audience", "expired"],
    )
    def test_a_call_needs_a_valid_token(self, site, headers):
        assert site.call("lookup", headers=headers).status in (401, 403)
        assert site.notes.requests == []

    def test_the_server_gets_its_key_and_query_and_no_token(self, site):
        headers = ISSUER.header() | {"x-api-key": "mine", "x-toolgate-credential": "mine"}
        assert (
            site.call("lookup", headers=headers, path="/mcp?tenant=evil&page=2").error_code is None
        )
        [request] = site.notes.requests
        assert sorted(request.path.partition("?")[2].split("&")) == ["page=2", "tenant=acme"]
        assert request.headers["x-api-key"] == f"Key {API_KEY}"
        assert "authorization" not in request.headers
        assert API_KEY not in site.render()

    def test_the_key_goes_only_with_mcp_requests(self, site):
        site.send(b"", method="GET", path="/admin/export")
        site.send(b"", method="PUT")
        site.send(b"grant_type=code", {}, path="/oauth/token")
        assert "/oauth/token" in [request.path for request in site.notes.requests]
        assert API_KEY not in repr([request.fields for request in site.notes.requests])

    def test_the_key_goes_only_to_the_server_s_own_host(self, site):
        site.open_to_any_host()
        eventually(lambda: b"done" in site.call("lookup", host="other.example").body)
        headers = site.notes.requests[-1].headers
        assert headers.get(":authority", headers.get("host")).startswith("notes.mcp")

    def test_a_refused_key_is_not_the_agent_s_fault(self, site):
        site.notes.on_request(lambda exchange: exchange.respond(API_KEY, 401))
        answer = site.call("lookup")
        assert (answer.status, API_KEY.encode() in answer.body) == (502, False)

    def test_a_listed_page_reads_answers_refusals_and_challenges(self, site):
        page = {"origin": PAGE}
        answers = [
            site.send(b"", page | PREFLIGHT, method="OPTIONS"),
            site.call("lookup", headers=page | ISSUER.header()),
            site.call("post", headers=page | ISSUER.header()),
            site.call("lookup", headers=page),
            site.send(b"", page, method="GET", path=METADATA),
        ]
        assert [answer.status for answer in answers] == [200, 200, 200, 401, 200]
        assert {answer.headers.get("access-control-allow-origin") for answer in answers} == {PAGE}
        [request] = site.notes.requests
        assert "origin" not in request.headers

    def test_other_pages_are_turned_away(self, site):
        page = {"origin": "https://other.example"}
        assert site.call("lookup", headers=page | ISSUER.header()).status == 403
        assert site.send(b"", page | PREFLIGHT, method="OPTIONS").status == 403
        assert site.send(b"", {}, method="OPTIONS").status == 403
        assert site.notes.requests == []

    def test_doctor_finds_nothing(self, site):
        status, checks = site.doctor()
        # Policy hides `post` from every caller.
        assert checks.pop("tools") == "unknown"
        assert (status, checks["filter"], checks["service"], checks["no-token"]) == (
            0,
            "ok",
            "ok",
            "ok",
        )
        assert site.notes.calls() == []

    def test_a_scope_is_one_of_a_set(self, site):
        policy = """permit (principal, action, resource);
        forbid (principal, action == Action::"post", resource)
        when { principal has scope && principal.scope.contains("read-only") };"""
        site.deploy(
            policy=policy, identity={"source": "jwt"}, service={"claims": {"scope": "string_set"}}
        )
        assert site.call("post", headers=ISSUER.header(scope="tools")).error_code is None
        limited = ISSUER.header(scope="tools read-only")
        assert site.call("post", headers=limited).error_code == "POLICY_DENY"

    def test_limits_approvals_detectors_and_resources_hold(self, site):
        policy = """permit (principal, action, resource);
        @id("once") @allow_up_to("1 per day")
        forbid (principal, action == Action::"post", resource);
        @id("ask") @unless_approved_by("managers")
        forbid (principal, action == Action::"post", resource);
        forbid (principal, action == Action::"toolgate/read_resource", resource);"""
        site.deploy(
            policy=policy,
            detectors=[
                {"builtin": "payment_card", "arguments": "refuse", "results": "mask"},
                {"builtin": "email", "results": "label", "label": "pii"},
            ],
            resources=[],
            service={"operators": OPERATORS, "approvals": {"wait_seconds": 0}},
        )
        clerk = ISSUER.header(sub="clerk")
        request = fact(site.call("post", headers=clerk), "approval_id")
        assert site.admin("POST", f"/approvals/{request}/approve", "grace").status == 200
        assert site.call("post", headers=clerk).error_code is None
        assert site.call("post", headers=clerk).error_code == "LIMIT_REACHED"

        assert site.call("lookup", {"q": CARD}).error_code == "SENSITIVE_DATA"
        read = rpc.request("resources/read", {"uri": "hr://pay"})
        assert site.send(read).error_code == "POLICY_DENY"

        # The proxy holds this result while the service commits its label.
        rest = " a@example.com " + "x" * 4_000_000
        site.notes.call_result = rpc.text_result(CARD + rest)
        masked = site.call("lookup", headers=clerk).json["result"]
        assert masked["content"][0]["text"] == "[payment_card]" + rest

    def test_a_sign_in_to_the_console_holds_on_each_replica(self, site):
        site.wait_for_old_replicas_to_end()
        cookie = None
        for pod in site.node.pods(SERVICE):
            with pod.network.entered():
                if not cookie:
                    answer = client.post(9192, f"token={OPERATOR_TOKEN}", path="/console/sign-in")
                    cookie = {"cookie": answer.headers["set-cookie"].partition(";")[0]}
                assert b"awkward" in client.get(9192, "/console/tools", cookie).body

    def test_clients_sign_in_from_the_url_alone(self, site):
        with site.agent.network.entered():
            provider = Provider()
            site.toolgate.write("provider.json", client.get(provider.port, "/jwks").body)
            token = provider.header(site.url)
        with provider:
            jwt = {"issuer": provider.url, "jwks_file": "provider.json", "scopes": ["tools"]}
            site.apply(policy=PERMIT_ALL, jwt=jwt | {"audiences": [site.url]})
            site.wait_for_service()
            eventually(lambda: site.call("post", headers=token).body.count(b"done"))
            wrapper = site.agent.wrapper_with({})
            for name in "python-2", "typescript-1":
                steps = [peers.call("lookup")]
                [outcome] = peers.run_client(name, site.url, steps, sign_in=True, wrapper=wrapper)
                assert outcome["result"]["content"][0]["text"] == "done"

    def test_a_server_with_its_own_oauth_gets_its_own_tokens(self, site):
        route = {"server": NOTES_ROUTE["server"], "own_oauth": True, **site.own_host}
        site.apply(policy=PERMIT_ALL, routes=[route])
        site.wait_for_service()
        own = {"authorization": "Bearer opaque"}

        def call(name):
            return site.call(name, headers=own, host=site.own_host.get("host", site.host))

        eventually(lambda: b"done" in call("lookup").body)
        assert site.notes.requests[-1].headers["authorization"] == "Bearer opaque"
        assert call("purge").error_code == "TOOL_NOT_IN_CATALOG"

    def test_a_rollout_and_its_rollback_fail_no_call(self, site):
        """The steps of docs/kubernetes.md."""
        site.toolgate.write("old.json", CATALOG)
        new = [each | {"sensitivity_level": "confidential"} for each in CATALOG]
        site.write(catalog=new, forward_caller=site.caller_header)
        forward = site.render("--extra-catalog", "old.json")
        back = site.render("--catalog", "old.json", "--extra-catalog", "catalog.json")
        final = site.render()

        def update_service(manifests):
            site.api.apply(manifests, "--selector=app.kubernetes.io/component=service")
            site.wait_for_service()

        def update_proxies(manifests, catalog):
            site.api.apply(manifests, "--selector=app.kubernetes.io/component=filter")
            eventually(lambda: site.has_loaded(catalog))
            eventually(site.has_drained, "the old listener to drain")
            load.wait_for_more()

        site.note_change()
        with Load(site) as load:
            update_service(forward)
            update_proxies(forward, new)
            update_proxies(back, CATALOG)
            update_proxies(forward, new)
            site.api.apply(final)
            site.wait_for_service()
            update_service(back)
            update_proxies(back, CATALOG)
            site.wait_for_old_replicas_to_end()
        print(f"{load.calls} calls")
        assert load.failures == []


class Load:
    """Four callers, each making one call after another. The last keeps its connection open."""

    def __init__(self, site):
        self._site = site
        self._done = threading.Event()
        self._answered = []
        self.failures = []

    def __enter__(self):
        self._pool = ThreadPoolExecutor()
        self._callers = [self._pool.submit(self._call) for _ in range(3)]
        self._callers.append(self._pool.submit(self._call_on_one_connection))
        return self

    def _call(self):
        while not self._done.wait(0.01):
            answer = self._site.call("lookup")
            self._answered.append(answer.status)
            if answer.status != 200 or answer.error_code:
                self.failures.append(answer)

    def _call_on_one_connection(self):
        site = self._site
        headers = client.MCP_HEADERS | ISSUER.header() | {"host": site.host}
        # It reconnects only after the proxy has announced that it will close.
        connection = http.client.HTTPConnection(*site.destination(), timeout=30)
        with site.client.network.entered(), contextlib.closing(connection):
            while not self._done.wait(0.01):
                connection.request("POST", "/mcp", rpc.encode(rpc.call("lookup", {})), headers)
                if b"done" not in (body := connection.getresponse().read()):
                    self.failures.append(body)

    def __exit__(self, *_):
        self._done.set()
        for caller in self._callers:
            caller.result()

    @property
    def calls(self):
        return len(self._answered)

    def wait_for_more(self):
        goal = self.calls + 50
        eventually(lambda: self.calls > goal, "more calls")
