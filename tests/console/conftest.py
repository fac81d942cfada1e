import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from cli.browser import CHROMIUM
from cli.conftest import toolgate  # noqa: F401 (fixtures)
from console.browser import Person
from harness import tools
from harness.xds import DynamicEnvoy
from service import example
from service.conftest import (  # noqa: F401 (fixtures)
    agent,
    each_database,
    each_store,
    gate,
    guard,
    new_database,
    pooler,
    postgres,
    serve,
    service,
    sql,
    state,
    upstream,
)
from service.controls import LARGE_REFUNDS, REFUNDS, configure

POLICY = f"""{LARGE_REFUNDS}
@id("budget") @allow_up_to("5000 per 24h") @sum_of("amount") forbid {REFUNDS};
@id("no-small-refunds") @shadow_only
forbid {REFUNDS} when {{ context.arguments.amount.lessThan(decimal("10.0")) }};"""

expect.set_options(timeout=30_000)


@pytest.fixture(scope="package")
def proxies():
    with DynamicEnvoy(tools.ENVOY) as proxy:
        yield [proxy]


@pytest.fixture
def directory(tmp_path):
    configure(example.copy_example(tmp_path), POLICY)
    return tmp_path


@pytest.fixture(scope="package")
def chromium():
    program, *flags = CHROMIUM
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which(program), args=flags)


@pytest.fixture
def browse(chromium):
    """Opens a new browser for a service's console, or for an origin."""
    people = []

    def browse(place, **options):
        origin = place if isinstance(place, str) else f"http://127.0.0.1:{place.admin_port}"
        context = chromium.new_context(**{"timezone_id": "Asia/Kathmandu"} | options)
        people.append(Person(context, origin))
        return people[-1]

    yield browse
    for person in people:
        person.context.close()
    assert [offence for person in people for offence in person.offences] == []
