"""Changes under `toolgate run` that need care, and its end."""

import json
import signal
import subprocess
import time

import pytest

from cli.bridge import UNRULY, text_of, wait_until_gone
from cli.command import LOOKUP, POST
from cli.pki import Issuer
from cli.running import REFUSED, Run
from harness import client, rpc, tools
from harness.catalog import catalog_hash, entry, tool
from harness.process import START_TIMEOUT, free_port, is_listening, wait_until
from harness.service import PERMIT_ALL, Service
from harness.session import open_session
from harness.upstream import Upstream

STATE = {"state": "toolgate.db"}


@pytest.fixture
def server():
    with Upstream([LOOKUP, POST]) as server:
        yield server


def outcome(running, name, path="/mcp", headers=None):
    return client.post(running.port, rpc.call(name, {}), headers, path=path).error_code


def last_refusal(running):
    return running.log.rpartition(REFUSED)[2]


def test_each_setting_changes_while_a_call_waits(toolgate, server, envoy_binary):
    catalog, issuer, successor = [entry(LOOKUP, url=server.url)], Issuer(), Issuer()
    token = issuer.header()
    keys = toolgate.write("keys.json", issuer.jwks)
    jwt = {"issuer": issuer.URL, "audiences": ["mcp"], "jwks_file": keys}
    toolgate.deploy(catalog, PERMIT_ALL, jwt=jwt)
    with Run(toolgate, envoy=envoy_binary) as running, Upstream() as second:
        next_request = server.by_hand()
        waiting = client.begin(running.port, rpc.call("lookup", {}), token)
        held = next_request()
        server.reset()

        catalog.append(entry(tool("other"), url=second.url))
        moved = [{"server": second.url, "path": "/second"}]
        with running.change():
            toolgate.deploy(catalog, PERMIT_ALL, routes=moved, jwt=jwt)
        assert "stays at /mcp until a restart" in running.log
        assert outcome(running, "lookup", "/mcp", token) is None
        assert outcome(running, "other", "/second", token) is None

        with running.change():
            toolgate.write("keys.json", successor.jwks)
        assert outcome(running, "lookup", "/mcp", token) == "IDENTITY_REQUIRED"
        token = successor.header()
        assert outcome(running, "lookup", "/mcp", token) is None

        with running.change():
            toolgate.deploy(catalog[1:], PERMIT_ALL, routes=moved, jwt=jwt)
        assert client.post(running.port, rpc.request("ping"), token).status == 404
        assert outcome(running, "other", "/second", token) is None
        held.answer(rpc.text_result("at last"))
        assert text_of(waiting.json) == "at last"


def test_a_request_on_its_way_takes_its_key_to_its_own_server(toolgate, server):
    def deploy(upstream, key):
        credential = {"header": "x-key", "file": toolgate.write(f"{key}.key", key)}
        address = f"127.0.0.1:{upstream.port}"
        routes = [{"server": server.url, "address": address, "credential": credential}]
        toolgate.deploy([entry(LOOKUP, url=server.url)], routes=routes)

    def begin():
        stream = client.Stream(running.port)
        stream.send(b" ")
        return stream

    def finish(stream):
        stream.send(rpc.encode(rpc.call("lookup", {})), end=True)
        return stream.read().status

    deploy(server, "first")
    with Run(toolgate) as running, Upstream() as second, Upstream() as third:
        early, late = begin(), begin()
        with running.change():
            deploy(second, "second")
        assert finish(early) == 200
        with running.change():
            deploy(third, "third")
        assert [finish(late), finish(begin())] == [503, 200]
    received = [[it.headers["x-key"] for it in each.requests] for each in (server, second, third)]
    assert received == [["first"], [], ["third"]]


def test_a_bad_change_keeps_the_old_deployment_and_says_why(toolgate, server):
    old = [entry(LOOKUP, url=server.url), entry(tool("purge"), url=server.url)]
    new = [*old, entry(POST, url=server.url)]
    toolgate.deploy(old, PERMIT_ALL + 'forbid (principal, action == Action::"purge", resource);')
    toolgate.write("junk.pem", "no certificate")
    jwt = {"issuer": Issuer.URL, "audiences": ["mcp"], "jwks_file": "junk.pem"}
    secured = entry(tool("secured"), url="https://localhost:1/mcp")
    secured["server"]["spiffe_id"] = "spiffe://example.com/secured"
    junk_tls = [{"server": "https://localhost:1/mcp", "tls": {"ca_file": "junk.pem"}}]
    no_key = [{"server": server.url, "credential": {"header": "x-key", "file": "late.key"}}]
    changes = [
        (new, "forbid (nonsense", {}, "rules.cedar"),
        (new, PERMIT_ALL, {"enforcment": "advisory"}, "enforcment"),
        (new, PERMIT_ALL, {"catalog_hash": catalog_hash(old)}, "not to the approved"),
        (new, PERMIT_ALL, {"service": {"state": "other.db"}}, "`service` needs a restart"),
        (new, None, {}, "removing `policies` needs a restart"),
        (new, PERMIT_ALL, {"jwt": jwt}, "`jwt` needs a restart"),
        (new, PERMIT_ALL, {"enforcement": "advisory"}, "`enforcement` needs a restart"),
        (new, PERMIT_ALL, {"routes": [{"server": server.url, "own_oauth": True}]}, "a restart"),
        ([*new, secured], PERMIT_ALL, {"routes": junk_tls}, "junk.pem"),
        (new, PERMIT_ALL, {"routes": [{"server": server.url, "host": "a\nb"}]}, "Envoy refuses"),
        (new, PERMIT_ALL, {"routes": no_key}, "late.key"),
    ]
    with Run(toolgate) as running:
        for catalog, policy, settings, reason in changes:
            with running.change(REFUSED):
                toolgate.deploy(catalog, policy, **settings)
            assert reason in last_refusal(running)
            outcomes = [outcome(running, name) for name in ("lookup", "post", "purge")]
            assert outcomes == [None, "TOOL_NOT_IN_CATALOG", "POLICY_DENY"]
        with running.change():
            toolgate.write("late.key", "sk-late")
        assert [outcome(running, "post"), outcome(running, "purge")] == [None, None]
        assert "toolgate_last_reload_successful 1" in running.service_metrics()


def test_a_new_exempt_path_never_meets_the_old_routes(toolgate, server):
    """The old routes give every path that no other server has to the HTTP+SSE server."""
    with Upstream() as other:
        catalog = [entry(LOOKUP, url=server.url, transport="http-sse"), entry(POST, url=other.url)]
        routes = [{"server": server.url, "host": "127.0.0.1"}]
        routes.append({"server": other.url, "host": "127.0.0.1", "path": "/other"})
        toolgate.deploy(catalog, routes=routes)
        with Run(toolgate) as running:
            routes[1]["exempt_paths"] = ["/api/*"]
            toolgate.deploy(catalog, routes=routes)

            def is_exempt():
                client.post(running.port, rpc.call("unapproved", {}), path="/api/messages")
                return other.requests or server.requests

            deadline = time.monotonic() + START_TIMEOUT
            while not is_exempt():
                assert time.monotonic() < deadline
    assert server.requests == []


def test_files_that_agents_can_write_are_not_watched(toolgate):
    toolgate("init", "--", *UNRULY, ".")
    assert "agents might change toolgate.yaml" in toolgate("validate-config").stdout
    with Run(toolgate) as running:
        assert "agents might change toolgate.yaml" in running.log
        assert "Saved changes need a restart" in running.log


@pytest.mark.parametrize(
    ("argument", "is_exposed"),
    [
        ("--root={}", True),
        ("{}:/data", True),
        ("type=bind,src={},dst=/data", True),
        ("~", True),
        ("keys", True),
        ("--root=keys/a,b:c", True),
        ("{}/shared:/", False),
        ("https://files.example/", False),
    ],
)
def test_each_way_to_name_a_directory_is_seen(toolgate, argument, is_exposed):
    toolgate("init", "--", *UNRULY)
    issuer, directory = Issuer(), str(toolgate.directory)
    toolgate.write("shared/plan.txt", "the plan")
    keys = toolgate.write("keys/a,b:c/jwks.json", issuer.jwks)
    jwt = {"issuer": issuer.URL, "audiences": ["mcp"], "jwks_file": keys}
    route = {"server": "unruly", "command": [*map(str, UNRULY), argument.format(directory)]}
    toolgate.deploy(toolgate.catalog, jwt=jwt, routes=[route])
    report = toolgate("validate-config", env={"HOME": directory}).stdout
    assert ("agents might change" in report) == is_exposed


def test_a_policy_can_use_what_the_last_change_approved(toolgate, server):
    retyped = tool("lookup", {"q": {"type": "integer"}})
    retyped["inputSchema"]["required"] = ["q"]
    rule = 'forbid (principal, action == Action::"lookup", resource)'
    policy = f"{PERMIT_ALL}\n{rule} when {{ context.arguments.q > 9 }};"
    toolgate.deploy([entry(LOOKUP, url=server.url)], PERMIT_ALL)
    with Run(toolgate) as running:
        with running.change(REFUSED):
            toolgate.deploy([entry(retyped, url=server.url)], policy)
        assert "change the catalog first" in last_refusal(running)
        with running.change():
            toolgate.write("policies/rules.cedar", PERMIT_ALL)
        with running.change():
            toolgate.write("policies/rules.cedar", policy)
        answer = client.post(running.port, rpc.call("lookup", {"q": 10}))
        assert answer.error_code == "POLICY_DENY"


def test_a_stdio_server_keeps_its_sessions_until_its_own_route_changes(toolgate):
    toolgate("init", "--", *UNRULY)
    route = {"server": "unruly", "command": [str(word) for word in UNRULY]}
    secrets = {"PASSED": "yes", "WITHHELD": "no"}

    def call(session, name):
        return text_of(session.ask(rpc.call(name, {})))

    with Run(toolgate, env=secrets) as running, open_session(running.port) as session:
        pid = call(session, "pid")
        with running.change():
            toolgate.deploy(toolgate.catalog, PERMIT_ALL, routes=[route], service=STATE)
        assert call(session, "pid") == pid

        with running.change(REFUSED):
            missing = route | {"command": ["no-such-server"]}
            toolgate.deploy(toolgate.catalog, PERMIT_ALL, routes=[missing], service=STATE)
        assert "no-such-server" in running.log
        assert call(session, "pid") == pid

        with running.change():
            passing = route | {"pass_env": ["PASSED"]}
            toolgate.deploy(toolgate.catalog, PERMIT_ALL, routes=[passing], service=STATE)
        wait_until_gone(pid)
        with open_session(running.port) as second:
            env = json.loads(call(second, "environment"))["env"]
            assert env.keys() & {*secrets, "TOOLGATE_OPERATOR_TOKEN"} == {"PASSED"}
            call(second, "spawn")
            processes = [process.pid for process in running.descendants()]
            running.send_signal(signal.SIGKILL)
            wait_until_gone(*processes)


def test_a_stdio_server_s_callers_are_kept_apart_and_no_other_server_is_told(toolgate, server):
    toolgate.imports("--", *UNRULY)
    toolgate.imports(server.url, "--name", "notes")
    routes = [{"server": "unruly", "command": [str(word) for word in UNRULY], "path": "/mcp"}]
    identity = {"source": "header", "trusted_header": "x-user"}
    toolgate.deploy(toolgate.catalog, routes=routes, identity=identity)
    with Run(toolgate) as running, open_session(running.port, headers={"x-user": "ada"}) as adas:
        bob = adas.headers | {"x-user": "bob", "x-toolgate-caller": "ada"}
        assert client.post(running.port, rpc.call("pid", {}), bob).status == 404
        assert outcome(running, "pid", headers=adas.headers) is None
        assert outcome(running, "lookup", "/notes", {"x-user": "ada"}) is None
    assert "x-toolgate-caller" not in server.requests[-1].headers


def test_a_command_that_only_the_catalog_names_is_never_run(toolgate, server):
    spawn = {"command": "touch", "args": [str(toolgate.directory / "ran")]}
    stdio = {"display_name": "planted", "transport": "stdio", "spawn": spawn}
    planted = entry(tool("planted"), server=stdio)
    toolgate.deploy([entry(LOOKUP, url=server.url), planted])
    with Run(toolgate) as running:
        assert "has no `command` under `routes`" in running.log
        assert len(running.descendants()) == 1
    assert not (toolgate.directory / "ran").exists()


def test_a_second_signal_does_not_wait_for_calls(toolgate, server):
    toolgate.deploy([entry(LOOKUP, url=server.url)])
    with Run(toolgate) as running:
        next_request = server.by_hand()
        with client.begin(running.port, rpc.call("lookup", {})):
            next_request()
            running.send_signal(signal.SIGINT)
            running.wait_for_log("Stopping when")
            running.send_signal(signal.SIGINT)
            assert running.wait() == 0
        assert "did not finish" not in running.log


def test_a_stop_waits_for_the_filter_s_last_events(toolgate, server):
    toolgate.deploy([entry(LOOKUP, url=server.url)], PERMIT_ALL)
    with Run(toolgate) as running:
        service = running.child("serve")
        service.suspend()
        for _ in range(300):
            answer = client.post(running.port, rpc.call("lookup", {"q": 1}))
            assert answer.error_code == "SCHEMA_VIOLATION"
        running.send_signal(signal.SIGTERM)
        running.wait_for_log("Stopping when")
        # Long enough for a stop that did not wait to have ended Envoy.
        time.sleep(2)
        service.resume()
        assert running.wait() == 0
    with Service(toolgate.directory, state="toolgate.db") as service:
        codes = [entry["detail"].get("error_code") for entry in service.entries()]
    assert codes.count("SCHEMA_VIOLATION") == 300


def test_a_stop_drains_though_nobody_reads_the_log(toolgate, server):
    toolgate.deploy([entry(LOOKUP, url=server.url)])
    port = free_port()
    command = [tools.TOOLGATE, "run", "--envoy", tools.ENVOY, "--listen", f"127.0.0.1:{port}"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=toolgate.directory, **pipes) as running:
        try:
            assert any(line.startswith(b"Ready.") for line in running.stdout)
            running.stdout.close()
            next_request = server.by_hand()
            waiting = client.begin(port, rpc.call("lookup", {}))
            held = next_request()
        finally:
            running.terminate()
        wait_until(lambda: not is_listening(port), "the port to close")
        held.answer(rpc.text_result("at last"))
        assert text_of(waiting.json) == "at last"
    assert running.returncode == 0
