"""A real deployment under one `toolgate run`: real servers, clients, provider and browser."""

import contextlib
import itertools
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from cli.bridge import UNRULY, is_alive, text_of
from cli.browser import Site
from cli.command import Command
from cli.running import REFUSED, Run
from cli.sign_in import Ledger, Provider
from harness import client, peers, rpc, tools
from harness.process import free_port, run, wait_until
from harness.service import Service

KEY = "sk-ledger-5f1d0c7e9a"
POLICY = """
permit (principal, action, resource);
forbid (principal, action == Action::"delete_entities", resource);
"""
OWN_OAUTH_PATHS = ["/.well-known/oauth-authorization-server", "/authorize", "/token", "/register"]


def node_server(name, *arguments):
    script = tools.NODE_MODULES / f"@modelcontextprotocol/{name}/dist/index.js"
    return [peers.NODE, str(script), *arguments]


class Deployment:
    """Set up by the commands of the manual, with the routes that they print."""

    def __init__(self, directory, stack):
        self.toolgate, port = Command(directory), free_port()
        self.url = f"http://127.0.0.1:{port}"
        self.stack = stack
        self.provider = stack.enter_context(Provider())
        self.site = stack.enter_context(Site())
        self.ledger = stack.enter_context(Ledger("key", KEY))
        self.vault = stack.enter_context(Ledger("oauth", f"{self.url}/vault"))
        self.shared = directory / "shared"
        self.toolgate.write("shared/plan.txt", "the plan")
        self.toolgate.write("ledger.key", f"{KEY}\n")
        run(["git", "init", "--initial-branch=trunk", self.shared]).check_returncode()
        self.env = {"MEMORY_FILE_PATH": str(directory / "memory.jsonl")}

        self.routes = []
        files = node_server("server-filesystem", "shared")
        self.add("files", "--skip", "list_directory", "--", *files)
        self.add("memory", "--pass-env", "MEMORY_FILE_PATH", "--", *node_server("server-memory"))
        self.add("git", "--", tools.program("mcp1", "mcp-server-git"))
        self.add("unruly", "--", *UNRULY, "banner")
        key = "--credential-file", "ledger.key", "--credential-header", "x-api-key"
        self.add("ledger", self.ledger.url, "--prefix", "ledger.", *key)
        self.add("vault", self.vault.url, "--prefix", "vault.", "-HAuthorization: Bearer operator")
        self.routes.append({"server": "vault", "own_oauth": True, "exempt_paths": OWN_OAUTH_PATHS})
        self.toolgate.write("policies/rules.cedar", POLICY)
        self.save()
        self.run = stack.enter_context(Run(self.toolgate, port, env=self.env))

    def add(self, name, *arguments):
        done = self.toolgate.imports("--name", name, *arguments, env=self.env)
        printed = [line for line in (done.stdout + done.stderr).splitlines() if "- {" in line]
        self.routes += [json.loads(line.strip(" -")) for line in printed]

    def save(self):
        settings = {"catalog": "catalog.json", "policies": "policies", "routes": self.routes}
        settings |= {"public_url": self.url, "jwt": self.provider.jwt}
        settings |= {"cors": {"origins": [self.site.origin]}, "authz": {"timeout_ms": 30_000}}
        self.toolgate.write("toolgate.yaml", settings)

    def header(self, route):
        return self.provider.header(f"{self.url}/{route}")

    def agent(self, route):
        return Agent(self.run.port, f"/{route}", self.header(route))


class Agent:
    def __init__(self, port, path, headers):
        self.port, self.path, self.headers = port, path, dict(headers)
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}}
        hello["clientInfo"] = {"name": "tests", "version": "1"}
        greeting = self.begin(rpc.request("initialize", hello)).read()
        assert "result" in greeting.json, greeting
        self.headers["mcp-session-id"] = greeting.headers.get("mcp-session-id", "")
        assert self.begin(rpc.notification("notifications/initialized")).read().status == 202

    def begin(self, message):
        return client.begin(self.port, message, self.headers, path=self.path)

    def call(self, name, **arguments):
        return self.begin(rpc.call(name, arguments)).json


@pytest.fixture(scope="module")
def deployment(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Deployment(tmp_path_factory.mktemp("deployment"), stack)


@pytest.fixture
def own_deployment(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Deployment(tmp_path, stack)


def test_the_deployment_is_valid_and_clients_could_sign_in(deployment):
    report = deployment.toolgate.json("validate-config", "--json")
    assert report["faults"] == []
    assert [warning for warning in report["warnings"] if "sign in" in warning] == []


@pytest.mark.parametrize("sdk", peers.CLIENTS)
def test_a_client_that_knows_only_a_url_signs_in_and_calls_every_server(deployment, sdk):
    shared = deployment.shared
    entity = {"name": sdk, "entityType": "client", "observations": []}
    work = {
        "files": (peers.call("read_file", {"path": str(shared / "plan.txt")}), "the plan"),
        "memory": (peers.call("create_entities", {"entities": [entity]}), sdk),
        "git": (peers.call("git_status", {"repo_path": str(shared)}), "On branch trunk"),
        "ledger": (peers.call("read_file", {"account": "acme"}), "the ledger's file on acme"),
        "vault": (peers.call("read_file", {"account": "zed"}), "the ledger's file on zed"),
    }
    registered = deployment.provider.log.count("registered a client")
    for route, (call, expected) in work.items():
        steps = [peers.LIST, call, peers.call("list_directory", {"path": "."})]
        url = f"{deployment.url}/{route}"
        listed, called, unknown = peers.run_client(sdk, url, steps, sign_in=True)
        names = [tool["name"] for tool in listed["result"]["tools"]]
        assert call["call"] in names
        assert "list_directory" not in names
        assert expected in text_of(called)
        assert rpc.error_code(unknown) == "TOOL_NOT_IN_CATALOG"
    # The vault has clients of its own.
    assert deployment.provider.log.count("registered a client") == registered + 4
    assert f'"caller":"{deployment.provider.url}#ada"' in deployment.run.log


def test_a_token_opens_its_own_route_only(deployment):
    ping, port = rpc.request("ping"), deployment.run.port
    header = deployment.header("ledger")
    assert client.post(port, ping, header, path="/ledger").status == 200
    for route in "files", "memory", "git", "vault":
        refused = client.post(port, ping, header, path=f"/{route}")
        assert refused.status == 401
        metadata = f"{deployment.url}/.well-known/oauth-protected-resource/{route}"
        assert metadata in refused.headers["www-authenticate"]
    vaults = {"authorization": "Bearer operator"}
    assert client.post(port, ping, vaults, path="/vault").status == 200
    assert client.post(port, ping, vaults, path="/ledger").status == 401


def test_the_key_reaches_its_server_and_nothing_else(deployment):
    assert client.post(deployment.ledger.port, rpc.request("ping")).status == 401
    agent = deployment.agent("ledger")
    agent.headers["x-api-key"] = "the agent's guess"
    answer = agent.begin(rpc.call("read_file", {"account": "acme"}))
    assert "acme" in text_of(answer.json)

    envoy = deployment.run.child("--config-path")
    scratch = Path(envoy.cmdline()[envoy.cmdline().index("--config-path") + 1]).parent
    assert scratch.stat().st_mode & 0o777 == 0o700
    files = [*scratch.rglob("*"), *deployment.toolgate.directory.rglob("*")]
    holders = [it.name for it in files if it.is_file() and KEY.encode() in it.read_bytes()]
    assert holders == ["ledger.key"]
    dump = deployment.run.envoy_admin("/config_dump")
    assert "ledger.key" in dump
    assert KEY not in dump + deployment.run.log + repr(answer)


def test_a_page_calls_a_tool_and_reads_a_refusal(deployment):
    url = f"{deployment.url}/memory"
    calls = [rpc.call("read_graph", {}), rpc.call("delete_entities", {"entityNames": []})]
    job = {"url": url, "headers": deployment.header("memory"), "calls": calls}
    findings = deployment.site.visit(**job)
    assert findings["challenge"] == 401, findings
    assert findings["metadata"]["authorization_servers"] == [deployment.provider.url]
    graph, refusal = findings["answers"]
    assert "entities" in graph
    assert rpc.error_code(json.loads(refusal)) == "POLICY_DENY"
    with Site() as stranger:
        assert stranger.visit(**job) == {"error": "TypeError: Failed to fetch"}


def test_one_stdio_server_s_trouble_stops_no_other(deployment):
    files, plan = deployment.agent("files"), str(deployment.shared / "plan.txt")
    hung = deployment.agent("unruly").begin(rpc.call("hang", {}))
    for trouble, error in ("crash", "exit"), ("flood_line", "MiB"):
        answer = deployment.agent("unruly").call(trouble)
        assert "bridge to unruly" in answer["error"]["message"]
        assert error in answer["error"]["message"]
        assert text_of(files.call("read_file", path=plan)) == "the plan"
    hung.close()

    deployment.run.child("--name=unruly").kill()
    deployment.run.wait_for_log("Starting it again")
    wait_until(lambda: deployment.run.log.count("unruly: serving") == 2, "a new bridge")
    assert text_of(deployment.agent("unruly").call("echo", text="back")) == "back"
    assert text_of(files.call("read_file", path=plan)) == "the plan"


def test_the_provider_s_new_signing_key_works_within_a_minute(deployment):
    deployment.provider.stop()
    deployment.provider = deployment.stack.enter_context(Provider(deployment.provider.port))
    header = deployment.header("ledger")

    def is_accepted():
        answer = client.post(deployment.run.port, rpc.request("ping"), header, path="/ledger")
        return answer.status == 200

    wait_until(is_accepted, "the new key to work", timeout=60)


class Load:
    """Agents that call without pause, each in one session. A failure is kept with its answer."""

    def __init__(self, deployment):
        self.counts, self.failures, self._done = {}, [], threading.Event()
        shared = deployment.shared
        self._work = [
            (deployment.agent("files"), "read_file", {"path": str(shared / "plan.txt")}),
            (deployment.agent("memory"), "read_graph", {}),
            (deployment.agent("git"), "git_status", {"repo_path": str(shared)}),
            (deployment.agent("ledger"), "read_file", {"account": "acme"}),
        ]

    def _call(self, agent, name, arguments):
        for count in itertools.count(1):
            answer = agent.begin(rpc.call(name, arguments)).read()
            if answer.status != 200 or answer.json.get("result", {"isError": 1}).get("isError"):
                self.failures.append(answer)
            self.counts[agent.path] = count
            if self._done.wait(0.005):
                return

    def __enter__(self):
        self._pool = ThreadPoolExecutor(len(self._work))
        self._agents = [self._pool.submit(self._call, *work) for work in self._work]
        return self

    def __exit__(self, *_):
        self._done.set()
        with self._pool:
            for agent in self._agents:
                agent.result()


def test_changes_take_effect_under_load_and_sigterm_loses_nothing(own_deployment, everything):
    deployment, toolgate, running = own_deployment, own_deployment.toolgate, own_deployment.run
    files, memory, listener = (deployment.agent(name) for name in ("files", "memory", "unruly"))
    stream = client.get(running.port, listener.path, listener.headers)
    assert stream.status == 200
    listing = {"path": str(deployment.shared)}

    with Load(deployment) as load:
        assert rpc.error_code(files.call("list_directory", **listing)) == "TOOL_NOT_IN_CATALOG"
        with running.change():
            flags = "--server", "files", "--tool", "list_directory", "--approved-by", "security"
            toolgate("catalog", "approve", *flags)
        assert "plan.txt" in text_of(files.call("list_directory", **listing))

        assert rpc.error_code(memory.call("delete_entities", entityNames=[])) == "POLICY_DENY"
        with running.change():
            toolgate.write("policies/rules.cedar", "permit (principal, action, resource);")
        assert "deleted" in text_of(memory.call("delete_entities", entityNames=[]))

        with running.change():
            deployment.add("everything", everything.url, "--only", "get-sum")
        assert "5" in text_of(deployment.agent("everything").call("get-sum", a=2, b=3))

        catalog = json.dumps(toolgate.catalog)
        with running.change(REFUSED):
            toolgate.write("catalog.json", catalog[:-200])
        assert "catalog.json" in running.log.rpartition(REFUSED)[2].splitlines()[0]
        assert "toolgate_last_reload_successful 0" in running.service_metrics()
        assert "plan.txt" in text_of(files.call("list_directory", **listing))
    assert load.failures == []
    assert min(load.counts.values()) > 10, load.counts
    assert text_of(listener.call("announce")) == "done"
    assert next(stream.messages())["method"] == "notifications/resources/list_changed"

    slow = deployment.agent("ledger").begin(rpc.call("settle", {"seconds": 3}))
    deployment.ledger.wait_for_log("settling")
    processes = [process.pid for process in running.descendants()]
    for _ in range(50):
        assert rpc.error_code(files.call("write_file")) == "SCHEMA_VIOLATION"
    running.send_signal(signal.SIGTERM)
    assert text_of(slow.json) == "settled"
    assert running.wait() == 0
    assert [pid for pid in processes if is_alive(pid)] == []

    toolgate.write("catalog.json", catalog)
    with Service(toolgate.directory, state="toolgate.db") as service:
        entries = service.entries()
    calls = [entry["tool_name"] for entry in entries if entry["entry_type"] == "tool_call"]
    assert calls.count("write_file") == 50
    assert calls.count("ledger.settle") == 1
    assert calls.count("ledger.read_file") == load.counts["/ledger"]
    assert calls.count("git_status") == load.counts["/git"]
