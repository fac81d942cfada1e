"""The rows on size, start-up and memory. The first line of each docstring is the row's title."""

import contextlib
import resource
import statistics
import time
from pathlib import Path

from harness import client, envoy, tools
from harness.catalog import Json, plugin_config
from harness.envoy import Envoy, Listener
from harness.process import free_port
from harness.upstream import Upstream
from harness.xds import DynamicEnvoy

from . import workload
from .load import cpu_seconds, resident_megabytes, send
from .report import Figure
from .rig import MANY_CALLERS, ON_PROXY_CORE, Rig
from .speed import FLAT, LINEAR, Figures

STREAMS = 1000
STAGES = 10
LOADS = 3
STARTS = 5


def module(rig: Rig) -> Figures:
    """The module, and Envoy's start on one core with 200 tools"""

    def start(plugin: Json | None, path: Path) -> tuple[float, float]:
        config = envoy.bootstrap([Listener(plugin, free_port(), module=path)])
        started = time.monotonic()
        with Envoy(config, wrapper=ON_PROXY_CORE) as proxy:
            return time.monotonic() - started, resident_megabytes(proxy)

    plugin = plugin_config(workload.catalog())
    variants = {"bare Envoy": (None, tools.WASM), "Toolgate": (plugin, tools.WASM)}
    if rig.options.released_module:
        variants["last release"] = (plugin, rig.options.released_module)
    rounds = [{name: start(*variant) for name, variant in variants.items()} for _ in range(STARTS)]
    seconds = {name: statistics.median(each[name][0] for each in rounds) for name in variants}
    released = seconds.get("last release")
    for name, (config, path) in variants.items():
        if config:
            yield Figure(f"{name}: module", path.stat().st_size / 1e6, "MB")
        at_most = 0.7 if released and name == "Toolgate" else None
        yield Figure(f"{name}: start", seconds[name], "s", released, at_most)
        yield Figure(f"{name}: resident", statistics.median(each[name][1] for each in rounds), "MB")


def loading(_: Rig) -> Figures:
    """Loading a catalog into a running Envoy: CPU time and added memory"""

    def load(size: int) -> tuple[float, float]:
        listener = Listener(plugin_config(workload.catalog(size)), free_port())
        with DynamicEnvoy(wrapper=ON_PROXY_CORE) as proxy:
            cpu, memory = cpu_seconds(proxy), resident_megabytes(proxy)
            proxy.add(listener)
            client.get(listener.port).read()  # Waits for the worker's own copy.
            return (cpu_seconds(proxy) - cpu) * 1000, resident_megabytes(proxy) - memory

    smaller: list[float] | None = None
    for size in (20, 200, 2000):
        loads = [load(size) for _ in range(LOADS)]
        costs = [statistics.median(each) for each in zip(*loads, strict=True)]
        for index, (name, unit) in enumerate([("time", "ms"), ("memory", "MB")]):
            baseline, at_most = (smaller[index], LINEAR) if smaller else (None, None)
            yield Figure(f"{size:,} tools: {name}", costs[index], unit, baseline, at_most)
        smaller = costs


def memory(rig: Rig) -> Figures:
    """Resident memory under calls from 256 sessions, beside 1,000 open streams"""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    service = rig.service()
    variant = rig.with_services("Toolgate", service, callers=MANY_CALLERS)
    upstream = rig.enter_context(Upstream())
    streaming = Listener(plugin_config(workload.catalog()), upstream.port)
    rig.proxy.add(streaming)

    calls = rig.options.calls // STAGES
    readings = []
    for _ in range(STAGES):
        with contextlib.ExitStack() as stack:
            upstream.reset()
            next_request = upstream.by_hand()
            streams = [
                (stack.enter_context(client.get(streaming.port)), next_request())
                for _ in range(STREAMS)
            ]
            event = workload.progress(1)
            for _, exchange in streams:
                exchange.start()
                exchange.send(event + event[:-1])
            send(rig, variant, calls)
            readings.append([resident_megabytes(process) for process in (rig.proxy, service)])
            for response, exchange in streams:
                exchange.send(event[-1:])
                exchange.finish()
                if response.body != 2 * event:
                    raise RuntimeError(f"a stream was damaged: {response}")

    for name, series in zip(("Envoy", "service"), zip(*readings, strict=True), strict=True):
        warm = series[1]
        notes = "by tenths: " + " ".join(f"{reading:.0f}" for reading in series)
        yield Figure(f"{name} after {2 * calls:,} calls", warm, "MB")
        yield Figure(f"{name} after {STAGES * calls:,} calls", series[-1], "MB", warm, FLAT, notes)
