import contextlib
import functools
import json

import pytest

from filter.examples import APPROVED, CATALOG, LIST, MODERN_META, PURGE, modern_headers
from filter.gate import Gate
from harness import client, envoy, peers, rpc
from harness.authorizer import Authorizer
from harness.catalog import entry, plugin_config
from harness.session import open_session
from harness.upstream import Upstream
from harness.xds import DynamicEnvoy


@pytest.fixture(scope="session")
def shared_upstream():
    with Upstream([*APPROVED, PURGE]) as upstream:
        yield upstream


@pytest.fixture
def upstream(shared_upstream):
    shared_upstream.reset()
    return shared_upstream


@pytest.fixture(scope="session")
def shared_authorizer():
    with Authorizer(takes_reports=True) as authorizer:
        yield authorizer


@pytest.fixture
def authorizer(shared_authorizer):
    """Behind the cluster `authorizer`."""
    shared_authorizer.reset()
    return shared_authorizer


@contextlib.contextmanager
def start_proxy(binary, authorizer, workers):
    clusters = [envoy.cluster("authorizer", authorizer.port, http2=True)]
    with DynamicEnvoy(binary, clusters, workers=workers) as proxy:
        proxy.gates = {}
        yield proxy


@pytest.fixture(scope="session")
def proxy(envoy_binary, shared_authorizer):
    """Two workers, so that nothing can depend on a stream's worker."""
    with start_proxy(envoy_binary, shared_authorizer, workers=2) as proxy:
        yield proxy


@pytest.fixture(scope="session")
def other_proxy(envoy_binary, shared_authorizer):
    """A second process, which shares nothing with `proxy`."""
    with start_proxy(envoy_binary, shared_authorizer, workers=1) as proxy:
        yield proxy


def guarding(proxy, upstream):
    def guard(catalog=CATALOG, *, port=upstream.port, buffer=True, listener=None, **keys):
        plugin = plugin_config(catalog, **keys)
        key = json.dumps([plugin, port, buffer, listener], sort_keys=True)
        if key not in proxy.gates:
            gate = Gate(plugin, port, buffer=buffer, **(listener or {}))
            proxy.add(gate)
            proxy.gates[key] = gate
        return proxy.gates[key]

    logged = len(proxy.log)
    yield guard
    assert proxy.running
    assert "Uncaught" not in proxy.log[logged:], "the VM died"


@pytest.fixture
def guard(proxy, upstream):
    """Returns a gate for a catalog and plugin keys; `listener` has the Gate's options."""
    yield from guarding(proxy, upstream)


@pytest.fixture
def other_guard(other_proxy, upstream):
    """As `guard`, in the second process."""
    yield from guarding(other_proxy, upstream)


@pytest.fixture
def gate(guard):
    return guard()


@pytest.fixture(params=[True, False], ids=["buffered", "unbuffered"])
def buffer(request):
    """Whether Envoy's buffer filter follows ours."""
    return request.param


@pytest.fixture(scope="session")
def banks():
    """Returns a server on a Python SDK, with its `catalog`. Each kind is started once."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def bank(sdk, transport, resumable=False):
            server = stack.enter_context(peers.Bank(sdk, transport, resumable=resumable))
            with open_session(server.port, transport) as session:
                listed = session.ask(LIST)["result"]["tools"]
            server.catalog = [entry(each, url=server.url, transport=transport) for each in listed]
            return server

        yield bank


@pytest.fixture(scope="session")
def fixtures_server():
    with peers.Fixtures() as server:
        message = rpc.request("tools/list", {"_meta": MODERN_META})
        listed = client.post(server.port, message, modern_headers("tools/list")).json["result"]
        server.catalog = [entry(each, url=server.url) for each in listed["tools"]]
        yield server
