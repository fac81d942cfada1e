"""The rows on size, start-up and memory. The first line of each docstring is the row's title."""

import contextlib
import resource
import statistics
import time

from harness import client, envoy, tools
from harness.catalog import plugin_config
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


def module(_: Rig) -> Figures:
    """The module, and Envoy's start on one core with 200 tools"""
    yield Figure("module", tools.WASM.stat().st_size / 1e6, "MB", at_most=4)
    for name, plugin in [("bare Envoy", None), ("Toolgate", plugin_config(workload.catalog()))]:
        config = envoy.bootstrap([Listener(plugin, free_port())])
        started = time.monotonic()
        with Envoy(config, wrapper=ON_PROXY_CORE) as proxy:
            yield Figure(f"{name}: start", time.monotonic() - started, "s")
            yield Figure(f"{name}: resident", resident_megabytes(proxy), "MB")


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
