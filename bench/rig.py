"""The processes of a run: the proxy under test, its server, and the services behind it."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from harness import envoy, rpc, tools
from harness.catalog import Json, plugin_config
from harness.envoy import Envoy, Listener
from harness.process import Command, Process, free_port
from harness.service import Service, write_deployment
from harness.xds import DynamicEnvoy

from . import workload

# The proxy has a core to itself; everything else shares the others.
*_OTHER_CORES, _PROXY_CORE = sorted(os.sched_getaffinity(0))
ON_PROXY_CORE: Command = ["taskset", "--cpu-list", _PROXY_CORE]

SESSION_PATH = "/stream/session"
"""In an MCP session the server gets an alias for an id, and must answer under it."""

LIST_PATH = "/list"

REPLIES = {
    LIST_PATH: rpc.encode(rpc.result({"tools": []})),
    "/text": workload.text_result(),
    "/text/64": workload.text_result(64_000),
    "/structured/1": workload.structured_result(1000),
    "/structured/64": workload.structured_result(64_000),
    "/structured/640": workload.structured_result(640_000),
    SESSION_PATH: workload.stream(0),
    "/stream/100": workload.stream(100),
    "/stream/1000": workload.stream(1000),
}

AS_RENDERED: dict[str, object] = {"mark_requests": False}
"""What `toolgate render envoy` sets."""

# Values of the header that names the caller. A request id is random hex.
ONE_CALLER = "agent"
MANY_CALLERS = "%REQ(x-request-id):2%"
NEW_CALLERS = "%REQ(x-request-id)%"


@dataclass
class Variant:
    """A filter chain, the call to send through it, and the processes whose CPU time counts."""

    name: str
    listener: Listener
    processes: Sequence[Process]
    call: bytes = field(default_factory=workload.small_call)
    reply: str = "/text"
    headers: dict[str, str] = field(default_factory=dict)
    expected: bytes | None = None
    """What the client must receive, if that is not the server's reply."""


@dataclass
class Options:
    helpers: Path
    released_module: Path | None
    data: Path | None
    rounds: int
    seconds: float
    calls: int
    sessions: int
    entries: int


class Rig(contextlib.ExitStack):
    def __init__(self, options: Options) -> None:
        super().__init__()
        self.options = options
        self.replies = dict(REPLIES)
        """What the server answers on each path. A row may add to it before it first listens."""
        os.sched_setaffinity(0, _OTHER_CORES or [_PROXY_CORE])

    @cached_property
    def directory(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="toolgate-bench-")))

    @cached_property
    def proxy(self) -> DynamicEnvoy:
        return self.enter_context(DynamicEnvoy(wrapper=ON_PROXY_CORE))

    @cached_property
    def server(self) -> Listener:
        """A second Envoy, which reads each request and answers from `replies`."""

        def route(path: str, body: bytes) -> Json:
            label = "text/event-stream" if path.startswith("/stream") else "application/json"
            return {
                "match": {"path": path},
                "direct_response": {"status": 200, "body": {"inline_string": body.decode()}},
                "response_headers_to_add": [
                    {
                        "header": {"key": "content-type", "value": label},
                        "append_action": "OVERWRITE_IF_EXISTS_OR_ADD",
                    }
                ],
            }

        routes = {path: route(path, body) for path, body in self.replies.items()}
        routes[SESSION_PATH] |= _answer_under_requests_id(REPLIES[SESSION_PATH])
        table = {
            "virtual_hosts": [{"name": "all", "domains": ["*"], "routes": [*routes.values()]}],
            "max_direct_response_body_size_bytes": 4 << 20,
        }
        lua = [envoy.http_filter("lua", "Lua")]
        listener = Listener(None, free_port(), before=lua, manager={"route_config": table})
        self._server_process = self.enter_context(Envoy(envoy.bootstrap([listener])))
        return listener

    def requests_served(self) -> int:
        name = self.server.name
        return self._server_process.stat(f"http.{name}.downstream_rq_2xx")

    def listen(
        self, plugin: Json | None, *before: Json, buffer: bool = False, module: Path = tools.WASM
    ) -> Listener:
        listener = Listener(plugin, self.server.port, buffer=buffer, before=before, module=module)
        self.proxy.add(listener)
        return listener

    def bare(self) -> Variant:
        return Variant("bare Envoy", self.listen(None), [self.proxy])

    def native(self) -> Variant:
        return Variant("native mcp", self.listen(None, _native_mcp()), [self.proxy])

    def native_with_authz(self) -> Variant:
        port = free_port()
        service = self.enter_context(
            Process([self.options.helpers / "allow_all", f"127.0.0.1:{port}"])
        )
        service.wait_for_port(port)
        grpc = {"envoy_grpc": {"cluster_name": self._cluster(port)}, "timeout": "10s"}
        authz = envoy.http_filter("ext_authz", "ExtAuthz", grpc_service=grpc)
        listener = self.listen(None, _native_mcp(), authz)
        return Variant("native mcp + ext_authz", listener, [self.proxy, service])

    def catalog_only(
        self, name: str = "Toolgate", tools: int = 200, buffer: bool = True, **keys: object
    ) -> Variant:
        plugin = plugin_config(workload.catalog(tools), **AS_RENDERED | keys)
        return Variant(name, self.listen(plugin, buffer=buffer), [self.proxy])

    def service(
        self,
        policies: int = 12,
        state: str = "state.db",
        tools: int = 200,
        more_policy: str = "",
        wrapper: Command = (),
        flags: Sequence[str] = (),
        wait: bool = True,
    ) -> Service:
        directory = Path(tempfile.mkdtemp(dir=self.directory))
        write_deployment(
            directory, workload.catalog(tools), workload.policies(policies) + more_policy
        )
        service = Service(directory, *flags, state=state, wrapper=wrapper, wait=wait)
        return self.enter_context(service)

    def with_services(
        self, name: str, *services: Service, callers: str | None = None, tools: int = 200
    ) -> Variant:
        authz = {"cluster": self._cluster(*(it.port for it in services)), "timeout_ms": 10_000}
        plugin = plugin_config(workload.catalog(tools), authz=authz, **AS_RENDERED)
        before = []
        if callers:
            plugin["identity"] = {"source": "header", "trusted_header": "x-caller"}
            mutation = {"append": {"header": {"key": "x-caller", "value": callers}}}
            mutations = {"request_mutations": [mutation]}
            before = [envoy.http_filter("header_mutation", "HeaderMutation", mutations=mutations)]
        return Variant(name, self.listen(plugin, *before, buffer=True), [self.proxy, *services])

    def _cluster(self, *ports: int) -> str:
        name = f"authorizer-{free_port()}"
        self.proxy.add_cluster(envoy.cluster(name, *ports, http2=True))
        return name


def _answer_under_requests_id(stream: bytes) -> Json:
    before, after = stream.decode().split('"id":1')
    script = f"""
        function envoy_on_request(request)
          local body = request:body()
          local id = body:getBytes(0, body:length()):match('"id":[^,]+')
          local headers = {{[":status"] = "200", ["content-type"] = "text/event-stream"}}
          request:respond(headers, [==[{before}]==] .. id .. [==[{after}]==])
        end"""
    kind = "envoy.extensions.filters.http.lua.v3.LuaPerRoute"
    config = envoy.typed(kind, source_code={"inline_string": script})
    return {"typed_per_filter_config": {"envoy.filters.http.lua": config}}


def _native_mcp() -> Json:
    return envoy.http_filter(
        "mcp", "Mcp", traffic_mode="REJECT_NO_MCP", max_request_body_size=4 << 20
    )
