import contextlib
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import envoy, tools
from harness.process import free_port
from harness.service import Postgres, Service
from harness.upstream import Upstream
from harness.xds import DynamicEnvoy
from service import example


@pytest.fixture(scope="package")
def proxies():
    """The primary Envoy and the oldest, as in a mesh that is being upgraded."""
    with contextlib.ExitStack() as stack, ThreadPoolExecutor() as pool:
        yield [stack.enter_context(it) for it in pool.map(DynamicEnvoy, tools.ENVOYS.values())]


@pytest.fixture(scope="package")
def postgres():
    with Postgres(fsync="off") as server:
        yield server


@pytest.fixture
def upstream():
    with Upstream(example.listed_tools()) as upstream:
        yield upstream


@pytest.fixture
def directory(tmp_path):
    return example.copy_example(tmp_path)


@pytest.fixture
def state():
    """SQLite, unless the test asks for `each_store`."""
    return {"location": "state.db"}


@pytest.fixture(params=["sqlite", "postgres"])
def each_store(request, state):
    if request.param == "postgres":
        server, database = request.getfixturevalue("postgres"), f"test_{uuid.uuid4().hex}"
        state["location"] = server.new_database(database)
        # At once, as its files are slow to delete after they have reached the disk.
        request.addfinalizer(lambda: server.sql(f"DROP DATABASE {database} WITH (FORCE)"))
    return request.param


@pytest.fixture
def serve(directory, state):
    """Starts a service on the test's deployment and store; called again, a replica."""
    with contextlib.ExitStack() as stack:

        def serve(*arguments, **options):
            options.setdefault("state", state["location"])
            service = stack.enter_context(Service(directory, *arguments, **options))
            stack.callback(assert_no_panic, service)
            return service

        yield serve


def assert_no_panic(service):
    assert "panicked" not in service.log


@pytest.fixture
def guard(proxies, upstream):
    """Puts a listener of one of the two proxies in front of these services."""

    def guard(*services, proxy=0, cluster=None, **options):
        ports = [service.port for service in services]
        cluster = envoy.cluster(f"service-{free_port()}", *ports, http2=True) | (cluster or {})
        return example.guard(proxies[proxy], upstream, cluster, **options)

    return guard


@pytest.fixture
def service(serve):
    return serve()


@pytest.fixture
def gate(guard, service):
    return guard(service)


@pytest.fixture
def agent():
    return example.Agent()
