"""Timed load from h2load, with every reply accounted for."""

import re
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass

import psutil

from harness import client
from harness.process import Command, Process, run

from .rig import Rig, Variant

CONNECTIONS = 16


@dataclass
class Sample:
    cpu: float
    """Microseconds for each call, in all the variant's processes."""
    proxy_cpu: float
    calls_per_second: float
    p99: float
    """Microseconds."""


def cpu_seconds(process: Process) -> float:
    """Of a process and its children, from Linux's per-process clocks."""
    children = psutil.Process(process.pid).children(recursive=True)
    pids = [process.pid, *(child.pid for child in children)]
    # What clock_getcpuclockid(3) computes. /proc counts only in steps of 10 ms.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def resident_megabytes(process: Process) -> float:
    return psutil.Process(process.pid).memory_info().rss / 1e6


def send(rig: Rig, variant: Variant, calls: int, rate: int | None = None) -> Sample:
    """Sends calls as fast as they are answered, or evenly at `rate` a second."""
    expected = variant.expected or rig.replies[variant.reply]
    probe = client.post(variant.listener.port, variant.call, variant.headers, path=variant.reply)
    if probe.body != expected:
        raise RuntimeError(f"{variant.name} gave the wrong reply: {probe}")

    body, log = rig.directory / "body", rig.directory / "log"
    body.write_bytes(variant.call)
    log.write_text("")
    calls = max(calls, CONNECTIONS)
    # h2load's clients fire every 10 ms at the most, so they start 1 ms apart.
    pace: Command = (
        ["--clients", 10, "--rps", rate // 10, "--rate", 1, "--rate-period", "1ms"]
        if rate
        else ["--clients", CONNECTIONS]
    )
    sent = client.MCP_HEADERS | variant.headers
    headers = [f"--header={name}: {value}" for name, value in sent.items()]
    url = f"http://127.0.0.1:{variant.listener.port}{variant.reply}"
    files: Command = ["--data", body, "--log-file", log]

    served = rig.requests_served()
    before = [cpu_seconds(process) for process in variant.processes]
    done = run(["h2load", "--h1", "--requests", calls, *pace, *headers, *files, url], timeout=600)
    after = [cpu_seconds(process) for process in variant.processes]
    served = rig.requests_served() - served

    # A refusal is HTTP 200 too, but it has another length and never reaches the server.
    replies = [line.split("\t") for line in log.read_text().splitlines()]
    succeeded = sum(status == "200" for _, status, _ in replies)
    received = int(_find(r"\((\d+)\) data", done.stdout))
    if (succeeded, served, received) != (calls, calls, calls * len(expected)):
        raise RuntimeError(f"{variant.name}: {served} of {calls} calls were served\n{done.stdout}")

    cpu = [(end - start) / calls * 1e6 for start, end in zip(before, after, strict=True)]
    p99 = statistics.quantiles((int(duration) for _, _, duration in replies), n=100)[-1]
    return Sample(sum(cpu), cpu[0], float(_find(r"([\d.]+) req/s", done.stdout)), p99)


def _find(pattern: str, report: str) -> str:
    if match := re.search(pattern, report):
        return match[1]
    raise RuntimeError(f"h2load's report has no {pattern}:\n{report}")


def compare(rig: Rig, variants: Sequence[Variant], rate: int | None = None) -> list[Sample]:
    """Warms each variant up, runs them in turn for each round, and returns their medians."""
    seconds = rig.options.seconds

    def warmed(variant: Variant) -> Callable[[], Sample]:
        speed = send(rig, variant, 10 * CONNECTIONS).calls_per_second
        speed = send(rig, variant, int(speed * seconds)).calls_per_second
        calls = int(3 * rate * seconds if rate else speed * seconds)
        return lambda: send(rig, variant, calls, rate)

    runs = [warmed(variant) for variant in variants]
    rounds = [[measure() for measure in runs] for _ in range(rig.options.rounds)]
    return [_median(samples) for samples in zip(*rounds, strict=True)]


def _median(samples: Sequence[Sample]) -> Sample:
    return Sample(*map(statistics.median, zip(*map(astuple, samples), strict=True)))
