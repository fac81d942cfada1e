"""The rows that time calls. The first line of each docstring is the row's title."""

from collections.abc import Iterator
from dataclasses import replace

from harness.postgres import Postgres

from . import workload
from .load import compare, send
from .report import Figure
from .rig import MANY_CALLERS, NEW_CALLERS, ONE_CALLER, SESSION_PATH, Rig, Variant

Figures = Iterator[Figure]

LINEAR = 10
FLAT = 1.1


def cpu_against(rig: Rig, baseline: Variant, *others: tuple[Variant, float | None]) -> Figures:
    """CPU time for each call, of the baseline and of the others, each with its target."""
    pairs = [(baseline, None), *others]
    samples = compare(rig, [variant for variant, _ in pairs])
    for (variant, at_most), sample in zip(pairs, samples, strict=True):
        notes = f"{sample.calls_per_second:,.0f} calls/s"
        if len(variant.processes) > 1:
            notes += f"; Envoy's share {sample.proxy_cpu:.0f} µs"
        yield Figure(variant.name, sample.cpu, "µs", samples[0].cpu, at_most, notes)


def small(rig: Rig) -> Figures:
    """200 B call, catalog only: Envoy's CPU time for each call"""
    checked = rig.catalog_only("Toolgate, checking the result against an output schema")
    yield from cpu_against(
        rig,
        rig.native(),
        (rig.bare(), None),
        (rig.catalog_only(), 1.15),
        (rig.catalog_only("Toolgate, with the marks for a mesh", mark_requests=True), None),
        (rig.catalog_only("Toolgate, without the buffer filter", buffer=False), None),
        (replace(checked, call=workload.small_call("read_rows"), reply="/structured/1"), None),
    )


def stateful(rig: Rig) -> Figures:
    """The same in an MCP session, answered as an event stream"""
    session = {"mcp-session-id": "0123456789abcdef" * 2}
    native, toolgate = (
        replace(variant, headers=session, reply=SESSION_PATH)
        for variant in (rig.native(), rig.catalog_only())
    )
    yield from cpu_against(rig, native, (toolgate, 1.25))


def large(rig: Rig) -> Figures:
    """64 KB of structured arguments, catalog only: Envoy's CPU time for each call"""
    call = workload.large_call(64_000)
    undeclared = workload.large_call(64_000, undeclared=True)
    yield from cpu_against(
        rig,
        replace(rig.native(), call=call),
        (replace(rig.bare(), call=call), None),
        (replace(rig.catalog_only(), call=call), 0.7),
        (replace(rig.catalog_only("Toolgate, redacting every tenth row"), call=undeclared), 0.8),
    )


def cedar(rig: Rig) -> Figures:
    """200 B call with Cedar, session and audit on SQLite: CPU time of Envoy and the service"""
    toolgate = rig.with_services("Toolgate", rig.service())
    yield from cpu_against(rig, rig.native_with_authz(), (toolgate, 1.4))


def latency(rig: Rig) -> Figures:
    """The same at 1,000 calls/s: 99th percentile of latency"""
    variants = [rig.native_with_authz(), rig.with_services("Toolgate", rig.service())]
    samples = compare(rig, variants, rate=1000)
    for variant, sample, at_most in zip(variants, samples, [None, 2], strict=True):
        notes = f"{sample.calls_per_second:,.0f} calls/s"
        yield Figure(variant.name, sample.p99, "µs", samples[0].p99, at_most, notes)


def policies(rig: Rig) -> Figures:
    """More policies: CPU time of Envoy and the service"""
    few, many = (rig.with_services(f"{n:,} policies", rig.service(n)) for n in (12, 1200))
    yield from cpu_against(rig, few, (many, 1.15))


def tools(rig: Rig) -> Figures:
    """More tools: Envoy's CPU time for each call"""
    few, many = (rig.catalog_only(f"{n:,} tools", tools=n) for n in (20, 2000))
    yield from cpu_against(rig, few, (many, 1.05))


def sizes(rig: Rig) -> Figures:
    """Ten times the body, the result or the stream: Envoy's CPU time for each call"""
    base = rig.catalog_only()
    reading = replace(base, call=workload.small_call("read_rows"))
    for one, ten in [
        [replace(base, name=f"{n} KB call", call=workload.large_call(n * 1000)) for n in (64, 640)],
        [replace(reading, name=f"{n} KB result", reply=f"/structured/{n}") for n in (64, 640)],
        [replace(base, name=f"{n:,} events", reply=f"/stream/{n}") for n in (100, 1000)],
    ]:
        yield from cpu_against(rig, one, (ten, LINEAR))


def sessions(rig: Rig) -> Figures:
    """Ten times the stored sessions, with 256 in use: CPU time of Envoy and the service"""

    def holding(count: int) -> Variant:
        service = rig.service()
        send(rig, rig.with_services("filling the store", service, callers=NEW_CALLERS), count)
        return rig.with_services(f"{count:,} sessions", service, callers=MANY_CALLERS)

    count = rig.options.sessions
    yield from cpu_against(rig, holding(count), (holding(10 * count), FLAT))


def postgres(rig: Rig) -> Figures:
    """200 B call with the store on PostgreSQL: calls a second, at 16 connections"""
    database = rig.enter_context(Postgres())
    replicas = [rig.service(state=database.url()) for _ in range(2)]
    variants = [
        rig.with_services(f"{count}, {sessions}", *services, callers=callers)
        for count, services in [("one replica", replicas[:1]), ("two replicas", replicas)]
        for sessions, callers in [("one session", ONE_CALLER), ("256 sessions", MANY_CALLERS)]
    ]
    variants = [replace(each, processes=[*each.processes, database]) for each in variants]
    for variant, sample in zip(variants, compare(rig, variants), strict=True):
        behind = sample.cpu - sample.proxy_cpu
        notes = (
            f"p99 {sample.p99 / 1000:.1f} ms; service and database {behind:.0f} µs of CPU a call"
        )
        yield Figure(variant.name, sample.calls_per_second, "calls/s", notes=notes)
