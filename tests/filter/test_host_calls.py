"""A small call's cost is mostly Envoy serving the module's calls, so each must earn its place."""

import re
from collections import Counter

import pytest

from filter.examples import APPROVED, CATALOG, LIST, session
from filter.gate import Gate
from harness import client, rpc
from harness.catalog import plugin_config
from harness.xds import DynamicEnvoy

CALL = rpc.call("lookup", {})

# Each direction's headers, length and body; two counters; and four values for the access log.
EXCHANGE = Counter(
    get_header_map_pairs=2,
    remove_header_map_value=2,
    get_buffer_bytes=2,
    increment_metric=2,
    set_property=4,
)
DRIFT = Counter(get_shared_data=1)
# The id is replaced in each direction, and its row is reserved and settled.
ALIAS = Counter(
    set_buffer_bytes=2, get_current_time_nanoseconds=2, get_shared_data=2, set_shared_data=2
)


@pytest.fixture(scope="module")
def traced_proxy(envoy_binary):
    with DynamicEnvoy(envoy_binary) as proxy:
        yield proxy


@pytest.fixture
def host_calls(traced_proxy, upstream):
    def log_at(level):
        assert (
            client.post(traced_proxy.admin_port, b"", path=f"/logging?wasm={level}").status == 200
        )

    def host_calls(message, headers=None, marks=False):
        gate = Gate(plugin_config(CATALOG, mark_requests=marks), upstream.port)
        traced_proxy.add(gate)
        log_at("trace")
        # The first exchange defines the counters.
        for _ in range(2):
            start = len(traced_proxy.log)
            assert "result" in gate.post(message, headers).json
            traced_proxy.wait_for(
                lambda start=start: "proxy_on_delete" in traced_proxy.log[start:], "it ended"
            )
        log_at("info")
        exchange = traced_proxy.log[start:].rpartition("[host->vm] proxy_on_request_headers")[2]
        return Counter(re.findall(r"\[vm->host] env\.proxy_(\w+)", exchange))

    return host_calls


def test_a_call(host_calls):
    assert host_calls(CALL) == EXCHANGE + DRIFT


def test_a_call_in_an_mcp_session(host_calls):
    assert host_calls(CALL, session()) == EXCHANGE + DRIFT + ALIAS


def test_a_call_that_is_marked_for_later_filters(host_calls):
    assert host_calls(CALL, marks=True) == EXCHANGE + DRIFT + Counter(set_property=2)


def test_a_list(host_calls):
    names_no_tool = EXCHANGE - Counter(set_property=1)
    own = Counter(get_shared_data=len(APPROVED), set_buffer_bytes=1)
    assert host_calls(LIST) == names_no_tool + own
