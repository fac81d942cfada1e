"""`toolgate doctor`, on one Envoy that has a listener for each way to be right or wrong."""

import contextlib
import json
import signal
import socket
import struct
import threading
from types import SimpleNamespace

import pytest

from cli.command import LOOKUP, POST, Command
from cli.pki import Authority, Issuer, TlsUpstream
from harness import envoy, peers, tools
from harness.catalog import catalog_hash, entry, plugin_config, tool
from harness.envoy import Envoy, Listener
from harness.process import Process, free_port, wait_until
from harness.service import Service
from harness.upstream import JSON, Upstream

PURGE = tool("purge")
POLICY = """
permit (principal, action, resource);
forbid (principal, action == Action::"post", resource) when { principal in Group::"interns" };
forbid (principal in Group::"guests", action, resource);
"""
ISSUER = Issuer()
TOKEN = ISSUER.token()
AS_ADA = ["-H", f"Authorization: Bearer {TOKEN}"]
HEALTHY = dict.fromkeys(["filter", "tools", "service", "no-token", "bad-token"], "ok")


class Notes(Upstream):
    """Opens a session for any request that has none, as the Python SDK does."""

    def __init__(self):
        super().__init__([LOOKUP, POST, PURGE])

    def reset(self):
        super().reset()
        self.open_sessions = set()

    def serve_mcp(self, exchange):
        body = exchange.read()
        session = exchange.headers.get("mcp-session-id")
        if exchange.method == "DELETE":
            self.open_sessions.remove(session)
            return exchange.respond(status=204, headers={})
        if session or not body:
            return super().serve_mcp(exchange)
        self.open_sessions.add(session := f"session-{len(self.requests)}")
        headers = JSON | {"mcp-session-id": session}
        if exchange.json["method"] != "initialize":
            return exchange.respond(b"Missing session ID", 400, headers)
        exchange.respond(self.reply_to(exchange.json), headers=headers)


def faulty_listeners(catalog, notes, bank):
    def guard(catalog=catalog, upstream=notes.port, **keys):
        keys = {"server": notes.url} | keys
        keys = {key: value for key, value in keys.items() if value}
        return Listener(plugin_config(catalog, **keys), upstream)

    def answering(status):
        route = {"match": {"prefix": "/"}, "direct_response": {"status": status}}
        return Listener(None, notes.port, routes=[route])

    authz = {"cluster": "toolgate", "timeout_ms": 30_000}
    unbound = {"server": None, "servers": {"another-cluster": notes.url}}
    rbac = envoy.http_filter("rbac", "RBAC", rules={"action": "ALLOW"})
    return {
        "anonymous": guard(authz=authz),
        "no-service": guard(),
        "http-refusals": guard(authz=authz, refusals="http"),
        "no-filter": Listener(None, notes.port),
        "advisory": guard(authz=authz, enforcement="advisory"),
        "unbound": guard(authz=authz, **unbound),
        "403": answering(403),
        "503": answering(503),
        "rbac": Listener(None, notes.port, before=[rbac]),
        "sidecar": Listener(None, free_port()),
        "server-down": guard(authz=authz, upstream=free_port()),
        "service-down": guard(authz={"cluster": "nobody"}),
        "unheld": guard([entry(LOOKUP, url=notes.url)], authz=authz),
        "newest": guard(
            upstream=bank.port, server=bank.url, authz=authz, methods={"deny": ["initialize"]}
        ),
    }


@pytest.fixture(scope="module")
def world(tmp_path_factory, authority, everything):
    toolgate = Command(tmp_path_factory.mktemp("doctor"))
    with contextlib.ExitStack() as stack:
        notes = stack.enter_context(Notes())
        legacy = stack.enter_context(peers.Everything("http-sse"))
        bank = stack.enter_context(peers.Bank("python-2", "streamable-http"))
        toolgate.imports(notes.url, "--name", "notes", "--only", "lookup", "--only", "post")
        toolgate.imports(legacy.url, "--name", "legacy", "--only", "echo")
        toolgate.imports(everything.url, "--name", "everything", "--only", "get-sum")
        toolgate.imports(bank.url, "--name", "bank", "--only", "balance")
        catalog = toolgate.catalog
        jwks = toolgate.directory / toolgate.write("jwks.json", ISSUER.jwks)
        settings = {
            "jwt": {"issuer": ISSUER.URL, "audiences": ["mcp"], "jwks_file": str(jwks)},
            "identity": {"source": "jwt", "groups_claim": "groups"},
            "authz": {"timeout_ms": 30_000},
        }
        toolgate.deploy(catalog, POLICY, **settings)
        service = stack.enter_context(Service(toolgate.directory))

        def render(port, **more):
            toolgate.deploy(catalog, POLICY, **settings, **more)
            flags = ["--listen", f"127.0.0.1:{port}", "--authz", f"127.0.0.1:{service.port}"]
            [bootstrap] = toolgate.documents("render", "envoy", "--module", tools.WASM, *flags)
            return bootstrap["static_resources"]

        own = str(authority.issue().file)
        tls = {"ca_file": str(authority.file), "cert_file": own, "key_file": own}
        [mutual] = render(secure := free_port(), envoy={"tls": tls})["listeners"]
        rendered = render(plain := free_port())
        faulty = faulty_listeners(catalog, notes, bank)
        clusters = [service.cluster(), envoy.cluster("nobody", free_port(), http2=True)]
        bootstrap = envoy.bootstrap(faulty.values(), [*clusters, *rendered["clusters"]])
        listeners = bootstrap["static_resources"]["listeners"]
        listeners += [*rendered["listeners"], mutual | {"name": "mutual"}]
        stack.enter_context(Envoy(bootstrap))
        yield SimpleNamespace(
            toolgate=toolgate,
            catalog=catalog,
            notes=notes,
            legacy=legacy,
            bank=bank,
            service=service,
            proxy=f"http://127.0.0.1:{plain}",
            secure=f"https://localhost:{secure}",
            urls={name: listener.url for name, listener in faulty.items()},
        )


class Report:
    def __init__(self, text):
        self.json = json.loads(text)
        self.statuses = {check["check"]: check["status"] for check in self.json["checks"]}
        self.details = {check["check"]: check["detail"] for check in self.json["checks"]}

    def says(self, check, status, words=""):
        return self.statuses[check] == status and words in self.details[check]


@pytest.fixture
def doctor(world, toolgate):
    """With the world's toolgate.yaml, or with `catalog` alone. No run may leave a trace."""

    def run(url, *flags, status, server="notes", catalog=None):
        if catalog:
            files = ["--catalog", toolgate.write("catalog.json", catalog)]
        else:
            files = ["--config", world.toolgate.directory / "toolgate.yaml"]
        chosen = ["--server", server] if server else []
        url = world.urls.get(url, url)
        done = toolgate("doctor", url, "--json", *files, *chosen, *flags, status=status)
        assert TOKEN not in done.stdout + done.stderr
        assert all(call["name"].startswith("toolgate-doctor-") for call in world.notes.calls())
        assert not world.notes.open_sessions
        return Report(done.stdout)

    world.notes.reset()
    return run


@pytest.fixture
def around(world, doctor):
    """Tries one direct address beside the healthy proxy."""
    return lambda url, *flags, status: doctor(
        f"{world.proxy}/notes", *AS_ADA, "--direct", url, *flags, status=status
    )


@pytest.fixture
def other():
    with Upstream([LOOKUP, POST]) as server:
        yield server


def test_a_healthy_deployment_in_words(world):
    closed = f"http://127.0.0.1:{free_port()}/mcp"
    flags = ["--server", "notes", "--direct", closed, "--strict"]
    env = {"TOOLGATE_HEADERS": AS_ADA[1]}
    text = world.toolgate("doctor", f"{world.proxy}/notes", *flags, env=env).stdout
    print(text)
    first, *checks, limit, last = text.splitlines()
    assert first == f"notes at {world.proxy}/notes, over Streamable HTTP"
    assert [line.split()[:2] for line in checks] == [["ok", it] for it in [*HEALTHY, "direct"]]
    assert catalog_hash(world.catalog) in limit
    assert last == "No finding."


def test_it_leaves_one_denial_and_one_list_in_the_audit_chain(world, doctor):
    before = len(world.service.entries(caller=(caller := f"{ISSUER.URL}#auditor")))
    header = f"Authorization: Bearer {ISSUER.token(sub='auditor')}"
    doctor(f"{world.proxy}/notes", "-H", header, status=0)
    entries = world.service.entries(caller=caller)[before:]
    decided = [it["policy_decision"] for it in entries if it["entry_type"].startswith("tool_")]
    assert decided[:2] == ["deny", "allow"] and decided.count("allow") == 1
    assert world.notes.calls() == []


@pytest.mark.parametrize("server", ["everything", "bank"])
def test_official_servers(world, doctor, server):
    report = doctor(f"{world.proxy}/{server}", *AS_ADA, server=server, status=0)
    assert report.statuses == HEALTHY | {"direct": "skipped"}


def test_http_sse_under_another_host_name(world, doctor):
    flags = [*AS_ADA, "-H", "Host: legacy.localhost", "--direct", world.legacy.url]
    report = doctor(f"{world.proxy}/sse", *flags, server="legacy", status=1)
    assert report.json["protocol"] == "HTTP+SSE"
    assert report.statuses == HEALTHY | {"direct": "finding"}
    assert report.says("direct", "finding", "no filter is in force")


def test_2026_07_28(world, doctor):
    report = doctor("newest", server="bank", catalog=world.catalog, status=0)
    assert "2026-07-28" in report.json["protocol"]
    assert [report.statuses[it] for it in ("filter", "tools", "service")] == ["ok"] * 3


def test_mutual_tls(world, doctor, authority):
    url, trust, own = f"{world.secure}/notes", ["--ca-file", authority.file], authority.issue().file
    report = doctor(url, *AS_ADA, *trust, "--cert-file", own, "--key-file", own, status=0)
    assert report.statuses == HEALTHY | {"direct": "skipped"}
    assert "ok" not in doctor(url, *AS_ADA, *trust, status=1).statuses.values()


@pytest.mark.parametrize(
    ("name", "service"), [("anonymous", "ok"), ("http-refusals", "ok"), ("no-service", "skipped")]
)
def test_a_catalog_alone(world, doctor, name, service):
    report = doctor(name, "--strict", catalog=world.catalog, status=0)
    skipped = dict.fromkeys(["no-token", "bad-token", "direct"], "skipped")
    assert report.statuses == {"filter": "ok", "tools": "ok", "service": service} | skipped


@pytest.mark.parametrize("name", ["no-filter", "advisory"])
def test_a_route_that_nothing_enforces(world, doctor, name):
    report = doctor(name, catalog=world.catalog, status=1)
    assert report.says("filter", "finding", "The server itself answered")
    assert report.says("tools", "finding", "Listed but not approved: `purge`.")
    assert report.says("service", "unknown")
    assert len(world.notes.calls()) == 1


def test_a_list_that_matches_by_chance_does_not_pass(world, doctor):
    world.notes.tools = [LOOKUP, POST]
    assert doctor("no-filter", catalog=world.catalog, status=1).says("tools", "unknown")


def test_a_route_that_is_bound_to_no_server(world, doctor):
    report = doctor("unbound", catalog=world.catalog, status=1)
    assert report.says("tools", "finding", "bound to no server")
    assert report.says("service", "unknown", "leads to no server")


@pytest.mark.parametrize("name", ["403", "503", "rbac"])
def test_a_proxy_that_refuses_everything_passes_nothing(doctor, name):
    report = doctor(name, *AS_ADA, "--direct", f"http://127.0.0.1:{free_port()}/mcp", status=1)
    unknown = dict.fromkeys(["service", "no-token", "bad-token", "direct"], "unknown")
    assert report.statuses == {"filter": "finding", "tools": "finding"} | unknown


def test_a_server_that_is_down(world, doctor):
    report = doctor("server-down", catalog=world.catalog, status=1)
    assert report.says("filter", "ok") and report.says("tools", "finding", "503")
    assert report.says("service", "unknown")


def test_faults_of_the_service(world, doctor):
    report = doctor("service-down", catalog=world.catalog, status=1)
    assert report.says("service", "finding", "does not answer")
    report = doctor("unheld", catalog=world.catalog, status=1)
    assert report.says("service", "finding", "another catalog than yours")
    report = doctor("unheld", catalog=[entry(LOOKUP, url=world.notes.url)], server=None, status=1)
    assert report.says("service", "finding", "The proxy has your catalog")
    assert doctor("no-service", status=1).says("service", "finding", "asks no service")


def test_a_proxy_on_another_catalog(world, doctor):
    def tools_of(*approved):
        catalog = [entry(each, url=world.notes.url) for each in approved]
        return doctor("no-service", catalog=catalog, server=None, status=1).details["tools"]

    assert "Listed but not approved: `post`." in tools_of(LOOKUP)
    assert "`post` (description)" in tools_of(LOOKUP, POST | {"description": "Another."})
    bare = {name: value for name, value in LOOKUP.items() if name != "annotations"}
    assert "`lookup` (annotations)" in tools_of(bare, POST)
    assert "Approved but not listed: `purge`." in tools_of(LOOKUP, POST, PURGE)


def test_tools_that_policy_may_hide(world, doctor):
    def run(group, *flags, status):
        header = f"Authorization: Bearer {ISSUER.token(groups=[group])}"
        return doctor(f"{world.proxy}/notes", "-H", header, *flags, status=status)

    assert run("interns", status=0).says("tools", "unknown", "Approved but not listed: `post`.")
    assert "finding" not in run("interns", "--strict", status=1).statuses.values()
    assert run("guests", status=1).says("tools", "finding", "Policy lets this caller call nothing")


def test_a_proxy_that_needs_no_token(world, doctor):
    by_file = doctor("anonymous", status=1)
    by_header = doctor("anonymous", *AS_ADA, catalog=world.catalog, status=1)
    for report in by_file, by_header:
        assert report.says("no-token", "finding") and report.says("bad-token", "finding")


def test_a_server_that_takes_any_token(world, doctor):
    def serve(exchange):
        if "authorization" in exchange.headers:
            return world.notes.serve_mcp(exchange)
        exchange.respond(status=401)

    world.notes.on_request(serve)
    report = doctor("anonymous", *AS_ADA, status=1)
    assert report.says("no-token", "ok") and report.says("bad-token", "finding")


def test_a_user_who_gave_no_token(world, doctor):
    report = doctor(f"{world.proxy}/notes", status=1)
    assert report.says("filter", "finding", "Give an agent's credentials")


def test_each_direct_address_is_tried_without_the_agent_s_headers(world, around, other):
    report = around(other.url, "--direct", world.urls["sidecar"], "-H", "X-Key: 1", status=1)
    direct = [(it["url"], it["status"]) for it in report.json["checks"] if it["check"] == "direct"]
    assert direct == [(other.url, "finding"), (world.urls["sidecar"], "ok")]
    assert other.requests
    assert not any({"authorization", "x-key"} & set(it.headers) for it in other.requests)


def test_a_direct_address_that_wants_credentials(around, other):
    other.on_request(lambda exchange: exchange.respond(status=401))
    assert around(other.url, status=1).says("direct", "finding", "only its credentials")
    assert around(other.url, "--direct-headers", "-H", "Host: localhost", status=0)
    headers = other.requests[-1].headers
    assert headers["authorization"] == f"Bearer {TOKEN}"
    assert headers["host"] == f"127.0.0.1:{other.port}"


@pytest.mark.parametrize(
    ("answer", "verdict"), [(200, "finding"), (403, "finding"), (404, "finding"), (502, "unknown")]
)
def test_a_direct_address_that_does_not_speak_mcp(around, other, answer, verdict):
    other.on_request(lambda exchange: exchange.respond(b"<html>", answer, {}))
    assert around(other.url, status=int(verdict == "finding")).says("direct", verdict)


def test_a_direct_address_behind_a_mesh(world, around):
    rbac = world.urls["rbac"]
    assert around(rbac, status=0).says("direct", "unknown", "--direct-headers")
    assert around(rbac, "--direct-headers", status=0).says("direct", "ok", "RBAC: access denied")
    assert around(world.urls["anonymous"], status=0).says("direct", "ok", "guards this address")
    assert around(world.urls["advisory"], status=1).says("direct", "finding")


@pytest.mark.parametrize("reset", [True, False])
def test_a_direct_address_that_hangs_up(around, reset):
    def hang_up():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as connection:
                    connection.recv(1 << 16)
                    linger = struct.pack("ii", reset, 0)
                    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)

    with socket.create_server(("127.0.0.1", port := free_port())) as listener:
        threading.Thread(target=hang_up, daemon=True).start()
        assert around(f"http://127.0.0.1:{port}/mcp", status=0).says("direct", "ok", "Not reached")
        listener.shutdown(socket.SHUT_RDWR)


def test_a_direct_address_with_tls(world, around, authority, tmp_path):
    with TlsUpstream([LOOKUP], Authority(tmp_path).issue()) as server:
        assert around(server.url, status=1).says("direct", "finding")
        plain = server.url.replace("https:", "http:")
        assert around(plain, status=0).says("direct", "unknown", "speaks TLS")
        server.reset()
        flags = ["--direct-headers", "--ca-file", authority.file]
        assert around(server.url, *flags, status=0).says("direct", "unknown", "certificate")
        assert server.requests == []
    assert around(f"{world.secure}/notes", status=0).says("direct", "ok", "Not reached")


def test_a_silent_direct_address_does_not_pass(world, doctor, other):
    other.by_hand()
    flags = ["--direct", other.url, "--timeout", "2", "--strict"]
    report = doctor("no-service", *flags, catalog=world.catalog, status=1)
    assert report.says("direct", "unknown", "no answer in 2 s")


def hold_lists(notes):
    """Returns the lists that the server has left unanswered."""
    held = []

    def serve(exchange):
        if exchange.body and exchange.json["method"] == "tools/list":
            return held.append(exchange)
        notes.serve_mcp(exchange)

    notes.on_request(serve)
    return held


def test_a_session_is_ended_after_a_timeout(world, doctor):
    hold_lists(world.notes)
    report = doctor("no-service", "--timeout", "2", catalog=world.catalog, status=1)
    assert report.says("tools", "finding", "no answer in 2 s")


def test_a_session_is_ended_after_an_interruption(world):
    world.notes.reset()
    held = hold_lists(world.notes)
    command = [tools.TOOLGATE, "doctor", world.urls["no-service"], "--server", "notes"]
    with Process([*command, "--timeout", "100"], cwd=world.toolgate.directory) as process:
        wait_until(lambda: held, "a list")
        assert world.notes.open_sessions
        process.send_signal(signal.SIGINT)
        assert process.wait() == 2
        assert process.log == "error: interrupted\n"
    assert not world.notes.open_sessions


def test_a_session_that_a_rejection_opened_is_ended(world, doctor):
    def serve(exchange):
        if exchange.body and exchange.json["method"] == "initialize":
            return exchange.respond(status=400)
        world.notes.serve_mcp(exchange)

    world.notes.on_request(serve)
    doctor("no-filter", catalog=world.catalog, status=1)
    assert "DELETE" in [request.method for request in world.notes.requests]


def test_every_page_is_read(world, doctor):
    def serve(exchange):
        if not exchange.body or exchange.json["method"] != "tools/list":
            return world.notes.serve_mcp(exchange)
        is_first = "cursor" not in exchange.json["params"]
        exchange.answer({"tools": [LOOKUP], "nextCursor": "2"} if is_first else {"tools": [POST]})

    world.notes.on_request(serve)
    assert doctor("no-service", catalog=world.catalog, status=0).says("tools", "ok", "2 tools")


def test_a_server_s_text_stays_text_and_shows_no_secret(toolgate, other):
    hostile = f"\x1b[2J\nok \u202e {TOKEN} {TOKEN[-20:]} in-the-query"

    def serve(exchange):
        if exchange.json["method"] != "tools/call":
            return other.serve_mcp(exchange)
        error = {"code": -32602, "message": hostile}
        exchange.respond({"jsonrpc": "2.0", "id": exchange.json["id"], "error": error})

    other.on_request(serve)
    other.tools = [tool(hostile)]
    toolgate.deploy([entry(LOOKUP)])
    text = toolgate("doctor", f"{other.url}?key=in-the-query", *AS_ADA, status=1).stdout
    assert text.count(r"\u{1b}[2J ok \u{202e} [hidden] [hidden] [hidden]") == 2
    assert text.isascii() and "\x1b" not in text
    assert TOKEN[-20:] not in text and "in-the-query" not in text


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ([], "give --server"),
        (["--server", "nobody"], "give --server"),
        (["--server", "notes", "--catalog", "absent.json"], "absent.json"),
        (["--server", "notes", "--ca-file", "absent.pem"], "absent.pem"),
        (["--server", "notes", "-H", "hunter2"], "Name: value"),
        (["--server", "notes", "--direct", "localhost:1"], "give a whole URL"),
        (["--server", "notes", "--direct", "http://a:hunter2@localhost:1"], "credentials"),
    ],
)
def test_wrong_usage(world, other, flags, problem):
    done = world.toolgate("doctor", other.url, *flags, status=2)
    assert problem in done.stderr and "hunter2" not in done.stderr
    assert other.requests == []
