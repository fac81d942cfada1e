"""Agents that keep calling while a test disturbs the service, and what must hold afterwards."""

import itertools
import json
import threading
from concurrent.futures import ThreadPoolExecutor

from harness.catalog import digest
from harness.process import wait_until
from service.example import Agent


class Load:
    """Four agents, two of them one caller. No two calls have the same arguments."""

    def __init__(self, *gates):
        self._gates = gates
        self._numbers = itertools.count()
        self._done = threading.Event()
        self.outcomes = []

    def wait_for_allowed(self, count):
        goal = self.outcomes.count(None) + count
        wait_until(lambda: self.outcomes.count(None) >= goal, f"{count} more allowed calls")

    def _call(self, agent):
        for number in self._numbers:
            gate = self._gates[number % len(self._gates)]
            self.outcomes.append(agent.read_pii(gate, f"call {number}"))
            if self._done.wait(0.02 if self.outcomes[-1] else 0):
                return

    def __enter__(self):
        self._pool = ThreadPoolExecutor(4)
        self._agents = self._pool.map(self._call, [Agent(), Agent(), *[Agent()] * 2])
        return self

    def __exit__(self, *_):
        self._done.set()
        with self._pool:
            list(self._agents)


def assert_chains_verify(service, directory):
    """Returns the entries of all sessions."""
    exports = service.command("audit", "export", "--since=1970-01-01").stdout
    (directory / "exports.jsonl").write_text(exports)
    key = service.get("/audit/public-key")["public_key"]
    verified = service.command("audit", "verify", directory / "exports.jsonl", "--public-key", key)
    assert verified.returncode == 0, verified.stdout
    return [entry for line in exports.splitlines() for entry in json.loads(line)["entries"]]


def assert_all_are_accounted_for(service, upstream, directory):
    """Every call that the server received has its entry, in a chain that verifies."""
    entries = assert_chains_verify(service, directory)
    allowed = {it["request_payload_hash"] for it in entries if it["policy_decision"] == "allow"}
    received = {digest(call["arguments"]) for call in upstream.calls()}
    assert received and received <= allowed
