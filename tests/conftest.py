from pathlib import Path

import pytest

from harness import tools

pytest.register_assert_rewrite("filter", "mesh")


def pytest_addoption(parser):
    parser.addoption("--data", type=Path, help="the directory that tests marked `data` read")
    parser.addoption("--released", type=Path, help="the last release's `toolgate` command")
    parser.addoption("--mesh", action="store_true", help="as `make test-mesh` gives it")


# Before xdist's own hook, which reads the groups.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    def can_run(item):
        """A test with several marks needs only one of the options."""
        options = [name for name in ("data", "mesh", "released") if item.get_closest_marker(name)]
        return not options or any(config.getoption(f"--{name}") for name in options)

    config.hook.pytest_deselected(items=[item for item in items if not can_run(item)])
    items[:] = filter(can_run, items)
    for item in items:
        item.add_marker(pytest.mark.xdist_group(item.path.parent.name))


@pytest.fixture(scope="session")
def data(request):
    return request.config.getoption("--data").resolve(strict=True)


@pytest.fixture(scope="session", params=tools.ENVOYS)
def envoy_binary(request):
    """Runs a test on the primary Envoy, and on the oldest that Toolgate supports."""
    return tools.ENVOYS[request.param]
