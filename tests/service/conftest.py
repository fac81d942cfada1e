import contextlib
import sqlite3
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import envoy, tools
from harness.postgres import PgBouncer, Postgres
from harness.process import free_port
from harness.service import Service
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


@pytest.fixture(scope="package")
def pooler(postgres):
    with PgBouncer(postgres) as pooler:
        yield pooler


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


@pytest.fixture
def new_database(postgres, request):
    """Makes an empty database, and returns its name."""

    def new_database(options=""):
        name = f"test_{uuid.uuid4().hex}"
        postgres.sql(f"CREATE DATABASE {name} {options}")
        # At once, as its files are slow to delete after they have reached the disk.
        request.addfinalizer(lambda: postgres.sql(f"DROP DATABASE {name} WITH (FORCE)"))
        return name

    return new_database


def use_store(request, state):
    if request.param != "sqlite":
        state["database"] = request.getfixturevalue("new_database")()
        server = request.getfixturevalue("pooler" if request.param == "pgbouncer" else "postgres")
        state["location"] = server.url(state["database"])
    return request.param


@pytest.fixture(params=["sqlite", "postgres", "pgbouncer"])
def each_store(request, state):
    """Behind PgBouncer a second replica runs too, and takes half of the calls through `gate`."""
    store = use_store(request, state)
    if store == "pgbouncer":
        state["others"] = [request.getfixturevalue("serve")()]
    return store


@pytest.fixture(params=["sqlite", "postgres"])
def each_database(request, state):
    """As `each_store`, for a test that must be the first or the only one to open the store."""
    return use_store(request, state)


@pytest.fixture
def sql(directory, state, request):
    """Runs a statement on the test's store, behind the service's back."""

    def sql(statement):
        if "database" in state:
            return request.getfixturevalue("postgres").sql(statement, state["database"])
        with contextlib.closing(sqlite3.connect(directory / "state.db", 30)) as store, store:
            return "\n".join("|".join(map(str, row)) for row in store.execute(statement))

    return sql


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
def gate(guard, service, state):
    return guard(service, *state.get("others", []))


@pytest.fixture
def agent():
    return example.Agent()
