"""Catalog updates through xDS, while calls keep coming."""

import contextlib
import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

from filter.examples import AUTHZ, CATALOG, LEAKY, PURGE, assert_redacted, assert_refused
from filter.gate import Gate
from harness import rpc
from harness.catalog import entry, plugin_config
from harness.process import wait_until

WIDER = [*CATALOG, entry(PURGE)]


@contextlib.contextmanager
def steady_calls(gate):
    """Yields a function that waits for some more calls. Any call that fails, fails the test."""
    stop, answered = threading.Event(), []

    def keep_calling(http2):
        while not stop.is_set():
            answered.append(gate.call("lookup", http2=http2).json)

    def more_calls():
        target = len(answered) + 20
        wait_until(lambda: len(answered) >= target or any(c.done() for c in callers), "calls")

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(keep_calling, http2) for http2 in (False, True) * 2]
        try:
            yield more_calls
        finally:
            stop.set()
    for caller in callers:
        caller.result()
    assert [each for each in answered if each != rpc.result(rpc.text_result("done"))] == []


def updated(gate, plugin):
    return dataclasses.replace(gate, plugin=plugin)


def test_a_good_update_drops_no_call_and_a_bad_one_changes_nothing(proxy, upstream, authorizer):
    gate = Gate(plugin_config(CATALOG, authz=AUTHZ), upstream.port)
    proxy.add(gate)
    with steady_calls(gate) as more_calls:
        for catalog, purge in [(WIDER, None), (CATALOG, "TOOL_NOT_IN_CATALOG")] * 2:
            more_calls()
            proxy.add(updated(gate, plugin_config(catalog, authz=AUTHZ)))
            wait_until(lambda code=purge: gate.call("purge").error_code == code, "the new catalog")
        assert not proxy.offer(updated(gate, gate.plugin | {"catalog": WIDER}))
        more_calls()
        assert_refused(gate.call("purge"), "TOOL_NOT_IN_CATALOG")


def test_a_call_in_flight_is_still_checked_after_an_update(proxy, upstream):
    gate = Gate(plugin_config(CATALOG), upstream.port)
    proxy.add(gate)
    next_request = upstream.by_hand()
    response = gate.begin(rpc.call("balance", {}))
    exchange = next_request()
    proxy.add(updated(gate, plugin_config(CATALOG[:1])))
    exchange.answer(LEAKY)
    assert_redacted(response.json["result"])
