"""The rows on sharing one service. The first line of each docstring is the row's title."""

import os
import re
import resource
import signal
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from harness import client, envoy, rpc
from harness.catalog import plugin_config
from harness.envoy import Listener
from harness.postgres import Postgres
from harness.process import Command, Process, wait_until
from harness.service import Service
from harness.xds import DynamicEnvoy

from . import workload
from .load import compare
from .report import Figure
from .rig import LIST_PATH, ONE_CALLER, Rig
from .speed import Figures

TOOLS, POLICIES = 2000, 100
CALLERS = 600
SECONDS = 12
LIST = rpc.encode(rpc.request("tools/list"))

MANY = f'"agent-" .. n % {CALLERS}'

Prepared = tuple[Service, Callable[[], Process]]
"""A service, and a function that starts the load on it, through a second proxy."""
Disturbance = Callable[[Rig, DynamicEnvoy], Prepared]


def lists(rig: Rig) -> Figures:
    """A repeated list of 2,000 tools under 100 policies: the service's CPU time, at 200 a second"""
    service = rig.service(POLICIES, tools=TOOLS)
    call = rig.with_services("a call", service, callers=ONE_CALLER, tools=TOOLS)
    listing = replace(call, name="a list", call=LIST, reply=LIST_PATH)
    costs = [it.cpu - it.proxy_cpu for it in compare(rig, [call, listing], rate=200)]
    yield Figure(call.name, costs[0], "µs")
    yield Figure(listing.name, costs[1], "µs", costs[0], 2)


def isolation(rig: Rig) -> Figures:
    """A quiet caller beside each disturbance, with 2,000 tools and 100 policies"""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    disturbances: dict[str, Disturbance] = {
        "lists from 600 callers": _list_flood,
        "the same, each with a list of its own": _distinct_list_flood,
        "eight senders of 4 MiB": _large_bodies("load_rows"),
        "the same, to an unknown tool": _large_bodies("unknown"),
        "a frozen replica": _frozen_replica,
        "an unread log": _unread_log,
    }
    for name, disturb in disturbances.items():
        with Rig(rig.options) as own:
            yield from _beside(own, name, *disturb(own, own.enter_context(DynamicEnvoy())))


def _beside(rig: Rig, name: str, service: Service, start: Callable[[], Process]) -> Figures:
    """Calls ten times a second, and lists once a second."""
    quiet = _listen(rig, rig.proxy, service, '"quiet"')
    wait_until(lambda: client.post(quiet.port, LIST, path=LIST_PATH).error_code is None, "a list")
    load = start()
    checks_before = service.metrics()["check_duration_seconds_count"]
    waits: list[float] = []
    refusals = 0
    end = time.monotonic() + SECONDS
    while (started := time.monotonic()) < end:
        is_list = len(waits) % 10 == 9
        message, path = (LIST, LIST_PATH) if is_list else (workload.small_call(), "/text")
        refusals += client.post(quiet.port, message, path=path).error_code is not None
        waits.append(time.monotonic() - started)
        time.sleep(0.1)
    others = service.metrics()["check_duration_seconds_count"] - checks_before - len(waits)
    if not load.running or not others:
        raise RuntimeError(f"{name} disturbed nothing:\n{load.log}")
    notes = f"of {len(waits)}; slowest {max(waits) * 1000:.0f} ms; beside {others:,.0f} requests"
    yield Figure(f"{name}: refusals", refusals, "", at_most=0, notes=notes)
    yield Figure(f"{name}: the service's peak", _peak_megabytes(service), "MB", at_most=256)


def _peak_megabytes(process: Process) -> float:
    peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(peak[0]) * 1024 / 1e6


def _listen(rig: Rig, proxy: DynamicEnvoy, service: Service, caller: str) -> Listener:
    """`caller` is a Lua expression, in which `n` counts the requests."""
    cluster = service.cluster(f"service-{service.port}")
    proxy.add_cluster(cluster)
    identity = {"source": "header", "trusted_header": "x-caller"}
    plugin = plugin_config(
        workload.catalog(TOOLS), authz={"cluster": cluster["name"]}, identity=identity
    )
    script = f"""n = 0
        function envoy_on_request(request)
          n = n + 1
          request:headers():replace("x-caller", {caller})
        end"""
    lua = envoy.http_filter("lua", "Lua", default_source_code={"inline_string": script})
    listener = Listener(plugin, rig.server.port, buffer=True, before=[lua])
    proxy.add(listener)
    client.get(listener.port).read()  # Waits for the worker's own copy.
    return listener


def _flood(rig: Rig, listener: Listener, body: bytes, path: str, connections: int) -> Process:
    file = rig.directory / f"body-{listener.port}"
    file.write_bytes(body)
    headers = [f"--header={name}: {value}" for name, value in client.MCP_HEADERS.items()]
    pace: Command = ["--clients", connections, "--duration", 10 * SECONDS]
    url = f"http://127.0.0.1:{listener.port}{path}"
    return rig.enter_context(Process(["h2load", "--h1", *pace, *headers, "--data", file, url]))


def _list_flood(rig: Rig, proxy: DynamicEnvoy, policy: str = "") -> Prepared:
    service = rig.service(POLICIES, tools=TOOLS, more_policy=policy)
    listener = _listen(rig, proxy, service, MANY)
    return service, lambda: _flood(rig, listener, LIST, LIST_PATH, CALLERS)


def _distinct_list_flood(rig: Rig, proxy: DynamicEnvoy) -> Prepared:
    """A policy that names every caller keeps them from sharing a list."""
    named = ", ".join(f'Agent::"agent-{number}"' for number in range(CALLERS))
    head = '(principal, action == Action::"read_rows", resource)'
    return _list_flood(rig, proxy, f"forbid {head} when {{ [{named}].contains(principal) }};")


def _large_bodies(tool: str) -> Disturbance:
    def prepare(rig: Rig, proxy: DynamicEnvoy) -> Prepared:
        service = rig.service(POLICIES, tools=TOOLS)
        listener = _listen(rig, proxy, service, '"sender-" .. n % 8')
        body = workload.large_call((4 << 20) - 1000).replace(b"load_rows", tool.encode())
        return service, lambda: _flood(rig, listener, body, "/text", 8)

    return prepare


def _frozen_replica(rig: Rig, proxy: DynamicEnvoy) -> Prepared:
    """The callers that it has locked go on calling the other replica."""
    database = rig.enter_context(Postgres())
    service, frozen = (rig.service(POLICIES, database.url(), TOOLS) for _ in range(2))
    rig.callback(frozen.send_signal, signal.SIGCONT)
    listeners = [
        _listen(rig, proxy, replica, '"agent-" .. n % 16') for replica in (frozen, service)
    ]
    holding = """SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE locktype = 'advisory' AND state = 'idle in transaction'"""

    def freezes_in_a_transaction() -> bool:
        frozen.send_signal(signal.SIGCONT)
        time.sleep(0.05)
        frozen.send_signal(signal.SIGSTOP)
        return int(database.sql(holding)) > 1

    def start() -> Process:
        _flood(rig, listeners[0], workload.small_call(), "/text", 16)
        wait_until(freezes_in_a_transaction, "a freeze inside a transaction")
        return _flood(rig, listeners[1], workload.small_call(), "/text", 16)

    return service, start


def _unread_log(rig: Rig, proxy: DynamicEnvoy) -> Prepared:
    """Each refused call is a line."""
    log = rig.directory / "unread"
    os.mkfifo(log)
    rig.callback(os.close, os.open(log, os.O_RDONLY | os.O_NONBLOCK))
    service = rig.service(POLICIES, tools=TOOLS, wrapper=["sh", "-c", f'exec "$@" 2>{log}', "sh"])
    listener = _listen(rig, proxy, service, MANY)

    def start() -> Process:
        load = _flood(rig, listener, workload.small_call("unknown"), "/text", 16)
        wait_until(lambda: service.metrics()["log_lines_dropped_total"], "the log to be full")
        return load

    return service, start
