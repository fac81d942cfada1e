"""The example deployment in catalog/, and proxies and agents for it."""

import base64
import json
import shutil
import time
import uuid

import jwt
import pytest

from harness import client, envoy, rpc, tools
from harness.catalog import plugin_config
from harness.envoy import Listener
from harness.process import wait_until

EXAMPLE = tools.ROOT / "catalog"
CATALOG = json.loads((EXAMPLE / "catalog.json").read_text())
RECORDS = "http://records.tools.example:8080/mcp"
CHAT = "http://chat.tools.example:8080/mcp"

ISSUER, OTHER_ISSUER = "https://login.example", "https://partner.example"
SIGNING_SECRET = b"a secret that signs the tests' tokens"
JWT_IDENTITY = {"source": "jwt", "groups_claim": "groups"}


def copy_example(directory):
    shutil.copytree(EXAMPLE, directory, dirs_exist_ok=True)
    return directory


def listed_tools():
    """The catalog's tools, as their servers list them."""
    definitions = {entry["tool_name"]: entry["approved_definition"] for entry in CATALOG}
    return [
        {"name": name, "description": it["description"], "inputSchema": it["input_schema"]}
        for name, it in definitions.items()
    ]


def jwt_filter():
    """Lets a request without a token through, so that Toolgate has to refuse it."""
    key = {"kty": "oct", "k": base64.urlsafe_b64encode(SIGNING_SECRET).decode().rstrip("=")}
    common = {
        "local_jwks": {"inline_string": json.dumps({"keys": [key]})},
        "payload_in_metadata": "payload",
        "forward": True,
    }
    providers = {issuer: {"issuer": issuer, **common} for issuer in (ISSUER, OTHER_ISSUER)}
    accepted = [*({"provider_name": name} for name in providers), {"allow_missing": {}}]
    rule = {"match": {"prefix": "/"}, "requires": {"requires_any": {"requirements": accepted}}}
    return envoy.http_filter("jwt_authn", "JwtAuthentication", providers=providers, rules=[rule])


def guard(proxy, upstream, cluster, *, catalog=CATALOG, listener=None, **keys):
    """Adds a listener for the example's servers, at /records and /chat, that asks `cluster`."""
    proxy.add_cluster(cluster)
    servers = {"records": RECORDS, "chat": CHAT}
    authz = {"cluster": cluster["name"], "timeout_ms": 20_000}
    plugin = plugin_config(catalog, servers=servers, authz=authz, identity=JWT_IDENTITY) | keys
    options = {"before": [jwt_filter()], **(listener or {})}
    gate = Listener(plugin, upstream.port, **options)
    gate.routes = [
        {"name": name, "match": {"path": f"/{name}"}, "route": {"cluster": gate.name}}
        for name in servers
    ]
    proxy.add(gate)
    return gate


class Agent:
    """A caller with a token. Each method returns Toolgate's error code, or None if allowed."""

    def __init__(self, subject=None, issuer=ISSUER, **claims):
        self.subject = subject or f"agent-{uuid.uuid4().hex[:8]}"
        self.id = f"{issuer}#{self.subject}"
        claims |= {"iss": issuer, "sub": self.subject, "exp": int(time.time()) + 3600}
        self.token = jwt.encode(claims, SIGNING_SECRET)
        self.headers = {"authorization": f"Bearer {self.token}"}

    def send(self, gate, path, message, headers=None):
        return client.post(gate.port, message, self.headers | (headers or {}), path=path)

    def call(self, gate, tool, arguments=None, headers=None):
        return self.send(gate, "/records", rpc.call(tool, arguments or {}), headers).error_code

    def read_pii(self, gate, query="Ada", headers=None):
        return self.call(gate, "crm.query", {"query": query}, headers)

    def post_to_chat(self, gate, headers=None):
        return self.send(gate, "/chat", POST, headers).error_code

    def tool_names(self, gate):
        listed = self.send(gate, "/records", rpc.request("tools/list")).json
        return [tool["name"] for tool in listed["result"]["tools"]]

    def session(self, service):
        (session,) = service.get("/sessions", caller=self.id)["sessions"]
        return session["session_id"]

    def settle(self, service, gate):
        """Waits until the service has heard all that the proxy had to report."""
        reply = self.send(gate, "/records", rpc.request("no/such/method"))
        assert reply.error_code == "METHOD_NOT_ALLOWED"

        def codes():
            return [it["detail"].get("error_code") for it in service.entries(caller=self.id)]

        wait_until(lambda: "METHOD_NOT_ALLOWED" in codes(), "the proxy's report")

    def calls(self, service):
        return [it for it in service.entries(caller=self.id) if it["entry_type"] == "tool_call"]


READ = rpc.call("crm.query", {"query": "Ada"})
POST = rpc.call("chat.post", {"channel": "general", "text": "hello"})


def startup_failure(serve, *arguments, **options):
    """The log of a service that refuses to start."""
    with pytest.raises(RuntimeError, match="ended with 2") as failure:
        serve(*arguments, **options)
    return failure.value.__notes__[0]
