from pathlib import Path

import pytest

from harness import tools

pytest.register_assert_rewrite("filter")


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="the directory that tests marked `data` read")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--data") is None:
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("data")])
        items[:] = [item for item in items if not item.get_closest_marker("data")]


@pytest.fixture(scope="session")
def data(request):
    return request.config.getoption("--data").resolve(strict=True)


@pytest.fixture(scope="session", params=tools.ENVOYS)
def envoy_binary(request):
    """Runs a test on the primary Envoy, and on the oldest that Toolgate supports."""
    return tools.ENVOYS[request.param]
