"""Envoy configurations written independently of `toolgate render`, and Envoy processes."""

import json
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from . import client, tools
from .catalog import Json
from .process import Command, Process, free_port, run

BUFFER_BYTES = 32 << 20


def typed(name: str, **fields: Any) -> Json:
    return {"@type": f"type.googleapis.com/{name}", **fields}


def http_filter(name: str, message: str, **fields: Any) -> Json:
    config = typed(f"envoy.extensions.filters.http.{name}.v3.{message}", **fields)
    return {"name": f"envoy.filters.http.{name}", "typed_config": config}


def address(port: int) -> Json:
    return {"socket_address": {"address": "127.0.0.1", "port_value": port}}


def cluster(name: str, *ports: int, http2: bool = False, streams: int | None = None) -> Json:
    endpoints = [{"endpoint": {"address": address(port)}} for port in ports]
    protocol = (
        {"http2_protocol_options": {"max_concurrent_streams": streams} if streams else {}}
        if http2
        else {"http_protocol_options": {"enable_trailers": True}}
    )
    options = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions"
    return {
        "name": name,
        "connect_timeout": "10s",
        "load_assignment": {"cluster_name": name, "endpoints": [{"lb_endpoints": endpoints}]},
        "circuit_breakers": {"thresholds": [{"max_connections": 8192, "max_requests": 8192}]},
        "typed_extension_protocol_options": {
            options: typed(options, explicit_http_config=protocol)
        },
    }


def toolgate_filter(plugin: Json | str, name: str, env: Mapping[str, str], module: Path) -> Json:
    """Filters with the same `env` share one VM, so Envoy compiles the module once."""
    text = plugin if isinstance(plugin, str) else json.dumps(plugin)
    vm = {
        # Envoy 1.36 reuses a VM, with its old variables, unless the id differs.
        "vm_id": "-".join(["toolgate", *env.values()]),
        "runtime": "envoy.wasm.runtime.v8",
        "code": {"local": {"filename": str(module)}},
        **({"environment_variables": {"key_values": env}} if env else {}),
    }
    configuration = typed("google.protobuf.StringValue", value=text)
    config = {"name": name, "vm_config": vm, "configuration": configuration}
    return http_filter("wasm", "Wasm", config=config)


@dataclass
class Listener:
    """A port on which Toolgate, configured by `plugin`, guards the server on port `upstream`.

    It has Envoy's defaults, and needs no command. `RenderedListener` has what operators get.
    """

    plugin: Json | str | None
    upstream: int
    buffer: bool = True
    """Envoy's buffer filter follows ours."""
    upstream_http2: bool = False
    before: Sequence[Json] = ()
    """HTTP filters ahead of ours."""
    routes: Sequence[Json] = ()
    """Routes ahead of the one that takes everything to `upstream`."""
    manager: Json = field(default_factory=dict)
    """Further fields of the HTTP connection manager."""
    chain: Json = field(default_factory=dict)
    """Further fields of the filter chain, such as `transport_socket`."""
    env: Mapping[str, str] = field(default_factory=dict)
    module: Path = tools.WASM
    buffer_bytes: int = BUFFER_BYTES
    port: int = field(default_factory=free_port)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/mcp"

    @property
    def name(self) -> str:
        return f"listener-{self.port}"

    def cluster(self) -> Json:
        # The recording server takes one stream at a time on a connection.
        return cluster(self.name, self.upstream, http2=self.upstream_http2, streams=1)

    def http_filters(self) -> list[Json]:
        filters = list(self.before)
        if self.plugin is not None:
            filters.append(toolgate_filter(self.plugin, self.name, self.env, self.module))
        if self.buffer:
            filters.append(http_filter("buffer", "Buffer", max_request_bytes=self.buffer_bytes))
        return [*filters, http_filter("router", "Router")]

    def config(self) -> Json:
        rest = {"match": {"prefix": "/"}, "route": {"cluster": self.name, "timeout": "0s"}}
        host = {"name": "all", "domains": ["*"], "routes": [*self.routes, rest]}
        manager = typed(
            "envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
            stat_prefix=self.name,
            route_config={"virtual_hosts": [host]},
            http_filters=self.http_filters(),
            http_protocol_options={"enable_trailers": True},
            http2_protocol_options={"initial_stream_window_size": max(self.buffer_bytes, 65535)},
        )
        network_filter = {"name": "http", "typed_config": manager | self.manager}
        return {
            "name": self.name,
            "address": address(self.port),
            "per_connection_buffer_limit_bytes": self.buffer_bytes,
            "connection_balance_config": {"exact_balance": {}},
            "filter_chains": [{"filters": [network_filter], **self.chain}],
        }


def bootstrap(listeners: Iterable[Listener], clusters: Iterable[Json] = ()) -> Json:
    listeners = list(listeners)
    return {
        "static_resources": {
            "listeners": [listener.config() for listener in listeners],
            "clusters": [*(listener.cluster() for listener in listeners), *clusters],
        }
    }


def validate(config: Json, binary: Path = tools.ENVOY) -> subprocess.CompletedProcess[str]:
    """Runs `envoy --mode validate`; the log is in `stderr`."""
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(config, file)
        file.flush()
        return run([binary, "--mode", "validate", "--config-path", file.name])


class Envoy(Process):
    """Runs a bootstrap, with an admin port of our choice, and returns once Envoy is ready."""

    def __init__(
        self,
        config: Json,
        binary: Path = tools.ENVOY,
        *,
        workers: int = 1,
        wrapper: Command = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        self.admin_port = free_port()
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            json.dump({**config, "admin": {"address": address(self.admin_port)}}, file)
            file.flush()
            options: Command = [
                *("--concurrency", workers, "--disable-hot-restart"),
                *("--file-flush-interval-msec", 100),
            ]
            super().__init__([*wrapper, binary, "--config-path", file.name, *options], env=env)
            self.wait_for_port(self.admin_port)
        self.wait_for(lambda: self.stat("listener_manager.workers_started"), "workers started")

    def admin(self, path: str) -> str:
        return client.get(self.admin_port, path, timeout=120).body.decode()

    def stats(self, containing: str) -> dict[str, int]:
        """Counters and gauges, by name."""
        text = self.admin(f"/stats?filter={quote(re.escape(containing))}")
        lines = (line.rpartition(": ") for line in text.splitlines())
        return {name: int(value) for name, _, value in lines if value.isdigit()}

    def stat(self, name: str) -> int:
        return self.stats(name).get(name, 0)
