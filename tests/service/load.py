"""Agents that keep calling while a test disturbs the service."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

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
