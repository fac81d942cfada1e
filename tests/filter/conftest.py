import json

import pytest

from filter.examples import APPROVED, CATALOG, PURGE
from filter.gate import Gate
from harness import envoy
from harness.authorizer import Authorizer
from harness.catalog import plugin_config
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


@pytest.fixture(scope="session")
def proxy(envoy_binary, shared_authorizer):
    """Two workers, so that nothing can depend on a stream's worker."""
    clusters = [envoy.cluster("authorizer", shared_authorizer.port, http2=True)]
    with DynamicEnvoy(envoy_binary, clusters, workers=2) as proxy:
        proxy.gates = {}
        yield proxy


@pytest.fixture
def guard(proxy, upstream):
    """Returns a gate for a catalog and plugin keys; `listener` has the Listener's options."""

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
    assert "RuntimeError" not in proxy.log[logged:], "the VM died"


@pytest.fixture
def gate(guard):
    return guard()


@pytest.fixture(params=[True, False], ids=["buffered", "unbuffered"])
def buffer(request):
    """Whether Envoy's buffer filter follows ours."""
    return request.param
